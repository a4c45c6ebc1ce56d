from contextlib import closing

from tests.support.gateway import Gateway


def test_a_quality_that_is_not_understood_is_a_problem_until_it_stops_coming(tmp_path):
    def problems():
        return " ".join(gateway.describe()[0].problems)

    gateway = Gateway(tmp_path)
    with closing(gateway.state):
        gateway.assign([gateway.assigned()])
        gateway.send({"flow": {"value": 31.8, "quality": "Premium"}})
        assert "the quality 'Premium' is not understood" in problems()
        gateway.wait(16 * 60)
        assert "Premium" not in problems()

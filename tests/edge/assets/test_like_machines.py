"""Assets of one pattern, which share a model of like machines."""

from contextlib import closing

from tests.support import like_machines as like
from tests.support.gateway import Gateway
from tests.support.plants import START
from tests.support.signal_models import blamed, shifted


def send(gateway, pumps, start, stop):
    for first in range(start, stop, 20):
        gateway.wait(20)
        for name, samples in pumps.items():
            part = samples.take(slice(first, first + 20))
            rows = zip(part.times.tolist(), part.values.tolist(), strict=True)
            messages = (dict(zip(like.NAMES, row, strict=True), time=time) for time, row in rows)
            gateway.send(*messages, topic=f"pumps/{name}")


def offsets(gateway):
    return {state.asset: state.offsets for state in gateway.describe() if state.offsets}


def test_each_keeps_its_offsets_across_a_restart_and_an_update(tmp_path):
    pumps = {name: like.pump(number, 400) for name, number in (("3", 3), ("a", 100), ("b", 101))}
    shifted(pumps["b"], "heat", slice(320, None), 3)
    gateway = Gateway(tmp_path, START)
    with closing(gateway.state):
        assigned = gateway.assigned(like.model(), "pumps/{asset}", "{asset}")
        gateway.assign([assigned])
        send(gateway, pumps, 0, 300)
        learned = offsets(gateway)
        assert len({each["heat"] for each in learned.values()}) == 3
        gateway.restart()
        gateway.assign([assigned])
        send(gateway, pumps, 300, 320)
        updated = like.model().with_manifest(findings=())
        gateway.assign([gateway.assigned(updated, "pumps/{asset}", "{asset}")])
        send(gateway, pumps, 320, 400)
        assert offsets(gateway) == learned
    [incident] = gateway.incidents()
    assert (incident.asset, incident.model, blamed(incident)) == ("b", updated.version, ["heat"])

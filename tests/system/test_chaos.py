"""The quick form. `make bench-chaos` runs the same check with 50 kills."""

import pytest

from tests.support.chaos import check_nothing_is_lost

TROUBLES = [
    *("kill agent", "kill server", "kill agent", "restart broker"),
    *("kill agent", "cut links", "kill agent", "kill agent"),
]


@pytest.mark.parametrize("with_server", [True, False], ids=["with a server", "alone"])
def test_no_incident_or_score_is_lost_or_doubled(with_server, pump_model, network_model, tmp_path):
    models = pump_model, network_model
    assert check_nothing_is_lost(tmp_path, models, TROUBLES, with_server, faults=4) == 7

import numpy as np
import pytest

from wheeltap_edge.families.signals.off_condition import OffCondition
from wheeltap_proto.errors import WheeltapError

NAMES = ("amps", "Pump 7/Running", "supply and return")
ROWS = np.array([[0.5, 1, 3], [12, 0, 3], [12, 1, -4], [np.nan, np.nan, np.nan]])


@pytest.mark.parametrize(
    ("text", "off"),
    [
        ("amps < 1", [0]),
        (" AMPS<=0,5 ", [0]),
        ("amps != 12", [0]),
        ("pump_7.running = false", [1]),
        ("'Pump 7/Running' == 0 OR amps < 1e0", [0, 1]),
        ("supply and return < -1.5", [2]),
        ("amps < 1 or amps > 5 and supply and return >= 3", [0, 1]),
    ],
)
def test_conditions_as_people_type_them(text, off):
    assert np.flatnonzero(OffCondition(text, NAMES).holds(ROWS)).tolist() == off


@pytest.mark.parametrize(
    "text", ["", "amps", "amps < low", "amps < 1 or", "amps < 1; print(1)", "a < 1 or " * 500]
)
def test_anything_else_is_refused(text):
    with pytest.raises(WheeltapError, match="write it like 'amps < 1'"):
        OffCondition(text, NAMES)


def test_an_unknown_signal_is_named_with_the_nearest():
    with pytest.raises(WheeltapError, match=r"'amp' \(nearest: 'amps'\)"):
        OffCondition("amp < 1", NAMES)

import numpy as np

from wheeltap_edge.assets.drift import Drift


def after(*stretches):
    drift = Drift()
    for score, rows in stretches:
        for _ in range(rows // 100):
            drift.add(np.full(100, score))
    return drift.advice


def test_a_lasting_rise_below_the_threshold_is_pointed_out():
    assert "risen from 0.30" in after((np.nan, 100), (0.3, 2000), (0.8, 20_000))


def test_a_short_violent_fault_is_not_drift():
    assert after((0.3, 2000), (500.0, 300)) is None

"""A model that learned every sample, and a sender that reports only changes past a deadband."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from tests.support.signal_models import AMPS, FLOW, blamed, detector, one_regime, pump, shifted

NOISE = np.array([0.1, 0.02, 0.06, 0.1, 0, 0, 0])


def by_exception(samples, deadband):
    """`deadband` is in multiples of each signal's noise."""
    values = samples.values.copy()
    for last, row in pairwise(values):
        np.copyto(row, last, where=abs(row - last) <= deadband * NOISE)
    return replace(samples, values=values, held=True)


def reports(samples):
    return detector(one_regime()).feed(samples).incidents


@pytest.mark.parametrize("deadband", [2, 4, 6])
def test_a_deadband_raises_no_incident_and_is_pointed_out(deadband):
    watching = detector(one_regime())
    assert watching.feed(by_exception(pump(2000), deadband)).incidents == []
    assert "train on what it sends" in str(watching.problems)
    watching.feed(by_exception(pump(300, first_row=2000), 0))
    assert watching.problems == []


def test_a_steady_machine_with_one_tag_that_changes_raises_no_incident():
    steady = pump(600)
    steady.values[:, :4] = steady.values[0, :4]
    steady.values[:, 0] += np.random.default_rng(0).normal(size=600) * NOISE[0]
    assert reports(replace(steady, held=True)) == []


@pytest.mark.parametrize(("deadband", "fault"), [(1, 4), (2, 9), (6, 30)])
def test_a_fault_well_past_the_deadband_is_still_caught_and_blamed(deadband, fault):
    faulty = shifted(pump(500), AMPS, slice(400, None), fault * NOISE[2])
    latest = reports(by_exception(faulty, deadband))[-1]
    assert (latest.state, blamed(latest)) == ("open", [AMPS])


def test_the_one_step_of_a_signal_is_not_taken_for_its_deadband():
    still = pump(400)
    still.values[:, :4] = still.values[0, :4]
    assert reports(replace(shifted(still, FLOW, slice(350, None), 1), held=True))


def test_neither_batches_nor_restarts_change_the_scores():
    stream, watching, parts = by_exception(pump(900), 4), detector(one_regime()), []
    for start in range(0, len(stream), 37):
        parts.append(watching.feed(stream.take(slice(start, start + 37))).scores.score)
        snapshot, watching = watching.snapshot(), detector(one_regime())
        watching.restore(snapshot)
    whole = detector(one_regime()).feed(stream).scores.score
    assert np.concatenate(parts) == pytest.approx(whole, rel=1e-3)

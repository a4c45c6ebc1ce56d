import pytest

from wheeltap_edge.pace import Pace


def pause_after(samples, unacknowledged=0, hurry=False):
    pace = Pace(0.025)
    pace.note_batch(100, samples, unacknowledged, hurry=hurry)
    return pace.next_batch - 100


def test_messages_gather_longer_under_load_but_not_for_ever():
    assert pause_after(1) == pytest.approx(0.025)
    assert 0.025 < pause_after(1000) < pause_after(10**6) < 0.1


def test_a_sample_that_may_open_an_incident_hardly_waits():
    assert pause_after(1000, hurry=True) < 0.005


def test_a_broker_that_waits_for_acknowledgements_is_not_kept_waiting():
    assert pause_after(20, unacknowledged=20) == 0

import pytest

from wheeltap_edge.pace import Pace


def pause_after(samples, is_queued=False, hurry=False):
    pace = Pace(0.025)
    pace.note_batch(100, samples, is_queued=is_queued, hurry=hurry)
    return pace.next_batch - 100


def test_messages_gather_longer_under_load_but_not_for_ever():
    assert pause_after(1) == pytest.approx(0.025)
    assert 0.025 < pause_after(1000) < pause_after(10**6) < 0.1


def test_a_sample_that_may_open_an_incident_hardly_waits():
    assert pause_after(1000, hurry=True) < 0.005


def test_a_brokers_queue_is_not_left_to_overflow():
    rate = 4000 / 0.2
    assert rate * pause_after(4000, is_queued=True) < 1000 < rate * pause_after(4000)

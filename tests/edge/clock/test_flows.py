import numpy as np

from wheeltap_edge.clock.flows import EventClock
from wheeltap_edge.readings import Records
from wheeltap_proto.times import DAY, SECOND

START = 20_000 * DAY


def clock_at(*seconds):
    records = Records(len(seconds), START + np.array(seconds) * SECOND, {}, {})
    return [(time - START) // SECOND for time in EventClock().advance(records)]


def test_a_flow_that_is_logged_late_does_not_turn_the_clock_back():
    assert clock_at(9000, 0, 9001) == [9000, 9000, 9001]


def test_one_wrong_time_moves_nothing():
    assert clock_at(0, 1, 3000, 2, 3) == [0, 1, 1, 2, 3]


def test_a_real_pause_is_believed_at_its_second_flow():
    assert clock_at(0, 1, 3000, 3001, 3002) == [0, 1, 1, 3001, 3002]


def test_a_sparse_log_does_not_lag():
    assert clock_at(*range(0, 3000, 300))[2:] == list(range(600, 3000, 300))


def test_a_clock_that_is_set_back_is_followed():
    assert clock_at(600, *range(200))[-1] == 199

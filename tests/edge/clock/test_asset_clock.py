from collections import Counter

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheeltap_edge.clock.asset_clock import AssetClock
from wheeltap_edge.clock.grid import Grid
from wheeltap_edge.clock.placing import LATE
from wheeltap_edge.clock.sorting import WRONG_TIME
from wheeltap_edge.readings import Samples, join_samples
from wheeltap_proto.times import DAY, SECOND

GRID = Grid(period=SECOND, stale_after=(5 * SECOND,))
START = 20_000 * DAY
REPLAY = 1e7  # the arrival of samples that were taken long before


class Outcome:
    """A sample is its time, its arrival and its value. The clock is stored after each."""

    def __init__(self, samples):
        self.live, self.backfill, self.skipped = [], [], Counter()
        self.clock, self._taken = AssetClock(), []
        for stamp, arrival, value in samples:
            times = np.array([START + round(stamp * SECOND)])
            self._feed(Samples(("flow",), times, np.array([[value]], float)), arrival)
        self._feed(None, arrival + 60)

    def _recall(self, start, end):
        taken = join_samples(self._taken)
        return taken.take((start <= taken.times) & (taken.times <= end)) or None

    def _feed(self, samples, arrival):
        timed = self.clock.feed(samples, START + round(arrival * SECOND) + 1, GRID, self._recall)
        self._taken += [timed.live] if timed.live else []
        self.clock = msgspec.msgpack.decode(msgspec.msgpack.encode(self.clock), type=AssetClock)
        for found, part in ((self.live, timed.live), (self.backfill, timed.backfill)):
            found += [round((time - START) / SECOND) for time in part.times] if part else []
        self.skipped += timed.skipped


def in_real_time(stamps):
    return Outcome([(stamp, second, second) for second, stamp in enumerate(stamps)])


def at_once(stamps, values=None):
    return Outcome([(s, REPLAY, v) for s, v in zip(stamps, values or stamps, strict=True)])


@pytest.mark.parametrize("step", [-1e9, -86_400, -3600, -30, 30, 3600, 1e9])
def test_time_runs_on_through_a_step_and_its_correction(step):
    outcome = in_real_time([second + step * (40 <= second < 60) for second in range(80)])
    assert (outcome.live, outcome.skipped) == (list(range(80)), {})
    assert outcome.clock.problem is None


@pytest.mark.parametrize("wrong", [-1e9, 1e9, 3000])
def test_one_wrong_time_costs_one_row(wrong):
    outcome = in_real_time([wrong if second == 10 else second for second in range(20)])
    assert (outcome.live, outcome.skipped) == ([*range(10), *range(11, 20)], {WRONG_TIME: 1})


@pytest.mark.parametrize("start", [-1e9, 86_400])
def test_a_clock_that_was_wrong_from_the_start_is_believed_once_it_is_right(start):
    outcome = in_real_time([second + start * (second < 10) for second in range(20)])
    assert outcome.live[10:] == list(range(10, 20))


@pytest.mark.parametrize("rate", [0, 0.001, 1000])
def test_a_clock_that_stands_crawls_or_races_is_replaced_by_arrival(rate):
    outcome = in_real_time([*range(20), *(20 + rate * second for second in range(200))])
    assert len(outcome.live) >= 218
    assert outcome.live[-1] == pytest.approx(219, abs=61)
    assert "check that clock" in outcome.clock.problem


def test_repeats_are_skipped_however_many():
    outcome = at_once([*range(500), *range(500), 500])
    assert (outcome.live, outcome.skipped) == (list(range(501)), {LATE: 500})


def test_repeats_are_skipped_though_nothing_follows_them():
    outcome = at_once([*range(500), *range(100, 200)])
    assert (outcome.live, outcome.skipped) == (list(range(500)), {LATE: 100})


def test_repeats_that_come_at_their_own_pace_are_no_clock_that_was_set_back():
    stamps = [*range(100), *range(20, 80), 160]
    outcome = Outcome([(stamp, second, stamp) for second, stamp in enumerate(stamps)])
    assert (outcome.live, outcome.skipped) == ([*range(100), 160], {LATE: 60})


def test_a_clock_that_is_set_back_while_the_values_stand_is_no_repeat():
    stamps = [*range(100), *range(20, 80)]
    assert Outcome([(s, second, 0) for second, s in enumerate(stamps)]).live == list(range(160))


def test_a_long_repeat_is_skipped_though_one_tag_trailed_the_others():
    names, rounds = tuple(f"tag {number}" for number in range(40)), 100
    trails = np.arange(len(names)) % 2 * SECOND // 3
    times = (START + np.arange(rounds)[:, None] * SECOND - trails).ravel()
    values = np.where(np.tile(np.eye(len(names)), (rounds, 1)), times[:, None] / 7, np.nan)
    samples, clock, now = Samples(names, times, values), AssetClock(), START + 100 * DAY
    taken = clock.feed(samples, now, GRID, recall=None).live

    def recall(start, end):
        return taken.take((start <= taken.times) & (taken.times <= end)) or None

    again = samples.take(slice(len(names), 90 * len(names)))  # 142,000 values
    timed = [clock.feed(again, now + 1, GRID, recall), clock.feed(None, now + DAY, GRID, recall)]
    assert [each.live for each in timed] == [None, None]
    assert sum(each.skipped[LATE] for each in timed) == len(again)


@pytest.mark.parametrize("wrong", [[28], [3020, 3021]])
def test_in_a_replay_a_time_or_two_that_lie_ahead_do_not_shift_the_rest(wrong):
    outcome = at_once([*range(20), *wrong, *range(22, 60)], values=range(58 + len(wrong)))
    assert (outcome.live[-38:], outcome.clock.problem) == (list(range(22, 60)), None)


def test_in_a_replay_samples_that_fill_a_hole_are_backfill_though_nothing_follows_them():
    outcome = at_once([*range(10), *range(500, 530), *range(10, 500)])
    assert (outcome.live[-1], outcome.backfill) == (529, list(range(10, 500)))


def test_a_clock_that_stands_is_told_within_seconds():
    assert "has stopped" in in_real_time([*range(20), *[19] * 8]).clock.problem


def test_new_values_at_old_times_are_no_repeats():
    outcome = at_once([*range(500), *range(100, 510)], values=range(910))
    assert (outcome.live, outcome.skipped) == (list(range(910)), {})


def test_a_gap_in_a_replay_is_kept():
    assert at_once([0, 1, 5000, 5001, 9000]).live == [0, 1, 5000, 5001, 9000]


@pytest.mark.parametrize("order", [list, reversed])
def test_a_long_backlog_after_one_live_sample_is_backfill(order):
    before = [(second, second, second) for second in [*range(10), 1000]]
    backlog = [(s, 1000 + n / 20, s) for n, s in enumerate(order(range(10, 1000)))]
    outcome = Outcome([*before, *backlog, (1050, 1050, 0)])
    assert outcome.live == [*range(10), 1000, 1050]
    assert sorted(outcome.backfill) == list(range(10, 1000))


steps = st.sampled_from([1, 1, 1, 1, 0, 0.01, -2, 4, 500, -500, 1e8, -1e8])


@given(st.lists(st.tuples(steps, st.sampled_from([0, 1, 1, 30])), min_size=1, max_size=60))
def test_each_sample_is_accounted_for_once(moves):
    stamps, arrivals = np.cumsum(moves, axis=0).T
    outcome = Outcome(list(zip(stamps, arrivals, range(len(moves)), strict=True)))
    outcome._feed(None, arrivals[-1] + 1000)
    assert len(outcome.live) + len(outcome.backfill) + outcome.skipped.total() == len(moves)

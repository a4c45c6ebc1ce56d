"""Deciding which samples make a row. The asset's clock has put them in order of time."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec import Struct

from wheeltap_edge.clock.grid import NEVER
from wheeltap_proto.times import DAY, SECOND

TOO_FAST = "faster than the model's rate"
NO_SIGNALS = "holds none of the model's signals"

QUICK_GAP = 0.75  # of a period: a shorter gap is more than jitter
_QUICK_RUN = 8  # short gaps on end, after which rows are thinned to the model's rate
_BACKLOG_RUN = 2000  # the same for times of receipt, which a broker's backlog bunches together
_QUIET_PERIODS = 2  # without a change, before that is more than jitter
_REPEATS_WITH_PAST = 12  # then the faulty rows say nothing of the present, nor do the repeats
_SHORTEST_UNBUNCHED = SECOND // 4  # faster rows are bunched just by being read together
SLOW_RUN = 2  # long gaps on end, from which a row is scored alone: its changes would look sudden


@dataclass(slots=True)
class Plan:
    """What to do with a batch of samples, each known by its place in the batch."""

    taken: list[int] = field(default_factory=list)  # samples whose values count, in order
    times: list[int] = field(default_factory=list)  # of the rows to score
    ends: list[int] = field(default_factory=list)  # how many samples were taken before each row
    slow: list[int] = field(default_factory=list)  # the rows that come at too slow a pace
    alone: list[int] = field(default_factory=list)  # those, and others that have no usable past
    skipped: Counter[str] = field(default_factory=Counter)


class Timeline(Struct):
    """One asset's place in time. A sample's signals are the bits of an int."""

    period: int
    long_gap: int  # longer than any that the model learned to expect
    complete: int  # the bits of all the signals
    thins: bool = True

    dated: bool = True
    held: bool = False
    newest: int = NEVER
    waiting: int = 0  # the signals of the open row
    opened: int = NEVER
    closed: int = NEVER  # the last row's time
    scored: int = NEVER  # the same, among the rows that thinning kept
    quick_run: int = 0
    slow_run: int = 0
    repeats: int = 0  # of the last row, where values hold and nothing has come since
    dated_at: int = NEVER  # the latest sample that had a date of its own

    def pass_steady(self, last: int) -> None:
        """Complete samples came at the model's pace, up to this time."""
        self.newest = self.closed = self.scored = last
        self.quick_run = self.slow_run = self.repeats = 0

    def plan(self, times: list[int], signals: list[int], start: int = 0) -> tuple[Plan, int]:
        """Plan from `start` on. Also gives where it stopped: short only if time began again."""
        plan = Plan()
        for index in range(start, len(times)):
            if not signals[index]:
                plan.skipped[NO_SIGNALS] += 1
            elif times[index] >= self.newest:
                self._take(plan, index, times[index], signals[index])
            else:
                self.close(plan)
                self.newest = self.closed = self.scored = NEVER
                return plan, index
        return plan, len(times)

    def close(self, plan: Plan) -> None:
        """Make a row of what waits."""
        if not self.waiting:
            return
        gap, is_first = self.newest - self.closed, self.closed == NEVER
        self.waiting, self.closed = 0, self.newest
        self.quick_run = self.quick_run + 1 if gap < QUICK_GAP * self.period else 0
        is_slow = gap > self.long_gap and not (self.held or is_first)
        self.slow_run = self.slow_run + 1 if is_slow else 0
        is_fast = self.quick_run > (_QUICK_RUN if self.dated else _BACKLOG_RUN)
        if is_fast and self.thins and self.newest - self.scored < self.period - gap // 2:
            plan.skipped[TOO_FAST] += 1
            return
        if self.slow_run >= SLOW_RUN:
            plan.slow.append(len(plan.times))
        if self.slow_run >= SLOW_RUN or self._has_lost_its_pace:
            plan.alone.append(len(plan.times))
        self.scored = self.newest
        plan.times.append(self.newest)
        plan.ends.append(len(plan.taken))

    def idle(self, quiet_for: int, *, in_alarm: bool, is_turning: bool) -> Plan:
        """Where only changes are sent, a period without one is as good as a row.

        The last row is repeated while an incident `is_turning`, that is, about to open or close.
        Otherwise, `in_alarm`, it is repeated until it has been scored alone.
        """
        plan = Plan()
        if not self.held or quiet_for < (self.repeats + _QUIET_PERIODS) * self.period:
            return plan
        if self.waiting:
            self.close(plan)
        elif is_turning or (in_alarm and self.repeats <= _REPEATS_WITH_PAST):
            self.repeats += 1
            # A microsecond on, since a change may be on its way that is dated before now.
            plan.times, plan.ends = [self.newest + self.repeats], [0]
            plan.alone = [0] * (self.repeats > _REPEATS_WITH_PAST)
        return plan

    @property
    def _has_lost_its_pace(self) -> bool:
        """Rows that have lost their dates and come in a bunch may have been far apart."""
        has_lost_dates = not self.dated and self.newest - self.dated_at < DAY
        return has_lost_dates and self.quick_run > 0 and self.period >= _SHORTEST_UNBUNCHED

    def _take(self, plan: Plan, index: int, time: int, bits: int) -> None:
        self.repeats = 0
        if time > self.newest:
            # After a pause the next round of tags has begun, even if one of the last was lost.
            has_paused = time - self.newest >= QUICK_GAP * self.period
            if self.waiting & bits or has_paused or time - self.opened >= self.period:
                self.close(plan)
            self.newest = time
        plan.taken.append(index)
        if time == self.closed:  # too late for its own row, but news for the next
            return
        if not self.waiting:
            self.opened = time
        self.waiting |= bits
        if self.waiting == self.complete:
            self.close(plan)

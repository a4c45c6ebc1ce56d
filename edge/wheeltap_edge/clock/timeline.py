"""Deciding by event time which samples make a row, and which are late or wrongly dated."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec import Struct

from wheeltap_proto.times import DAY

NEVER = -(1 << 62)

LATE = "late or repeated"
TOO_FAST = "faster than the model's rate"
TOO_SLOW = "slower than the model's rate"
WRONG_CLOCK = "dated far ahead of its neighbours"
NO_SIGNALS = "holds none of the model's signals"

QUICK_GAP = 0.75  # of a period: a shorter gap is more than jitter
_QUICK_RUN = 8  # short gaps on end, after which rows are thinned to the model's rate
_BACKLOG_RUN = 2000  # the same for times of receipt, which a broker's backlog bunches together
SLOW_RUN = 20  # long gaps on end, after which rows are refused: their changes would look sudden
_RESET_RUN = 10  # unseen earlier times on end, after which the sender's clock is believed


@dataclass(slots=True)
class Plan:
    """What to do with a batch of samples, each known by its place in the batch."""

    taken: list[int] = field(default_factory=list)  # samples whose values count, in order
    times: list[int] = field(default_factory=list)  # of the rows to score
    ends: list[int] = field(default_factory=list)  # how many samples were taken before each row
    skipped: Counter[str] = field(default_factory=Counter)
    suspect: int | None = None  # a sample that the next one must vouch for
    reset: bool = False  # the clock was set back, and the rest needs a plan of its own


class Timeline(Struct):
    """One asset's place in event time. A sample's signals are the bits of an int."""

    period: int
    long_gap: int  # longer than any that the model learned to expect
    leap: int  # a step forward that is believed only when another sample follows it
    complete: int  # the bits of all the signals

    dated: bool = True
    held: bool = False
    first: int = NEVER
    newest: int = NEVER
    widest_gap: tuple[int, int] = (NEVER, NEVER)
    waiting: int = 0  # the signals of the open row
    opened: int = NEVER
    closed: int = NEVER  # the last row's time
    scored: int = NEVER  # the same, among the rows that thinning kept
    quick_run: int = 0
    slow_run: int = 0
    late_run: int = 0
    unseen_run: int = 0
    unseen_time: int = NEVER

    def pass_steady(self, last: int) -> None:
        """Complete samples came at the model's pace, up to this time."""
        self.newest = self.closed = self.scored = last
        self.quick_run = self.slow_run = self.late_run = self.unseen_run = 0

    def plan(self, times: list[int], signals: list[int], start: int = 0) -> tuple[Plan, int]:
        """Plan from `start` on. Also gives where it stopped: short only if the clock was reset."""
        plan = Plan()
        # Our own clock needs no witness, and long pauses are usual where only changes are sent.
        leap = max(self.leap, DAY * self.held) if self.dated else -NEVER
        for index in range(start, len(times)):
            time, bits = times[index], signals[index]
            if not bits:
                plan.skipped[NO_SIGNALS] += 1
                continue
            if plan.suspect is not None and time > self.newest:
                if time == times[plan.suspect] and bits == signals[plan.suspect]:
                    plan.skipped[LATE] += 1
                    continue
                self.settle(plan, times[plan.suspect], signals[plan.suspect], witness=time)
            if time - self.newest > leap and self.newest != NEVER:
                plan.suspect = index
            elif time > self.closed:
                self._take(plan, index, time, bits)
            elif self._clock_was_reset(time):
                self._start_again(plan)
                return plan, index
            else:
                plan.skipped[LATE] += 1
                if bits != self.complete:  # a slow tag's news still counts for the next row
                    plan.taken.append(index)
        return plan, len(times)

    def settle(self, plan: Plan, time: int, bits: int, witness: int) -> None:
        """Believe the suspect sample unless the time of the next one is far behind it."""
        index, plan.suspect = plan.suspect, None
        if index is None or time - witness > witness - self.newest:
            plan.skipped[WRONG_CLOCK] += 1
            return
        self._take(plan, index, time, bits)

    def close(self, plan: Plan) -> None:
        """Make a row of what waits."""
        if not self.waiting:
            return
        gap = self.newest - self.closed
        self.waiting, self.closed = 0, self.newest
        self.quick_run = self.quick_run + 1 if gap < QUICK_GAP * self.period else 0
        self.slow_run = self.slow_run + 1 if gap > self.long_gap and not self.held else 0
        if self.slow_run > SLOW_RUN:
            plan.skipped[TOO_SLOW] += 1
            return
        is_fast = self.quick_run > (_QUICK_RUN if self.dated else _BACKLOG_RUN)
        if is_fast and self.newest - self.scored < self.period - gap // 2:
            plan.skipped[TOO_FAST] += 1
            return
        self.scored = self.newest
        plan.times.append(self.newest)
        plan.ends.append(len(plan.taken))

    def _take(self, plan: Plan, index: int, time: int, bits: int) -> None:
        if time > self.newest:
            if self.waiting and (self.waiting & bits or time - self.opened >= self.period):
                self.close(plan)
            if self.newest == NEVER:
                self.first = time
            elif time - self.newest > max(self.leap, self.widest_gap[1] - self.widest_gap[0]):
                self.widest_gap = (self.newest, time)
            self.newest = time
        if not self.waiting:
            self.opened = time
        self.waiting |= bits
        self.late_run = self.unseen_run = 0
        plan.taken.append(index)
        if self.waiting == self.complete:
            self.close(plan)

    def _clock_was_reset(self, time: int) -> bool:
        """Repeats fall in times that were seen. A run of unseen times means another clock."""
        if self.newest == self.first and self.first - time > self.leap:
            return True  # nothing had vouched for the very first sample
        self.late_run += 1
        if time >= self.first and not self.widest_gap[0] < time < self.widest_gap[1]:
            self.unseen_run = 0
        elif time != self.unseen_time:
            self.unseen_run = self.unseen_run + 1 if time > self.unseen_time else 1
            self.unseen_time = time
        return self.unseen_run >= _RESET_RUN

    def _start_again(self, plan: Plan) -> None:
        self.close(plan)
        self.newest = self.closed = self.scored = NEVER
        self.widest_gap = (NEVER, NEVER)
        plan.suspect, plan.reset = None, True

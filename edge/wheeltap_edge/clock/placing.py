"""Giving live samples their places in an asset's time. sorting.py decides which ones are live."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import Struct
from msgspec import field as struct_field

from wheeltap_edge.clock.arrivals import Arrivals
from wheeltap_edge.clock.grid import NEVER, Grid
from wheeltap_edge.clock.senders import Doubt, Sender, digests, senders_of
from wheeltap_edge.readings import Samples

LATE = "late or repeated"

_SLACK_PERIODS = 2  # by which one tag may trail the others, and still be of the same row


@dataclass(slots=True)
class Timed:
    live: Samples | None = None  # in order, unless a wrong clock has just been corrected
    backfill: Samples | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    has_stepped: bool = False  # then a leap in the live times is no loss of samples


class ClockState(Struct):
    arrivals: Arrivals = struct_field(default_factory=Arrivals)
    senders: dict[str, Sender] = {}
    doubts: dict[str, Doubt] = {}  # by sender
    doubted: bytes = b""  # their samples, packed
    offset: int = 0  # that of the latest sender, which others on its device will share
    gateway_steps: int = 0  # their sum, which makes a steady clock of the gateway's


class Placing:
    """One batch's way through the clock. A sample is known by its row in the batch."""

    def __init__(self, clock: ClockState, samples: Samples, now: int, grid: Grid) -> None:
        self._clock, self._arrivals, self._samples = clock, clock.arrivals, samples
        self._now, self._arrived = now, now - clock.gateway_steps
        self._period, self._leap = grid.period, grid.leap
        self._slack = _SLACK_PERIODS * grid.period
        self._stamps: list[int] = samples.times.tolist()
        self._digests: list[int] = digests(samples.values).tolist()
        self._names = senders_of(samples)
        self._live: dict[int, int] = {}  # each row's time
        self._placed: set[int] = set()
        self._row = -1  # the one that has just arrived
        self._by_arrival = False
        self._timed = Timed()

    def _take_undated(self, row: int, sender: Sender) -> None:
        arrivals, time = self._arrivals, self._now
        if any(each.stamp != NEVER for each in self._clock.senders.values()):
            time = arrivals.expected(self._arrived)
            sender.note_undated(self._arrived, self._period)
        elif abs(time - arrivals.expected(self._arrived)) > self._leap:
            self._jump(time)  # the gateway's clock was set
            self._timed.has_stepped = True
        self._take_by_arrival(row, sender, time)

    def _take_if_it_follows(self, row: int, sender: Sender) -> bool:
        stamp, arrivals = self._stamps[row], self._arrivals
        expected = arrivals.expected(self._arrived)
        if sender.has_stalled(stamp, self._arrived, self._period):
            sender.stamp, sender.digest = stamp, self._digests[row]
            self._take_by_arrival(row, sender, expected)
            return True
        offset = sender.offset
        if offset or self._clock.offset:
            offsets = 0, offset, self._clock.offset
            offset = min(offsets, key=lambda each: abs(stamp + each - expected))
        time = stamp + offset
        is_in_order = time >= arrivals.time - self._slack and time > sender.stamp + sender.offset
        is_in_time = time <= arrivals.latest_possible(self._arrived) + self._leap
        if not (is_in_order and is_in_time) or (offset and self._is_corrected(sender, stamp)):
            return False
        self._take_dated(row, sender, offset)
        return True

    def _is_corrected(self, sender: Sender, stamp: int) -> bool:
        """Whether the gateway's clock agrees with this time, and not with the asset's."""
        off_by = abs(self._arrivals.expected(self._arrived) - self._now)
        is_news = stamp > self._arrivals.time or sender.offset != 0
        return is_news and abs(stamp - self._now) <= self._leap < off_by

    def _expected(self, row: int, sender: Sender) -> int:
        """A sample's time, to go by its arrival. The last of a batch is the one just taken."""
        age = max(0, self._stamps[-1] - self._stamps[row])
        earliest = max(self._arrivals.time, sender.time + self._period)
        return max(self._arrivals.expected(self._arrived) - age, earliest)

    def _anchor(self, row: int, sender: Sender, expected: int, *, is_alone: bool = False) -> None:
        """Take a sample whose time does not follow on, as it is or shifted to `expected`.

        Its sender `is_alone` if the others have gone on meanwhile, so that there was no hole.
        """
        stamp, arrivals = self._stamps[row], self._arrivals
        is_nearer = abs(stamp - self._now) < abs(expected - self._now)
        is_likely = abs(stamp - self._now) <= self._leap or (
            arrivals.is_new(stamp) and not is_alone
        )
        if arrivals.time == NEVER or (is_nearer and is_likely):
            self._take_as_it_is(row, sender, expected)
        else:  # by whole periods, so that the tags of one device get one offset
            self._take_dated(row, sender, round((expected - stamp) / self._period) * self._period)

    def _take_as_it_is(self, row: int, sender: Sender, expected: int) -> None:
        stamp, arrivals = self._stamps[row], self._arrivals
        # The first values may date from their last change, long before the agent listened.
        is_start = (
            arrivals.holes == [(NEVER, arrivals.time)] and abs(stamp - self._now) <= self._leap
        )
        self._timed.has_stepped |= arrivals.is_real_time or bool(sender.offset) or is_start
        for other in self._clock.senders.values():  # so that none pulls the time back
            other.offset += stamp - expected if other.stamp != NEVER else 0
        self._jump(stamp)
        self._take_dated(row, sender, 0)

    def _jump(self, time: int) -> None:
        self._arrivals.advance(time, self._arrived, self._leap)
        for sender in self._clock.senders.values():
            sender.time = min(sender.time, time - 1)

    def _take_dated(self, row: int, sender: Sender, offset: int) -> None:
        stamp, arrivals = self._stamps[row], self._arrivals
        sender.offset = self._clock.offset = offset
        if not sender.stalls:
            sender.leads = stamp + offset - arrivals.time > self._period // 2
        if (time := stamp + offset) >= arrivals.time:
            self._take(row, sender, time)
        elif row == self._row:  # its clock trails a little, so its arrival says more
            self._take(row, sender, arrivals.expected(self._arrived))
        else:  # it was doubted, and the others did not wait for it
            self._timed.skipped[LATE] += 1
            self._placed.add(row)
        sender.follow(stamp, sender.time, self._digests[row])

    def _take_by_arrival(self, row: int, sender: Sender, time: int) -> None:
        """Each gets a time of its own, or it could seem to belong to a row that is closed."""
        arrivals, self._by_arrival = self._arrivals, True
        if sender.leads:
            time = self._next_round(row, sender) or time
        self._take(row, sender, max(time, arrivals.time + 1))

    def _next_round(self, row: int, leader: Sender) -> int | None:
        """The time of the other tags' next samples, if they have dates and arrival cannot tell."""
        senders, arrivals, time = self._clock.senders, self._arrivals, self._arrivals.time
        others = (each for each in senders.values() if each is not leader and not each.stalls)
        last = max((each.time for each in others if each.stamp != NEVER), default=NEVER)
        if last < time - self._slack:
            return None
        for later in range(row + 1, min(row + len(senders), len(self._stamps))):
            other, stamp = senders.get(self._names[later], leader), self._stamps[later]
            if stamp != self._now and 0 < stamp + other.offset - time <= self._leap:
                return stamp + other.offset
        can_arrival_tell = arrivals.is_real_time and not arrivals.is_batched(self._period)
        return None if can_arrival_tell else last + self._period

    def _take(self, row: int, sender: Sender, time: int) -> None:
        self._live[row] = sender.time = max(time, self._arrivals.time, sender.time + 1)
        self._arrivals.advance(sender.time, self._arrived, self._leap)
        self._placed.add(row)

    def _taken(self, times: dict[int, int]) -> Samples | None:
        if not times:
            return None
        taken = self._samples.take(np.fromiter(times, np.intp))
        dated = taken.dated and not self._by_arrival
        return replace(taken, times=np.fromiter(times.values(), np.int64), dated=dated)

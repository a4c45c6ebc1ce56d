"""Sorting samples, as they arrive, into live ones and backfill.

Senders' clocks step, freeze and disagree, and senders repeat old samples or send them late. A
sample that follows on from the last is live. Any other is doubted until what comes next, and when
it arrives, shows what it was:

- its sender goes on from where it was: then it was backfill, a repeat or one wrong time;
- more like it follow: then the sender's clock has stepped. Its new times are believed if arrival
  bears them out, and are otherwise shifted so that the asset's time runs on.
"""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import Struct
from msgspec import field as struct_field

from wheeltap_edge.clock.arrivals import Arrivals, keeps_pace
from wheeltap_edge.clock.grid import NEVER, Grid
from wheeltap_edge.clock.senders import Doubt, Sender, digests, senders_of
from wheeltap_edge.readings import Samples, pack
from wheeltap_proto.times import DAY, MINUTE, SECOND

LATE = "late or repeated"
WRONG_TIME = "dated far from its neighbours"

_SLACK_PERIODS = 2  # by which one tag may trail the others, and still be of the same row
_WITNESSES = 3  # samples that must keep pace, before a step back is believed
_PATIENCE = 5 * SECOND, 10 * MINUTE  # the least and the most that doubted samples wait
_MOST_DOUBTED = 1 << 16  # values; they are stored with each batch
_OLDEST_BACKFILL = 30 * DAY  # an older time is a clock that has restarted
_MAX_SENDERS = 10_000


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


class Sorting:
    """One batch's way through the clock. A sample is known by its row in the batch."""

    def __init__(self, clock: ClockState, samples: Samples, now: int, grid: Grid) -> None:
        self._clock, self._arrivals, self._samples = clock, clock.arrivals, samples
        self._now, self._arrived = now, now - clock.gateway_steps
        self._period, self._leap = grid.period, grid.leap
        self._slack = _SLACK_PERIODS * grid.period
        self._stamps: list[int] = samples.times.tolist()
        self._digests: list[int] = digests(samples).tolist()
        self._live: dict[int, int] = {}  # each row's time
        self._backfill: dict[int, int] = {}
        self._names = senders_of(samples)
        self._placed: set[int] = set()
        self._row = -1  # the one that has just arrived
        self._by_arrival = False
        self._timed = Timed()

    def run(self, new: int) -> Timed:
        """The last `new` rows have just arrived, and those before them were doubted already."""
        clock, names = self._clock, self._names
        if len(clock.senders) > _MAX_SENDERS:
            clock.senders = {name: clock.senders[name] for name in clock.doubts}
        for row in range(len(names) - new, len(names)):
            self._row = row
            self._place(row, names[row])
        self._row = -1
        for name, doubt in list(clock.doubts.items()):
            self._end_if_due(name, doubt)
        if self._live:
            self._arrivals.end_batch(self._period)
        self._keep_doubted()
        self._timed.live = self._taken(self._live)
        self._timed.backfill = self._taken(dict(sorted(self._backfill.items(), key=_by_time)))
        return self._timed

    def _place(self, row: int, name: str) -> None:
        clock, stamp = self._clock, self._stamps[row]
        is_new = name not in clock.senders
        sender, doubt = clock.senders.setdefault(name, Sender()), clock.doubts.get(name)
        if stamp == self._now or not self._samples.dated:
            self._dismiss(name)
            self._take_undated(row, sender)
        elif (stamp, self._digests[row]) == (sender.stamp, sender.digest):
            self._dismiss(name)  # what led up to a repeat was repeated too
            self._timed.skipped[LATE] += 1
        elif doubt and self._has_caught_up(doubt, sender, stamp):
            doubt.add(row, stamp)
            self._believe(name)
        elif self._take_if_it_follows(row, sender):
            self._dismiss(name)
        elif is_new or self._is_corrected(sender, stamp):
            self._dismiss(name)
            self._anchor(row, sender, self._expected(sender))
        else:
            self._doubt(row, name, sender)

    def _take_undated(self, row: int, sender: Sender) -> None:
        arrivals, time = self._arrivals, self._now
        if any(each.stamp != NEVER for each in self._clock.senders.values()):
            time = arrivals.expected(self._arrived)
        elif abs(time - arrivals.expected(self._arrived)) > self._leap:
            self._jump(time)  # the gateway's clock was set
            self._timed.has_stepped = True
        self._by_arrival = True
        self._take(row, sender, time)

    def _take_if_it_follows(self, row: int, sender: Sender) -> bool:
        stamp, arrivals = self._stamps[row], self._arrivals
        expected = arrivals.expected(self._arrived)
        if sender.has_stalled(stamp, self._arrived, self._period):
            self._by_arrival = True
            sender.stamp, sender.digest = stamp, self._digests[row]
            self._take(row, sender, expected)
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

    def _has_caught_up(self, doubt: Doubt, sender: Sender, stamp: int) -> bool:
        """Whether new values have led, through times that were seen, up to the sender's last."""
        is_close = 0 < sender.stamp - doubt.last <= 1.5 * self._period
        is_next = 0 < stamp - doubt.last <= self._leap and stamp >= sender.stamp
        was_seen = not self._arrivals.is_new(doubt.last + sender.offset)
        return is_close and is_next and was_seen and len(doubt.rows) >= _WITNESSES

    def _doubt(self, row: int, name: str, sender: Sender) -> None:
        stamp, arrivals, doubts = self._stamps[row], self._arrivals, self._clock.doubts
        if name in doubts and abs(stamp - doubts[name].last) > _OLDEST_BACKFILL:
            self._dismiss(name)  # two wrong times do not vouch for each other
        if name not in doubts:
            doubts[name] = Doubt(stamp, self._arrived, arrivals.time, self._expected(sender))
        doubt = doubts[name]
        is_ahead = stamp + sender.offset > arrivals.time
        if is_ahead and doubt.rows and doubt.last + sender.offset <= arrivals.time:
            self._dismiss(name)  # backfill, and then a live sample after a pause
            self._doubt(row, name, sender)
            return
        doubt.add(row, stamp)
        # A leap forward needs one witness, though backfill may come between the two.
        is_vouched = doubt.count > 1 or 0 < stamp - sender.ahead <= self._leap
        sender.ahead = stamp if is_ahead else sender.ahead
        elapsed = max(arrivals.time - doubt.time, self._arrived - doubt.arrived)
        span = stamp - doubt.first  # which is nothing, if its clock has stopped too
        in_step = doubt.count >= _WITNESSES and (not span or keeps_pace(span, elapsed))
        if in_step or (is_ahead and is_vouched):
            self._believe(name)

    def _end_if_due(self, name: str, doubt: Doubt) -> None:
        """No live sample has come to say what the doubted ones were."""
        arrivals, sender = self._arrivals, self._clock.senders[name]
        least, most = _PATIENCE
        patience = min(max(least, _WITNESSES * self._period, 2 * arrivals.lap), most)
        is_full = len(doubt.rows) * len(self._samples.names) > _MOST_DOUBTED
        is_live_known = arrivals.is_real_time or abs(arrivals.time - self._now) <= patience
        if self._is_backfill(doubt.last + sender.offset) and (is_full or is_live_known):
            if is_full or len(doubt.rows) > 2 * _WITNESSES or self._has_waited(doubt, patience):
                self._release(doubt, sender)  # the doubt stays, in case they come to keep pace
        elif is_full or self._has_waited(doubt, patience):
            self._believe(name)

    def _has_waited(self, doubt: Doubt, patience: int) -> bool:
        return bool(doubt.rows) and not 0 <= self._arrived - doubt.arrived < patience

    def _is_backfill(self, time: int) -> bool:
        return 0 < self._arrivals.time - time < _OLDEST_BACKFILL and self._arrivals.is_new(time)

    def _dismiss(self, name: str) -> None:
        if doubt := self._clock.doubts.pop(name, None):
            self._release(doubt, self._clock.senders[name])

    def _release(self, doubt: Doubt, sender: Sender) -> None:
        for row in doubt.rows:
            if self._is_backfill(time := self._stamps[row] + sender.offset):
                self._backfill[row] = time
            else:
                self._timed.skipped[WRONG_TIME if self._arrivals.is_new(time) else LATE] += 1
        doubt.rows = []

    def _believe(self, name: str) -> None:
        """Other senders may share its clock, so their doubted samples are tried again too."""
        clock = self._clock
        doubt, sender = clock.doubts.pop(name), clock.senders[name]
        expected = doubt.expected if len(doubt.rows) == doubt.count else self._expected(sender)
        first, *rest = doubt.rows
        if not self._take_if_it_follows(first, sender):
            self._anchor(first, sender, expected)
        others = [row for other in clock.doubts.values() for row in other.rows]
        for row in sorted(rest + others):
            if (owner := self._names[row]) != name:
                self._take_if_it_follows(row, clock.senders[owner])
            elif 0 < self._stamps[row] - sender.stamp <= self._leap:
                self._take_dated(row, sender, sender.offset)
            elif not self._take_if_it_follows(row, sender):
                self._anchor(row, sender, self._expected(sender))
        for owner, other in list(clock.doubts.items()):
            waiting = [row for row in other.rows if row not in self._placed]
            if other.rows and not waiting:
                del clock.doubts[owner]
            other.rows = waiting

    def _expected(self, sender: Sender) -> int:
        return max(self._arrivals.expected(self._arrived), sender.time + self._period)

    def _anchor(self, row: int, sender: Sender, expected: int) -> None:
        """Take a sample whose time does not follow on, as it is or shifted to `expected`."""
        stamp, arrivals = self._stamps[row], self._arrivals
        is_nearer = abs(stamp - self._now) < abs(expected - self._now)
        if arrivals.time == NEVER or (
            is_nearer and (abs(stamp - self._now) <= self._leap or arrivals.is_new(stamp))
        ):
            self._timed.has_stepped |= arrivals.is_real_time or bool(sender.offset)
            for other in self._clock.senders.values():  # so that none pulls the time back
                other.offset += stamp - expected if other.stamp != NEVER else 0
            self._jump(stamp)
            self._take_dated(row, sender, 0)
        else:  # by whole periods, so that the tags of one device get one offset
            self._take_dated(row, sender, round((expected - stamp) / self._period) * self._period)

    def _jump(self, time: int) -> None:
        self._arrivals.advance(time, self._arrived, self._leap)
        for sender in self._clock.senders.values():
            sender.time = min(sender.time, time - 1)

    def _take_dated(self, row: int, sender: Sender, offset: int) -> None:
        stamp, arrivals = self._stamps[row], self._arrivals
        sender.offset = self._clock.offset = offset
        if (time := stamp + offset) >= arrivals.time:
            self._take(row, sender, time)
        elif row == self._row:  # its clock trails a little, so its arrival says more
            self._take(row, sender, arrivals.expected(self._arrived))
        else:  # it was doubted, and the others did not wait for it
            self._timed.skipped[LATE] += 1
            self._placed.add(row)
        sender.follow(stamp, sender.time, self._digests[row])

    def _take(self, row: int, sender: Sender, time: int) -> None:
        self._live[row] = sender.time = max(time, self._arrivals.time, sender.time + 1)
        self._arrivals.advance(sender.time, self._arrived, self._leap)
        self._placed.add(row)

    def _keep_doubted(self) -> None:
        kept: list[int] = []
        for doubt in self._clock.doubts.values():
            first = len(kept)
            kept += doubt.rows
            doubt.rows = list(range(first, len(kept)))
        self._clock.doubted = pack(self._samples.take(np.array(kept))) if kept else b""

    def _taken(self, times: dict[int, int]) -> Samples | None:
        if not times:
            return None
        taken = self._samples.take(np.fromiter(times, np.intp))
        dated = taken.dated and not self._by_arrival
        return replace(taken, times=np.fromiter(times.values(), np.int64), dated=dated)


def _by_time(entry: tuple[int, int]) -> int:
    return entry[1]

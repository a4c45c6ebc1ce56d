"""Sorting samples, as they arrive, into live ones and backfill.

Senders' clocks step, freeze and disagree, and senders repeat old samples or send them late. A
sample that follows on from the last is live. Any other is doubted until what comes next, and when
it arrives, shows what it was:

- its sender goes on from where it was: then it was backfill, a repeat or one wrong time;
- more like it follow: then the sender's clock has stepped. Its new times are believed if arrival
  bears them out, and are otherwise shifted so that the asset's time runs on.
"""

from collections import Counter
from collections.abc import Callable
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
_BACKFILL_PATIENCE = 4  # times as long, for those that fill a hole in a replay
_MOST_DOUBTED = 1 << 16  # values; they are stored with each batch
_OLDEST_BACKFILL = 30 * DAY  # an older time is a clock that has restarted
_MAX_SENDERS = 10_000

# Samples that were taken between two times, both included. Of a long span, the first will do.
Recall = Callable[[int, int], Samples | None]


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

    def __init__(
        self, clock: ClockState, samples: Samples, now: int, grid: Grid, recall: Recall
    ) -> None:
        self._recall = recall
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
            self._anchor(row, sender, self._expected(row, sender))
        else:
            self._doubt(row, name, sender)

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

    def _has_caught_up(self, doubt: Doubt, sender: Sender, stamp: int) -> bool:
        """Whether new values have led, through times that were seen, up to the sender's last."""
        is_close = 0 < sender.stamp - doubt.last <= 1.5 * self._period
        is_next = 0 < stamp - doubt.last <= self._leap and stamp >= sender.stamp
        was_seen = not self._arrivals.is_new(doubt.last + sender.offset)
        return is_close and is_next and was_seen and len(doubt.rows) + 1 >= _WITNESSES

    def _doubt(self, row: int, name: str, sender: Sender) -> None:
        stamp, arrivals, doubts = self._stamps[row], self._arrivals, self._clock.doubts
        if name in doubts and abs(stamp - doubts[name].last) > _OLDEST_BACKFILL:
            self._dismiss(name)  # two wrong times do not vouch for each other
        if name not in doubts:
            doubts[name] = Doubt(stamp, self._arrived, arrivals.time, self._expected(row, sender))
        doubt = doubts[name]
        is_ahead = stamp + sender.offset > arrivals.time
        if is_ahead and doubt.rows and doubt.last + sender.offset <= arrivals.time:
            self._dismiss(name)  # backfill, and then a live sample after a pause
            self._doubt(row, name, sender)
            return
        has_risen = doubt.count > 0 and stamp >= doubt.last
        doubt.add(row, stamp)
        # A leap forward needs one witness, though backfill may come between the two.
        is_vouched = has_risen or 0 < stamp - sender.ahead <= self._leap
        sender.ahead = stamp if is_ahead else sender.ahead
        elapsed = max(arrivals.time - doubt.time, self._arrived - doubt.arrived)
        span = stamp - doubt.first  # which is nothing, if its clock has stopped too
        in_step = doubt.count >= _WITNESSES and (not span or keeps_pace(span, elapsed))
        if in_step or (is_ahead and is_vouched):
            self._believe(name)

    def _end_if_due(self, name: str, doubt: Doubt) -> None:
        """No live sample has come to say what the doubted ones were."""
        arrivals, sender = self._arrivals, self._clock.senders[name]
        if name not in self._clock.doubts or not doubt.rows:
            return
        (least, most), time = _PATIENCE, doubt.last + sender.offset
        usual = max(_WITNESSES * self._period, 2 * arrivals.lap) if arrivals.is_real_time else 0
        patience = min(max(least, usual), most)
        is_full = len(doubt.rows) * len(self._samples.names) > _MOST_DOUBTED
        is_due = is_full or self._has_waited(doubt, patience)
        # In a replay, arrival cannot say which samples are live. A hole that they fill can.
        is_live_known = arrivals.is_real_time or abs(arrivals.time - self._now) <= patience
        fills_hole = arrivals.is_in_hole(time, older_than=self._leap)
        may_be_backfill = fills_hole and not self._has_waited(doubt, _BACKFILL_PATIENCE * patience)
        if self._is_next_upload(doubt) and not fills_hole and not self._is_repeat(doubt, sender):
            self._believe(name)
        elif self._is_backfill(time) and (is_full or is_live_known or may_be_backfill):
            if is_due or len(doubt.rows) > 2 * _WITNESSES:
                self._release(doubt, sender)  # the doubt stays, in case they come to keep pace
        elif is_due and self._is_repeat(doubt, sender):
            self._dismiss(name)
        elif is_due:
            self._believe(name)

    def _is_next_upload(self, doubt: Doubt) -> bool:
        """Whether a device that uploads in batches has sent one of the usual length, on time."""
        span, lap = doubt.last - doubt.first + self._period, self._arrivals.lap
        is_batched = self._arrivals.is_real_time and lap >= _WITNESSES * self._period
        pause = doubt.arrived - self._arrivals.arrived
        return is_batched and keeps_pace(span, lap) and keeps_pace(pause, lap)

    def _is_repeat(self, doubt: Doubt, sender: Sender) -> bool:
        """Whether the last doubted sample was taken before, with the same time and values."""
        row = doubt.rows[-1]
        time = self._stamps[row] + sender.offset
        seen = self._recall(time, time)
        return seen is not None and self._digests[row] in digests(seen)

    def _was_misled(self, stamp: int) -> bool:
        """Whether only a wrong time or two have taken the asset's time past this one."""
        time = self._arrivals.time
        if stamp >= time or abs(time - self._now) <= min(self._leap, abs(stamp - self._now)):
            return False
        since = self._recall(stamp, time)
        times = {*(since.times.tolist() if since else ()), *self._live.values()}
        return 0 < sum(each > stamp for each in times) < _WITNESSES

    def _has_waited(self, doubt: Doubt, patience: int) -> bool:
        return not 0 <= self._arrived - doubt.arrived < patience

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
        first, *rest = self._without_strays(doubt.rows)
        is_whole = len(doubt.rows) == doubt.count
        expected = doubt.expected if is_whole else self._expected(first, sender)
        if self._take_if_it_follows(first, sender):
            pass
        elif not sender.offset and self._was_misled(self._stamps[first]):
            self._take_as_it_is(first, sender, expected)
        else:
            self._anchor(first, sender, expected, is_alone=self._arrivals.time > doubt.time)
        others = [row for other in clock.doubts.values() for row in other.rows]
        for row in sorted(rest + others):
            if (owner := self._names[row]) != name:
                self._take_if_it_follows(row, clock.senders[owner])
            elif 0 < self._stamps[row] - sender.stamp <= self._leap:
                self._take_dated(row, sender, sender.offset)
            elif not self._take_if_it_follows(row, sender):
                self._anchor(row, sender, self._expected(row, sender))
        for owner, other in list(clock.doubts.items()):
            waiting = [row for row in other.rows if row not in self._placed]
            if other.rows and not waiting:
                del clock.doubts[owner]
            other.rows = waiting

    def _without_strays(self, rows: list[int]) -> list[int]:
        """A time is wrong if it does not lie between its neighbours, and they follow on."""
        stamps = [self._stamps[row] for row in rows]
        strays = {
            row
            for row, before, own, after in zip(
                rows[1:], stamps, stamps[1:], stamps[2:], strict=False
            )
            if 0 < after - before <= self._leap and abs(own - before) > self._leap
        }
        self._timed.skipped.update([WRONG_TIME] * len(strays))
        return [row for row in rows if row not in strays]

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
        self._by_arrival = True
        self._take(row, sender, max(time, self._arrivals.time + 1))

    def _take(self, row: int, sender: Sender, time: int) -> None:
        self._live[row] = sender.time = max(time, self._arrivals.time, sender.time + 1)
        self._arrivals.advance(sender.time, self._arrived, self._leap)
        self._placed.add(row)

    def _keep_doubted(self) -> None:
        """They stay in the order that they came, so that the tags of a row stay together."""
        kept = sorted(row for doubt in self._clock.doubts.values() for row in doubt.rows)
        places = {row: place for place, row in enumerate(kept)}
        for doubt in self._clock.doubts.values():
            doubt.rows = [places[row] for row in doubt.rows]
        self._clock.doubted = pack(self._samples.take(np.array(kept))) if kept else b""

    def _taken(self, times: dict[int, int]) -> Samples | None:
        if not times:
            return None
        taken = self._samples.take(np.fromiter(times, np.intp))
        dated = taken.dated and not self._by_arrival
        return replace(taken, times=np.fromiter(times.values(), np.int64), dated=dated)


def _by_time(entry: tuple[int, int]) -> int:
    return entry[1]

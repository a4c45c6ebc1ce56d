"""Sorting samples, as they arrive, into live ones and backfill.

Senders' clocks step, freeze and disagree, and senders repeat old samples or send them late. A
sample that follows on from the last is live. Any other is doubted until what comes next, and when
it arrives, shows what it was:

- its sender goes on from where it was: then it was backfill, a repeat or one wrong time;
- more like it follow: then the sender's clock has stepped. Its new times are believed if arrival
  bears them out, and are otherwise shifted so that the asset's time runs on.
"""

from collections.abc import Callable
from operator import itemgetter

import numpy as np

from wheeltap_edge.clock.arrivals import keeps_pace
from wheeltap_edge.clock.grid import Grid
from wheeltap_edge.clock.placing import LATE, ClockState, Placing, Timed
from wheeltap_edge.clock.senders import Doubt, Sender, digests
from wheeltap_edge.readings import Samples, pack
from wheeltap_proto.times import DAY, MINUTE, SECOND

WRONG_TIME = "dated far from its neighbours"

_WITNESSES = 3  # samples that must keep pace, before a step back is believed
_PATIENCE = 5 * SECOND, 10 * MINUTE  # the least and the most that doubted samples wait
_BACKFILL_PATIENCE = 4  # times as long, for those that fill a hole in a replay
_MOST_DOUBTED = 1 << 16  # values; they are stored with each batch
_OLDEST_BACKFILL = 30 * DAY  # an older time is a clock that has restarted
_MAX_SENDERS = 10_000

# Samples that were taken between two times, both included. Of a long span, the first will do.
Recall = Callable[[int, int], Samples | None]


class Sorting(Placing):
    def __init__(
        self, clock: ClockState, samples: Samples, now: int, grid: Grid, recall: Recall
    ) -> None:
        super().__init__(clock, samples, now, grid)
        self._recall = recall
        self._backfill: dict[int, int] = {}
        self._repeating: set[str] = set()  # the senders that this batch has shown to be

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
        self._timed.backfill = self._taken(dict(sorted(self._backfill.items(), key=itemgetter(1))))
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
        if in_step and not is_ahead and self._is_repeating(name, doubt, sender):
            self._release(doubt, sender)  # the doubt stays, in case new values follow
        elif in_step or (is_ahead and is_vouched):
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
        is_batched = self._arrivals.is_batched(self._period)
        pause = doubt.arrived - self._arrivals.arrived
        return is_batched and keeps_pace(span, lap) and keeps_pace(pause, lap)

    def _is_repeat(self, doubt: Doubt, sender: Sender) -> bool:
        """Whether the last doubted sample was taken before, with the same time and values."""
        row = doubt.rows[-1]
        time = self._stamps[row] + sender.offset
        seen = self._recall(time, time + self._slack)  # one that trailed was given a later time
        return seen is not None and self._digests[row] in digests(seen.values)

    def _is_repeating(self, name: str, doubt: Doubt, sender: Sender) -> bool:
        """Whether it keeps pace only as a long repeat may. Values that never change cannot show it.

        The history is asked once a batch.
        """
        has_changed = self._digests[doubt.rows[-1]] != sender.digest
        if name not in self._repeating and has_changed and self._is_repeat(doubt, sender):
            self._repeating.add(name)
        return name in self._repeating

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

    def _keep_doubted(self) -> None:
        """They stay in the order that they came, so that the tags of a row stay together."""
        kept = sorted(row for doubt in self._clock.doubts.values() for row in doubt.rows)
        places = {row: place for place, row in enumerate(kept)}
        for doubt in self._clock.doubts.values():
            doubt.rows = [places[row] for row in doubt.rows]
        self._clock.doubted = pack(self._samples.take(np.array(kept))) if kept else b""

"""The one owner of an asset's time. sorting.py and placing.py have its rules."""

import math
from dataclasses import replace

import numpy as np

from wheeltap_edge.clock.grid import Grid
from wheeltap_edge.clock.placing import ClockState, Timed
from wheeltap_edge.clock.senders import Sender, digests
from wheeltap_edge.clock.sorting import Recall, Sorting
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Records, Samples, join_samples, unpack
from wheeltap_proto.times import HOUR, SECOND, format_duration

_USUAL = Grid(period=SECOND, stale_after=(5 * SECOND,))  # until there is a model
_GONE_AFTER = HOUR  # a sender that the others have left this far behind may have been renamed


class AssetClock(ClockState):
    def feed(self, samples: Samples | None, now: int, grid: Grid | None, recall: Recall) -> Timed:
        """`now` is when they arrived. Call it without samples too, so that doubts can end."""
        grid = grid or _USUAL
        if samples and self._pass_steady(samples, now, grid):
            return Timed(samples)
        earlier = [unpack(self.doubted)] if self.doubted else []
        parts = [part for part in (*earlier, samples) if isinstance(part, Samples)]
        if not parts:
            return Timed()
        return Sorting(self, join_samples(parts), now, grid, recall).run(len(samples or ()))

    def redate(self, flows: Records, now: int) -> Records:
        """Flows keep their own times unless those stand still, which would make a flood of them."""
        if flows.times is None or not flows:
            return flows
        sender, last = self.senders.setdefault("", Sender()), flows.times.item(-1)
        stood = sender.note_flows(flows.times.item(0), last, now - self.gateway_steps)
        return replace(flows, times=np.full(len(flows), last + stood)) if stood else flows

    @property
    def problem(self) -> str | None:
        since = self.arrivals.time - _GONE_AFTER
        present = {name: sender for name, sender in self.senders.items() if sender.time > since}
        wrong = {name: sender for name, sender in present.items() if sender.is_wrong}
        if not wrong:
            return None
        sender = next(iter(wrong.values()))
        whose = "the sender's clock"
        if len(wrong) < len(present):
            whose = f"the clock of {some_names(list(wrong))}"
        how, cure = "has stopped or lost its date", "the times of arrival are used"
        if sender.offset and not sender.stalls:
            way = "behind" if sender.offset > 0 else "ahead"
            how, cure = f"is {format_duration(abs(sender.offset))} {way}", "its times are corrected"
        return f"{whose} {how}, so {cure}: check that clock and its time zone"

    def _pass_steady(self, samples: Samples, now: int, grid: Grid) -> bool:
        """A short cut for whole samples from one sender whose clock is right."""
        sender, arrivals = self.senders.get(min(samples.names)), self.arrivals
        if self.doubts or not sender or sender.offset or sender.stamp != arrivals.time:
            return False
        before, least, most = sender.stamp, grid.period // 10, grid.leap
        for stamp in samples.times.tolist():
            if not least < stamp - before <= most:
                return False
            before = stamp
        if not samples.dated or before == now or math.isnan(samples.values.sum()):
            return False
        arrivals.time, arrivals.arrived = before, now - self.gateway_steps
        arrivals.end_batch(grid.period)
        sender.follow(before, before, digests(samples.values[-1:]).item())
        return True

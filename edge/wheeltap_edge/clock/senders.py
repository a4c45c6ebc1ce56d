"""What an asset's clock knows of each sender: a device, or a tag that has a topic of its own."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from wheeltap_edge.clock.grid import NEVER
from wheeltap_edge.readings import Floats, Samples
from wheeltap_proto.times import DAY, MINUTE, SECOND

_STALLS = 3  # arrivals on end with hardly a step, since each batch of a fast device begins so
_STOPPED_AFTER = 5 * SECOND
_MINUTES_STOPPED_AFTER = 2 * MINUTE  # as some clocks show only whole minutes
_WRONG_SAMPLES = 5  # since a tag's first value may date from its last change, long ago


class Sender(Struct, array_like=True):
    stamp: int = NEVER  # the time that it gave its last live sample,
    time: int = NEVER  # and the asset's time for that sample
    digest: int = 0  # of its values, to tell a repeat from a clock that was set back
    offset: int = 0  # added to its times
    shifted: int = 0  # samples on end that needed the offset
    ahead: int = NEVER  # its last time that leapt forward and was doubted
    arrived: int = NEVER  # its last sample
    stalls: int = 0  # samples on end whose time stood still, or was missing,
    stalled_for: int = 0  # and how long they took to arrive
    leads: bool = False  # whether its last dated sample was the first of a round of tags

    @property
    def is_wrong(self) -> bool:
        longest = _STOPPED_AFTER if self.stamp % MINUTE else _MINUTES_STOPPED_AFTER
        has_stopped = self.stalls >= _STALLS and self.stalled_for >= longest
        return has_stopped or self.shifted >= _WRONG_SAMPLES

    def note_undated(self, arrived: int, period: int) -> None:
        """It may be counting from boot. After a day, it is taken for one that sends no times."""
        if self.stamp != NEVER:
            self._stall(arrived - self.arrived if self.stalls else 0, period)
            self.arrived = arrived
        if self.stalled_for > DAY:
            self.stamp, self.offset, self.shifted, self.stalls, self.stalled_for = NEVER, 0, 0, 0, 0

    def follow(self, stamp: int, time: int, digest: int) -> None:
        if not self.stalls or not self.offset:
            self.shifted = self.shifted + 1 if self.offset else 0
        self.stamp, self.time, self.digest = stamp, time, digest

    def note_flows(self, first: int, last: int, arrived: int) -> int:
        """Gives how long its clock has stood, if a batch with these times shows that it does."""
        waited, self.arrived = arrived - self.arrived, arrived
        if first == last == self.stamp:
            self.stalls, self.stalled_for = self.stalls + 1, self.stalled_for + waited
        else:
            self.stamp, self.stalls, self.stalled_for = last, 0, 0
        return self.stalled_for if self.stalls >= _STALLS else 0

    def has_stalled(self, stamp: int, arrived: int, period: int) -> bool:
        """Whether its clock stands, or crawls as it does when its unit is misread."""
        waited, self.arrived = arrived - self.arrived, arrived
        if not 0 <= stamp - self.stamp <= period // 10:
            self.stalls = self.stalled_for = 0
        elif waited >= period // 2 or stamp == self.stamp:
            self._stall(waited, period)
        elif self.stalls < _STALLS:
            self.stalls = self.stalled_for = 0
        return stamp == self.stamp or self.stalls >= _STALLS

    def _stall(self, waited: int, period: int) -> None:
        self.stalls += 1
        self.stalled_for += min(waited, max(period, SECOND))


class Doubt(Struct, array_like=True):
    """One sender's samples on end that do not follow on from its last live one."""

    first: int  # the time that the first of them has,
    arrived: int  # when it arrived,
    time: int  # the asset's time then,
    expected: int  # and the time that it would have had as a live sample
    last: int = NEVER
    count: int = 0
    rows: list[int] = []  # those that still wait

    def add(self, row: int, stamp: int) -> None:
        self.rows.append(row)
        self.last, self.count = stamp, self.count + 1


def senders_of(samples: Samples) -> list[str]:
    """A sample's sender goes by the first, in the alphabet, of the signals that it holds."""
    order = sorted(range(len(samples.names)), key=samples.names.__getitem__)
    first = np.isnan(samples.values[:, order]).argmin(1)
    return [samples.names[order[column]] for column in first.tolist()]


def digests(values: Floats) -> NDArray[np.int64]:
    """They owe nothing to the order of the columns, or to those that are absent."""
    sums: NDArray[np.int64] = np.where(np.isnan(values), 0.0, values).view(np.int64).sum(1)
    return sums

"""An asset's own time beside the times at which its samples arrived."""

from msgspec import Struct

from wheeltap_edge.clock.grid import NEVER
from wheeltap_proto.times import SECOND

_SHORTEST_LAP = 2 * SECOND  # over less, a busy agent's delays would look like a change of pace
_MAX_HOLES = 32
_SHORTEST_UPLOAD = 3  # periods


class Arrivals(Struct):
    """Arrival is counted on a steady clock, which does not move when the gateway's is set."""

    time: int = NEVER  # the asset's, which is that of its newest live sample
    arrived: int = NEVER  # of that sample
    lag: int = -NEVER  # the least, lately, by which arrival followed the asset's time
    is_real_time: bool = False  # whether the two kept pace in the last lap; a backlog runs ahead
    lap: int = 0  # its length, which is also the pause of a device that uploads in batches
    lap_start: tuple[int, int] = (NEVER, NEVER)
    holes: list[tuple[int, int]] = []  # the spans of the past that no live sample covered

    def advance(self, time: int, arrived: int, leap: int) -> None:
        if time < self.time:  # the times from here on were given by a wrong clock
            self.holes = [(start, min(end, time)) for start, end in self.holes if start < time]
            self.lag = arrived - time
        elif time - self.time > leap:
            self.holes = [*self.holes[1 - _MAX_HOLES :], (self.time, time)]
        self.time, self.arrived = time, arrived

    def end_batch(self, period: int) -> None:
        lag, lap = self.arrived - self.time, self.arrived - self.lap_start[1]
        if not 0 <= lap < max(_SHORTEST_LAP, period // 2):
            self.lap = lap if self.lap_start[1] != NEVER else 0
            self.is_real_time = keeps_pace(self.time - self.lap_start[0], self.lap)
            self.lap_start = self.time, self.arrived
            self.lag = lag if self.is_real_time else self.lag
        self.lag = min(self.lag, lag)

    def expected(self, arrived: int) -> int:
        return self.time + max(0, arrived - self.arrived)

    def latest_possible(self, arrived: int) -> int:
        """No sample can have been taken later than this, unless its clock has been set."""
        return max(self.time, arrived - self.lag)

    def is_batched(self, period: int) -> bool:
        return self.is_real_time and self.lap >= _SHORTEST_UPLOAD * period

    def is_new(self, time: int) -> bool:
        return time > self.time or any(start < time < end for start, end in self.holes)

    def is_in_hole(self, time: int, older_than: int) -> bool:
        """The time before the first sample does not count."""
        return any(
            NEVER < start < time < end <= self.time - older_than for start, end in self.holes
        )


def keeps_pace(span: int, elapsed: int) -> bool:
    return 2 * abs(span - elapsed) < elapsed

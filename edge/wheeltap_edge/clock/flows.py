"""The time of a stream of records, whose own times are out of order."""

from msgspec import Struct

from wheeltap_edge.readings import Records
from wheeltap_proto.times import MINUTE, SECOND

_LEAP = 10 * SECOND  # a longer step would stop the clock, and let recent counts pile up
_WITNESS_WITHIN = 10  # rows
FAR_BEHIND = 2 * MINUTE  # Zeek logs idle UDP flows together, a minute after they began
_ROWS_TO_TURN_BACK = 100


class EventClock(Struct):
    """Logs list a flow when it ends, so the clock shows the latest start that it has seen.

    It leaps ahead only when a second row bears that out, so one wrong time moves nothing. It turns
    back once many rows on end lie far behind it.
    """

    now: int = 0
    behind: int = 0
    doubted: int = 0  # the last time that leapt ahead,
    rows_since: int = _WITNESS_WITHIN  # and the rows that have come after it
    usual_leap: int = 0  # so that each row of a sparse log need not wait for the next

    def advance(self, records: Records) -> list[int]:
        """The time at each row. Rows that have no time count as a second each."""
        if records.times is None:
            first, self.now = self.now, self.now + len(records) * SECOND
            return list(range(first, self.now, SECOND))
        readings = []
        durations = records.numbers.get("duration")
        for row, time in enumerate(records.times.tolist()):
            self.rows_since += 1
            if 0 <= (step := time - self.now) <= _LEAP or not self.now:
                self.now, self.behind = time, 0
            elif step > 0:
                self._leap(time)
            else:
                is_behind = -step > FAR_BEHIND
                if is_behind and durations is not None:  # a long flow that has just ended is not
                    is_behind = not -step <= FAR_BEHIND + durations.item(row) * SECOND
                self.behind = self.behind + 1 if is_behind else 0
                if self.behind >= _ROWS_TO_TURN_BACK:
                    self.now, self.behind = time, 0
            readings.append(self.now)
        return readings

    def _leap(self, time: int) -> None:
        step, is_vouched = time - self.now, self.rows_since <= _WITNESS_WITHIN
        usual = self.usual_leap if is_vouched else 0
        self.usual_leap = 0
        if step <= 2 * usual:
            self.now, self.usual_leap = time, usual
        elif is_vouched and self.doubted > self.now:
            self.usual_leap = min(self.doubted - self.now, abs(time - self.doubted))
            is_near = time - self.doubted <= max(_LEAP, 2 * self.usual_leap)
            self.now = time if is_near else self.doubted
        self.doubted, self.rows_since = time, 0

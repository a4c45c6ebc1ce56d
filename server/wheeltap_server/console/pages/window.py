"""The stretch of time that a page shows: the latest so-long, or a chosen range."""

from datetime import datetime, timedelta

from msgspec import Struct

from wheeltap_proto.times import parse_duration
from wheeltap_server.charts.drawing import TimeAxis

_SHORTEST, _LONGEST = timedelta(seconds=1), timedelta(days=3660)


class Window(Struct):
    last: str = "1h"
    start: datetime | None = None
    end: datetime | None = None

    @property
    def is_live(self) -> bool:
        return self.start is None and self.end is None

    def axis(self, latest: datetime) -> TimeAxis:
        last = timedelta(seconds=min(parse_duration(self.last) / 1e6, _LONGEST.total_seconds()))
        start, end = sorted((self.start or (self.end or latest) - last, self.end or latest))
        return TimeAxis.around(start, max(end, start + _SHORTEST), timedelta())

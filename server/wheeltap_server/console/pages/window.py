"""The stretch of time that a page shows: the latest so-long, or a chosen range."""

from datetime import datetime, timedelta

from msgspec import Struct

from wheeltap_proto.errors import WheeltapError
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
        end = self.end or latest
        axis = TimeAxis.around(self.start or end - last, end, timedelta())
        if axis.length < _SHORTEST:
            raise WheeltapError("the range must end at least a second after it begins")
        return axis

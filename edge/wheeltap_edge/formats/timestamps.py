"""The times in payloads: epochs of any unit, and text with or without a zone."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from wheeltap_edge.formats.limits import UnreadableError
from wheeltap_edge.formats.values import to_number
from wheeltap_edge.readings import BAD
from wheeltap_proto.times import MINUTE, SECOND, find_zone, to_micros

SMALLEST_EPOCH = 1e8  # 1973 in seconds: a smaller number is an uptime or a counter
TICKS_A_SECOND = 10**7
EARLIEST, LATEST = (to_micros(datetime(year, 1, 1, tzinfo=UTC)) for year in (1900, 2200))

UNREADABLE_TIME = "its time is unreadable: set payload.time_format"

_UTC_START = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_START = _UTC_START.replace(tzinfo=None)
_MICROSECOND = timedelta(microseconds=1)
_TICKS_IN_1970 = 621_355_968 * 10**9, 116_444_736 * 10**9  # of .NET, and of Windows' FILETIME
_TICKS_TO_2100 = 4_102_444_800 * TICKS_A_SECOND
_LATENESS = 10 * MINUTE  # a step back of more than this, in a repeated hour, is the repeat
_LOCAL_FORMATS = [
    f"{date}{gap}{time}"
    for date in ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%d-%b-%Y")
    for gap in (" ", ", ")
    for time in ("%H:%M:%S", "%H:%M:%S.%f", "%I:%M:%S %p")
]


def epoch_scale(number: float) -> tuple[int, int]:
    """What an epoch counted in 1970, and how many of its units make a second.

    Its size tells, for dates from 1973 on. As nanoseconds, ticks would fall before 1991.
    """
    for unit in (1, 10**3, 10**6):
        if number < 1e11 * unit:
            return 0, unit
    for zero in _TICKS_IN_1970:
        if 0 <= number - zero < _TICKS_TO_2100:
            return zero, TICKS_A_SECOND
    return 0, 10**9


class Clock:
    def __init__(self, timezone: str, time_format: str | None = None) -> None:
        self._zone = None if timezone == "UTC" else find_zone(timezone)
        self._format = time_format
        self._local_formats = _LOCAL_FORMATS
        self.last_local = EARLIEST  # tells the two passes of a daylight-saving hour apart

    def read(self, stamp: object, received: int) -> int | None:
        """The time that a stamp gives, or None if it is not a date at all."""
        if stamp is None or stamp == "":
            return None
        if isinstance(stamp, str) and (self._format or to_number(stamp) == BAD):
            time = self._from_text(stamp.strip(), received)
        elif (number := to_number(stamp)) < SMALLEST_EPOCH:
            return None
        elif number == BAD:
            raise UnreadableError(UNREADABLE_TIME)
        else:
            zero, unit = epoch_scale(number)
            if isinstance(stamp, int) or (isinstance(stamp, str) and stamp.isdecimal()):
                time = (int(stamp) - zero) * SECOND // unit
            else:
                time = round(min((number - zero) * SECOND / unit, LATEST))
        return time if EARLIEST < time < LATEST else None  # an uptime, or a clock never set

    def read_alike(self, stamps: Sequence[Any]) -> list[int] | None:
        """A short cut for stamps that are all whole epochs or all ISO 8601; else None."""
        with suppress(TypeError, ValueError):
            if type(stamps[0]) is int and min(stamps) >= SMALLEST_EPOCH:
                zero, unit = epoch_scale(stamps[0])
                times: list[int] = [int((stamp - zero) * SECOND // unit) for stamp in stamps]
            else:
                moments = list(map(datetime.fromisoformat, stamps))
                if self._format or (self._zone and not moments[0].tzinfo):
                    return None
                start = _UTC_START if moments[0].tzinfo else _NAIVE_START
                times = [(moment - start) // _MICROSECOND for moment in moments]
            if min(times) >= SMALLEST_EPOCH * SECOND and max(times) < LATEST:
                return times
        return None

    def _from_text(self, text: str, received: int) -> int:
        if self._format:
            with suppress(ValueError):
                return self._placed(datetime.strptime(text, self._format))  # noqa: DTZ007
            raise UnreadableError("its time does not fit payload.time_format")
        with suppress(ValueError):
            return self._placed(datetime.fromisoformat(text.replace(" UTC", "Z")))
        if times := self._local_readings(text):  # 01/02 is two dates; live, it is the nearer one
            return min(times, key=lambda time: abs(time - received))
        with suppress(ValueError, OverflowError):
            return self._placed(parsedate_to_datetime(text.replace("GMT+", "+")))
        raise UnreadableError(UNREADABLE_TIME)

    def _local_readings(self, text: str) -> list[int]:
        found = {}
        for pattern in self._local_formats:
            with suppress(ValueError):
                found[pattern] = datetime.strptime(text, pattern)  # noqa: DTZ007
        if not found and self._local_formats is not _LOCAL_FORMATS:
            self._local_formats = _LOCAL_FORMATS
            return self._local_readings(text)
        self._local_formats = list(found) or _LOCAL_FORMATS
        return [self._placed(moment) for moment in found.values()]

    def _placed(self, moment: datetime) -> int:
        if moment.tzinfo or not self._zone:
            return to_micros(moment)
        time = to_micros(moment.replace(tzinfo=self._zone))
        if time < self.last_local - _LATENESS:
            time = max(time, to_micros(moment.replace(tzinfo=self._zone, fold=1)))
        self.last_local = time
        return time

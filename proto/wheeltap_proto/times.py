"""Times and durations. Inside the product both are whole microseconds; times count from 1970."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from wheeltap_proto.errors import WheeltapError

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1000}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*(ms|[smhdw])")


def wall_time() -> int:
    return to_micros(datetime.now(UTC))


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(micros))


def to_micros(moment: datetime) -> int:
    """A time without a zone is taken as UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def to_iso(micros: int) -> str:
    return to_datetime(micros).isoformat().replace("+00:00", "Z")


def find_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise WheeltapError(
            f"{name!r} is not a time zone: give one like Europe/Berlin or America/Chicago"
        ) from error


def parse_duration(text: str) -> int:
    match = _DURATION.fullmatch(text.strip().lower())
    if not match:
        raise WheeltapError(f"{text!r} is not a duration: write it like 30s, 10m, 8h or 7d")
    return round(float(match[1]) * _UNITS[match[2]])


def format_duration(micros: float, digits: int = 3) -> str:
    """So many significant digits in the largest unit that fits, for people to read."""
    unit = next((unit for unit, size in _UNITS.items() if unit != "w" and micros >= size), "ms")
    return f"{float(f'{micros / _UNITS[unit]:.{digits}g}'):g}{unit}"

"""Times as numbers: epochs, a spreadsheet's serial days, and time elapsed."""

import re
from typing import cast

import numpy as np
import polars as pl

from wheeltap_edge.formats.timestamps import SMALLEST_EPOCH, TICKS_A_SECOND, epoch_scale
from wheeltap_proto.times import DAY, HOUR, MINUTE, SECOND
from wheeltap_server.tables.dates import Stamps

SERIAL = "excel"
UNITS = {
    "ns": 0.001,
    "ticks": 0.1,
    "us": 1,
    "ms": 1000,
    "s": SECOND,
    "min": MINUTE,
    "h": HOUR,
    "d": DAY,
    SERIAL: DAY,
}

_UNIT_WORDS = {"millis": "ms", "minutes": "min", "hours": "h", "hr": "h", "days": "d", "sec": "s"}
_NAMED_UNITS = UNITS.keys() - {"ticks"}  # a controller's own ticks may be of any length
_EPOCH_UNITS = {1: "s", 10**3: "ms", 10**6: "us", TICKS_A_SECOND: "ticks", 10**9: "ns"}
_SERIAL_1970 = 25569  # a spreadsheet counts days from the end of 1899
_SERIAL_1980, _SERIAL_2100 = 29221, 73051
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?$"
_SAMPLED_ROWS = 1000


def find_unit(cells: pl.Series) -> str | None:
    """What a column counts, by its size and its name; None unless it holds numbers."""
    sample, name = cells.drop_nulls().head(_SAMPLED_ROWS), cells.name.lower()
    numbers = _as_numbers(sample).drop_nulls().cast(pl.Float64).to_numpy()
    if 2 * len(numbers) <= len(sample) or sample.cast(pl.String).str.contains(_COMPACT_DATE).all():
        return None
    if (middle := float(np.median(numbers))) >= SMALLEST_EPOCH:
        _, unit = epoch_scale(middle)
        return _EPOCH_UNITS[unit]
    words = (_UNIT_WORDS.get(word, word) for word in re.findall(r"[a-z]+", name))
    if named := next((word for word in words if word in _NAMED_UNITS), None):
        return named
    counts_days = "date" in name or np.any(np.diff(np.unique(numbers)) < 1)
    return SERIAL if counts_days and _SERIAL_1980 < middle < _SERIAL_2100 else "s"


def parse_numbers(cells: pl.Series, unit: str) -> Stamps:
    numbers = _as_numbers(cells)
    if unit == SERIAL:  # to the millisecond, since its last digits are noise
        times = ((numbers - _SERIAL_1970) * (DAY / 1000)).round() * 1000
    elif unit == "ticks":
        zero, _ = epoch_scale(cast(float, numbers.median() or 0))
        times = (numbers - zero) // 10
    elif unit == "ns" and numbers.dtype.is_integer():
        times = numbers // 1000
    else:
        times = (numbers.cast(pl.Float64) * UNITS[unit]).round()
    return Stamps.plain(times.cast(pl.Int64, strict=False), is_local=unit == SERIAL)


def _as_numbers(cells: pl.Series) -> pl.Series:
    """Whole numbers stay whole, since a float cannot hold nanoseconds."""
    if cells.dtype.is_numeric():
        return cells
    text = cells.cast(pl.String).str.strip_chars()
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return whole
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)

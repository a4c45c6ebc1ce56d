"""Times as historians and spreadsheets write them: text, epochs, serial days, time elapsed."""

import re
from dataclasses import dataclass
from typing import cast, get_args

import numpy as np
import polars as pl

from wheeltap_edge.formats.keys import SURE_EPOCH
from wheeltap_edge.formats.timestamps import SMALLEST_EPOCH, epoch_scale
from wheeltap_proto.times import DAY, HOUR, MINUTE, SECOND
from wheeltap_server.tables.options import DateOrder

ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)

_MONTH_NAMES = "jan feb mar/mär/mrz apr may/mai jun jul aug sep oct/okt nov dec/dez"
_MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES.split(), 1) for name in names.split("/")}
_ZONE_HOURS = {
    **{"z": 0, "utc": 0, "gmt": 0, "jst": 9, "aest": 10, "aedt": 11},
    **{"wet": 0, "west": 1, "cet": 1, "mez": 1, "cest": 2, "mesz": 2, "eet": 2, "eest": 3},
    **{"edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8},
}
_ZONE_LIKE = r"^[a-z]{2,3}t$"  # CST, IST and BST each stand for several zones
_PREFIX = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |l?dt#)"  # a weekday, or a PLC's type
_INTERVAL = r"^(.+:[0-9]{2})(?: ?\u2013 ?| - | to )\S.*:[0-9]{2}$"  # is dated by its start
_MOMENT = (
    r"^(?:(?<a>[0-9]{1,4}|[a-zä]{3,9})(?<mark>[-/. ])[ ]?(?<b>[0-9]{1,2}|[a-zä]{3,9})[-/., ]{1,2}"
    r"(?<c>[0-9]{1,4})(?:$|[-t_, ]{1,3}))?"
    r"(?:(?<hour>[0-9]{1,4})"
    r"(?:[:.](?<minute>[0-9]{2})(?:[:.](?<second>[0-9]{2})(?:[.,:](?<fraction>[0-9]{1,9}))?)?)?"
    r" ?(?<half>[ap]\.?m\.?)? ?(?<zone>[a-z]{1,4})? ?"
    r"(?:(?<sign>[-+])(?<hours>[0-9]{1,2}):?(?<minutes>[0-9]{2})?)?)?$"
)
_YEAR_LAST = r"^([a-z]{3} [0-9]{1,2}) ([0-9:.]+(?: [a-z]+)?) ([0-9]{4})$"  # as Java and C print
_COMPACT = r"^([0-9]{4})([0-9]{2})([0-9]{2})(?:[t_ -]?([0-9]{2}):?([0-9]{2}):?([0-9]{2})?(.*))?$"
_ISO_FORMATS = [f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for zone in ("", "Z", "%#z") for gap in " T"]
_CENTURY_TURN = 70  # two-digit years below it are of this century
SERIAL = "excel"
_EPOCH_UNITS = {"ns": 0.001, "ticks": 0.1, "us": 1, "ms": 1000, "s": SECOND}  # in microseconds
UNITS = _EPOCH_UNITS | {"min": MINUTE, "h": HOUR, "d": DAY, SERIAL: DAY}

_UNIT_WORDS = {
    "millis": "ms",
    "milliseconds": "ms",
    "msec": "ms",
    "seconds": "s",
    "minutes": "min",
    "hours": "h",
    "hr": "h",
    "days": "d",
    "sec": "s",
}
_NAMED_UNITS = UNITS.keys() - {"ticks"}  # a controller's own ticks may be of any length
_SERIAL_1970 = 25569  # a spreadsheet counts days from the end of 1899
_SERIAL_1980, _SERIAL_2100 = 29221, 73051
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?$"
_SAMPLED_ROWS = 1000


@dataclass(frozen=True)
class Stamps:
    """Microseconds since 1970, null where unreadable, as each order of day and month reads them."""

    by_order: dict[DateOrder, pl.Series]
    is_local: pl.Series | bool  # it names no zone
    has_dates: bool = True
    unknown_zone: str | None = None

    @classmethod
    def plain(cls, times: pl.Series, *, is_local: bool) -> "Stamps":
        return cls(dict.fromkeys(ORDERS, times), is_local)


def parse_as(texts: pl.Series, pattern: str) -> Stamps:
    # Polars follows chrono, whose %.f is Python's .%f.
    moments = texts.str.to_datetime(
        pattern.replace(".%f", "%.f"), time_unit="us", strict=False, cache=False
    )
    is_local = not pattern.endswith(("z", "Z"))
    return Stamps.plain(moments.dt.epoch("us"), is_local=is_local)


def parse_dates(cells: pl.Series) -> Stamps:
    texts = cells.cast(pl.String)
    if (first := texts.first(ignore_nulls=True)) and str(first)[:4].isdecimal():
        for pattern in _ISO_FORMATS:
            if parse_as(pl.Series([first]), pattern).by_order["ymd"].has_nulls():
                continue
            stamps = parse_as(texts, pattern)
            if stamps.by_order["ymd"].null_count() == texts.null_count():
                return stamps
    return _parse_by_parts(texts)


def _parse_by_parts(texts: pl.Series) -> Stamps:
    tidy = (
        texts.str.to_lowercase()
        .str.replace_all(r"\s+", " ")
        .str.strip_chars(" '")
        .str.replace(_PREFIX, "")
        .str.replace(_INTERVAL, "$1")
        .str.replace(r"\b([0-9]{1,2}) ?h ?([0-9]{2})$", "$1:$2")
        .str.replace(_YEAR_LAST, "$1 $3 $2")
        .str.replace(_COMPACT, "$1-$2-$3 $4:$5:$6$7")
        .str.replace(r"[ :]+$", "")
    )
    parts = tidy.str.extract_groups(_MOMENT).struct.unnest()
    has_dates = bool(parts["a"].is_not_null().any())
    offset = _offset()
    clock = _time_of_day(may_run_on=not has_dates) - offset.fill_null(0)
    if has_dates:
        read = {order: _date(order).dt.epoch("us") + clock for order in ORDERS}
    else:
        has_clock = pl.col("minute").is_not_null()
        read = dict.fromkeys(ORDERS, pl.when(has_clock).then(clock))
    table = parts.select(
        **{str(order): time for order, time in read.items()}, local=offset.is_null()
    )
    unknown = parts["zone"].filter(table["local"] & parts["zone"].str.contains(_ZONE_LIKE))
    by_order = {order: table[order] for order in ORDERS}
    return Stamps(by_order, table["local"], has_dates, next(iter(unknown), None))


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False)


def _time_of_day(*, may_run_on: bool) -> pl.Expr:
    """Time elapsed may run on past 24:00."""
    hour, minute, second = (_number(part).fill_null(0) for part in ("hour", "minute", "second"))
    is_afternoon = pl.col("half").str.starts_with("p").cast(pl.Int64)
    hour = pl.when(hour <= 12).then(hour % 12 + 12 * is_afternoon).fill_null(hour)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    time = hour * HOUR + minute * MINUTE + second * SECOND + fraction
    is_in_day = (time <= DAY) | (_number("second").is_not_null() & may_run_on)
    return pl.when((minute < 60) & (second <= 60) & is_in_day).then(time)


def _offset() -> pl.Expr:
    size = _number("hours") * HOUR + _number("minutes").fill_null(0) * MINUTE
    named = pl.col("zone").replace_strict(_ZONE_HOURS, default=None, return_dtype=pl.Int64) * HOUR
    return pl.when(pl.col("sign") == "-").then(-size).otherwise(size).fill_null(named)


def _date(order: DateOrder) -> pl.Expr:
    """A year of four digits or a month's name leaves only one order, whichever is asked for."""
    a, b, c = map(_number, "abc")
    named_a, named_b = (
        pl.col(part).str.head(3).replace_strict(_MONTHS, default=None, return_dtype=pl.Int64)
        for part in "ab"
    )
    ymd, dmy, mdy = (
        _day(a, b.fill_null(named_b), c),
        _day(c, b.fill_null(named_b), a),
        _day(c, a.fill_null(named_a), b),
    )
    short_year_first = (pl.col("mark") == "-") & (pl.col("c").str.len_bytes() == 2)
    asked = {"dmy": dmy, "mdy": mdy, "ymd": pl.when(short_year_first).then(ymd)}[order]
    return (
        pl.when(a > 31).then(ymd)
        .when(named_a.is_not_null()).then(mdy)
        .when(named_b.is_not_null() | ((pl.col("mark") == ".") & (order == "ymd"))).then(dmy)
        .otherwise(asked)
    )  # fmt: skip


def _day(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    century = pl.when(year < _CENTURY_TURN).then(2000).when(year < 100).then(1900).otherwise(0)
    digits = (year + century) * 10_000 + month * 100 + day
    return digits.cast(pl.String).str.to_date("%Y%m%d", strict=False).cast(pl.Datetime("us"))


def find_unit(cells: pl.Series) -> str | None:
    """What a column counts, by its size and its name; None unless it holds numbers."""
    sample, name = cells.drop_nulls().head(_SAMPLED_ROWS), cells.name.lower().replace("µ", "u")
    numbers = _as_numbers(sample).drop_nulls().cast(pl.Float64).clip(-1e30, 1e30).to_numpy()
    if 2 * len(numbers) <= len(sample) or sample.cast(pl.String).str.contains(_COMPACT_DATE).all():
        return None
    words = (_UNIT_WORDS.get(word, word) for word in re.findall(r"[a-z]+", name))
    named = next((word for word in words if word in _NAMED_UNITS), None)
    if (middle := float(np.median(numbers))) >= (SURE_EPOCH if named else SMALLEST_EPOCH):
        size = SECOND / epoch_scale(middle)[1]
        return next(unit for unit in _EPOCH_UNITS if UNITS[unit] == size)
    if named:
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

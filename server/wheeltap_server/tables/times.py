"""A table's column of times: gathered frame by frame, and settled once all of it is known."""

import re
from dataclasses import replace
from operator import add
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.formats.timestamps import EARLIEST, LATEST, SMALLEST_EPOCH
from wheeltap_edge.names import counted, words
from wheeltap_edge.readings import Times
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY, HOUR, MINUTE, SECOND
from wheeltap_server.tables.cells import as_text, unquoted
from wheeltap_server.tables.dates import (
    ORDERS,
    SERIAL,
    UNITS,
    Stamps,
    find_unit,
    parse_as,
    parse_dates,
    parse_numbers,
)
from wheeltap_server.tables.options import DateOrder, TableOptions
from wheeltap_server.tables.zones import refuse_repeated_hour, to_utc

_UNREADABLE_SHARE = 0.05  # of the rows; beyond it, the column is not understood
_NAMED_ZONE = re.compile(
    r"(?:utc|gmt) ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?", re.IGNORECASE
)
_STATED_ORDERS: dict[str, DateOrder] = {"dd": "dmy", "tt": "dmy", "mm": "mdy"}
_FOOTER_ROWS = 5
_MISSING_MONTH = 20 * DAY  # what swapping day and month adds, at the least, to a night's span
_MIDNIGHT = r"[ T]00:00(:00[.0]*)?$"
_HOUR_AND_MINUTE = r"([01]\d|2[0-4])[0-5]\d"
_FRACTIONS = (  # by a column's name: the microseconds in its unit, and in the one that it divides
    (r"(time )?(ms|m ?secs?|millis|milli ?(seconds?|secs?|tm))", (1000, SECOND)),
    (r"us|u ?secs?|micros|micro ?seconds?", (1, SECOND)),
    (r"(offset in )?(ns|n ?secs?|nanos|nano ?seconds?)", (0.001, SECOND)),
    (r"s|secs?|seconds?", (SECOND, MINUTE)),
)
_SAMPLED_ROWS = 2000
_DISORDER = 0.05  # of the rows may go back in time, as where the next tag begins
_PART_MARKS = ("", "-", "-", " ", ":", ":")


class Dated(NamedTuple):
    times: Times  # 0 where unreadable
    is_readable: NDArray[np.bool_]


class TimeColumn:
    def __init__(
        self,
        columns: tuple[str, ...],
        options: TableOptions,
        stated: str = "",
        *,
        is_sparse: bool = False,
    ) -> None:
        """Two columns are a date and a time of day; more are the year, the month and so on.

        `stated` is what a row of units says of them, such as "ms" or "DD.MM.YYYY".
        Times that are sparse need not run on from day to day, and the caller tells of bad ones.
        """
        self._stated, self._is_sparse = stated, is_sparse
        self.columns = columns
        self._name = columns[-1]
        self._options = options
        self._unit = options.time_format if options.time_format in UNITS else None
        self._parts: list[Stamps] = []
        self._example: str | None = None  # of what was unreadable
        self._first: str | None = None
        self._fraction: tuple[str, float] | None = None  # a column, and microseconds in its unit
        self._digits: int | None = None  # of a time of day that is a number, such as 80500

    @property
    def keys(self) -> tuple[str, ...]:
        """All the columns that tell one time from another."""
        return (*self.columns, self._fraction[0]) if self._fraction else self.columns

    def take_fraction(self, frame: pl.DataFrame, names: list[str]) -> str | None:
        """The column, if any, that holds the milliseconds or the like of times that repeat."""
        for name in names:
            if not (unit := next((u for p, u in _FRACTIONS if re.fullmatch(p, words(name))), None)):
                continue
            head, (size, whole) = frame.head(_SAMPLED_ROWS), unit
            times = max(self.parse(head).by_order.values(), key=pl.Series.count)
            parts = _counts(head[name]) * size
            steps = (times + parts).diff().drop_nulls()
            is_in_order = min((steps < 0).sum(), (steps > 0).sum()) <= _DISORDER * len(steps)
            is_part = parts.is_between(0, whole, "left").all() and not (times % whole).sum()
            if is_part and is_in_order and (times + parts).n_unique() > times.n_unique():
                self._fraction = name, size
                return name
        return None

    def parse(self, frame: pl.DataFrame) -> Stamps:
        stamps = self._parse_whole(frame)
        if not self._fraction:
            return stamps
        name, size = self._fraction
        parts = (_counts(frame[name]) * size).fill_null(0).cast(pl.Int64, strict=False)
        return replace(stamps, by_order={o: times + parts for o, times in stamps.by_order.items()})

    def _parse_whole(self, frame: pl.DataFrame) -> Stamps:
        cells = self._cells(frame)
        if cells.dtype.is_temporal():
            is_local = getattr(cells.dtype, "time_zone", None) is None
            return Stamps.plain(cells.dt.epoch("us"), is_local=is_local)
        pattern = self._options.time_format
        if pattern and not self._unit:
            try:
                return parse_as(cells.cast(pl.String).str.strip_chars(), pattern)
            except pl.exceptions.PolarsError as error:
                raise WheeltapError(
                    f"{pattern!r} is not a time format: write it like '%d/%m/%Y %H:%M:%S', "
                    f"or give one of {', '.join(UNITS)}"
                ) from error
        self._unit = self._unit or find_unit(cells.alias(f"{self._stated} {cells.name}"))
        return parse_numbers(cells, self._unit) if self._unit else parse_dates(cells)

    def add(self, frame: pl.DataFrame) -> None:
        self._parts.append(stamps := self.parse(frame))
        cells = self._cells(frame)
        self._first = self._first or str(cells.first(ignore_nulls=True))
        if self._example is None and stamps.by_order["dmy"].has_nulls():
            failed = stamps.by_order["dmy"].is_null() & stamps.by_order["mdy"].is_null()
            self._example = cells.filter(failed).cast(pl.String).first(ignore_nulls=True)  # type: ignore[assignment]

    def settle(
        self, notes: list[str], series: NDArray[np.int32] | None, *, may_repeat: bool = False
    ) -> Dated:
        """`series` numbers the tag of each row, where several share a time."""
        parts, self._parts = self._parts, []
        read = self._choose_order(parts, notes)
        is_readable = read.is_between(EARLIEST, LATEST).fill_null(False).to_numpy()
        if not self._is_sparse:
            self._check_unreadable(len(read) - int(is_readable.sum()), len(read), notes)
        times = np.where(is_readable, read.fill_null(0).to_numpy(), 0)
        if not parts[0].has_dates:
            notes.append(f"{self._name!r} has no dates, so its days count from 1 January 1970.")
            midnights = np.diff(times[is_readable], prepend=0) < -DAY // 2
            times[is_readable] += np.cumsum(midnights) * DAY
            return Dated(times, is_readable)
        is_local = is_readable & np.concatenate(
            [np.broadcast_to(np.asarray(p.is_local), len(p.by_order["ymd"])) for p in parts]
        )
        if zone := _NAMED_ZONE.search(self._name):
            offset = int(zone["hours"] or 0) * HOUR + int(zone["minutes"] or 0) * MINUTE
            times[is_local] += offset if zone["sign"] == "-" else -offset
        elif is_local.any():
            tags = None if series is None else series[is_local]
            if self._options.timezone:
                times[is_local] = to_utc(times[is_local], tags, self._options.timezone, may_repeat)
            elif unknown := next(filter(None, (part.unknown_zone for part in parts)), None):
                raise WheeltapError(
                    f"it is unclear which zone {unknown.upper()} is, in the column {self._name!r}: "
                    "give the site's zone, like --timezone America/Chicago"
                )
            elif not may_repeat:
                refuse_repeated_hour(times[is_local], tags)
        if self._unit == SERIAL or (self._unit and times.max() < SMALLEST_EPOCH * SECOND):
            meaning = "a spreadsheet's days" if self._unit == SERIAL else f"{self._unit} elapsed"
            notes.append(f"Read {self._name!r} as {meaning}; --time-format overrides that.")
        return Dated(times, is_readable)

    def _cells(self, frame: pl.DataFrame) -> pl.Series:
        cells = frame[self._name]
        if len(self.columns) > 2:
            parts = [as_text(frame[name]).str.zfill(2) for name in self.columns]
            return pl.select(pl.concat_str(map(add, _PART_MARKS, parts))).to_series()
        if len(self.columns) == 1:
            return unquoted(cells.cast(pl.String) if cells.dtype in (pl.Time, pl.Null) else cells)
        # A spreadsheet stores a day as its midnight, and a time of day on a day of 1899.
        day = unquoted(frame[self.columns[0]].cast(pl.String)).str.replace(_MIDNIGHT, "")
        clock = unquoted(cells.cast(pl.String)).str.replace(r"^\d{4}-\d\d-\d\d ", "")
        if self._digits is None:
            self._digits = clock_digits(cells)
        if self._digits:
            clock = as_text(cells).replace("", None).str.zfill(self._digits)
            clock = clock.str.replace(r"^(\d\d)(\d\d)(\d\d)?$", "$1:$2:$3")
        return day.str.strip_chars() + " " + clock.str.strip_chars()

    def _choose_order(self, parts: list[Stamps], notes: list[str]) -> pl.Series:
        """The order of day and month that reads most rows, and that leaves no months missing."""
        stated = self._options.date_order or _STATED_ORDERS.get(self._stated[:2].lower())
        orders = [stated] if stated else list(ORDERS)
        read = {o: pl.concat([part.by_order[o] for part in parts], rechunk=False) for o in orders}
        fewest = min(times.null_count() for times in read.values())
        best = [times for times in read.values() if times.null_count() == fewest]
        if all(times.equals(best[0]) for times in best[1:]):
            return best[0]
        if "dmy" in read and read["dmy"].equals(read["ymd"]):  # dotted dates put the day first
            return read["dmy"]
        best.sort(key=_span)
        days = (best[0] // DAY).n_unique()
        is_series = best[0].n_unique() > days and not self._is_sparse
        if is_series and _span(best[0]) + _MISSING_MONTH < _span(best[1]):
            notes.append(
                f"Read dates like {self._first!r} so that the days run on; "
                "--date-order overrides that."
            )
            return best[0]
        raise WheeltapError(
            f"{self._first!r} in the column {self._name!r} may have its day or its month first: "
            "give --date-order dmy or --date-order mdy"
        )

    def _check_unreadable(self, unreadable: int, rows: int, notes: list[str]) -> None:
        example = f", such as {self._example!r}" if self._example else ""
        is_many = unreadable > _FOOTER_ROWS + _UNREADABLE_SHARE * rows
        if (is_many and example) or unreadable == rows:  # empty cells give no example
            raise WheeltapError(
                f"{unreadable:,} of {rows:,} times in the column {self._name!r} are unreadable"
                f"{example}: give --time-format, or name another column with --time"
            )
        if unreadable:
            notes.append(f"No readable time in {counted(unreadable, 'row')}{example}.")


def clock_digits(cells: pl.Series) -> int:
    """6 for times of day like 80500, 4 for those like 805, and 0 for any other column."""
    texts = as_text(cells.head(_SAMPLED_ROWS)).replace("", None).drop_nulls()
    longest = max(map(len, texts), default=0)
    for digits, pattern in ((4, _HOUR_AND_MINUTE), (6, _HOUR_AND_MINUTE + r"[0-5]\d")):
        if 2 < longest <= digits and texts.str.zfill(digits).str.contains(f"^{pattern}$").all():
            return digits
    return 0


def _counts(cells: pl.Series) -> pl.Series:
    return as_text(cells).cast(pl.Float64, strict=False)


def _span(times: pl.Series) -> int:
    return int(np.ptp(times.drop_nulls().to_numpy()))

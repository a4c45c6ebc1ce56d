"""Numbers as spreadsheets and historians write them."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.formats.values import STATES
from wheeltap_edge.readings import BAD, Floats
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.cells import unquoted
from wheeltap_server.tables.options import DecimalMark

_SURVEYED_ROWS = 2000
_OVERLOAD = 9.9e37  # SCPI instruments write this for no reading, and PLCs the largest float
HEXADECIMAL = r"^0[xX]([0-9a-fA-F]{1,8})$"
_EXPONENT = r"([eE][-+]?\d+)?"
# Digits in groups of three and then a decimal part, as each convention writes them.
_WITH_POINT = rf"^[-+]?(\d*|[1-9]\d{{0,2}}(,\d{{3}})+)(\.\d*)?{_EXPONENT}$"
# Three points and no comma are an IP address.
_WITH_COMMA = rf"^[-+]?(\d*|[1-9]\d{{0,2}}(\.\d{{3}}){{1,2}})(,\d*)?{_EXPONENT}$"
_WITH_UNIT = r"^([-+]?[\d.,]*\d(?:[eE][-+]?\d+)?) ?([^\d\s.,:+-]\S{0,11})$"

_PREFIX = re.compile(r"^[nµμumkKMGT]i?(?=[A-Za-z])")
_MOST_UNITS = 10


class NumberReader:
    """Reads the numbers of one file, whose other cells settle whether 1,234 is over a thousand."""

    def __init__(self, decimal: DecimalMark | None) -> None:
        self._stated = decimal
        self._units: dict[str, set[str]] = {}  # that stood in each column's cells
        self._marks: dict[str, set[DecimalMark]] = {}  # that each column was seen to use

    def survey(self, frame: pl.DataFrame) -> None:
        if self._stated or any(self._marks.values()):
            return
        for cells in frame.head(_SURVEYED_ROWS).select(pl.col(pl.String)).get_columns():
            self._both_ways(cells.str.strip_chars())

    def read(self, cells: pl.Series) -> Floats:
        """ABSENT for an empty cell, and BAD for one that holds no finite number."""
        if cells.dtype.is_temporal():
            return np.where(cells.is_null().to_numpy(), np.nan, BAD)
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            numbers = cells.cast(pl.Float64)
        else:
            cells = cells.cast(pl.String)
            numbers = cells.cast(pl.Float64, strict=False)
            if not self._mark(cells.name):
                _refuse_points_between_thousands(cells)
            if numbers.null_count() > cells.null_count() or self._mark(cells.name) == "comma":
                numbers = self._read_slowly(cells, numbers)
        values = numbers.fill_nan(BAD).to_numpy()
        return np.where(np.abs(values) >= _OVERLOAD, BAD, values)

    def _mark(self, column: str) -> DecimalMark | None:
        marks = self._marks.get(column) or set().union(*self._marks.values())
        return self._stated or (next(iter(marks)) if len(marks) == 1 else None)

    def _read_slowly(self, cells: pl.Series, plain: pl.Series) -> pl.Series:
        """Each different text that is not yet a number is worked out once."""
        if self._mark(cells.name) == "comma":
            has_point = cells.str.contains(".", literal=True).fill_null(False)
            swapped = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            plain = swapped.set(has_point, None)
        odd = cells.filter(plain.is_null()).drop_nulls()
        if odd.is_empty():
            return plain
        texts = odd.unique(maintain_order=True)
        tidy = _tidied(texts)
        if 2 * len(odd) > cells.count():
            tidy = self._without_unit(tidy)
        words = tidy.str.extract(HEXADECIMAL).str.to_integer(base=16).cast(pl.Float64)
        numbers = self._choose(tidy).fill_null(words)
        if plain.is_in([0.0, 1.0]).all() and numbers.is_null().all():  # "Off" is no flow rate
            numbers = _states(tidy)
        numbers = numbers.fill_null(BAD).set(tidy == "", None)
        return plain.fill_null(cells.replace_strict(texts, numbers, default=None))

    def _without_unit(self, texts: pl.Series) -> pl.Series:
        """If all of them have the same."""
        is_number = texts.str.contains(r"^[-+\d.,]+([eE][-+]?\d+)?$") | texts.str.contains(
            HEXADECIMAL
        )
        units = texts.filter(~is_number).str.extract(_WITH_UNIT, 2).drop_nulls()
        if len(units) <= is_number.sum():
            return texts
        seen = self._units.setdefault(texts.name, set())
        seen.update(units.unique().head(_MOST_UNITS))
        if scaled := _one_unit_at_two_scales(seen):
            raise WheeltapError(
                f"the column {texts.name!r} has both {scaled[0]} and {scaled[1]}: "
                "export its values unformatted, or --ignore it"
            )
        return texts.str.replace(_WITH_UNIT, "$1") if units.n_unique() == 1 else texts

    def _choose(self, texts: pl.Series) -> pl.Series:
        point, comma = self._both_ways(texts)
        mark = self._mark(texts.name)
        doubtful = texts.filter((point != comma) & texts.str.contains(","))
        if mark is None and len(doubtful):
            raise _ambiguous(doubtful, "comma")
        return comma.fill_null(point) if mark == "comma" else point.fill_null(comma)

    def _both_ways(self, texts: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The numbers with a decimal point and with a comma. Notes which the texts need."""
        point = texts.str.extract(_WITH_POINT, 0).str.replace_all(",", "", literal=True)
        comma = texts.str.extract(_WITH_COMMA, 0).str.replace_many([".", ","], ["", "."])
        point, comma = (way.cast(pl.Float64, strict=False) for way in (point, comma))
        marks = self._marks.setdefault(texts.name, set())
        if (point.is_not_null() & comma.is_null()).any():
            marks.add("point")
        if (comma.is_not_null() & point.is_null()).any():
            marks.add("comma")
        return point, comma


def read_tag_states(cells: pl.Series, values: Floats, tags: NDArray[np.int32]) -> None:
    """In a long table, fill in words like ON for each tag whose numbers are all 0 or 1."""
    if cells.dtype != pl.String or not (is_bad := values == BAD).any():
        return
    is_analog = np.bincount(tags, np.isfinite(values) & (values != 0) & (values != 1)) > 0
    rows = np.flatnonzero(is_bad & ~is_analog[tags])
    values[rows] = _states(cells.gather(rows).str.strip_chars()).fill_null(BAD).to_numpy()


def _refuse_points_between_thousands(cells: pl.Series) -> None:
    """Whatever wrote the last zero of 1.040 as a decimal would have written 998 as 998.000."""
    pointed = cells.filter(cells.str.contains(".", literal=True)).str.strip_chars()
    padded = pointed.filter(pointed.str.ends_with("0"))
    if (
        len(padded)
        and pointed.str.contains(_WITH_COMMA).all()
        and cells.str.contains(r"^\s*[-+]?[1-9]\d\d\s*$").any()
    ):
        raise _ambiguous(padded, "point")


def _ambiguous(texts: pl.Series, mark: DecimalMark) -> WheeltapError:
    return WheeltapError(
        f"{texts[0]!r} in the column {texts.name!r} may have a decimal {mark} or a "
        "thousands separator: give --decimal comma or --decimal point"
    )


def _states(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().replace_strict(STATES, default=None, return_dtype=pl.Float64)


def _one_unit_at_two_scales(units: set[str]) -> list[str]:
    """Such as W and kW, between which a dashboard changes from cell to cell."""
    by_base: dict[str, list[str]] = {}
    for unit in sorted(units):
        by_base.setdefault(_PREFIX.sub("", unit), []).append(unit)
    return next((alike for alike in by_base.values() if len(alike) > 1), [])


def _tidied(texts: pl.Series) -> pl.Series:
    """Without padding, spaces between thousands, or odd signs."""
    return (
        unquoted(texts)
        .str.normalize("NFKC")
        .str.strip_chars()
        .str.replace("^[\u2212\u2013]", "-")
        .str.replace(r"^([-+]) +", "$1")
        .str.replace_all(r"(\d)[ '\u2019](\d{3})\b", "$1$2")
        .str.replace_all(r"(\d)[ '\u2019](\d{3})\b", "$1$2")
        .str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-$1$2")
    )

"""Spreadsheets."""

import io
import logging
import re
import zipfile
import zlib
from contextlib import suppress
from functools import partial

import fastexcel
import polars as pl

from wheeltap_edge.names import match_names, some_names
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.header import HEAD_ROWS, find_header
from wheeltap_server.tables.scan import Scan, check_whole

_NOTES_SHARE = 0.2  # a sheet with this share of the largest one's cells is data too
_ERROR_CELL = re.compile(rb' t="e"(?=[^<>]*>)')
# fastexcel then says what is wrong. RuntimeError is for a password or an unknown compression.
_DAMAGED = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError

logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it warns of each empty column


def read_workbook(content: bytes, sheet: str | None, scan: Scan) -> pl.DataFrame:
    try:
        book = fastexcel.read_excel(_with_errors_as_text(content))
        name = _choose_sheet(book, sheet, scan.notes)
        load = partial(book.load_sheet, name, header_row=None)
        head = load(skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
        header = find_header([list(row) for row in head.to_polars().fill_null("").rows()])
        load = partial(load, skip_rows=header.data_starts)
        columns = load(schema_sample_rows=None).to_polars().get_columns()
        if any(cells.has_nulls() for cells in columns):
            texts = load(dtypes="string").to_polars().get_columns()
            columns = list(map(_with_all_words, columns, texts))
        if any(map(_mixes_numbers_with_text, columns)):
            exact = load(dtypes="float").to_polars().get_columns()
            columns = list(map(_with_all_digits, columns, exact))
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise WheeltapError(
            f"it is not a readable workbook ({reason}): unpack it, or save it as CSV"
        ) from error
    scan.notes += header.notes
    scan.units |= header.units
    return pl.DataFrame(dict(zip(header.names, columns, strict=False)))


def _with_errors_as_text(content: bytes) -> bytes:
    """fastexcel reads an error cell, such as #DIV/0!, as an empty one. It is a bad value."""
    with suppress(*_DAMAGED), zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_whole(sum(part.file_size for part in archive.infolist()), "a workbook")
        names = dict.fromkeys(archive.namelist())
        if any(_ERROR_CELL.search(archive.read(name)) for name in names if "sheet" in name):
            with zipfile.ZipFile(changed := io.BytesIO(), "w") as copy:
                for name in names:
                    copy.writestr(name, _ERROR_CELL.sub(b' t="str"', archive.read(name)))
            return changed.getvalue()
    return content


def _with_all_words(cells: pl.Series, texts: pl.Series) -> pl.Series:
    """Among numbers, fastexcel also empties words such as #N/A and NULL."""
    if cells.dtype.is_temporal() or not (cells.is_null() & (texts != "")).any():
        return cells
    return cells.cast(pl.String).fill_null(texts)


def _mixes_numbers_with_text(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and cells.cast(pl.Float64, strict=False).count() > 0


def _with_all_digits(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """In a column with any text, fastexcel rounds numbers to nine decimals."""
    if cells.dtype != pl.String:
        return cells
    was_rounded = (cells.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(was_rounded, cells)


def _choose_sheet(book: fastexcel.ExcelReader, wanted: str | None, notes: list[str]) -> str:
    names = book.sheet_names
    if wanted is not None:
        if found := match_names([wanted], names):
            return found[wanted]
        raise WheeltapError(f"it has no sheet {wanted!r}: give --sheet one of {some_names(names)}")
    if len(names) == 1:
        return names[0]
    sheets = (book.load_sheet(name, header_row=None, n_rows=1) for name in names)
    cells = {sheet.name: sheet.total_height * sheet.width for sheet in sheets}
    large = [name for name in names if cells[name] >= _NOTES_SHARE * max(cells.values())]
    if len(large) > 1:
        raise WheeltapError(f"several sheets hold data, {some_names(large)}: choose with --sheet")
    notes.append(f"Read the sheet {large[0]!r}; --sheet chooses another.")
    return large[0]

"""Any kind of table file as a stream of frames, so that a large one is never in memory twice."""

import re
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path

import polars as pl

from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.delimited import read_delimited
from wheeltap_server.tables.files import blocks, opened
from wheeltap_server.tables.json_rows import read_json
from wheeltap_server.tables.options import TableOptions

_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods; xls
_JSON_START = re.compile(r'(?:[#/`][^\n]*+\n)*+\s*+\[?\s*+\{\s*+"')
_FRAME_CELLS = 1 << 21
_TOTALS = ("total", "totals", "sum", "grand total")


def tidied(frames: Iterable[pl.DataFrame], notes: list[str]) -> Iterator[pl.DataFrame]:
    """Flat frames with rows of data and no others, in which durations are seconds."""
    for frame in frames:
        while nested := [name for name, kind in frame.schema.items() if kind == pl.Struct]:
            frame = frame.unnest(pl.selectors.by_name(nested), separator=".")
        # Polars would take the names * and ^x$ for patterns.
        frame = frame.rename(lambda name: f"{name} " if name == "*" or name[:1] == "^" else name)
        frame = frame.select(~pl.selectors.nested() & ~pl.selectors.binary())
        frame = frame.with_columns(pl.selectors.duration().dt.total_seconds(fractional=True))
        if frame.width and (rows := _data_rows(frame, notes)).height:
            yield rows


def read_frames(
    path: Path, start: bytes, options: TableOptions, notes: list[str]
) -> Iterator[pl.DataFrame]:
    """The file's first bytes tell its format."""
    if start.startswith(_PARQUET):
        yield from _read_parquet(path)
    elif start.startswith(_WORKBOOKS):
        from wheeltap_server.tables.workbook import read_workbook

        with opened(path) as file:
            yield read_workbook(file.read(), options.sheet, notes)
    else:
        text = blocks(path, options.encoding)
        first = next(text, "")
        is_json = _JSON_START.match(first)
        yield from (read_json if is_json else read_delimited)(first, text, notes)


def _read_parquet(path: Path) -> Iterator[pl.DataFrame]:
    try:
        with opened(path) as file:
            table = pl.scan_parquet(file if isinstance(file, BufferedReader) else file.read())
            rows = table.select(pl.len()).collect().item()
            step = max(1, _FRAME_CELLS // max(1, len(table.collect_schema())))
            for start in range(0, rows, step):
                yield table.slice(start, step).collect()
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise WheeltapError(f"it is not readable Parquet ({reason}): copy it again") from error


def _data_rows(frame: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Without blank rows, comments, a header that repeats, or a row of totals."""
    first = frame.to_series(0)
    is_blank = first.is_null()
    if first.dtype == pl.String:
        is_blank |= first.str.strip_chars() == ""
    if is_blank.any():
        for cells in frame.get_columns()[1:]:
            is_blank &= cells.cast(pl.String).str.strip_chars().fill_null("") == ""
    if first.dtype != pl.String:
        return frame.filter(~is_blank)
    is_remark = (first.str.starts_with("# ") | (first == first.name)).fill_null(False)
    frame = frame.filter(~is_blank & ~is_remark)
    if frame.height and (frame[-1, 0] or "").strip(" :").lower() in _TOTALS:
        notes.append("Left out a row of totals.")
        return frame.head(-1)
    return frame

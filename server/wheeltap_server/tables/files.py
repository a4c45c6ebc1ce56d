"""Any kind of file, plain or gzipped, as a stream of frames, so that none is in memory twice."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedReader
from itertools import takewhile
from pathlib import Path
from typing import IO, cast

import polars as pl

from wheeltap_edge.names import some_names
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.delimited import read_delimited
from wheeltap_server.tables.json_rows import read_json
from wheeltap_server.tables.messages import Messages
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.scan import Scan, check_whole

BLOCK_CHARACTERS = 8 << 20
MAX_LINE_CHARACTERS = 64 << 20

_GZIP = b"\x1f\x8b"
_START_BYTES = 1 << 16
_QUOTED_LINES = 1000  # that one cell may span
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods; xls
_JSON_START = re.compile(r'(?:[#/`][^\n]*+\n)*+\s*+\[?\s*+\{\s*+"')
_CONTROLS = bytes([*range(1, 9), *range(14, 27)])
_STRAY_CONTROLS = 0.02
_FRAME_CELLS = 1 << 21
_SUMMARY_ROWS = 10  # so many on end are data
_SUMMARY = re.compile(
    r"(grand )?totals?|summe?|min(imum)?|max(imum)?|avg|average|mean|median|mittel(wert)?|count"
    r"|(std?\.? ?|standard )dev(iation)?|std"
)


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            is_gzip = file.peek(len(_GZIP)).startswith(_GZIP)
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if is_gzip else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise WheeltapError(f"it is damaged ({error}): copy or compress it again") from error
    except OSError as error:
        raise WheeltapError(f"{error.strerror or error}; check the path") from error


def start_of(path: Path) -> bytes:
    """Enough to tell its format by."""
    with opened(path) as file:
        return file.read(_START_BYTES)


def blocks(path: Path, encoding: str, scan: Scan) -> Iterator[str]:
    """The text in blocks that end with a line, outside quotes. Each line ends with \\n."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with opened(path) as file, io.TextIOWrapper(file, codec) as text:
            while block := text.read(BLOCK_CHARACTERS):
                scan.share_read = share_read(file)
                yield _completed(block, text)
    except UnicodeError as error:
        raise WheeltapError(
            f"it is not {encoding} text: name its encoding with --encoding, such as "
            "cp1252 or utf-16"
        ) from error
    except LookupError as error:
        raise WheeltapError(
            f"{encoding!r} is not a text encoding: give --encoding one like cp1252 or utf-16"
        ) from error


def share_read(file: IO[bytes]) -> float:
    """By the place in the file on disk, which for gzip is not the place in the text."""
    status = os.fstat(file.fileno())
    return os.lseek(file.fileno(), 0, os.SEEK_CUR) / status.st_size if status.st_size else 1


def _completed(block: str, text: IO[str]) -> str:
    parts, quotes = [block], block.count('"')
    while line := text.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise WheeltapError(
                f"a line is over the limit of {MAX_LINE_CHARACTERS >> 20} MB: "
                "give a table with one row to a line"
            )
        parts.append(line)
        quotes += line.count('"')
        if quotes % 2 == 0 or len(parts) > _QUOTED_LINES:
            break
    return "".join(parts)


def tidied(frames: Iterable[pl.DataFrame], notes: list[str]) -> Iterator[pl.DataFrame]:
    """Flat frames with rows of data and no others, in which durations are seconds."""
    for frame in frames:
        while nested := [name for name, kind in frame.schema.items() if kind == pl.Struct]:
            frame = frame.unnest(pl.selectors.by_name(nested), separator=".")
        # Polars would take the names * and ^x$ for patterns.
        frame = frame.rename(lambda name: f"{name} " if name == "*" or name[:1] == "^" else name)
        with suppress(pl.exceptions.PolarsError):  # older writers of Parquet do not mark text
            frame = frame.with_columns(pl.selectors.binary().cast(pl.String))
        if unread := frame.select(pl.selectors.nested() | pl.selectors.binary()).columns:
            notes.append(f"Left out {some_names(unread)}, whose cells are lists or bytes.")
            frame = frame.drop(pl.selectors.by_name(unread))
        frame = frame.with_columns(pl.selectors.duration().dt.total_seconds(fractional=True))
        if frame.width and (rows := _data_rows(frame, notes)).height:
            yield rows


def read_frames(
    path: Path, start: bytes, options: TableOptions, messages: Messages | None, scan: Scan
) -> Iterator[pl.DataFrame]:
    """The file's first bytes tell its format."""
    if start.startswith(_PARQUET):
        yield from _read_parquet(path, scan)
    elif start.startswith(_WORKBOOKS):
        from wheeltap_server.tables.workbook import read_workbook

        with opened(path) as file:
            yield read_workbook(_whole(file, "a workbook"), options.sheet, scan)
    elif _is_binary(start):
        raise WheeltapError(
            "it is not a format that wheeltap reads: export it as CSV, Parquet, JSON or xlsx"
        )
    else:
        text = blocks(path, options.encoding, scan)
        if _JSON_START.match(first := next(text, "")):
            yield from read_json(first, text, messages, scan.notes)
        else:
            yield from read_delimited(first, text, scan)


def _is_binary(start: bytes) -> bool:
    """Text has next to no control characters. UTF-16 has, outside the Latin alphabet."""
    content = start.replace(b"\0", b"")
    controls = len(content) - len(content.translate(None, _CONTROLS))
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return not is_wide and controls > 1 + _STRAY_CONTROLS * len(content)


def _whole(file: IO[bytes], what: str) -> bytes:
    content = bytearray()
    while block := file.read(BLOCK_CHARACTERS):
        content += block
        check_whole(len(content), what)
    return bytes(content)


def _read_parquet(path: Path, scan: Scan) -> Iterator[pl.DataFrame]:
    try:
        with opened(path) as file:
            table = pl.scan_parquet(
                file if isinstance(file, BufferedReader) else _whole(file, "gzipped Parquet")
            )
            rows = table.select(pl.len()).collect().item()
            step = max(1, _FRAME_CELLS // max(1, len(table.collect_schema())))
            for start in range(0, rows, step):
                scan.share_read = min(1, (start + step) / rows)
                yield table.slice(start, step).collect()
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise WheeltapError(f"it is not readable Parquet ({reason}): copy it again") from error


def _data_rows(frame: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Without blank rows, comments, a header that repeats, a row of totals or a footer."""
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
    for row in frame.filter(first == first.name).unique().iter_rows():
        _check_header(row, frame.columns)
    frame = frame.filter(~is_blank & ~is_remark)
    lasts = [(cell or "").strip(" :.").lower() for cell in frame[-_SUMMARY_ROWS:, 0][::-1]]
    if 0 < (rows := len([*takewhile(_SUMMARY.fullmatch, lasts)])) < _SUMMARY_ROWS:
        notes.append(f"Left out {'a row' if rows == 1 else f'{rows} rows'} of totals or the like.")
        return frame.head(-rows)
    if frame.height > 1 and frame.width > 2 and _is_footer(*frame.row(-1)):
        notes.append(f"Left out the line {frame[-1, 0][:40]!r}.")
        return frame.head(-1)
    return frame


def _check_header(repeated: Sequence[object], names: list[str]) -> None:
    """Exports that were put end to end must have their columns in one order."""
    for cell, name in zip(repeated, names, strict=True):
        if cell != name and cell in names and not name.startswith(f"{cell} ("):
            raise WheeltapError(
                f"its header comes again with {cell!r} in the place of {name!r}: "
                "give each part as a file of its own"
            )


def _is_footer(first: str | None, *others: object) -> bool:
    return bool(first and not any(map(str.isdigit, first)) and set(others) <= {None, ""})

"""Text with one row to a line: CSV, TSV and their kin."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import polars as pl

from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.header import HEAD_ROWS, find_header
from wheeltap_server.tables.scan import Scan

_SEPARATORS = "\t;|,"  # a comma comes last, since it may be a decimal one
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')
_SPACED_NUMBERS = re.compile(r" *+[-+.:/\deETZ]++( ++([-+.:\deE]++|(?i:nan)))++ *+")
_SPACES = re.compile(r"(?<=\S) ++(?=\S)")
_OVERFLOW = "\0overflow"


def read_delimited(first: str, rest: Iterator[str], scan: Scan) -> Iterator[pl.DataFrame]:
    """Frames of text, whose empty cells are null."""
    if hint := _EXCEL_HINT.match(first):
        first = first[hint.end() :]
    lines = list(islice(io.StringIO(first), HEAD_ROWS))
    if lines and lines[0].count("\0") > len(lines[0]) // 10:
        raise WheeltapError("it is not a table of text: if it is UTF-16, give --encoding utf-16")
    separator = hint[1] if hint else _find_separator(lines)
    if separator == " ":
        first, rest = _SPACES.sub(",", first), (_SPACES.sub(",", block) for block in rest)
        lines, separator = [_SPACES.sub(",", line) for line in lines], ","
    rows, ends = _split(lines, separator)
    header = find_header(rows)
    scan.notes += header.notes
    scan.units |= header.units
    skipped = sum(map(len, lines[: ends[header.data_starts - 1]])) if header.data_starts else 0
    for block in chain([first[skipped:]], rest):
        if block and not block.isspace():
            yield _parse(block, separator, header.names)


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and how many lines had been read by the end of each."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(row, reader.line_num) for row in reader]
    except csv.Error as error:
        raise WheeltapError(f"it is not a table ({error}): check its quotes") from error
    return [row for row, _ in rows], [end for _, end in rows]


def _find_separator(lines: list[str]) -> str:
    """The one that gives most rows the same number of cells."""
    agreeing = {}
    for separator in _SEPARATORS:
        if any(separator in line for line in lines):
            widths = Counter(len(row) for row in _split(lines, separator)[0] if len(row) > 1)
            agreeing[separator] = max(widths.values(), default=0)
    if not agreeing:
        return " " if lines and _SPACED_NUMBERS.fullmatch(lines[-1].rstrip()) else ","
    nearly_most = 0.8 * max(agreeing.values())  # a title may hold a comma and no other mark
    return next(mark for mark, rows in agreeing.items() if rows >= nearly_most)


def _parse(block: str, separator: str, names: list[str]) -> pl.DataFrame:
    schema = pl.Schema(dict.fromkeys([*names, _OVERFLOW], pl.String))
    frame = _parse_quickly(block, separator, schema)
    if frame is None:  # Python's reader is slower, and takes stray quotes
        rows, _ = _split(io.StringIO(block).readlines(), separator)
        padded = [(row + [""] * len(schema))[: len(schema)] for row in rows]
        frame = pl.DataFrame(padded, schema, orient="row").select(pl.all().replace("", None))
    overfull = frame.filter(pl.col(_OVERFLOW).str.strip_chars() != "")
    if overfull.height:
        raise WheeltapError(
            f"the row that starts {overfull[0, 0]!r} has more cells than the header: "
            f"name every column, and put quotes around cells that hold {separator!r}"
        )
    return frame.drop(_OVERFLOW)


def _parse_quickly(block: str, separator: str, schema: pl.Schema) -> pl.DataFrame | None:
    if f'{separator} "' in block:  # Polars would keep those quotes, and split inside them
        return None
    try:
        return pl.read_csv(
            block.encode(),
            has_header=False,
            separator=separator,
            schema=schema,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
    except pl.exceptions.ComputeError:
        return None

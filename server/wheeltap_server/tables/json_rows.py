"""JSON Lines, or one JSON array, with an object for each row."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import polars as pl

from wheeltap_edge.formats.documents import flatten, parse_json
from wheeltap_edge.formats.limits import MAX_SIGNALS, TOO_WIDE, UnreadableError
from wheeltap_edge.names import counted
from wheeltap_proto.errors import WheeltapError

_OBJECT_LINE = re.compile(r"(?:[#/`][^\n]*+\n)*+\s*+\{[^\n]*\},?[ \t]*+$", re.MULTILINE)


def read_json(first: str, rest: Iterator[str], notes: list[str]) -> Iterator[pl.DataFrame]:
    """Nested keys become dotted names, as in payloads."""
    if not _OBJECT_LINE.match(first):
        try:
            yield _frame(_rows_of(parse_json("".join([first, *rest]).encode())))
        except UnreadableError as reason:
            raise WheeltapError(f"it is {reason}: give one JSON object to a line") from None
        return
    unreadable = 0
    for block in chain([first], rest):
        rows = []
        for line in filter(str.strip, block.split("\n")):
            try:
                rows += _rows_of(parse_json(line.rstrip(" ,").encode()))
            except UnreadableError:
                unreadable += 1
        yield _frame(rows)
    if unreadable:
        notes.append(f"Left out {counted(unreadable, 'line')} with no JSON object.")


def _rows_of(document: Any) -> list[dict[str, Any]]:
    if isinstance(document, dict):
        lists = [part for part in document.values() if type(part) is list and part]
        if len(lists) != 1 or not isinstance(lists[0][0], dict):  # it is no envelope of rows
            return [flatten(document)]
        outer = flatten({key: part for key, part in document.items() if part is not lists[0]})
        return [outer | row for row in _rows_of(lists[0])]
    if isinstance(document, list) and all(isinstance(row, dict) for row in document):
        return [row for element in document for row in _rows_of(element)]
    raise UnreadableError("not a list of objects")


def _frame(rows: list[dict[str, Any]]) -> pl.DataFrame:
    names = dict.fromkeys(chain.from_iterable(rows))
    if len(names) > MAX_SIGNALS:
        raise WheeltapError(f"it has {TOO_WIDE}: split it")
    return pl.DataFrame([_column(name, [row.get(name) for row in rows]) for name in names])


def _column(name: str, cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if float in kinds and kinds <= {int, float}:
        return pl.Series(name, cells, pl.Float64, strict=False)
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)

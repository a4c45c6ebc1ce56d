"""JSON Lines, or one JSON document, with an object for each row."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import polars as pl

from wheeltap_edge.formats.documents import flatten, parse_json
from wheeltap_edge.formats.keys import Object
from wheeltap_edge.formats.limits import MAX_SIGNALS, TOO_WIDE, UnreadableError
from wheeltap_edge.names import counted
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.columns import looks_like_flows
from wheeltap_server.tables.messages import Messages
from wheeltap_server.tables.scan import check_whole

MAX_DOCUMENT_BYTES = 256 << 20  # parsed, it takes ten times as much

_OBJECT_LINE = re.compile(r"(?:[#/`][^\n]*+\n)*+\s*+\{[^\n]*\},?[ \t]*+$", re.MULTILINE)
_SAMPLED = 50  # documents


def read_json(
    first: str, rest: Iterator[str], messages: Messages | None, notes: list[str]
) -> Iterator[pl.DataFrame]:
    """Nested keys become dotted names, as in payloads. `messages` is None for records."""
    blocks = _lines(first, rest, notes) if _OBJECT_LINE.match(first) else _whole(first, rest)
    try:
        documents = iter(next(blocks))
        sample = list(islice(documents, _SAMPLED))
        blocks = chain([chain(sample, documents)], blocks)
        if messages and _are_messages(sample, messages):
            for block in blocks:
                yield messages.frame(_rows_of(block, messages.is_gateways))
            notes += messages.notes()
        else:
            yield from (_frame(_rows_of(block)) for block in blocks)
    except (UnreadableError, RecursionError) as error:
        reason = error if isinstance(error, UnreadableError) else "nested too deeply"
        raise WheeltapError(f"it is {reason}: give one JSON object to a line") from None


def _whole(first: str, rest: Iterator[str]) -> Iterator[Iterable[Object]]:
    content = bytearray()
    for block in chain([first], rest):
        content += block.encode()
        check_whole(len(content), "one JSON document", MAX_DOCUMENT_BYTES)
    document = parse_json(bytes(content))
    yield _transposed(document) if isinstance(document, dict) else _objects(document)


def _lines(first: str, rest: Iterator[str], notes: list[str]) -> Iterator[Iterable[Object]]:
    """Each is parsed as it is needed: the garbage collector would keep searching a list of them."""
    unreadable = 0

    def documents(block: str) -> Iterator[Object]:
        nonlocal unreadable
        for line in filter(str.strip, block.split("\n")):
            try:
                yield from _objects(parse_json(line.rstrip(" ,").encode()))
            except UnreadableError:
                unreadable += 1

    is_one_line = "\n" not in first.strip()
    yield (
        chain.from_iterable(map(_transposed, documents(first))) if is_one_line else documents(first)
    )
    yield from map(documents, rest)
    if unreadable:
        notes.append(f"Left out {counted(unreadable, 'line')} with no JSON object.")


def _objects(document: Any) -> list[Object]:
    if isinstance(document, dict):
        return [document]
    if isinstance(document, list) and all(isinstance(row, dict) for row in document):
        return document
    raise UnreadableError("not a list of objects")


def _transposed(document: Object) -> list[Object]:
    """The rows of a table that is saved by its columns, or as lists under their names."""
    names, parts = document.get("columns"), list(document.values())
    rows = document.get("data", document.get("values", document.get("rows")))
    if isinstance(names, list) and isinstance(rows, list) and all(type(r) is list for r in rows):
        return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    if all(isinstance(part, dict) and "".join(part).isdecimal() for part in parts):  # pandas'
        parts = [list(part.values()) for part in parts]
    if all(type(part) is list for part in parts) and len({len(part) for part in parts}) == 1:
        rows = [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
        return rows if len(parts) > 1 else [document]
    return [document]


def _are_messages(documents: list[Object], messages: Messages) -> bool:
    rows = list(islice(_rows_of(documents, messages.is_gateways), _SAMPLED))
    return any(map(messages.is_message, rows)) and not looks_like_flows(_frame(rows))


def _rows_of(
    documents: Iterable[Object], is_whole: Callable[[Object], bool] | None = None
) -> Iterator[Object]:
    """An envelope's own fields go into each of its rows, unless it is to stay whole."""
    for document in documents:
        lists = [part for part in document.values() if type(part) is list and part]
        is_envelope = len(lists) == 1 and all(isinstance(row, dict) for row in lists[0])
        if is_envelope and not (is_whole and is_whole(document)):
            outer = {key: part for key, part in document.items() if part is not lists[0]}
            yield from (outer | row for row in _rows_of(lists[0], is_whole))
        else:
            yield document


def _frame(documents: Iterable[Object]) -> pl.DataFrame:
    rows = list(map(flatten, documents))
    names = dict.fromkeys(chain.from_iterable(rows))
    if len(names) > MAX_SIGNALS:
        raise WheeltapError(f"it has {TOO_WIDE}: split it")
    return pl.DataFrame([_column(name, [row.get(name) for row in rows]) for name in names])


def _column(name: str, cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if float in kinds and kinds <= {int, float}:
        return pl.Series(name, cells, pl.Float64, strict=False)
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)

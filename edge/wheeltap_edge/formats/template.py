"""A short cut for JSON: most topics repeat one shape, which msgspec can read in one call.

A template is learned by mapping a copy of a message whose values know their own places. It
accepts only messages with the same keys, and the same names, sources and qualities, so it gives
just what the mapper would.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import attrgetter, getitem
from types import GenericAlias
from typing import Annotated, Any, Literal, cast

import msgspec
from msgspec.structs import astuple

from wheeltap_edge.formats.limits import MAX_DEPTH, TOO_DEEP, UnreadableError
from wheeltap_edge.formats.mapper import Found, Mapper, may_be_counter
from wheeltap_edge.formats.roles import Role, role_of
from wheeltap_edge.formats.rows import packer
from wheeltap_edge.formats.values import to_number

Place = tuple[str | int, ...]

_ANY_VALUE = float | str | bool | None


class _Placed:
    place: Place


class _Text(_Placed, str): ...


class _Null(_Text): ...


class _Whole(_Placed, int): ...


class _Real(_Placed, float): ...


class _Flag(_Whole):
    def __str__(self) -> str:
        return str(bool(self))


_PLACED: dict[type, Any] = {str: _Text, int: _Whole, float: _Real, bool: _Flag}


@dataclass(frozen=True, slots=True)
class Template:
    sample: Found  # the one that it was learned from
    names: tuple[str, ...]
    decode: Callable[[bytes], Any]
    samples_of: Callable[[Any], Any] | None  # where a message is a batch
    values_of: Callable[[Any], Sequence[float]]
    stamps_of: Callable[[Any], Any] | None  # of several, the message's own comes first
    stamps: int

    def read(self, payloads: Iterable[bytes]) -> tuple[list[Any], bytes] | None:
        """Each sample's stamp or stamps, and all values row by row; None unless all fit."""
        samples: Iterable[Any] = map(self.decode, payloads)
        if self.samples_of:
            samples = chain.from_iterable(map(self.samples_of, samples))
        pack, values_of, stamps_of = packer(len(self.names)), self.values_of, self.stamps_of
        stamps, rows = [], []
        try:
            for sample in samples:  # one at a time, so that its numbers are freed while still hot
                rows.append(pack(*values_of(sample)))
                stamps.append(stamps_of(sample) if stamps_of else None)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None
        return (stamps, b"".join(rows)) if rows else None


def learn_template(document: Any, mapper: Mapper) -> Template | None:
    """None for a shape whose parts have no fixed places, such as tags that repeat."""
    found = mapper.map(_with_places(document, ()))
    if not found or (root := _place_of_first(found, document)) is None:
        return None
    sample = found[0]
    names = tuple(name for name, _, _ in sample.cells)
    values: list[Any] = [value for _, value, _ in sample.cells]
    stamps: list[Any] = list({id(s): s for _, _, s in sample.cells if s is not None}.values())
    if sample.stamp is not None and list(map(id, stamps)) != [id(sample.stamp)]:
        stamps.insert(0, sample.stamp)
    if len(set(names)) < len(names) or not all(
        isinstance(part, _Placed) and part.place[: len(root)] == root for part in values + stamps
    ):
        return None
    is_partly_dated = any(stamp is None for _, _, stamp in sample.cells)
    if is_partly_dated and sample.stamp is None and any(map(may_be_counter, stamps)):
        return None  # whether that is a time at all depends on each message
    texts = tuple(column for column, value in enumerate(values) if isinstance(value, str))
    fixed: dict[Place, Any] = {values[column].place: _ANY_VALUE for column in texts}
    for number, limit in mapper.bounded:
        fixed[cast(_Placed, number).place] = Annotated[float, msgspec.Meta(ge=0, lt=limit)]
    fixed |= {stamp.place: int | float | str for stamp in stamps}
    for part in mapper.deciding:
        if isinstance(part, _Real | _Null):
            return None
        if isinstance(part, _Placed):
            fixed[part.place] = Literal[_at(document, part.place)]

    def getter(places: list[Place], start: int) -> Callable[[Any], Any]:
        return attrgetter(*(_attributes(document, place, start) for place in places))

    paths = [_attributes(document, value.place, len(root)) for value in values]
    samples_of = (getter([root[:-1]], 0) if len(root) > 1 else iter) if root else None
    try:
        decoder = msgspec.json.Decoder(_type_of(document, (), fixed, root))
    except (ValueError, NotImplementedError):  # msgspec takes no key with a quote, for one
        return None
    return Template(
        sample,
        names,
        decoder.decode,
        samples_of,
        _numbers_of(_slicer(paths) or attrgetter(*paths), len(values), texts),
        getter([stamp.place for stamp in stamps], len(root)) if stamps else None,
        len(stamps),
    )


def _slicer(paths: list[str]) -> Callable[[Any], Any] | None:
    """Neighbouring fields of one object are taken as a slice, several times as fast as by name."""
    parent, _, first = paths[0].rpartition("f")
    fields = range(int(first), int(first) + len(paths))
    if len(paths) == 1 or paths != [f"{parent}f{index}" for index in fields]:
        return None
    part = slice(fields.start, fields.stop)
    if not parent:
        return lambda sample: astuple(sample)[part]
    parent_of = attrgetter(parent.removesuffix("."))
    return lambda sample: astuple(parent_of(sample))[part]


def _numbers_of(
    get: Callable[[Any], Any], width: int, texts: tuple[int, ...]
) -> Callable[[Any], Sequence[float]]:
    """`texts` are the columns that came as text or null."""

    def converted(sample: Any) -> list[float]:
        values = list(get(sample)) if width > 1 else [get(sample)]
        for column in texts:
            values[column] = to_number(values[column])
        return values

    return converted if texts or width == 1 else get


def _with_places(node: Any, place: Place) -> Any:
    if len(place) > 2 * MAX_DEPTH:
        raise UnreadableError(TOO_DEEP)
    if isinstance(node, dict):
        return {key: _with_places(value, (*place, key)) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_places(value, (*place, index)) for index, value in enumerate(node)]
    if node is None and role_of(str(place[-1]))[0] is not Role.SIGNAL:
        return None
    placed = _Null() if node is None else _PLACED[type(node)](node)
    placed.place = place
    return placed


def _place_of_first(found: list[Found], document: Any) -> Place | None:
    """Nowhere for a lone sample; for a batch, the first element of the list that is all of it."""
    if len(found) == 1:
        return ()
    first, second = (getattr(sample.cells[0][1], "place", ()) for sample in found[:2])
    for depth, steps in enumerate(zip(first, second, strict=False)):
        if steps[0] != steps[1]:
            is_batch = steps == (0, 1) and len(_at(document, first[:depth])) == len(found)
            return first[: depth + 1] if is_batch else None
    return None


def _at(document: Any, place: Place) -> Any:
    return reduce(getitem, place, document)


def _attributes(document: Any, place: Place, start: int) -> str:
    """A place as a path through the types of `_type_of`, whose fields are named by position."""
    steps = (
        step if isinstance(step, int) else list(_at(document, place[:depth])).index(step)
        for depth, step in enumerate(place)
        if depth >= start
    )
    return ".".join(f"f{step}" for step in steps)


def _type_of(node: Any, place: Place, fixed: dict[Place, Any], root: Place) -> Any:
    if place in fixed:
        return fixed[place]
    if root and place == root[:-1]:
        return GenericAlias(list, _type_of(node[0], root, fixed, root))
    if not isinstance(node, dict | list):
        return float if type(node) is int else type(node)
    parts = dict(enumerate(node)) if isinstance(node, list) else node
    fields = [
        (f"f{index}", _type_of(value, (*place, step), fixed, root))
        for index, (step, value) in enumerate(parts.items())
    ]
    return msgspec.defstruct(
        "Shape",
        fields,
        rename={f"f{index}": str(step) for index, step in enumerate(parts)},
        array_like=isinstance(node, list),
        forbid_unknown_fields=True,
        gc=False,
    )

"""Finding the signals, times and qualities in a JSON document of any shape.

The mapper hands on the document's own values, unconverted. That lets a template see where each
came from.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from wheeltap_edge.formats.clock import SMALLEST_EPOCH
from wheeltap_edge.formats.dialects import PLAIN, matches
from wheeltap_edge.formats.documents import find
from wheeltap_edge.formats.limits import MAX_DEPTH, TOO_DEEP, UnreadableError
from wheeltap_edge.formats.roles import Role, is_doubtful, role_of
from wheeltap_edge.formats.values import is_good, is_quality_word, to_number
from wheeltap_proto.payloads import Dialect, PayloadOptions

UNNAMED = ""  # a lone value, which its topic names

Object = dict[str, Any]

_NONE = frozenset[str]()


# A name, a value (None if it is bad), and its own time or that of the nearest object around it.
# A named tuple would take five times as long to make.
Cell = tuple[str, object, object]


@dataclass(slots=True)
class Found:
    """One sample of a message."""

    dialect: Dialect
    source: str = ""  # the device, where the message says
    stamp: object = None
    cells: list[Cell] = field(default_factory=list)
    marks: dict[str, str] = field(default_factory=dict)  # what it or its envelope has for --where


class _Keys(NamedTuple):
    """The best key of each role in an object."""

    best: dict[Role, str]
    is_tag: bool  # the object wraps one value
    signals: tuple[str, ...]  # the keys that may hold further signals


@lru_cache(maxsize=1024)
def _sort_keys(keys: tuple[str, ...], own: tuple[str | None, ...], known: frozenset[str]) -> _Keys:
    """`own` has a dialect's keys for a tag's name, value and quality."""
    tag, value, quality = own
    declared = {tag: (Role.TAG, -1), value: (Role.VALUE, -1), quality: (Role.QUALITY, -1)}
    roles = {key: declared.get(key) or role_of(key) for key in keys}
    signal_keys = known.intersection(keys)
    if len(signal_keys) > 1 or any(roles[key][0] is not Role.VALUE for key in signal_keys):
        roles |= dict.fromkeys(signal_keys, (Role.SIGNAL, 0))  # even one called "type" or "t"
    best = {roles[key][0]: key for key in sorted(keys, key=lambda key: -roles[key][1])}
    plain = tuple(key for key in keys if roles[key][0] is Role.SIGNAL)
    if Role.VALUE in best and (best[Role.VALUE] == value or not _could_be_flat(best, plain)):
        return _Keys(best, True, plain)
    if not plain and best.get(Role.STATUS) == "StatusCode":  # OPC UA leaves a lost value out
        return _Keys(best, True, plain)
    times = [key for key in keys if roles[key][0] is Role.TIME]
    maybe = [key for key in times if is_doubtful(key) and (key.lower() != "date" or times == [key])]
    return _Keys(best, False, tuple(key for key in keys if key not in times or key in maybe))


def _could_be_flat(best: dict[Role, str], plain: tuple[str, ...]) -> bool:
    """{"v": 230, "i": 4} is a voltage and a current, not a wrapped value."""
    return is_doubtful(best[Role.VALUE]) and bool(plain) and Role.TAG not in best


class Mapper:
    """Maps one document."""

    def __init__(
        self, dialects: Sequence[Dialect], options: PayloadOptions, known: frozenset[str]
    ) -> None:
        self._dialects = dialects
        self._options = options
        self._known = known
        self._found: list[Found] = []
        self.deciding: list[object] = []  # the values that names, sources or qualities came from

    def map(self, document: Any) -> list[Found]:
        if isinstance(document, dict):
            self._sample(document, Found(PLAIN), depth=0)
        else:
            self._found.append(Found(PLAIN))
            self._list(document, UNNAMED, None, self._found[0], depth=0)
        filled = [
            sample for sample in self._found if sample.cells and sample.marks == self._options.where
        ]
        if len(filled) > 1 and filled[0] is self._found[0] and filled[0].stamp is None:
            return filled[1:]  # an undated envelope's own fields only describe the batch
        return filled

    def _sample(self, node: Object, outer: Found, depth: int) -> None:
        dialect = next(d for d in self._dialects if all(key in node for key in d.when))
        sample = Found(outer.dialect if dialect is PLAIN else dialect, outer.source)
        sample.marks = outer.marks | self._marks(node)
        self._found.append(sample)
        keys = self._keys(node, sample, is_sample=True)
        if sample.dialect.time != "":
            own = find(node, dialect.time) if dialect.time else _stamp(node, keys, top=True)
            sample.stamp = outer.stamp if own is None else own
        places = dialect.source or ([keys.best[Role.DEVICE]] if Role.DEVICE in keys.best else [])
        sample.source += "".join(self._label(find(node, place)) for place in places)
        if dialect.samples and isinstance(inner := find(node, dialect.samples), list):
            for element in inner:
                if isinstance(element, dict):
                    self._sample(element, sample, _deeper(depth))
        else:
            self._body(node, dialect, sample, depth)

    def _body(self, node: Object, dialect: Dialect, sample: Found, depth: int) -> None:
        body = find(node, dialect.values) if dialect.values else node
        if isinstance(body, dict):
            self._object(body, UNNAMED, sample.stamp, sample, depth, is_sample=body is node)
        elif isinstance(body, list):
            self._list(body, UNNAMED, sample.stamp, sample, depth)
        if dialect.errors and isinstance(failed := find(node, dialect.errors), dict):
            sample.cells += [(name, None, sample.stamp) for name in failed]
        if dialect.time:
            sample.cells = [cell for cell in sample.cells if cell[0] != dialect.time]
        if dialect.ignore:
            sample.cells = [c for c in sample.cells if not matches(c[0], dialect.ignore)]

    def _any(self, node: Any, name: str, stamp: object, sample: Found, depth: int) -> None:
        if isinstance(node, dict):
            self._object(node, name, stamp, sample, _deeper(depth))
        elif isinstance(node, list):
            self._list(node, name, stamp, sample, _deeper(depth))
        else:
            sample.cells.append((name, node, stamp))

    def _object(
        self,
        node: Object,
        name: str,
        stamp: object,
        sample: Found,
        depth: int,
        *,
        is_sample: bool = False,
    ) -> None:
        keys, first = self._keys(node, sample, is_sample=is_sample), len(sample.cells)
        if not is_sample and sample.dialect.time != "":
            own = _stamp(node, keys, top=False)
            stamp = stamp if own is None else own
            if sample.stamp is None and not keys.is_tag and not keys.signals:
                sample.stamp = own  # a header with nothing but the time
        if keys.is_tag:
            name = name or self._tag_name(node, keys) or UNNAMED
            value = node.get(keys.best.get(Role.VALUE, UNNAMED))
            if isinstance(value, dict) and "Body" in value:  # OPC UA's typed form
                value = value["Body"]
            self._any(value, name, stamp, sample, depth)
        prefix = f"{name}." if name else ""
        for key in keys.signals:
            if stamp is None or node[key] is not stamp or key != keys.best.get(Role.TIME):
                self._any(node[key], prefix + key, stamp, sample, depth)
        if not self._is_sound(node, keys):
            sample.cells[first:] = [(tag, None, time) for tag, _, time in sample.cells[first:]]

    def _list(self, items: list[Any], name: str, stamp: object, sample: Found, depth: int) -> None:
        if isinstance(stamp, list) and len(stamp) == len(items):  # a column beside one of times
            sample.cells += [(name, *pair) for pair in zip(items, stamp, strict=True)]
            return
        for index, item in enumerate(items):
            keys = self._keys(item, sample) if isinstance(item, dict) else None
            is_dated = keys is not None and _stamp(item, keys, top=False) is not None
            if keys and keys.is_tag and (tag := self._tag_name(item, keys)):
                parent = name.rpartition(".")[0]  # the list's own key, such as "tags", says nothing
                self._any(item, f"{parent}.{tag}" if parent else tag, stamp, sample, depth)
            elif keys and keys.is_tag and is_dated:
                self._any(item, name, stamp, sample, depth)
            elif keys and (is_dated or not name):
                self._sample(item, sample, _deeper(depth))
            else:
                self._any(item, f"{name}.{index}" if name else str(index), stamp, sample, depth)

    def _keys(self, node: Object, sample: Found, *, is_sample: bool = False) -> _Keys:
        dialect = sample.dialect
        return _sort_keys(
            tuple(node),
            (dialect.tag, dialect.value, dialect.quality),
            self._known if is_sample else _NONE,
        )

    def _tag_name(self, node: Object, keys: _Keys) -> str | None:
        tag = node.get(keys.best.get(Role.TAG, UNNAMED))
        if not isinstance(tag, str | int):
            return None
        self.deciding.append(tag)
        return str(tag)

    def _label(self, part: object) -> str:
        if isinstance(part, dict):
            return "".join(self._label(entry) for entry in part.values() if isinstance(entry, str))
        self.deciding.append(part)
        return f"{part}/" if isinstance(part, str | int) else ""

    def _marks(self, node: Object) -> dict[str, str]:
        marks = {place: find(node, place) for place in self._options.where}
        self.deciding += marks.values()
        return {place: str(mark) for place, mark in marks.items() if mark is not None}

    def _is_sound(self, node: Object, keys: _Keys) -> bool:
        for role in (Role.QUALITY, Role.STATUS):
            if role not in keys.best:
                continue
            code = node[keys.best[role]]
            # Beside other signals, "quality" may be one too, and "status" is the machine's.
            if keys.is_tag or (role is Role.QUALITY and isinstance(code, str)):
                self.deciding += code.values() if isinstance(code, dict) else [code]
                if keys.is_tag or is_quality_word(code):
                    return is_good(code, self._options.good_quality, is_status=role is Role.STATUS)
        return True


def _stamp(node: Object, keys: _Keys, *, top: bool) -> object:
    key = keys.best.get(Role.TIME)
    if key is None:
        return None
    stamp = node[key]
    if not is_doubtful(key):
        date = node.get("date", node.get("Date")) if isinstance(stamp, str) else None
        return f"{date} {stamp}" if isinstance(date, str) and ":" in stamp[:3] else stamp
    is_date = isinstance(stamp, list) or to_number(stamp) >= SMALLEST_EPOCH
    return stamp if is_date and (top or keys.is_tag or key == "t") else None


def _deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise UnreadableError(TOO_DEEP)
    return depth + 1

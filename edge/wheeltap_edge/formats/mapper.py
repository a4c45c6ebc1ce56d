"""Finding the signals, times and qualities in a JSON document of any shape.

The mapper hands on the document's own values, unconverted. That lets a template see where each
came from.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from wheeltap_edge.formats.dialects import PLAIN
from wheeltap_edge.formats.documents import find
from wheeltap_edge.formats.keys import Keys, Object, sort_keys
from wheeltap_edge.formats.limits import MAX_ARRAY, MAX_SAMPLES, UnreadableError, deeper
from wheeltap_edge.formats.roles import Role
from wheeltap_edge.formats.values import is_good, is_quality_word, to_number
from wheeltap_edge.names import matches
from wheeltap_edge.readings import BAD
from wheeltap_proto.payloads import Dialect, PayloadOptions

UNNAMED = ""  # a lone value, which its topic names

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


class Mapper:
    def __init__(
        self, dialects: Sequence[Dialect], options: PayloadOptions, known: frozenset[str]
    ) -> None:
        self._dialects = dialects
        self._options = options
        self._known = known
        self._found: list[Found] = []
        self.deciding: list[object] = []  # the values that names, sources or qualities came from

    def map(self, document: Any) -> list[Found]:
        self._found, self.deciding = [], []
        if isinstance(document, dict):
            self._sample(document, Found(PLAIN), depth=0)
        else:
            self._found.append(Found(PLAIN))
            self._list(document, UNNAMED, None, self._found[0], depth=0)
        filled = [s for s in self._found if s.cells and s.marks == self._options.where]
        if len(filled) > 1 and filled[0] is self._found[0] and self._is_mere_envelope(filled[0]):
            return filled[1:]
        return filled

    def _is_mere_envelope(self, outer: Found) -> bool:
        """Whether the fields around a batch of samples only describe it."""
        if any(name in self._known for name, _, _ in outer.cells):
            return False
        return outer.stamp is None or all(to_number(value) == BAD for _, value, _ in outer.cells)

    def _sample(self, node: Object, outer: Found, depth: int) -> None:
        dialect = next(d for d in self._dialects if _fits(node, d))
        if len(self._found) > MAX_SAMPLES:
            raise UnreadableError(f"more samples than the limit of {MAX_SAMPLES:,}")
        sample = Found(outer.dialect if dialect is PLAIN else dialect, outer.source)
        sample.marks = outer.marks | self._marks(node)
        self._found.append(sample)
        keys = sort_keys(node, sample.dialect, self._known)
        if sample.dialect.time != "":
            own = find(node, dialect.time) if dialect.time else keys.stamp(node, is_sample=True)
            sample.stamp = outer.stamp if own is None else own
        places = dialect.source or ([keys.best[Role.DEVICE]] if Role.DEVICE in keys.best else [])
        sample.source += "".join(self._label(find(node, place)) for place in places)
        if dialect.samples and isinstance(inner := find(node, dialect.samples), list):
            for element in inner:
                if isinstance(element, dict):
                    self._sample(element, sample, deeper(depth))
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
            self._object(node, name, stamp, sample, deeper(depth), is_sample=False)
        elif isinstance(node, list):
            self._list(node, name, stamp, sample, deeper(depth))
        else:
            sample.cells.append((name, node, stamp))

    def _object(
        self, node: Object, name: str, stamp: object, sample: Found, depth: int, is_sample: bool
    ) -> None:
        keys = sort_keys(node, sample.dialect, self._known if is_sample else frozenset())
        first = len(sample.cells)
        if not is_sample and sample.dialect.time != "":
            own = keys.stamp(node, is_sample=False)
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
        if len(items) > MAX_ARRAY and not isinstance(items[0], dict):
            return  # a waveform or a spectrum, whose points are no signals
        for index, item in enumerate(items):
            keys = sort_keys(item, sample.dialect) if isinstance(item, dict) else None
            is_dated = keys is not None and keys.stamp(item, is_sample=False) is not None
            if keys and keys.is_tag and (tag := self._tag_name(item, keys)):
                parent = name.rpartition(".")[0]  # the list's own key, such as "tags", says nothing
                self._any(item, f"{parent}.{tag}" if parent else tag, stamp, sample, depth)
            elif keys and keys.is_tag and is_dated:
                self._any(item, name, stamp, sample, depth)
            elif keys and (is_dated or not name):
                self._sample(item, sample, deeper(depth))
            else:
                self._any(item, f"{name}.{index}" if name else str(index), stamp, sample, depth)

    def _tag_name(self, node: Object, keys: Keys) -> str | None:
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

    def _is_sound(self, node: Object, keys: Keys) -> bool:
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


def _fits(node: Object, dialect: Dialect) -> bool:
    """Whether an object has a dialect's keys, and objects or lists where it keeps its signals."""
    if not all(find(node, place) is not None for place in dialect.when):
        return False
    body = dialect.samples or dialect.values
    return not (dialect.when and body) or isinstance(find(node, body), dict | list)

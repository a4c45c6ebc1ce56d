"""Finding the signals, times and qualities in a JSON document of any shape.

The mapper hands on the document's own values, unconverted. That lets a template see where each
came from.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from wheeltap_edge.formats.dialects import PLAIN
from wheeltap_edge.formats.documents import find, flatten
from wheeltap_edge.formats.keys import SURE_EPOCH, Keys, Object, sort_keys
from wheeltap_edge.formats.limits import MAX_ARRAY, check_samples, deeper
from wheeltap_edge.formats.quality import OPC_DA_GOOD, OPC_UA_UNCERTAIN, Qualities
from wheeltap_edge.formats.roles import Role, is_header
from wheeltap_edge.formats.values import to_number
from wheeltap_edge.names import matches
from wheeltap_edge.readings import BAD
from wheeltap_proto.payloads import Dialect, PayloadOptions

UNNAMED = ""  # a lone value, which its topic names

_FIRST_KEY = re.compile("[.=]")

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
    sent: object = None  # the stamp of its envelope
    is_bad: bool = False  # by a quality that speaks for all of it


class Mapper:
    """Maps the documents of one topic."""

    def __init__(
        self,
        dialects: Sequence[Dialect],
        options: PayloadOptions,
        known: frozenset[str],
        qualities: Qualities,
    ) -> None:
        self._dialects = dialects
        marks = {dialect.when[0] for dialect in dialects if dialect.when}
        self._markers = marks | {_FIRST_KEY.split(mark)[0] for mark in marks}  # for a quick no
        self._options = options
        self._known = known
        self._qualities = qualities
        self._found: list[Found] = []
        # Of the last document: the values that its names, sources and qualities came from,
        self.deciding: list[object] = []
        self.bounded: list[tuple[object, int]] = []  # and numbers that would from this size on
        self.is_keep_alive = False  # if it had no values: whether it says that none has changed

    def map(self, document: Any) -> list[Found]:
        self._found, self.deciding, self.bounded = [], [], []
        if isinstance(document, dict):
            self._sample(document, Found(PLAIN), depth=0)
        else:
            self._found.append(Found(PLAIN))
            self._list(document, UNNAMED, None, self._found[0], depth=0)
        ours = [sample for sample in self._found if sample.marks == self._options.where]
        filled = [sample for sample in ours if sample.cells]
        if len(filled) > 1 and filled[0] is self._found[0] and self._is_mere_envelope(filled[0]):
            del filled[0]
        self.is_keep_alive = any(s.dialect.hold for s in ours)
        self._found = []
        for sample in filled:
            if sample.is_bad:
                sample.cells = _spoiled(sample.cells)
        return filled

    def _is_mere_envelope(self, outer: Found) -> bool:
        """Whether the fields around a batch of samples only describe it."""
        if any(name in self._known for name, _, _ in outer.cells):
            return False
        return outer.stamp is None or all(to_number(value) == BAD for _, value, _ in outer.cells)

    def _sample(self, node: Object, outer: Found, depth: int) -> None:
        dialect = self.dialect_of(node)
        check_samples(self._found)
        sample = Found(outer.dialect if dialect is PLAIN else dialect, outer.source)
        sample.marks = outer.marks | self._marks(node)
        sample.sent, sample.is_bad = outer.stamp, outer.is_bad
        self._found.append(sample)
        keys = sort_keys(node, sample.dialect, self._known)
        if sample.dialect.time != "":
            own = find(node, dialect.time) if dialect.time else self._stamp(node, keys, True)
            sample.stamp = outer.stamp if own is None else own
        places = dialect.source or ([keys.best[Role.DEVICE]] if Role.DEVICE in keys.best else [])
        sample.source += "".join(self._label(find(node, place), sample) for place in places)
        if dialect.samples or dialect.values:
            sample.is_bad |= not self._quality(node, keys)[1]
        inner = find(node, dialect.samples) if dialect.samples else None
        if not isinstance(inner, dict | list):
            self._body(node, dialect, sample, depth)
            return
        for element in inner if isinstance(inner, list) else [inner]:
            if isinstance(element, dict):
                self._sample(element, sample, deeper(depth))

    def dialect_of(self, node: Object) -> Dialect:
        is_marked = not self._markers.isdisjoint(node)
        return next(d for d in self._dialects if not d.when or (is_marked and _fits(node, d)))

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
        if isinstance(node, list):
            self._list(node, name, stamp, sample, deeper(depth))
        elif not isinstance(node, dict):
            sample.cells.append((name, node, stamp))
        elif self.dialect_of(node).when:  # a gateway's message, wrapped by whatever passed it on
            self._sample(node, sample, deeper(depth))
        else:
            self._object(node, name, stamp, sample, deeper(depth), is_sample=False)

    def _object(
        self, node: Object, name: str, stamp: object, sample: Found, depth: int, is_sample: bool
    ) -> None:
        keys = sort_keys(node, sample.dialect, frozenset() if name else self._known)
        is_whole = not keys.is_tag and (not name or is_header(name))  # it speaks for the sample
        if not is_sample and sample.dialect.time != "":
            own = self._stamp(node, keys, False)
            stamp = stamp if own is None else own
            is_lone = not keys.is_tag and not keys.signals and not may_be_counter(own)
            if sample.stamp is None and (is_whole or is_lone):
                sample.stamp = own
        quality, is_good = self._quality(node, keys)
        sample.is_bad |= is_whole and not is_good
        first = len(sample.cells)
        if keys.is_tag:
            name = name or self._tag_name(node, keys) or UNNAMED
            self._any(node.get(keys.best.get(Role.VALUE, UNNAMED)), name, stamp, sample, depth)
        prefix = f"{name}." if name else ""
        time = None if stamp is None else keys.best.get(Role.TIME)
        codes, lost = self._own_qualities(node, keys) if keys.own_qualities else ((), ())
        for key in keys.signals:
            if key != quality and key not in codes and (key != time or node[key] is not stamp):
                self._any(None if key in lost else node[key], prefix + key, stamp, sample, depth)
        if not is_good and not is_whole:  # OPC UA leaves a lost value out
            sample.cells[first:] = _spoiled(sample.cells[first:]) or [(name, None, stamp)]

    def _list(self, items: list[Any], name: str, stamp: object, sample: Found, depth: int) -> None:
        if isinstance(stamp, list) and len(stamp) == len(items):  # a column beside one of times
            check_samples(items)
            sample.cells += [(name, *pair) for pair in zip(items, stamp, strict=True)]
            return
        if len(items) > MAX_ARRAY and not isinstance(items[0], dict):
            return  # a waveform or a spectrum, whose points are no signals
        parent = "".join(name.rpartition(".")[:2])  # the list's own key, like "tags", says nothing
        for index, item in enumerate(items):
            keys = sort_keys(item, sample.dialect) if isinstance(item, dict) else None
            is_dated = keys is not None and keys.stamp(item, is_sample=False) is not None
            if keys and keys.is_tag and (tag := self._tag_name(item, keys)):
                self._any(item, parent + tag, stamp, sample, depth)
            elif keys and self._has_failed(item, keys) and (tag := self._tag_name(item, keys)):
                sample.cells.append((parent + tag, None, stamp))
            elif keys and keys.is_tag and is_dated:
                self._any(item, name, stamp, sample, depth)
            elif keys and (is_dated or not name):
                self._sample(item, sample, deeper(depth))
            else:
                self._any(item, f"{name}.{index}" if name else str(index), stamp, sample, depth)

    def _stamp(self, node: Object, keys: Keys, is_sample: bool) -> object:
        # An uptime turns into a date once the device's clock is set.
        doubted = keys.times[:-1] if keys.times else [keys.best.get(Role.TIME)]
        for key in filter(None, doubted):
            self._watch(node[key], SURE_EPOCH)
        return keys.stamp(node, is_sample=is_sample)

    def _has_failed(self, tag: Object, keys: Keys) -> bool:
        """Whether a tag in a list has only an error or a bad quality in place of its value."""
        if Role.TAG not in keys.best or Role.VALUE in keys.best:
            return False
        if Role.SIGNAL in keys.best:
            return len(tag) == 2 and "error" in tag  # as Neuron writes it
        return not self._quality(tag, keys)[1]

    def _tag_name(self, node: Object, keys: Keys) -> str | None:
        tag = node.get(keys.best.get(Role.TAG, UNNAMED))
        if not isinstance(tag, str | int):
            return None
        self.deciding.append(tag)
        return str(tag)

    def _label(self, part: object, sample: Found) -> str:
        if not isinstance(part, dict):
            self.deciding.append(part)
            return f"{part}/" if isinstance(part, str | int) else ""
        # Telegraf's tags name the source, and one of them may be the quality.
        keys = sort_keys(part, sample.dialect)
        quality, is_good = self._quality(part, keys._replace(is_tag=Role.QUALITY in keys.best))
        sample.is_bad |= not is_good
        texts = (entry for key, entry in part.items() if isinstance(entry, str) and key != quality)
        return "".join(self._label(entry, sample) for entry in texts)

    def _marks(self, node: Object) -> dict[str, str]:
        marks = {place: find(node, place) for place in self._options.where}
        self.deciding += marks.values()
        return {place: str(mark) for place, mark in marks.items() if mark is not None}

    def _quality(self, node: Object, keys: Keys) -> tuple[str | None, bool]:
        """The key of an object's quality, if it has one, and whether its values are good."""
        for key in keys.qualities:
            if self._is_quality(key, node[key], keys.is_tag):
                return key, self._qualities.is_good(key, node[key])
        return None, True

    def _own_qualities(self, node: Object, keys: Keys) -> tuple[set[str], set[str]]:
        """The keys that hold single signals' qualities, and the signals that those call bad."""
        own = {
            s: key
            for s, key in keys.own_qualities.items()
            if self._is_quality(key, node[key], False)
        }
        lost = {s for s, key in own.items() if not self._qualities.is_good(key, node[key])}
        return set(own.values()), lost

    def _is_quality(self, key: str, code: object, is_wrapped: bool) -> bool:
        is_quality = self._qualities.is_quality(key, code, is_wrapped=is_wrapped)
        if is_quality or isinstance(code, str):
            self.deciding += flatten(code).values() if isinstance(code, dict) else [code]
        else:
            self._watch(code, OPC_DA_GOOD.start if "quality" in key.lower() else OPC_UA_UNCERTAIN)
        return is_quality

    def _watch(self, number: object, limit: int) -> None:
        if isinstance(number, int | float) and str(number) not in ("True", "False"):
            if 0 <= number < limit:
                self.bounded.append((number, limit))
            elif limit != SURE_EPOCH:
                self.deciding.append(number)


def may_be_counter(stamp: object) -> bool:
    """Seconds since 1970 fit 32 bits, and so does any counter of a radio or a controller."""
    return isinstance(stamp, (int, float)) and stamp < 2**32


def _spoiled(cells: list[Cell]) -> list[Cell]:
    return [(name, None, stamp) for name, _, stamp in cells]


def _fits(node: Object, dialect: Dialect) -> bool:
    """Whether an object has a dialect's marks, and nothing but objects or lists for its body."""
    for mark in dialect.when:
        place, _, pattern = mark.partition("=")
        if (found := find(node, place)) is None or (pattern and not matches(str(found), [pattern])):
            return False
    body = dialect.samples or dialect.values
    return not body or isinstance(find(node, body), dict | list | None)

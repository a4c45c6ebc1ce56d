"""From the names in a message to the names of an asset's signals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from wheeltap_edge.formats.limits import MAX_NAME_LENGTH
from wheeltap_edge.formats.mapper import UNNAMED
from wheeltap_edge.formats.roles import Role, role_of
from wheeltap_edge.formats.rows import DROPPED
from wheeltap_edge.names import Renamer, fold, matches
from wheeltap_proto.payloads import PayloadOptions
from wheeltap_proto.times import HOUR

TURNS = 4  # sources that take turns at a name this often are two sensors, not one that moved
_TURN_LAPSE = HOUR
_REMEMBERED_CHARACTERS = 1 << 20  # of names; past it, they are worked out anew


@dataclass(slots=True)
class _Claim:
    source: str
    turns: int = 0
    turned: int = 0


class Namer:
    """A signal has its key's name; a lone value has its topic's.

    Where several topics or devices send one name, each gets its source in front, as in
    motor/temp, so that two sensors are never taken for one.
    """

    def __init__(
        self, topics: Sequence[str], options: PayloadOptions, known: Sequence[str]
    ) -> None:
        self._shared_levels = _shared_levels(topics)
        self._has_many_topics = len(topics) != 1 or any(sign in topics[0] for sign in "+#")
        self._rename = Renamer(options.rename)
        self._ignore = options.ignore
        self._known = {fold(name) for name in known}
        self._lone = next((name for name in known if role_of(name)[0] is Role.VALUE), None)
        self._layouts: dict[tuple[str, str, tuple[str, ...]], tuple[str, ...]] = {}
        self._claims: dict[str, _Claim] = {}
        self._remembered = 0
        self._last: tuple[str, str, tuple[str, ...]] | None = None
        self._is_contested = False

    def name(
        self, topic: str, source: str, keys: tuple[str, ...], received: int
    ) -> tuple[str, ...]:
        layout = (topic, source, keys)
        if (names := self._layouts.get(layout)) is None:
            self._remembered += len(topic + source) + sum(map(len, keys)) + len(keys)
            if self._remembered > _REMEMBERED_CHARACTERS:
                self._layouts, self._claims, self._remembered = {}, {}, 0
            label = self._label(topic)
            names = tuple(self._choose(label, source, key, len(keys) == 1) for key in keys)
            self._layouts[layout] = names
        if layout == self._last and not self._is_contested:
            return names
        self._last = layout
        contested = [self._claim(name, topic + source, received) for name in names]
        self._is_contested = any(contested)
        if not self._is_contested:
            return names
        prefix = f"{self._label(topic)}/{source}" if self._has_many_topics else source
        return tuple(
            prefix + (key or name) if taken else name
            for key, name, taken in zip(keys, names, contested, strict=True)
        )

    def _label(self, topic: str) -> str:
        """What tells a topic from the asset's others; at the least, its last level."""
        levels = topic.split("/")
        own = [level for level in levels[self._shared_levels :] if level]
        return "/".join(own) or levels[-1] or "value"

    def _choose(self, label: str, source: str, key: str, is_alone: bool) -> str:
        """Of the ways to name a key: one that is renamed, else the model's, else the shortest."""
        if key == UNNAMED:
            choices = [source.strip("/") or label, label, self._lone or label]
        else:
            choices = [key, source + key, f"{label}/{source}{key}", f"{label}/{key}"]
        if len(choices[0]) > MAX_NAME_LENGTH or any(matches(c, self._ignore) for c in choices):
            return DROPPED
        if is_alone:
            choices.append(label)
        renamed = (name for name in map(self._rename.get, choices) if name is not None)
        known = (name for name in choices if fold(name) in self._known)
        return next(renamed, None) or next(known, choices[0])

    def _claim(self, name: str, source: str, received: int) -> bool:
        """Whether sources are taking turns at this name."""
        claim = self._claims.get(name) or self._claims.setdefault(name, _Claim(source))
        if received - claim.turned > _TURN_LAPSE:
            claim.turns = 0
        if source != claim.source and name != DROPPED:
            claim.source, claim.turns, claim.turned = source, claim.turns + 1, received
        return claim.turns >= TURNS


def _shared_levels(topics: Sequence[str]) -> int:
    """How many leading levels all of an asset's topics have in common."""
    levels = map(set, zip(*(topic.split("/") for topic in topics), strict=False))
    return sum(1 for _ in takewhile(lambda same: len(same) == 1 and not same & {"+", "#"}, levels))

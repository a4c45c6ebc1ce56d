"""Sorting a JSON object's keys into its time, its value and quality, and its signals."""

from functools import lru_cache
from typing import Any, NamedTuple

from wheeltap_edge.formats.limits import check_width
from wheeltap_edge.formats.roles import Role, is_doubtful, role_of
from wheeltap_edge.formats.timestamps import SMALLEST_EPOCH
from wheeltap_edge.formats.values import to_number
from wheeltap_proto.payloads import Dialect

Object = dict[str, Any]

_CACHED_CHARACTERS = 2000  # of one object's keys, which bounds the cache


class Keys(NamedTuple):
    best: dict[Role, str]  # the key of each role
    is_tag: bool  # the object wraps one value
    signals: tuple[str, ...]  # the keys that may hold further signals

    def stamp(self, node: Object, *, is_sample: bool) -> object:
        """The object's own time, as it is written; None if it has none."""
        key = self.best.get(Role.TIME)
        if key is None:
            return None
        stamp = node[key]
        if not is_doubtful(key):
            date = node.get("date", node.get("Date")) if isinstance(stamp, str) else None
            return f"{date} {stamp}" if isinstance(date, str) and ":" in stamp[:3] else stamp
        is_date = isinstance(stamp, list) or to_number(stamp) >= SMALLEST_EPOCH
        return stamp if is_date and (is_sample or self.is_tag or key == "t") else None


def sort_keys(node: Object, dialect: Dialect, known: frozenset[str] = frozenset()) -> Keys:
    """A key that a model knows is a signal, even one called "type" or "t"."""
    check_width(node)
    sort = _sort if sum(map(len, node)) <= _CACHED_CHARACTERS else _sort.__wrapped__
    return sort(tuple(node), dialect, known)


@lru_cache(maxsize=1024)
def _sort(keys: tuple[str, ...], dialect: Dialect, known: frozenset[str]) -> Keys:
    declared = {dialect.tag: Role.TAG, dialect.value: Role.VALUE, dialect.quality: Role.QUALITY}
    roles = {key: (declared[key], -1) if key in declared else role_of(key) for key in keys}
    signals = known.intersection(keys)
    if len(signals) > 1 or any(roles[key][0] is not Role.VALUE for key in signals):
        roles |= dict.fromkeys(signals, (Role.SIGNAL, 0))
    best = {roles[key][0]: key for key in sorted(keys, key=lambda key: -roles[key][1])}
    plain = tuple(key for key in keys if roles[key][0] is Role.SIGNAL)
    if _wraps_a_value(best, plain, dialect):
        return Keys(best, True, plain)
    times = [key for key in keys if roles[key][0] is Role.TIME]
    maybe = [key for key in times if is_doubtful(key) and (key.lower() != "date" or times == [key])]
    return Keys(best, False, tuple(key for key in keys if key not in times or key in maybe))


def _wraps_a_value(best: dict[Role, str], plain: tuple[str, ...], dialect: Dialect) -> bool:
    value = best.get(Role.VALUE)
    if value is None:  # OPC UA leaves a lost value out
        return not plain and best.get(Role.STATUS) == "StatusCode"
    # {"v": 230, "i": 4} is a voltage and a current.
    return value == dialect.value or not is_doubtful(value) or not plain or Role.TAG in best

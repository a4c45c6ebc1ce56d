"""Sorting a JSON object's keys into its time, its value and quality, and its signals."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from wheeltap_edge.formats.limits import check_width
from wheeltap_edge.formats.roles import Role, is_doubtful, role_of
from wheeltap_edge.formats.values import to_number
from wheeltap_proto.payloads import Dialect

Object = dict[str, Any]

SURE_EPOCH = 10**9  # 2001 in seconds; a smaller number may be an uptime

_QUALITY_SUFFIX = re.compile(r"[ ._/]?(quality|status_?code)$", re.IGNORECASE)
_VALUE_SUFFIX = re.compile(r"[ ._/]?value$", re.IGNORECASE)
_CACHED_CHARACTERS = 2000  # of one object's keys, which bounds the cache


class Keys(NamedTuple):
    best: dict[Role, str]  # the key of each role
    is_tag: bool  # the object wraps one value
    signals: tuple[str, ...]  # the keys that may hold further signals
    times: tuple[str, ...]  # those that surely name a time, the best first
    qualities: tuple[str, ...]  # those that may hold the object's quality
    own_qualities: dict[str, str]  # those that may hold one signal's, as flow_quality may

    def stamp(self, node: Object, *, is_sample: bool) -> object:
        """The object's own time, as it is written; None if it has none."""
        if self.times:
            dates = (node[key] for key in self.times if _may_be_date(node[key]))
            stamp = next(dates, node[self.times[0]])
            date = node.get("date", node.get("Date")) if isinstance(stamp, str) else None
            return f"{date} {stamp}" if isinstance(date, str) and ":" in stamp[:3] else stamp
        if (key := self.best.get(Role.TIME)) is None:
            return None
        is_word = isinstance(stamp := node[key], str) and not any(map(str.isdigit, stamp))
        is_date = _may_be_date(stamp) and not is_word and (is_sample or self.is_tag or key == "t")
        return stamp if is_date else None


def _may_be_date(stamp: object) -> bool:
    return stamp is not None and to_number(stamp) >= SURE_EPOCH  # text and lists count as infinite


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
    if "Body" in roles and ("Type" in roles or "TypeId" in roles):  # OPC UA's typed form
        roles |= {"Body": (Role.VALUE, 0), "Encoding": (Role.REMARK, 0)}
    ranked = sorted(keys, key=lambda key: roles[key][1])
    best = {roles[key][0]: key for key in reversed(ranked)}
    plain = tuple(key for key in keys if roles[key][0] is Role.SIGNAL)
    own = _own_qualities(plain, known)
    times = [key for key in ranked if roles[key][0] is Role.TIME]
    sure = tuple(key for key in times if not is_doubtful(key))
    qualities = tuple(best[role] for role in (Role.QUALITY, Role.STATUS) if role in best)
    if _wraps_a_value(best, plain, dialect):
        return Keys(best, True, plain, sure, qualities, own)
    others = {*sure, *(key for key in times if key.lower() == "date" and times != [key])}
    return Keys(best, False, tuple(key for key in keys if key not in others), sure, qualities, own)


def _own_qualities(keys: tuple[str, ...], known: frozenset[str]) -> dict[str, str]:
    signals = {_VALUE_SUFFIX.sub("", key): key for key in keys}
    stems = {key: _QUALITY_SUFFIX.sub("", key) for key in keys if key not in known}
    return {signals[stem]: key for key, stem in stems.items() if stem != key and stem in signals}


def _wraps_a_value(best: dict[Role, str], plain: tuple[str, ...], dialect: Dialect) -> bool:
    value = best.get(Role.VALUE)
    if value is None:  # OPC UA leaves a lost value out
        return not plain and best.get(Role.STATUS) == "StatusCode"
    # {"v": 230, "i": 4} is a voltage and a current.
    return value == dialect.value or not is_doubtful(value) or not plain or Role.TAG in best

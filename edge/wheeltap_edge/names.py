"""Matching the names that a model knows to those that a file or a payload uses."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

T = TypeVar("T")

_SEPARATORS = re.compile(r"[\s._/\\:\[\]-]+")
_ENVELOPE = re.compile(r"^(data|values|fields|payload|measurements|readings|sensors) (?=\D)")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
# In words, by their units, or by the first letters of an instrument's tag, as in PT-101.
_LEVEL = re.compile(
    r"pressure|\btemp|level|humidity|speed|voltage|\b(m?bar[ag]?|[khm]?pa|psi[ag]?|rpm|deg ?[cf])\b"
    r"|\b[ptl](t|i|e|it|ic|dt) \d|^[pt] [a-z]"
)
_TOTAL = re.compile(r"total|count|cnt|sum\b|cumul|accum|energy|wh\b|hours|starts|cycles|strokes")
_NAMES_SHOWN = 5


def fold(name: str) -> str:
    """A name without its case, separators and envelope: data.Pump7.Flow is pump7/flow."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return _ENVELOPE.sub("", _SEPARATORS.sub(" ", plain).strip())


def match_names(wanted: Sequence[str], offered: Collection[str]) -> dict[str, str]:
    """For each wanted name, the offered one that is the same, or the only one spelled alike."""
    exact = set(wanted) & set(offered)
    alike: dict[str, list[str]] = {}
    for name in offered:
        if name not in exact:
            alike.setdefault(fold(name), []).append(name)
    found = {}
    for name in wanted:
        if name in exact:
            found[name] = name
        elif len(candidates := alike.pop(fold(name), [])) == 1:
            found[name] = candidates[0]
    return found


def respell(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """The names, each spelled as the known one that it matches."""
    spelled = {name: match for match, name in match_names(known, names).items()}
    return [spelled.get(name, name) for name in names]


def matches(text: str, patterns: Iterable[str]) -> bool:
    return any(text == pattern or fnmatchcase(text, pattern) for pattern in patterns)


def without(named: Mapping[str, T], patterns: Iterable[str]) -> dict[str, T]:
    return {name: part for name, part in named.items() if not matches(name, patterns)}


class Renamer:
    """A user's mapping of names. One * on each side stands for the same text: Ch1.* to *."""

    def __init__(self, mapping: Mapping[str, str]) -> None:
        self._whole = {fold(old): new for old, new in mapping.items() if "*" not in old}
        self._patterns = [(*old.split("*", 1), new) for old, new in mapping.items() if "*" in old]

    def get(self, name: str) -> str | None:
        if (new := self._whole.get(fold(name))) is not None:
            return new
        for start, end, new in self._patterns:
            if name.startswith(start) and name[len(start) :].endswith(end):
                return new.replace("*", name[len(start) : len(name) - len(end)], 1)
        return None

    def all(self, names: Iterable[str]) -> list[str]:
        return [self.get(name) or name for name in names]


def words(name: str) -> str:
    """A name as lower-case words: faultNumber and FAULT_NUMBER are both "fault number"."""
    return " ".join(_WORD.findall(name)).casefold()


def names_a_level(name: str) -> bool:
    """Whether a signal's name says that it is no counter, however long it has been rising."""
    return bool(_LEVEL.search(words(name))) and not _TOTAL.search(words(name))


def with_unit(name: str, units: Mapping[str, str]) -> str:
    return f"{name} ({units[name]})" if name in units else name


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(name: str) -> str:
    """Like repr, but a historian's \\\\server\\tag can still be copied into an option."""
    return repr(name).replace("\\\\", "\\")


def some_names(
    names: Sequence[str], show: Callable[[str], str] = quoted, most: int = _NAMES_SHOWN
) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(show, names[:most])) + more


def with_nearest(missing: Sequence[str], spare: Collection[str]) -> str:
    """A list of missing names for a message, each with the spare name most like it."""
    folded = {fold(name): name for name in spare}

    def show(name: str) -> str:
        nearest = difflib.get_close_matches(fold(name), folded, n=1, cutoff=0.3)
        return quoted(name) + (f" (nearest: {quoted(folded[nearest[0]])})" if nearest else "")

    return some_names(missing, show)

"""Whether a table of signals is wide, long or in pairs, and which columns name its series."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.formats.limits import MAX_SIGNALS
from wheeltap_edge.formats.roles import Role, is_doubtful, role_of, with_role
from wheeltap_edge.formats.values import STATES
from wheeltap_edge.names import words
from wheeltap_edge.readings import Times
from wheeltap_server.tables.cells import as_text
from wheeltap_server.tables.numbers import HEXADECIMAL

# With letters right behind it, a whole number may begin a tag, such as 10LAB20.
_QUANTITY = r"^[-+]?([\d.,]+([eE][-+]?\d+)?( \S+|[%°].?)?|\d+[.,]\d+[^\d\s.,]\S{0,4})$"
_REPEATING = 0.7  # with no more than this share of rows distinct, times repeat by design
_ALTERNATING = 0.3  # of rows that differ from the one before
_FEWEST_CLASHES = 3
_STRAYS = 0.02  # of the rows; so few may be a footer, or a mishap
_MACHINE = re.compile(
    r"(unit|serial|turbine|wtg|engine|inverter|pump|motor|robot|vehicle|line|station|site|plant"
    r"|well|meter|node|gateway|host|logger|anlage|maschine)(?P<id> ?(id|no|nr|num|number|name))?"
)
_PART_OF_TIME = re.compile(r"(milli ?|micro ?|m|u)?s(ec(ond)?s?)?|milli(s|tm)|min(ute)?s?|hours?")
_VALUE_WORD = re.compile(r"[ ._/-]*value ?y?$", re.IGNORECASE)
_PART_NAMES = ("time", "value", "quality")


@dataclass(frozen=True)
class Shape:
    devices: list[str]  # columns whose text goes in front of a signal's name, where it varies
    tag: str | None = None  # in a long table, the column of names
    values: tuple[str, ...] = ()  # and those that may hold the value, best first
    is_guess: bool = False  # no column's name says that it holds tags

    @property
    def keys(self) -> list[str]:
        return [*self.devices, self.tag] if self.tag else self.devices


def find_shape(frame: pl.DataFrame, time: tuple[str, ...], columns: list[str]) -> Shape:
    def repeats(*keys: str) -> bool:
        return frame[[*time, *keys]].n_unique() <= _REPEATING * len(frame)

    if not time:
        return Shape([])
    texts = [name for name in columns if _is_text(frame[name])]
    measured = [*with_role(columns, Role.SIGNAL), *with_role(columns, Role.VALUE)]
    numeric = [name for name in measured if name not in texts and frame[name].count()]
    named = with_role(columns, Role.VALUE)
    values = [name for name in named if not is_doubtful(name) or numeric == [name]]
    values = values or (numeric if len(numeric) == 1 else [])
    named = with_role(columns, Role.TAG)
    tags = [name for name in named if name in texts or name.lower().endswith("id") or repeats()]
    devices = with_role(columns, Role.DEVICE)[:1]
    if not values:  # a column such as "sensor" then names a device with several signals
        devices, tags = devices or [name for name in tags[:1] if _may_name(frame[name])], []
    others = [n for n in [*texts, *tags[1:]] if n not in [*devices, *tags[:1], *values]]
    if repeats(*devices, *tags[:1]):
        others = [name for name in others if not repeats(*devices, *tags[:1], name)]
    elif values and not tags and not devices:
        others = [n for n in others if role_of(n)[0] is Role.SIGNAL and _may_name(frame[n])]
    else:
        others = []
    others = [name for name in others if frame[name].n_unique() <= MAX_SIGNALS][:1]
    if not (tags or devices or others):
        machines = [name for name in columns if _names_machines(frame[name], name in texts)]
        devices = [name for name in machines if name not in values][:1]
    spare = [name for name in columns if name not in (*devices, *tags[:1], *others, *values)]
    devices += _ids(frame, (*time, *devices, *tags[:1], *others), spare)
    if tags:
        return Shape(devices + others, tags[0], tuple(values))
    if values and others:
        return Shape(devices, others[0], tuple(values), is_guess=True)
    return Shape(devices + others)


def _names_machines(cells: pl.Series, is_text: bool) -> bool:
    """A number needs more of a name, since "pump" may be 0 for off and 1 for on."""
    name = _MACHINE.fullmatch(words(cells.name))
    is_id = name and (is_text or name["id"] or name[0] in ("unit", "serial"))
    return bool(is_id) and (is_text or _is_whole(cells)) and _may_name(cells)


def _ids(frame: pl.DataFrame, keys: Sequence[str], columns: list[str]) -> list[str]:
    """One or two columns that tell apart the rows which share a time, whatever their names."""

    def clashes(*ids: str) -> int:
        return len(frame) - frame[[*keys, *ids]].n_unique()

    if (unexplained := clashes()) < max(_FEWEST_CLASHES, _STRAYS * len(frame)):
        return []
    at_one_time = cast(int, frame[list(keys)].to_struct().unique_counts().max())
    likely = [
        name
        for name in columns
        if 1 < frame[name].n_unique() <= 2 * at_one_time
        and (_is_text(frame[name]) or _is_whole(frame[name]))
        and not _PART_OF_TIME.fullmatch(words(name))
    ]
    choices = chain(combinations(likely, 1), combinations(likely[:5], 2))
    return next((list(ids) for ids in choices if clashes(*ids) <= _STRAYS * unexplained), [])


def _is_whole(cells: pl.Series) -> bool:
    texts = as_text(cells.unique()).replace("", None)
    return texts.cast(pl.Int64, strict=False).count() == texts.count() > 0


def are_side_by_side(times: Times, series: NDArray[np.int32]) -> bool:
    """Whether series run at the same time. If they take over from each other, they are one."""
    turns = np.flatnonzero(np.diff(series))
    if len(turns) > _ALTERNATING * len(series):
        return True
    steps = np.diff(times)
    return bool(np.any(steps[turns] * np.sign(np.median(steps)) <= 0)) if len(turns) else False


def _may_name(cells: pl.Series) -> bool:
    """Whether a column is constant so far, or keeps returning to a few names."""
    is_state = as_text(cells.unique()).str.to_lowercase().is_in(list(STATES)).any()
    has_gaps = cells.null_count() > 1 + _STRAYS * len(cells)
    if has_gaps or is_state or 2 * cells.n_unique() > len(cells):
        return False
    cells = cells.drop_nulls()
    turns = (cells != cells.shift()).sum()
    return turns == cells.n_unique() - 1 or turns > _ALTERNATING * len(cells)


def _is_text(cells: pl.Series) -> bool:
    if cells.dtype.is_numeric():
        return False
    text = as_text(cells.drop_nulls().head(1000).unique())  # so that many a NULL counts once
    text = text.str.replace(r"^([-+]) +", "$1")
    return 2 * (text.str.contains(_QUANTITY) | text.str.contains(HEXADECIMAL)).sum() < len(text)


def find_pairs(columns: Sequence[str], times: Sequence[tuple[str, ...]]) -> list[Sequence[str]]:
    """Each signal's own time, value and perhaps quality columns, as WinCC writes; else none."""
    starts = sorted(columns.index(time[0]) for time in times)
    for size in (2, 3):
        if len(starts) > 1 and starts == list(range(0, len(columns), size)):
            groups = [columns[start : start + size] for start in starts]
            thirds = (
                re.split(r"[\W_]+", name.strip("0123456789() "))[-1] for name in columns[2::3]
            )
            has_qualities = all(role_of(word)[0] in (Role.QUALITY, Role.STATUS) for word in thirds)
            if len(groups[-1]) == size and (size == 2 or has_qualities):
                return groups
    return []


def as_long(frame: pl.DataFrame, pairs: Sequence[Sequence[str]]) -> pl.DataFrame:
    parts = [
        pl.DataFrame({part: frame[name] for part, name in zip(_PART_NAMES, group, strict=False)})
        .with_columns(tag=pl.lit(_VALUE_WORD.sub("", group[1]) or group[1]))
        .drop_nulls("time")
        for group in pairs
    ]
    return pl.concat(parts, how="vertical_relaxed")

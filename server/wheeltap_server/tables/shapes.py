"""Whether a table of signals is wide or long, and which columns name its tags and devices."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.formats.limits import MAX_SIGNALS
from wheeltap_edge.formats.roles import Role, is_doubtful, role_of
from wheeltap_edge.formats.values import STATES
from wheeltap_edge.readings import Times
from wheeltap_server.tables.cells import as_text

# With letters right behind it, a whole number may begin a tag, such as 10LAB20.
_QUANTITY = r"^[-+]?([\d.,]+([eE][-+]?\d+)?( \S+|[%°].?)?|\d+[.,]\d+[^\d\s.,]\S{0,4})$"
_REPEATING = 0.7  # with no more than this share of rows distinct, times repeat by design
_ALTERNATING = 0.3  # of rows that differ from the one before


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
    def with_role(role: Role) -> list[str]:
        return sorted((n for n in columns if role_of(n)[0] is role), key=lambda n: role_of(n)[1])

    def repeats(*keys: str) -> bool:
        return frame.select(pl.selectors.by_name(*time, *keys)).n_unique() <= _REPEATING * len(
            frame
        )

    if not time:
        return Shape([])
    texts = [name for name in columns if _is_text(frame[name])]
    numeric = [
        name
        for name in columns
        if name not in texts
        and role_of(name)[0] in (Role.SIGNAL, Role.VALUE)
        and frame[name].count()
    ]
    values = [name for name in with_role(Role.VALUE) if not is_doubtful(name) or numeric == [name]]
    values = values or (numeric if len(numeric) == 1 else [])
    tags = [n for n in with_role(Role.TAG) if n in texts or n.lower().endswith("id") or repeats()]
    devices = with_role(Role.DEVICE)[:1]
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
    if tags:
        return Shape(devices + others, tags[0], tuple(values))
    if values and others:
        return Shape(devices, others[0], tuple(values), is_guess=True)
    return Shape(devices + others)


def are_side_by_side(times: Times, series: NDArray[np.int32]) -> bool:
    """Whether series run at the same time. If they take over from each other, they are one."""
    turns = np.flatnonzero(np.diff(series))
    if len(turns) > _ALTERNATING * len(series):
        return True
    steps = np.diff(times)
    return bool(np.any(steps[turns] * np.sign(np.median(steps)) <= 0)) if len(turns) else False


def _may_name(cells: pl.Series) -> bool:
    """Whether a column is constant so far, or keeps returning to a few names."""
    if cells.has_nulls() or _is_state(cells) or 2 * cells.n_unique() > len(cells):
        return False
    turns = (cells != cells.shift()).sum()
    return turns == cells.n_unique() - 1 or turns > _ALTERNATING * len(cells)


def _is_state(cells: pl.Series) -> bool:
    return bool(as_text(cells.unique()).str.to_lowercase().is_in(list(STATES)).any())


def _is_text(cells: pl.Series) -> bool:
    if cells.dtype.is_numeric():
        return False
    text = as_text(cells.drop_nulls().head(1000).unique())  # so that many a NULL counts once
    return 2 * text.str.contains(_QUANTITY).sum() < len(text)

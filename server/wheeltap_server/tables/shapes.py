"""Whether a table of signals is wide or long, and which columns name its tags and devices."""

from dataclasses import dataclass

import polars as pl

from wheeltap_edge.formats.limits import MAX_SIGNALS
from wheeltap_edge.formats.roles import Role, is_doubtful, role_of
from wheeltap_server.tables.cells import as_text

_SAMPLED_ROWS = 20_000
_REPEATING = 0.7  # with no more than this share of rows distinct, times repeat by design


@dataclass(frozen=True)
class Shape:
    devices: list[str]  # columns whose text goes in front of a signal's name, where it varies
    tag: str | None = None  # in a long table, the column of names
    values: tuple[str, ...] = ()  # and those that may hold the value, best first

    @property
    def keys(self) -> list[str]:
        return [*self.devices, self.tag] if self.tag else self.devices


def find_shape(frame: pl.DataFrame, time: tuple[str, ...], columns: list[str]) -> Shape:
    frame = frame.head(_SAMPLED_ROWS)

    def with_role(role: Role) -> list[str]:
        return sorted((n for n in columns if role_of(n)[0] is role), key=lambda n: role_of(n)[1])

    def repeats(*keys: str) -> bool:
        return (
            frame.select(pl.selectors.by_name(*time, *keys)).n_unique() <= _REPEATING * frame.height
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
        devices, tags = devices or (tags[:1] if repeats() else []), []
    if repeats(*devices, *tags[:1]):
        spare = (n for n in [*texts, *tags[1:]] if frame[n].n_unique() <= MAX_SIGNALS)
        if other := next(
            (n for n in spare if not repeats(*devices, *tags[:1], n) and n not in values), None
        ):
            (devices if tags or not values else tags).append(other)
    return Shape(devices, tags[0], tuple(values)) if tags else Shape(devices)


def _is_text(cells: pl.Series) -> bool:
    if cells.dtype.is_numeric():
        return False
    text = as_text(cells.drop_nulls().head(1000))
    return 2 * text.str.contains(r"^[-+]?[\d.,]+([eE][-+]?\d+)?( \S+)?$").sum() < len(text)

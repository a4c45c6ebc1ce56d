"""Tables in which each signal has its own column of times, as WinCC and trend exports write."""

import re
from collections.abc import Sequence

import polars as pl

from wheeltap_edge.formats.roles import Role, role_of

_VALUE_WORD = re.compile(r"[ ._/-]*value ?y?$", re.IGNORECASE)
_PART_NAMES = ("time", "value", "quality")


def find_pairs(columns: Sequence[str], times: Sequence[tuple[str, ...]]) -> list[Sequence[str]]:
    """Each signal's columns of time, value and perhaps quality; none if the table is not so."""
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

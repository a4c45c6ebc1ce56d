"""Tables of a machine's cycles: an id or a step that is text, and a file for each sensor."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from wheeltap_edge.blocks.cycles import numbered_series
from wheeltap_edge.blocks.markers import marker_value
from wheeltap_edge.names import match_names, some_names
from wheeltap_edge.readings import ABSENT, Floats, Samples
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.cells import as_text
from wheeltap_server.tables.header import UNNAMED

_HEADERLESS = UNNAMED.format("").strip()
_WORD_BREAK = re.compile(r"[\s._-]+")
_APART = 1.0  # spreads, between the mean cycles of two sensors


def marker_values(cells: pl.Series) -> Floats:
    """Where an id stands in every row of its cycle, an empty cell is the time between two."""
    texts = as_text(cells)
    known = texts.unique()
    values = pl.Series([marker_value(text) for text in known], dtype=pl.Float64)
    is_empty, is_repeated = texts == "", (texts == texts.shift()).fill_null(False)
    is_in_every_row = 2 * (is_repeated & ~is_empty).sum() > (~is_empty).sum()
    numbers = texts.replace_strict(known, values, return_dtype=pl.Float64).to_numpy()
    return np.where(is_empty.to_numpy(), 0 if is_in_every_row else ABSENT, numbers)


def side_by_side(datasets: list[Dataset], known: Sequence[str]) -> list[Dataset]:
    """One dataset, if each file holds another sensor of the same cycles, one to a row.

    `known` are the model's names, if there is one.
    """
    files = [
        each.readings
        for each in datasets
        if isinstance(each.readings, Samples) and _is_headerless(each.readings)
    ]
    if not 1 < len(files) == len(datasets) or len({len(file) for file in files}) > 1:
        return datasets
    sensors = _sensors([each.name for each in datasets])
    if known:
        are_sensors = len(match_names(sensors, numbered_series(tuple(known)))) > 1
    else:
        are_sensors = any(_differ(one.values, other.values) for one, other in pairwise(files))
    if not are_sensors or len(set(sensors)) < len(sensors):
        return datasets
    names = tuple(
        f"{sensor}.{at}"
        for sensor, file in zip(sensors, files, strict=True)
        for at in range(len(file.names))
    )
    note = (
        f"Took the files for sensors of the same cycles: {some_names(sensors)}. If they hold one "
        "sensor at different times, join them into one file."
    )
    first, values = datasets[0], np.hstack([file.values for file in files])
    readings = Samples(names, files[0].times, values)
    return [replace(first, name="cycles", readings=readings, notes=(*first.notes, note))]


def _is_headerless(samples: Samples) -> bool:
    series = numbered_series(samples.names)
    return len(series.get(_HEADERLESS, ())) == len(samples.names)


def _sensors(stems: Sequence[str]) -> list[str]:
    """Without the words that all the files have, so that TS1_may and TS1_june are both TS1."""
    words = [_WORD_BREAK.split(stem) for stem in stems]
    shared = set(words[0]).intersection(*words)
    return [" ".join(word for word in each if word not in shared) or "value" for each in words]


def _differ(one: Floats, other: Floats) -> bool:
    if one.shape != other.shape:
        return True
    one, other = (np.nan_to_num(each, posinf=0) for each in (one, other))
    gap = np.abs(np.median(one, 0) - np.median(other, 0))
    return bool(np.median(gap - _APART * (one.std(0) + other.std(0))) > 0)

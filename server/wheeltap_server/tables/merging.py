"""Bringing a table's rows into time order, with one sample for each time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.names import counted
from wheeltap_edge.readings import ABSENT, Floats, Texts, Times
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import format_duration
from wheeltap_server.learn.dataset import NORMAL_LABELS

ROOMY_CELLS = 1 << 26  # a long table that would spread over more is put on a grid
MAX_CELLS = 1 << 29

_BLOCK_ROWS = 1 << 18


@dataclass(frozen=True)
class Merged:
    times: Times
    values: Floats
    places: NDArray[np.intp] | None  # the sample that each row went to, unless it is its own


def merge(
    times: Times, values: Floats, series: NDArray[np.int32] | None, notes: list[str]
) -> Merged:
    """`series` numbers each row's tag or device, which has its own run of columns in the result."""
    if series is None and (times[1:] > times[:-1]).all():
        return Merged(times, values, None)
    width = values.shape[1] * (1 if series is None else int(series.max()) + 1)
    moments, places = np.unique(times, return_inverse=True)
    is_gridded = series is not None and len(moments) * width > max(ROOMY_CELLS, 2 * values.size)
    if series is not None and is_gridded:
        moments, places = _on_grid(times, series, notes)
    if len(moments) * width > max(MAX_CELLS, values.size):
        raise WheeltapError(
            f"its {width:,} signals at {len(moments):,} times are over the limit of "
            f"{MAX_CELLS:,} values: choose signals with --where, or split it by time"
        )
    table, clashes = np.full(len(moments) * width, ABSENT), 0
    for start in range(0, len(times), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        firsts = places[rows] * width + (0 if series is None else series[rows] * values.shape[1])
        is_given = ~np.isnan(values[rows])
        cells, given = (
            (firsts[:, None] + np.arange(values.shape[1]))[is_given],
            values[rows][is_given],
        )
        is_new = np.isnan(table[cells])
        table[cells[is_new][::-1]] = given[is_new][::-1]  # backwards, so that the first one stays
        clashes += int(np.sum(table[cells] != given))
    if clashes and not is_gridded:
        notes.append(
            f"Left out {counted(clashes, 'value')} whose signal and time repeat those of another. "
            "If the export cut the times short, export them in full."
        )
    return Merged(moments, table.reshape(len(moments), width), places)


def merge_labels(labels: Texts, merged: Merged) -> Texts:
    """A time is normal only if all of its rows are."""
    if merged.places is None:
        return labels
    result = np.empty(len(merged.times), object)
    result[merged.places] = labels
    faults = {label for label in set(labels) if label.casefold() not in NORMAL_LABELS}
    is_fault = np.fromiter(map(faults.__contains__, labels), bool, len(labels))
    result[merged.places[is_fault]] = labels[is_fault]
    return result


def _on_grid(
    times: Times, series: NDArray[np.int32], notes: list[str]
) -> tuple[Times, NDArray[np.intp]]:
    """Tags that each have their own times share steps as long as the fastest tag's."""
    fastest = np.unique(times[series == np.bincount(series).argmax()])
    step = int(np.median(np.diff(fastest))) if len(fastest) > 1 else 1
    steps, places = np.unique(-(-times // step), return_inverse=True)
    notes.append(
        f"Its tags have too many different times, so they are joined every {format_duration(step)}."
    )
    return steps * step, places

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

    def of_column(self, of_rows: Floats) -> Floats:
        """One more value for each row of a wide table, merged as the others were."""
        if self.places is None:
            return of_rows
        return _spread(of_rows, self.places, len(self.times))[0].astype(of_rows.dtype)

    def labels(self, of_rows: Texts | None) -> Texts | None:
        """A time is normal only if all of its rows are."""
        if of_rows is None or self.places is None:
            return of_rows
        labels = np.empty(len(self.times), object)
        labels[self.places] = of_rows
        faults = {label for label in set(of_rows) if label.casefold() not in NORMAL_LABELS}
        is_fault = np.fromiter(map(faults.__contains__, of_rows), bool, len(of_rows))
        labels[self.places[is_fault]] = of_rows[is_fault]
        return labels


def merge(
    times: Times, values: Floats, series: NDArray[np.int32] | None, notes: list[str]
) -> Merged:
    """`series` numbers each row's tag or device, which has its own run of columns in the result.

    It may overwrite `values`, so that a large table is not in memory twice.
    """
    if series is None and (times[1:] > times[:-1]).all():
        return Merged(times, values, None)
    width = values.shape[1] * (1 if series is None else int(series.max()) + 1)
    moments = np.sort(times)
    moments = moments[np.append(True, moments[1:] != moments[:-1])]  # lighter than np.unique
    is_gridded = series is not None and len(moments) * width > max(ROOMY_CELLS, 2 * values.size)
    if series is not None and is_gridded:
        moments, places = _on_grid(times, series, notes)
    else:
        places = np.searchsorted(moments, times)
    if len(moments) * width > max(MAX_CELLS, values.size):
        raise WheeltapError(
            f"its {width:,} signals at {len(moments):,} times are over the limit of "
            f"{MAX_CELLS:,} values: choose signals with --where, or split it by time"
        )
    count = width // values.shape[1]
    table = values[: len(moments)] if series is None else np.empty((len(moments), width))
    cells, clashes = places if series is None else places * count + series, 0
    for column in range(values.shape[1]):
        spread, differing = _spread(values[:, column], cells, len(moments) * count)
        table[:, column :: values.shape[1]] = spread.reshape(-1, count)
        clashes += differing
    if clashes and not is_gridded:
        notes.append(
            f"Left out {counted(clashes, 'value')} whose signal and time repeat those of another. "
            "If the rows are of several machines, pick one with --where; if the export cut the "
            "times short, export them in full."
        )
    return Merged(moments, table, places)


def _spread(values: Floats, cells: NDArray[np.intp], size: int) -> tuple[Floats, int]:
    """The first value for each cell, and how many later ones differ from it."""
    spread, differing = np.full(size, ABSENT), 0
    for start in range(0, len(values), _BLOCK_ROWS):
        rows = start + np.flatnonzero(~np.isnan(values[start : start + _BLOCK_ROWS]))
        new = rows[np.isnan(spread[cells[rows]])][::-1]  # backwards, so that the first one stays
        spread[cells[new]] = values[new]
        differing += int(np.sum(spread[cells[rows]] != values[rows]))
    return spread, differing


def only(
    values: Floats, rows: NDArray[np.bool_] | None = None, columns: list[int] | None = None
) -> Floats:
    """Some rows or columns of a table, moved to its front in place of a copy."""
    if columns == list(range(values.shape[1])):
        return values
    flat, filled = values.reshape(-1), 0
    for start in range(0, len(values), _BLOCK_ROWS):
        block = values[start : start + _BLOCK_ROWS]
        block = block if rows is None else block[rows[start : start + _BLOCK_ROWS]]
        block = block if columns is None else block.take(columns, axis=1)
        flat[filled : filled + block.size] = block.ravel()
        filled += block.size
    return flat[:filled].reshape(-1, values.shape[1] if columns is None else len(columns))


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

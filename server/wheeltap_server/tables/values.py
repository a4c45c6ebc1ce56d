"""The numbers of a table of signals, gathered so that a large one fits in memory."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.readings import Floats

ROOMY_VALUES = 1 << 25  # a larger table is kept in 32 bits, and 32 more where a signal needs them

_ROUNDING = 1e-3  # of a signal's usual step, at most
_SAMPLED_ROWS = 4000  # of a block, that show the usual step
_BLOCK_ROWS = 1 << 16


class Values:
    def __init__(self, width: int, *, may_shrink: bool) -> None:
        """`may_shrink` says that each column is one signal."""
        self._width, self._may_shrink = width, may_shrink
        self._type: type[np.floating] = np.float64
        self._content = bytearray()  # grows in place, where a list of parts would be copied
        self._blocks: list[tuple[int, int, NDArray[np.intp] | slice]] = []  # while in 64 bits
        self._remainders: dict[int, bytearray] = {}

    def add(self, block: Floats, machines: NDArray[np.int32] | None = None) -> None:
        """`machines` numbers each row's, since a step from one to another says nothing."""
        order = slice(None) if machines is None else np.argsort(machines, kind="stable")
        if self._type is np.float32:
            self._add_short(block, order)
            return
        self._blocks.append((len(self.table()), len(block), order))
        self._content += np.ascontiguousarray(block).data
        if self._may_shrink and len(self._content) > 8 * ROOMY_VALUES:
            long, self._content, self._type = self.table(), bytearray(), np.float32
            for start, rows, order in self._blocks:
                self._add_short(long[start : start + rows], order)

    def table(self) -> Floats:
        return cast(Floats, np.frombuffer(self._content, self._type).reshape(-1, self._width))

    def remainders(self) -> dict[int, Floats]:
        """By column, each as a table of one: what the values have lost, and NaN where they are."""
        parts = self._remainders.items()
        return {at: cast(Floats, np.frombuffer(part, np.float32)[:, None]) for at, part in parts}

    @np.errstate(invalid="ignore")
    def _add_short(self, block: Floats, order: NDArray[np.intp] | slice) -> None:
        short = block.astype(np.float32, order="C")
        lost = np.where(np.isinf(block), 0, block - short)
        for column in _losing(block[order][:_SAMPLED_ROWS], np.fmax.reduce(np.abs(lost))):
            if column not in self._remainders:
                before = np.where(np.isnan(self.table()[:, column]), np.float32("nan"), 0)
                self._remainders[column] = bytearray(before.data)
        for column, part in self._remainders.items():
            part.extend(lost[:, column].astype(np.float32).data)
        self._content += short.data


def blocks_of(values: Floats) -> list[Floats]:
    return np.split(values, range(_BLOCK_ROWS, len(values), _BLOCK_ROWS))


def _losing(rows: Floats, rounding: Floats) -> list[int]:
    """The columns that need more than 32 bits, as a meter at 12,345,678.9 that rises by 0.1 does.

    For one that does not move in these rows, a step is taken to be 1.
    """
    columns = []
    for column in np.flatnonzero(rounding > 0).tolist():
        values = rows[:, column]
        steps = np.abs(np.diff(values[np.isfinite(values)]))
        if rounding[column] > _ROUNDING * (np.median(steps[steps > 0]) if steps.any() else 1):
            columns.append(column)
    return columns

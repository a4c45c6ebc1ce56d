"""The numbers of a table of signals, gathered so that a large one fits in memory."""

from typing import cast

import numpy as np

from wheeltap_edge.readings import Floats

ROOMY_VALUES = 1 << 25  # a larger table is kept in 32 bits, if its values lose nothing by that

_ROUNDING = 1e-3  # of a signal's usual step, at most
_BLOCK_ROWS = 1 << 16


class Values:
    def __init__(self, width: int, *, may_shrink: bool) -> None:
        """`may_shrink` says that each column is one signal, in the order of time."""
        self._width, self._may_shrink = width, may_shrink
        self._type: type[np.floating] = np.float64
        self._content = bytearray()  # grows in place, where a list of parts would be copied

    def add(self, block: Floats) -> None:
        if self._type is np.float32 and not _fits_32_bits(block):
            self._convert(np.float64)
        self._content += block.astype(self._type, order="C", copy=False).data
        if self._may_shrink and len(self._content) > 8 * ROOMY_VALUES:
            self._may_shrink = False
            if all(map(_fits_32_bits, blocks_of(self.table()))):
                self._convert(np.float32)

    def table(self) -> Floats:
        return cast(Floats, np.frombuffer(self._content, self._type).reshape(-1, self._width))

    def _convert(self, kind: type[np.floating]) -> None:
        self._content, self._type = bytearray(self.table().astype(kind).data), kind


def blocks_of(values: Floats) -> list[Floats]:
    return np.split(values, range(_BLOCK_ROWS, len(values), _BLOCK_ROWS))


def _fits_32_bits(block: Floats) -> bool:
    """A meter that reads 12,345,678.9 and rises by 0.1 does not."""
    with np.errstate(over="ignore", invalid="ignore"):
        rounding = np.fmax.reduce(np.abs(block.astype(np.float32) - block))
    for column in np.flatnonzero(rounding > 0):
        values = block[:, column]
        steps = np.abs(np.diff(values[np.isfinite(values)]))
        if steps.any() and rounding[column] > _ROUNDING * np.median(steps[steps > 0][:1000]):
            return False
    return not np.isinf(rounding).any()

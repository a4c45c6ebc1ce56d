"""Running experts over a whole history, each on its own block of time."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from wheeltap_edge.families.signals.features import absent
from wheeltap_server.learn.signals.expert import BASELINES, MEMORY, Expert

_CHUNK_CELLS = 1 << 16


def strengths(experts: Sequence[Expert], inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Of each row, and the highest of each column."""
    rows, peaks = [], torch.zeros_like(experts[0].sharpness)
    for expert, window in _windows(experts, inputs, MEMORY):
        judgement = expert(window, expert.is_daily)
        rows.append(judgement.strength)
        peaks = torch.maximum(peaks, judgement.by_column.amax(0))
    return torch.cat(rows), peaks


def deviations(experts: Sequence[Expert], inputs: Tensor) -> Tensor:
    """(rows, views, signals), each expert judging its share of the rows. NaN where missing."""
    parts = []
    for expert, window in _windows(experts, inputs, BASELINES):
        deviation, _, missing = expert.views(window, expert.is_daily)
        by_view = deviation.reshape(len(deviation), -1, expert.signals)
        parts.append(torch.where(missing[:, None] > 0, torch.nan, by_view))
    return torch.cat(parts)


def _windows(
    experts: Sequence[Expert], inputs: Tensor, memory: int
) -> Iterator[tuple[Expert, Tensor]]:
    """Each expert with its share of the rows, in chunks that start `memory` rows early."""
    nothing = torch.from_numpy(absent(memory, inputs.shape[1] - 1))
    chunk = max(4 * MEMORY, _CHUNK_CELLS // inputs.shape[1])
    for number, expert in enumerate(experts):
        start, stop = (-(-len(inputs) * edge // len(experts)) for edge in (number, number + 1))
        for at in range(start, stop, chunk):
            rows = inputs[max(0, at - memory) : min(stop, at + chunk)]
            yield expert, torch.cat([nothing[at:], rows])

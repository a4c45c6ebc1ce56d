"""Running experts over a whole history, each on its own block of time."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from wheeltap_edge.families.signals.features import absent
from wheeltap_server.learn.signals.expert import Expert

_CHUNK_CELLS = 1 << 16


def raw_scores(experts: Sequence[Expert], inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Of each row, and the highest of each column."""
    rows, peaks = [], torch.zeros_like(experts[0].inverse_tolerance)
    for expert, window in _windows(experts, inputs, experts[0].config.memory):
        outputs = expert(window, expert.is_daily)
        rows.append(outputs.raw_score)
        peaks = torch.maximum(peaks, outputs.by_column.amax(0))
    return torch.cat(rows), peaks


def residuals(experts: Sequence[Expert], inputs: Tensor) -> Tensor:
    """(rows, residuals, signals), each expert judging its share of the rows. NaN where missing."""
    parts = []
    for expert, window in _windows(experts, inputs, experts[0].config.baselines):
        residual, _, missing = expert.residuals(window, expert.is_daily)
        by_kind = residual.reshape(len(residual), -1, expert.signals)
        parts.append(torch.where(missing[:, None] > 0, torch.nan, by_kind))
    return torch.cat(parts)


def _windows(
    experts: Sequence[Expert], inputs: Tensor, memory: int
) -> Iterator[tuple[Expert, Tensor]]:
    """Each expert with its share of the rows, in chunks that start `memory` rows early."""
    nothing = torch.from_numpy(absent(memory, inputs.shape[1] - 1))
    chunk = max(4 * experts[0].config.memory, _CHUNK_CELLS // inputs.shape[1])
    for number, expert in enumerate(experts):
        start, stop = (-(-len(inputs) * edge // len(experts)) for edge in (number, number + 1))
        for at in range(start, stop, chunk):
            rows = inputs[max(0, at - memory) : min(stop, at + chunk)]
            yield expert, torch.cat([nothing[at:], rows])

"""Running experts over a whole history, each on its own block of time."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from wheeltap_edge.families.signals.features import Inputs, absent
from wheeltap_edge.families.signals.outputs import RESIDUALS
from wheeltap_server.learn.signals.expert import Expert

_CHUNK_CELLS = 1 << 16


def raw_scores(experts: Sequence[Expert], inputs: Tensor) -> Tensor:
    rhythmic = bool(experts[0].rhythm.signals.any())
    return torch.cat([each(rows, rhythmic).raw_score for each, rows in _windows(experts, inputs)])


def peaks(expert: Expert, inputs: Inputs) -> Tensor:
    """The highest normalised residual of each signal."""
    windows = _windows([expert], torch.from_numpy(inputs))
    highest = torch.stack([expert(rows, rhythmic=False).by_column.amax(0) for _, rows in windows])
    return highest.reshape(-1, expert.signals).amax(0)


def residuals(experts: Sequence[Expert], inputs: Tensor, kinds: slice = slice(None)) -> Tensor:
    """(rows, kinds, signals), each expert judging its share of the rows. NaN where missing."""
    parts, lead_in = [], experts[0].config.lead_in
    for expert, window in _windows(experts, inputs):
        found = expert.residuals(window, rhythmic=True)
        by_kind = torch.unflatten(found.values, 1, (len(RESIDUALS), -1))[:, kinds]
        parts.append(torch.where(found.present[:, None] > 0, by_kind, torch.nan)[lead_in:])
    return torch.cat(parts)


def _windows(experts: Sequence[Expert], inputs: Tensor) -> Iterator[tuple[Expert, Tensor]]:
    """Each expert with its share of the rows, in chunks that start with the graph's memory."""
    memory = experts[0].config.memory
    nothing = torch.from_numpy(absent(memory, inputs.shape[1] - 1))
    chunk = max(4 * memory, _CHUNK_CELLS // inputs.shape[1])
    for number, expert in enumerate(experts):
        start, stop = (-(-len(inputs) * edge // len(experts)) for edge in (number, number + 1))
        for at in range(start, stop, chunk):
            rows = inputs[max(0, at - memory) : min(stop, at + chunk)]
            yield expert, torch.cat([nothing[at:], rows])

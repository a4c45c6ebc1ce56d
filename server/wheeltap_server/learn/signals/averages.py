"""Judging a row by those before it: its change from their baseline, and averages that last."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from wheeltap_edge.families.signals.outputs import RELATION
from wheeltap_server.learn.signals.arithmetic import by_side, window_sum, within
from wheeltap_server.learn.signals.config import SignalConfig

SLACK = 2.0  # typical residuals, that a missing row is assumed to have held against an average

# Sums count in this many parts of a typical residual. Any that matters is then far from 0 and 1,
# so that clamping it to those tells its side in one pass.
_PARTS = 2.0**20


class Totals(NamedTuple):
    """Running totals over the whole window, each (rows, signals)."""

    level: Tensor  # of the sound levels: those that are present, and under their limit
    unsound: Tensor  # of the other rows


def change(level: Tensor, totals: Totals, config: SignalConfig) -> Tensor:
    """How far each level is outside two baselines, once the recent one has half of its rows.

    A fault's end must not be taken for another. A short one drags only one baseline at a time,
    and rows whose level alarms join neither.
    """
    rows, first = config.baseline, config.memory - config.lead_in
    sums = window_sum(totals.level, rows, first - 2 * rows)
    counts = rows - window_sum(totals.unsound, rows, first - 2 * rows)
    # They end one row, and twice their length, before each level.
    late, early = slice(2 * rows - 1, -1), slice(-2 * rows)
    recent_rows = counts[late]
    recent = sums[late] / recent_rows.clamp_min(1)
    earlier = (sums[early] + recent) / (counts[early] + 1)
    nearest = within(level, torch.minimum(recent, earlier), torch.maximum(recent, earlier))
    return (level - nearest) * (recent_rows >= rows / 2).float()


def lasting(
    residuals: Tensor,
    totals: Totals,
    config: SignalConfig,
    *,
    reach: Tensor,
    inverse_size: Tensor,
    inverse_limit: Tensor,
    widening: Tensor,
) -> Tensor:
    """The largest normalised average of each column, over the windows that end at each row.

    `inverse_limit` is (sides, windows, columns). Only levels fill the longest window.
    """
    signals, columns = int(totals.level.shape[1]), int(residuals.shape[1])
    to_parts, slack = _PARTS * inverse_size, _PARTS * SLACK * totals.unsound
    # No row counts past its reach, so a lone spike leaves little trace.
    total = ((residuals / reach).clamp(-1, 1) * (reach * to_parts)).cumsum(0)
    gains = inverse_limit / to_parts
    averages, shorter = [], None
    for at, rows in enumerate(config.windows):
        # Part of a machine's cycle has another mean than the whole, so gaps count against it.
        gaps = window_sum(slack, rows, config.memory)
        if at < len(config.windows) - 1:
            sums, by_kind = window_sum(total, rows, config.lead_in), [gaps] * (columns // signals)
            if config.cycle:  # and against the relations that lean on the signal that is lost
                by_kind[RELATION] = gaps + gaps @ widening
            gaps = torch.cat(by_kind, 1)
        else:
            sums = window_sum(totals.level, rows, config.memory) * to_parts[:signals]
            gains, shorter = gains[..., :signals], None if shorter is None else shorter[:, :signals]
        size = sums.abs()
        if shorter is not None:  # the latest rows must bear it out
            size = torch.minimum(size, config.borne_out * rows / config.windows[at - 1] * shorter)
        averages.append((size - gaps) * by_side(sums.clamp(0, 1), gains[:, at] / rows))
        shorter = size
    largest = functional.pad(averages.pop(), (0, columns - signals))
    for each in averages:
        largest = torch.maximum(largest, each)
    return largest

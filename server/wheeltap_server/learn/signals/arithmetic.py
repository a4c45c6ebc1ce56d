"""Arithmetic on (rows, columns), in the forms that onnxruntime runs fastest.

Each operator of a graph is one pass over its arrays, so time goes by the number of passes.
"""

import torch
from torch import Tensor
from torch.nn import functional


def by_side(is_up: Tensor, gains: Tensor) -> Tensor:
    """Each column's gains[0] where it is 1, and gains[1] where it is 0.

    Only batch_norm multiplies and adds in one pass, and `where` is up to 50 times as slow.
    """
    mean, variance = torch.zeros(int(gains.shape[1])), torch.ones(int(gains.shape[1]))
    return functional.batch_norm(is_up, mean, variance, gains[0] - gains[1], gains[1], eps=1e-12)


def within(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """As clamp, which is fast only between two numbers."""
    return torch.minimum(torch.maximum(values, low), high)


def window_sum(total: Tensor, rows: int, first: int) -> Tensor:
    """From a running total, the sum over `rows` rows up to each row from `first` on."""
    return total[first:] - total[first - rows : -rows]

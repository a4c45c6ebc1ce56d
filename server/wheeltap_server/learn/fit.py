"""The training loop that every network shares."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from msgspec import Struct
from torch import Tensor, nn

from wheeltap_server.learn.progress import Advance, Progress, unreported
from wheeltap_server.learn.step import AdamW, Loss, make_step

_ROUNDS = 20  # how often the rate changes, progress is told and held-out rows are judged


class Schedule(Struct, frozen=True):
    steps: int
    batch: int
    rate: float = 3e-3
    weight_decay: float = 0.0
    patience: int = 6  # rounds without a better held-out loss before stopping

    def rate_at(self, done: float) -> float:
        """Cosine annealing, as `done` goes from 0 to 1."""
        return self.rate * ((1 + math.cos(math.pi * done)) / 2)


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make the block repeatable, and leave the caller's random state and threads as they were."""
    # cuDNN would otherwise round an LSTM to 10 bits, and calibrate on scores that no agent sees.
    exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    # With more threads, networks this small gain little on an idle machine. On a busy one the
    # threads spin waiting for each other, and seconds become minutes.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(), exact:
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def fit(
    network: nn.Module,
    loss: Loss,
    data: Sequence[Tensor],
    schedule: Schedule,
    *,
    held_out: Callable[[], float] | None = None,
    stacked: bool = False,
    stage: str = "training",
    progress: Progress = unreported,
) -> None:
    """Train on random batches of `data`, which is on the network's device.

    Without any, `loss` draws its own. `stacked` weights are one tensor, of several models.
    With `held_out`, stop once it no longer falls, and keep the weights at which it was lowest.
    """
    weights: list[Tensor] = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = AdamW(weights, schedule.rate, schedule.weight_decay, stacked=stacked)
    network.train()
    step = make_step(loss, data, schedule.batch, optimiser)
    best_loss, best_round, best_state = math.inf, 0, None
    for round_ in range(_ROUNDS):
        optimiser.rate.fill_(schedule.rate_at(round_ / _ROUNDS))
        network.train()
        for _ in range(math.ceil(schedule.steps / _ROUNDS)):
            terms = step()
        network.eval()
        losses = {name: term.item() for name, term in terms.items()}
        if held_out is not None:
            with torch.no_grad():
                losses["held out"] = held_out()
            if losses["held out"] < best_loss:
                best_loss, best_round = losses["held out"], round_
                best_state = copy.deepcopy(network.state_dict())
        done = best_state is not None and round_ - best_round >= schedule.patience
        progress(Advance(stage, 1.0 if done else (round_ + 1) / _ROUNDS, losses))
        if done:
            break
    if best_state is not None:
        network.load_state_dict(best_state)

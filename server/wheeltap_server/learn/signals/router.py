"""The router, which says which expert is in charge, so that only one runs however many there are.

It is all that the experts share. Each update trains it anew, by generative replay from every
expert's frozen decoder.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.replay import Replay
from wheeltap_server.learn.signals.expert import LONG, Expert, window_sums, within_one
from wheeltap_server.learn.vae import perceptron

_HIDDEN = (64, 64)
_REPLAYED_CELLS, _FEWEST_ROWS, _MOST_ROWS = 200_000, 1000, 6000  # of each expert
_STEPS, _STEPS_AN_EXPERT, _MOST_STEPS = 200, 60, 3000
_BATCH, _RATE = 256, 8e-3
_FAULTY, _MISSING = 0.4, 0.15  # the shares of replayed rows in which a sensor is
_FAULT_SPREADS = 2.0
_WANDER_RANGE = 10.0  # times less or more than its allowance that a replayed signal wanders
_DECISIVE = 8.0  # the log odds at which another expert takes over


def replayed(expert: Expert, count: int) -> Tensor:
    """Rows like those that the expert learned, from its origin."""
    return Replay(expert.vae).draw(count) * expert.scale + expert.centre


class Router(nn.Module):
    """A network that corrects a first guess, made from the distance to each expert's centre."""

    def __init__(self, experts: Sequence[Expert]) -> None:
        super().__init__()
        centres = torch.stack([expert.centre for expert in experts]).double()
        spreads = torch.stack([_spread(expert) for expert in experts]).double()
        middle = centres.mean(0)
        reach = ((centres - middle).square() + spreads.square()).mean(0).sqrt()
        centres, weights = (centres - middle) / reach, (reach / spreads).square()
        terms = torch.cat([weights, -2 * weights * centres, weights * centres.square()], 1)
        self.middle, self.reach = nn.Buffer(middle.float()), nn.Buffer(reach.float())
        self.to_distances = nn.Buffer(terms.T / len(middle))
        self.tightness = nn.Buffer((weights.log().T / 2).float())
        self.network = perceptron([2 * len(middle) + len(experts), *_HIDDEN, len(experts)])

    def read(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """What the network sees, and the first guess: a heavy-tailed log-likelihood."""
        missing = values.isnan()
        scaled = torch.where(missing, 0.0, ((values - self.middle) / self.reach).clamp(-1e4, 1e4))
        present, precise = 1 - missing.float(), scaled.double()
        squares = torch.cat([precise * precise, precise, present.double()], 1) @ self.to_distances
        distances = (1 + squares.float()).log()
        guess = present @ self.tightness - len(self.middle) * distances
        return torch.cat([scaled.clamp(-6, 6), 1 - present, distances.clamp_max(8)], 1), guess

    def forward(self, values: Tensor) -> Tensor:
        seen, guess = self.read(values)
        logits: Tensor = guess + self.network(seen)
        return logits

    def leads(self, values: Tensor, expert: Tensor) -> Tensor:
        """For the rows after the first LONG. A clear row decides at once; faint ones add up."""
        logits = self(values)
        is_seen = 1 - values.isnan().float().amin(1, keepdim=True)
        lead: Tensor = (logits - logits.index_select(1, expert)) * is_seen / _DECISIVE
        _, lasting = window_sums(within_one(lead))
        lead = lead[LONG:]
        return lead + (lasting - lead).relu() * (lead * _DECISIVE).clamp(0, 1)


def fit_router(experts: Sequence[Expert], progress: Progress, device: torch.device) -> Router:
    router = Router(experts)
    values, wanted = _lessons(experts)
    with torch.no_grad():
        data = [part.to(device) for part in (*router.read(values), wanted)]
    network = router.network.to(device)

    def loss(seen: Tensor, guess: Tensor, wanted: Tensor) -> dict[str, Tensor]:
        return {"routing": functional.cross_entropy(guess + network(seen), wanted)}

    steps = min(_MOST_STEPS, _STEPS + _STEPS_AN_EXPERT * len(experts))
    fit(network, loss, data, Schedule(steps, _BATCH, _RATE), stage="replaying", progress=progress)
    return router.cpu().eval()


def _lessons(experts: Sequence[Expert]) -> tuple[Tensor, Tensor]:
    """Replayed rows of every expert, and whose each is. A bad sensor must not change that."""
    signals = experts[0].signals
    count = max(_FEWEST_ROWS, min(_MOST_ROWS, _REPLAYED_CELLS // signals))
    parts = []
    for expert in experts:
        wander = expert.wander * _WANDER_RANGE ** (2 * torch.rand(count, 1) - 1)
        faults = _FAULT_SPREADS * _one_signal(count, signals, _FAULTY)
        noise = (wander + faults) * torch.randn(count, signals) * expert.scale
        is_missing = _one_signal(count, signals, _MISSING)
        parts.append(torch.where(is_missing, torch.nan, replayed(expert, count) + noise))
    return torch.cat(parts), torch.arange(len(experts)).repeat_interleave(count)


def _one_signal(rows: int, signals: int, share: float) -> Tensor:
    chosen = torch.randint(signals, (rows, 1)) == torch.arange(signals)
    return chosen & (torch.rand(rows, 1) < share)


def _spread(expert: Expert) -> Tensor:
    return expert.scale * (1 + expert.wander.square()).sqrt()

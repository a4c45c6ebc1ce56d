"""The router of signals, which says which expert is in charge, and the rows that it learns from."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wheeltap_server.learn.fit import Schedule
from wheeltap_server.learn.networks.vae import perceptron
from wheeltap_server.learn.replay import Router
from wheeltap_server.learn.signals.arithmetic import window_sum, within
from wheeltap_server.learn.signals.expert import Expert

LEAD_ROWS = 12  # over which faint leads add up

_REPLAYED_CELLS, _FEWEST_ROWS, _MOST_ROWS = 200_000, 1000, 6000  # of each expert


class SignalRouter(Router):
    """A network that corrects a first guess, made from the distance to each expert's centre."""

    def __init__(self, experts: Sequence[Expert]) -> None:
        super().__init__()
        self.config = experts[0].config
        centres = torch.stack([expert.centre for expert in experts]).double()
        spreads = torch.stack([_spread(expert) for expert in experts]).double()
        middle = centres.mean(0)
        reach = ((centres - middle).square() + spreads.square()).mean(0).sqrt()
        centres, weights = (centres - middle) / reach, (reach / spreads).square()
        terms = torch.cat([weights, -2 * weights * centres, weights * centres.square()], 1)
        self.middle, self.reach = nn.Buffer(middle.float()), nn.Buffer(reach.float())
        self.to_distances = nn.Buffer(terms.T / len(middle))
        self.tightness = nn.Buffer((weights.log().T / 2).float())
        hidden, choices = self.config.router_hidden, len(experts)
        self.network = perceptron([2 * len(middle) + choices, *hidden, choices])

    def read(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """What the network sees, and the first guess: a heavy-tailed log-likelihood."""
        missing = values.isnan()
        scaled = torch.where(missing, 0.0, ((values - self.middle) / self.reach).clamp(-1e4, 1e4))
        present, precise = 1 - missing.float(), scaled.double()
        squares = torch.cat([precise * precise, precise, present.double()], 1) @ self.to_distances
        distances = (1 + squares.float()).log()
        guess = present @ self.tightness - len(self.middle) * distances
        return torch.cat([scaled.clamp(-6, 6), 1 - present, distances.clamp_max(8)], 1), guess

    def choose(self, *read: Tensor) -> Tensor:
        seen, guess = read
        logits: Tensor = guess + self.network(seen)
        return logits

    def leads(self, values: Tensor, expert: Tensor) -> Tensor:
        """For the rows after LEAD_ROWS. A clear row decides at once; faint ones add up."""
        logits, decisive, one = self(values), self.config.decisive, torch.tensor(1.0)
        is_seen = 1 - values.isnan().float().amin(1, keepdim=True)
        lead: Tensor = (logits - logits.index_select(1, expert)) * is_seen / decisive
        lasting = window_sum(within(lead, -one, one).cumsum(0), LEAD_ROWS, LEAD_ROWS)
        lead = lead[LEAD_ROWS:]
        return lead + (lasting - lead).relu() * (lead * decisive).clamp(0, 1)


def schedule_for(experts: Sequence[Expert]) -> Schedule:
    config = experts[0].config
    first, each, most = config.router_steps
    return Schedule(min(most, first + each * len(experts)), config.router_batch, config.router_rate)


def replayed(expert: Expert) -> Tensor:
    """Its generated rows, some with a bad sensor, since that must not change the regime."""
    signals, config = expert.signals, expert.config
    count = max(_FEWEST_ROWS, min(_MOST_ROWS, _REPLAYED_CELLS // signals))
    drift = expert.drift * config.replayed_drift ** (2 * torch.rand(count, 1) - 1)
    faults = config.replayed_offset * _one_signal(count, signals, config.replayed_faulty)
    noise = (drift + faults) * torch.randn(count, signals) * expert.scale
    is_missing = _one_signal(count, signals, config.replayed_missing)
    return torch.where(is_missing, torch.nan, expert.generate(count) + noise)


def _one_signal(rows: int, signals: int, share: float) -> Tensor:
    chosen = torch.randint(signals, (rows, 1)) == torch.arange(signals)
    return chosen & (torch.rand(rows, 1) < share)


def _spread(expert: Expert) -> Tensor:
    return expert.scale * (1 + expert.drift.square()).sqrt()

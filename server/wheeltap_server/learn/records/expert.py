"""An expert on one kind of traffic: a VAE and prototypes, to score records and generate more."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from wheeltap_edge.families.records.encoding import LARGEST, MISSING
from wheeltap_edge.families.records.spec import RecordField
from wheeltap_server.learn.fit import fit
from wheeltap_server.learn.networks.vae import Vae
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.alarm import Alarm
from wheeltap_server.learn.records.bins import Bins
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.prototypes import Prototypes
from wheeltap_server.learn.records.rows import in_chunks, schedule_for, vary_counts

_JUDGED_ROWS = 1024


class OneOfEach:
    """The likelihood of a record: each field falls in one of its bins."""

    def __init__(self, bins: Bins, logit_limit: float) -> None:
        self._bins, self._limit, self.width = bins, logit_limit, len(bins)

    def nll(self, decoded: Tensor, rows: Tensor) -> Tensor:
        """`rows` marks the bins that each field may lie in. With none marked, it is missing."""
        return self.nll_and_entropy(decoded, rows)[0]

    def nll_and_entropy(self, decoded: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Each field's negative log-likelihood, and how much of it the decoder expected."""
        logits, gather = decoded.clamp(-self._limit, self._limit), self._bins.gather
        odds = logits.exp()
        marked, whole = gather(rows * odds), gather(odds)
        entropy = (whole.log() - gather(odds * logits) / whole) * (marked > 0).float()
        return (whole / torch.where(marked > 0, marked, whole)).log(), entropy

    def sample(self, decoded: Tensor) -> Tensor:
        odds = decoded.clamp(-self._limit, self._limit).exp()
        chances = odds / self._bins.spread(self._bins.gather(odds))
        # An exponential race: in each field, the bin that is first wins with its probability.
        pace = chances / torch.empty_like(decoded).exponential_()
        owner = self._bins.member.argmax(1).expand_as(pace)
        best = torch.zeros_like(self._bins.gather(pace)).scatter_reduce(1, owner, pace, "amax")
        return torch.zeros_like(pace).masked_fill(pace == best.gather(1, owner), 1)


class Expert(nn.Module):
    def __init__(self, bins: Bins, config: RecordConfig, prototypes: int = 1) -> None:
        super().__init__()
        self.bins, self.config = bins, config
        self.likelihood = OneOfEach(bins, config.logit_limit)
        self.vae = Vae([len(bins), *config.hidden, config.latent], self.likelihood)
        self.prototypes = Prototypes(torch.zeros(prototypes, len(bins)))
        self.nll_alarm, self.distance_alarm = Alarm(), Alarm()
        fields = bins.member.shape[1]
        self.counted = nn.Buffer(torch.zeros(fields))  # 1 for counts of recent connections
        self.floor: Tensor = nn.Buffer(torch.zeros(fields))  # each field's range in training
        self.ceiling: Tensor = nn.Buffer(torch.zeros(fields))
        self.span: Tensor = nn.Buffer(torch.zeros(fields))
        # Of format 1, with no memory to say so: the original classifier flags too much of it.
        self.is_disputed = nn.Buffer(torch.tensor(False))

    @classmethod
    def shaped_like(cls, weights: dict[str, Tensor], config: RecordConfig) -> Self:
        return cls(Bins(*weights["bins.member"].shape), config, len(weights["prototypes.cost"]))

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's score, and how odd each of its fields is."""
        nll, distance, by_field = self._measure(values)
        score = torch.maximum(self.nll_alarm(nll), self.distance_alarm(distance))
        return score, by_field

    def raw_scores(self, values: Tensor) -> Tensor:
        """Each row's negative ELBO and its distance from the prototypes: (rows, 2)."""
        return in_chunks(lambda rows: torch.stack(self._measure(rows)[:2], 1), values)

    def scores(self, values: Tensor) -> Tensor:
        return in_chunks(lambda rows: self(rows)[0], values)

    def flags(self, values: Tensor) -> Tensor:
        return self.scores(values) > 1

    def calibrate(self, unseen: Tensor, share: float) -> None:
        """Flag about this share of further rows, given the raw scores of held-out ones.

        With a threshold each, neither the VAE nor the prototypes can drown out the other.
        """
        nll, distance = unseen.T
        self.nll_alarm.calibrate(nll, self.config.vae_share * share)
        passed = self.nll_alarm(nll) <= 1
        self.distance_alarm.calibrate(distance[passed], (1 - self.config.vae_share) * share)

    def _measure(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The negative ELBO, the distance from the prototypes, and each field's part in both.

        The decoder's entropy is taken off the negative ELBO, or the most varied kind of normal
        traffic would take the whole budget.
        """
        one_hot, at_least = self.bins.locate(values)
        nll, divergence, entropy = self._elbo(one_hot, at_least)
        outside = (values - self.ceiling).relu() + (self.floor - values).relu()
        outside = outside * (values > MISSING / 2).float() / self.span
        tail = self.config.tail_power * (1 + outside.clamp(max=LARGEST)).log()
        nll = nll - entropy + tail
        squares = self.bins.gather(self.prototypes(one_hot))
        return nll.sum(1) + divergence, squares.sum(1).sqrt(), nll + squares.sqrt()

    def _elbo(self, one_hot: Tensor, at_least: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The negative log-likelihood of each field, the KL divergence, and each field's entropy.

        Counts are predicted from the other fields, and only a high one is unlikely: they are low
        after every start or pause, and whenever the network is quiet.
        """
        shown = 1 - self.counted
        if self.training:
            shown = shown * (torch.rand_like(one_hot[:, : len(shown)]) > self.config.masked_share)
        counts = self.bins.spread(self.counted)
        posterior = self.vae.encode(one_hot * self.bins.spread(shown))
        decoded = self.vae.decoder(posterior.sample() if self.training else posterior.mean)
        marked = one_hot if self.training else torch.maximum(one_hot, at_least * counts)
        nll, entropy = self.likelihood.nll_and_entropy(decoded, marked)
        return nll, posterior.divergence(), entropy

    def generate(self, count: int) -> Tensor:
        return self.bins.draw(self.vae.generate(count))

    @classmethod
    def trained(
        cls,
        values: Tensor,
        held: Tensor,
        fields: Sequence[RecordField],
        config: RecordConfig,
        stage: str,
        progress: Progress,
    ) -> Self:
        judged = values[held][torch.randperm(int(held.sum()))[:_JUDGED_ROWS]]
        values = values[~held]
        counted = torch.tensor([field.counted for field in fields], device=values.device)
        varied = vary_counts(values, counted, config)
        expert = cls(Bins.fit(varied, fields, config.bins), config).to(values.device)
        expert.counted.copy_(counted)
        expert._start_from(varied)

        def loss(rows: Tensor) -> dict[str, Tensor]:
            rows = vary_counts(rows, counted, config)
            nll, divergence, _ = expert._elbo(*expert.bins.locate(rows))
            return {"reconstruction": nll.sum(-1).mean(), "KL": divergence.mean()}

        def held_out() -> float:
            nll, divergence, _ = expert._elbo(*expert.bins.locate(judged))
            return float((nll.sum(-1) + divergence).mean())

        schedule = schedule_for(len(values), config.schedule)
        fit(expert, loss, [values], schedule, held_out=held_out, stage=stage, progress=progress)
        expert.prototypes = Prototypes.fit(values, expert.bins, 1 - expert.counted, config)
        return expert

    @torch.no_grad()
    def _start_from(self, values: Tensor) -> None:
        """Take each number's range, and begin as the model in which fields are independent."""
        self.floor, self.ceiling = self.bins.reach()
        self.span = self.ceiling - self.floor
        self.floor.masked_fill_(self.counted > 0, -LARGEST)
        shares = in_chunks(lambda rows: self.bins.locate(rows)[0].sum(0, keepdim=True), values)
        output = self.vae.decoder[-1]
        assert isinstance(output, nn.Linear)
        least = math.exp(-self.config.logit_limit)
        output.bias.copy_((shares.sum(0) / len(values)).clamp(min=least).log())

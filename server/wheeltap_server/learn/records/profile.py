"""A profile of one kind of traffic: a VAE and prototypes, to score records and generate more."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from wheeltap_edge.families.records.encoding import LARGEST, MISSING
from wheeltap_edge.families.records.spec import RecordField
from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.alarm import Alarm
from wheeltap_server.learn.records.cells import Cells
from wheeltap_server.learn.records.prototypes import Prototypes
from wheeltap_server.learn.records.rows import in_chunks, schedule_for, vary_counts
from wheeltap_server.learn.replay import Replay
from wheeltap_server.learn.vae import Elbo, Vae

_HIDDEN = (64,)
_LATENT = 8
_SCHEDULE = Schedule(steps=1500, batch=128, rate=8e-3)
_JUDGED_ROWS = 1024
_HIDDEN_SHARE = 0.1  # of the fields, from the encoder in training, so that it can do without any
_LOGIT_LIMIT = 10.0  # so no cell is quite impossible, and exp() needs no guard
_VAE_SHARE = 0.2  # of a profile's false alarms: the prototypes catch more with theirs
_TAIL_POWER = 4.0  # of the power law by which density falls outside a field's range


class OneOfEach:
    """The likelihood of a record: each field falls in one of its cells."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self.width = len(cells)

    def surprise(self, decoded: Tensor, rows: Tensor) -> Tensor:
        """`rows` marks the cells that each field may lie in. With none marked, it is missing."""
        return self.surprise_and_entropy(decoded, rows)[0]

    def surprise_and_entropy(self, decoded: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Each field's surprise, and how much the decoder itself expected."""
        logits, gather = _limited(decoded), self._cells.gather
        odds = logits.exp()
        marked, whole = gather(rows * odds), gather(odds)
        entropy = (whole.log() - gather(odds * logits) / whole) * (marked > 0).float()
        return (whole / torch.where(marked > 0, marked, whole)).log(), entropy

    def mean(self, decoded: Tensor) -> Tensor:
        odds = _limited(decoded).exp()
        return odds / self._cells.spread(self._cells.gather(odds))

    def sample(self, decoded: Tensor) -> Tensor:
        # An exponential race: in each field, the cell that is first wins with its probability.
        pace = self.mean(decoded) / torch.empty_like(decoded).exponential_()
        owner = self._cells.member.argmax(1).expand_as(pace)
        best = torch.zeros_like(self._cells.gather(pace)).scatter_reduce(1, owner, pace, "amax")
        return torch.zeros_like(pace).masked_fill(pace == best.gather(1, owner), 1)


class Profile(nn.Module):
    counted: Tensor  # 1 for each field that counts recent connections
    floor: Tensor  # each field's range in training
    ceiling: Tensor
    span: Tensor
    regime: Tensor  # its place among the model's regimes
    lead: Tensor  # over the attacks, in the router's logits, at which it overrules the classifier

    def __init__(self, cells: Cells, prototypes: int = 1) -> None:
        super().__init__()
        self.cells = cells
        self.likelihood = OneOfEach(cells)
        self.vae = Vae(len(cells), _HIDDEN, _LATENT, self.likelihood)
        self.prototypes = Prototypes(torch.zeros(prototypes, len(cells)))
        self.surprise_alarm, self.distance_alarm = Alarm(), Alarm()
        for name in ("counted", "floor", "ceiling", "span"):
            self.register_buffer(name, torch.zeros(cells.member.shape[1]))
        self.register_buffer("regime", torch.tensor(0))
        self.register_buffer("lead", torch.tensor(math.inf))

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's score, and how odd each of its fields is."""
        surprise, distance, by_field = self._measure(values)
        score = torch.maximum(self.surprise_alarm(surprise), self.distance_alarm(distance))
        return score, by_field

    def calibrate(self, unseen: Tensor, share: float) -> None:
        """Flag about this share of further rows like these held-out ones.

        With a threshold each, neither the VAE nor the prototypes can drown out the other.
        """
        surprise, distance = in_chunks(lambda r: torch.stack(self._measure(r)[:2], 1), unseen).T
        self.surprise_alarm.calibrate(surprise, _VAE_SHARE * share)
        passed = self.surprise_alarm(surprise) < 1
        self.distance_alarm.calibrate(distance[passed], (1 - _VAE_SHARE) * share)

    def _measure(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The VAE's surprise, the distance from the prototypes, and each field's part in both.

        The decoder's entropy is taken off the negative ELBO, or the most varied kind of normal
        traffic would take the whole budget.
        """
        one_hot, at_least = self.cells.locate(values)
        elbo, entropy = self._elbo(one_hot, at_least)
        outside = (values - self.ceiling).relu() + (self.floor - values).relu()
        outside = outside * (values > MISSING / 2).float() / self.span
        tail = _TAIL_POWER * (1 + outside.clamp(max=LARGEST)).log()
        surprise = elbo.reconstruction - entropy + tail
        squares = self.cells.gather(self.prototypes(one_hot))
        return surprise.sum(1) + elbo.divergence, squares.sum(1).sqrt(), surprise + squares.sqrt()

    def _elbo(self, one_hot: Tensor, at_least: Tensor) -> tuple[Elbo, Tensor]:
        """Counts are predicted from the other fields, and only a high one is a surprise.

        They are low after every start or pause, and whenever the network is quiet.
        """
        shown = 1 - self.counted
        if self.training:
            shown = shown * (torch.rand_like(one_hot[:, : len(shown)]) > _HIDDEN_SHARE)
        counts = self.cells.spread(self.counted)
        posterior = self.vae.encode(one_hot * self.cells.spread(shown))
        decoded = self.vae.decode(posterior.sample() if self.training else posterior.mean)
        marked = one_hot if self.training else torch.maximum(one_hot, at_least * counts)
        surprise, entropy = self.likelihood.surprise_and_entropy(decoded, marked)
        return Elbo(surprise, posterior.divergence(), decoded), entropy

    def cluster(self, values: Tensor) -> None:
        """Only a profile that scores needs this. Counts are left to the VAE."""
        self.prototypes = Prototypes.fit(values, self.cells, 1 - self.counted)

    def generate(self, count: int) -> Tensor:
        return self.cells.draw(Replay(self.vae).draw(count))

    @classmethod
    def trained(
        cls,
        values: Tensor,
        held: Tensor,
        fields: Sequence[RecordField],
        stage: str,
        progress: Progress,
    ) -> Self:
        judged = values[held][torch.randperm(int(held.sum()))[:_JUDGED_ROWS]]
        values = values[~held]
        counted = torch.tensor([field.counted for field in fields], device=values.device)
        varied = vary_counts(values, counted)
        profile = cls(Cells.fit(varied, fields)).to(values.device)
        profile.counted.copy_(counted)
        profile._start_from(varied)

        def elbo(rows: Tensor) -> Elbo:
            return profile._elbo(*profile.cells.locate(rows))[0]

        fit(
            profile,
            lambda rows: elbo(vary_counts(rows, counted)).losses(),
            [values],
            schedule_for(len(values), _SCHEDULE),
            held_out=lambda: float(elbo(judged).surprise().mean()),
            stage=stage,
            progress=progress,
        )
        return profile

    @torch.no_grad()
    def _start_from(self, values: Tensor) -> None:
        """Take each number's range, and begin as the model in which fields are independent."""
        self.floor, self.ceiling = self.cells.reach()
        self.span = self.ceiling - self.floor
        self.floor.masked_fill_(self.counted > 0, -LARGEST)
        shares = in_chunks(lambda rows: self.cells.locate(rows)[0].sum(0, keepdim=True), values)
        output = self.vae.decoder[-1]
        assert isinstance(output, nn.Linear)
        output.bias.copy_((shares.sum(0) / len(values)).clamp(min=math.exp(-_LOGIT_LIMIT)).log())


def _limited(logits: Tensor) -> Tensor:
    return logits.clamp(-_LOGIT_LIMIT, _LOGIT_LIMIT)

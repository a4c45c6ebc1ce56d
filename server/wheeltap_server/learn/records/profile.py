"""A profile: the VAE of one kind of traffic, which scores records and generates more like them."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from wheeltap_edge.detect.record_encoding import LARGEST, MISSING
from wheeltap_proto.record_spec import RecordField
from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.alarm import Alarm
from wheeltap_server.learn.records.cells import Cells
from wheeltap_server.learn.records.rows import in_chunks, schedule_for, vary_counts
from wheeltap_server.learn.replay import Replay
from wheeltap_server.learn.vae import Elbo, Vae

_HIDDEN = (64,)
_LATENT = 8
_SCHEDULE = Schedule(steps=1500, batch=128, rate=8e-3)
_JUDGED_ROWS = 1024
_LOGIT_LIMIT = 10.0  # so no cell is quite impossible, and exp() needs no guard
_TAIL_POWER = 4.0  # of the power law by which density falls outside a field's range


class OneOfEach:
    """The likelihood of a record: each field falls in one of its cells."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self.width = len(cells)

    def surprise(self, decoded: Tensor, rows: Tensor) -> Tensor:
        """`rows` marks the cells that each field may lie in. With none marked, it is missing."""
        odds = _limited(decoded).exp()
        marked, whole = self._cells.gather(rows * odds), self._cells.gather(odds)
        return (whole / torch.where(marked > 0, marked, whole)).log()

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
    usual: Tensor  # each field's mean surprise
    regime: Tensor  # its place among the model's regimes
    lead: Tensor  # over the attacks, in the router's logits, at which it overrules the classifier

    def __init__(self, cells: Cells) -> None:
        super().__init__()
        self.cells = cells
        self.vae = Vae(len(cells), _HIDDEN, _LATENT, OneOfEach(cells))
        self.alarm = Alarm()
        for name in ("counted", "floor", "ceiling", "span", "usual"):
            self.register_buffer(name, torch.zeros(cells.member.shape[1]))
        self.register_buffer("regime", torch.tensor(0))
        self.register_buffer("lead", torch.tensor(math.inf))

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The negative ELBO of each row, and how much more than usual each field adds to it."""
        elbo = self._elbo(values)
        outside = (values - self.ceiling).relu() + (self.floor - values).relu()
        outside = outside * (values > MISSING / 2).float() / self.span
        surprise = elbo.reconstruction + _TAIL_POWER * (1 + outside.clamp(max=LARGEST)).log()
        return surprise.sum(1) + elbo.divergence, surprise - self.usual

    def _elbo(self, values: Tensor) -> Elbo:
        """Counts are predicted from the other fields, and only a high one is a surprise.

        They are low after every start or pause, and whenever the network is quiet.
        """
        counts = self.cells.spread(self.counted)
        one_hot, at_least = self.cells.locate(values)
        posterior = self.vae.encode(one_hot * (1 - counts))
        decoded = self.vae.decode(posterior.sample() if self.training else posterior.mean)
        marked = one_hot if self.training else torch.maximum(one_hot, at_least * counts)
        return Elbo(self.vae.likelihood.surprise(decoded, marked), posterior.divergence(), decoded)

    def surprise(self, values: Tensor) -> Tensor:
        return in_chunks(lambda rows: self(rows)[0], values)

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

        fit(
            profile,
            lambda rows: profile._elbo(vary_counts(rows, counted)).losses(),
            [values],
            schedule_for(len(values), _SCHEDULE),
            held_out=lambda: float(profile.surprise(judged).mean()),
            stage=stage,
            progress=progress,
        )
        with torch.no_grad():
            profile.usual += profile(judged)[1].mean(0)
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

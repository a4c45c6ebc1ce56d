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
from wheeltap_server.learn.records.rows import in_chunks, schedule_for
from wheeltap_server.learn.replay import Replay
from wheeltap_server.learn.vae import Vae

_BINS = 8
_HIDDEN = (64,)
_LATENT = 8
_SCHEDULE = Schedule(steps=1500, batch=128, rate=8e-3)
_JUDGED_ROWS = 1024
_LOGIT_LIMIT = 10.0  # so no cell is quite impossible, and exp() needs no guard
_TAIL_POWER = 4.0  # of the power law by which density falls outside a field's range
_COUNT_JITTER = 0.25  # of the log of the counts: traffic is never quite as busy as in training
_COLD_SHARE = 0.15  # of training rows, given counts as just after a start or a pause


class OneOfEach:
    """The likelihood of a record: each field falls in one of its cells."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self.width = len(cells)

    def surprise(self, decoded: Tensor, rows: Tensor) -> Tensor:
        """A field that lies in no cell is missing, and surprises not at all."""
        logits, gather = _limited(decoded), self._cells.gather
        return gather(rows) * gather(logits.exp()).log() - gather(rows * logits)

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
    floor: Tensor  # each field's range in training
    ceiling: Tensor
    usual: Tensor  # each field's mean surprise
    regime: Tensor  # its place among the model's regimes
    lead: Tensor  # over the attacks, in the router's logits, at which it overrules the classifier

    def __init__(self, cells: Cells) -> None:
        super().__init__()
        self.cells = cells
        self.vae = Vae(len(cells), _HIDDEN, _LATENT, OneOfEach(cells))
        self.alarm = Alarm()
        for name in ("floor", "ceiling", "usual"):
            self.register_buffer(name, torch.zeros(cells.member.shape[1]))
        self.register_buffer("regime", torch.tensor(0))
        self.register_buffer("lead", torch.tensor(math.inf))

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The negative ELBO of each row, and how much more than usual each field adds to it."""
        elbo = self.vae(self.cells.one_hot(values))
        outside = (values - self.ceiling).relu() + (self.floor - values).relu()
        outside = outside * (values > MISSING / 2).float() / (self.ceiling - self.floor)
        surprise = elbo.reconstruction + _TAIL_POWER * (1 + outside.clamp(max=LARGEST)).log()
        return surprise.sum(1) + elbo.divergence, surprise - self.usual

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
        varied = _vary_counts(values, counted)
        profile = cls(Cells.fit(varied.cpu().numpy(), fields, _BINS)).to(values.device)
        profile._start_from(varied)

        def loss(rows: Tensor) -> dict[str, Tensor]:
            losses: dict[str, Tensor] = profile.vae(
                profile.cells.one_hot(_vary_counts(rows, counted))
            ).losses()
            return losses

        fit(
            profile,
            loss,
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
        shares = in_chunks(lambda rows: self.cells.one_hot(rows).sum(0, keepdim=True), values)
        output = self.vae.decoder[-1]
        assert isinstance(output, nn.Linear)
        output.bias.copy_((shares.sum(0) / len(values)).clamp(min=math.exp(-_LOGIT_LIMIT)).log())


def _limited(logits: Tensor) -> Tensor:
    return logits.clamp(-_LOGIT_LIMIT, _LOGIT_LIMIT)


def _vary_counts(values: Tensor, counted: Tensor) -> Tensor:
    share = torch.rand_like(values[:, :1])
    factor = (_COUNT_JITTER * torch.randn_like(values)).exp() * (share / _COLD_SHARE).clamp(max=1)
    return torch.where(counted & (values > 0), (values * factor).round().clamp(min=1), values)

"""The VLSTM with its inputs and its calibration.

Its classes are normal, the attacks, and last the blends, which stand for attacks of other kinds.
"""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from wheeltap_edge.families.records.encoding import MISSING
from wheeltap_edge.families.records.spec import RecordField
from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.alarm import Alarm
from wheeltap_server.learn.records.blends import Blends
from wheeltap_server.learn.records.inputs import Inputs
from wheeltap_server.learn.records.rows import in_chunks, schedule_for, vary_counts
from wheeltap_server.learn.vlstm import Shape, Vlstm

STAGE = "learning the attacks"

_SHAPE = Shape(steps=4, embedding=48, hidden=32, latent=16, dropout=0.35)
_SCHEDULE = Schedule(steps=3000, batch=320, rate=9e-3, weight_decay=0.05, patience=10)
_TELLING_VALUES = 800
# Weighted equally, as in the paper, the reconstruction and KL losses drown out the classes.
_COMPRESSION_WEIGHT = 0.001
_ALARM_WEIGHT = 2.5  # of telling attack from normal, beside that of naming the class
_HIDDEN_SHARE = 0.02  # of the fields, in training, so that none is indispensable
_BALANCE = 0.3  # a class n times rarer than the commonest is repeated n to this power times
_CLOSE_BLENDS, _ROUGH_BLENDS = 80, 16  # added to each batch
_BLEND_DISCOUNT = 2.0  # nats: new attacks are rarer than blends are in training
_JUDGED_ROWS = 6000
_TEMPERATURES = torch.logspace(-0.15, 0.6, 16).tolist()


class Classifier(nn.Module):
    temperature: Tensor
    prior: Tensor  # undoes the balancing of the classes, so that probabilities are true

    def __init__(self, inputs: Inputs, classes: int) -> None:
        """`classes` counts normal and the blends."""
        super().__init__()
        self.inputs = inputs
        self.vlstm = Vlstm(inputs.width, len(inputs.log_gain), classes, _SHAPE)
        self.alarm = Alarm()
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("prior", torch.zeros(classes))

    def forward(self, values: Tensor) -> Tensor:
        """Calibrated logits."""
        logits: Tensor = self.vlstm(self.inputs(values))
        return (logits + self.prior) / self.temperature

    def odds(self, values: Tensor) -> Tensor:
        return odds_against_normal(in_chunks(self, values))

    @classmethod
    def trained(
        cls,
        values: Tensor,
        labels: Tensor,
        held: Tensor,
        fields: Sequence[RecordField],
        progress: Progress,
    ) -> Self:
        judged = held.nonzero()[:: int(held.sum()) // _JUDGED_ROWS + 1, 0]
        unseen, truth = values[judged], labels[judged]
        values, labels = values[~held], labels[~held]
        sizes = labels.bincount()
        classifier = cls(Inputs.fit(values, labels, fields, _TELLING_VALUES), len(sizes) + 1)
        classifier.to(values.device)
        repeats = (sizes.max() / sizes).pow(_BALANCE).round().long()
        classifier.prior[:-1] = -repeats.log()
        classifier.prior[-1] = -_BLEND_DISCOUNT
        values, labels = (part.repeat_interleave(repeats[labels], 0) for part in (values, labels))
        blends = Blends(values, labels > 0)
        counted = torch.tensor([field.counted for field in fields], device=values.device)

        def loss(batch: Tensor, wanted: Tensor) -> dict[str, Tensor]:
            rows = torch.cat([batch, blends.close(_CLOSE_BLENDS), blends.rough(_ROUGH_BLENDS)])
            return classifier._losses(vary_counts(rows, counted), wanted)

        def held_out_losses() -> Tensor:
            logits = in_chunks(classifier, unseen)[:, :-1]
            return torch.stack([functional.cross_entropy(logits / t, truth) for t in _TEMPERATURES])

        fit(
            classifier,
            loss,
            [values, labels],
            schedule_for(len(values), _SCHEDULE),
            held_out=lambda: float(held_out_losses().min()),
            stage=STAGE,
            progress=progress,
        )
        classifier.temperature.fill_(_TEMPERATURES[int(held_out_losses().argmin())])
        return classifier

    def _losses(self, rows: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The paper's three. The rows beyond those with labels are blends."""
        shown = rows.masked_fill(torch.rand_like(rows) < _HIDDEN_SHARE, MISSING)
        done = self.vlstm.run(self.inputs(shown), self.inputs.ranks(rows))
        wanted = functional.pad(labels, (0, len(rows) - len(labels)), value=len(self.prior) - 1)
        naming = functional.cross_entropy(done.logits, wanted)
        alarming = functional.binary_cross_entropy_with_logits(
            odds_against_normal(done.logits), (wanted > 0).float()
        )
        return {
            "classification": naming + _ALARM_WEIGHT * alarming,
            "reconstruction": _COMPRESSION_WEIGHT * done.reconstruction.mean(),
            "KL": _COMPRESSION_WEIGHT * done.divergence.mean(),
        }


def odds_against_normal(logits: Tensor) -> Tensor:
    """ln(P(any other class) / P(normal))."""
    return logits[:, 1:].logsumexp(1) - logits[:, 0]

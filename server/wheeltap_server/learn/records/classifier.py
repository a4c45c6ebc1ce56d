"""The VLSTM with its inputs and its calibration. Class 0 is normal."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from wheeltap_edge.detect.record_encoding import MISSING
from wheeltap_proto.record_spec import RecordField
from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.alarm import Alarm
from wheeltap_server.learn.records.inputs import Inputs
from wheeltap_server.learn.records.rows import in_chunks, schedule_for, vary_counts
from wheeltap_server.learn.vlstm import Shape, Vlstm

_SHAPE = Shape(steps=4, embedding=48, hidden=32, latent=16, dropout=0.35)
_SCHEDULE = Schedule(steps=3000, batch=256, rate=4e-3, weight_decay=0.05, patience=10)
_TELLING_VALUES = 800
# Weighted equally, as in the paper, the reconstruction and KL losses drown out the classes.
_COMPRESSION_WEIGHT = 0.001
_ALARM_WEIGHT = 2.5  # of telling attack from normal, beside that of naming the class
_HIDDEN_SHARE = 0.03  # of the fields, in training, so that none is indispensable
_BALANCE = 0.3  # a class n times rarer than the commonest is repeated n to this power times
_TEMPERATURES = torch.logspace(-0.3, 0.6, 19)


class Classifier(nn.Module):
    temperature: Tensor
    prior: Tensor  # undoes the balancing of the classes, so that probabilities are true

    def __init__(self, inputs: Inputs, classes: int) -> None:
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

    @staticmethod
    def attack_odds(logits: Tensor) -> Tensor:
        """ln(P(any attack) / P(normal))."""
        return logits[:, 1:].logsumexp(1) - logits[:, 0]

    @classmethod
    def trained(
        cls,
        values: Tensor,
        labels: Tensor,
        held: Tensor,
        fields: Sequence[RecordField],
        progress: Progress,
    ) -> Self:
        sizes = labels[~held].bincount()
        classifier = cls(
            Inputs.fit(values[~held], labels[~held], fields, _TELLING_VALUES), len(sizes)
        )
        classifier.to(values.device)
        repeats = (sizes.max() / sizes).pow(_BALANCE).round().long()
        classifier.prior -= repeats.log()
        rows = (~held).nonzero()[:, 0].repeat_interleave(repeats[labels[~held]])
        counted = torch.tensor([field.counted for field in fields], device=values.device)
        judged_values, judged_labels = values[held], labels[held]

        def loss(batch: Tensor, wanted: Tensor) -> dict[str, Tensor]:
            batch = vary_counts(batch, counted)
            shown = batch.masked_fill(torch.rand_like(batch) < _HIDDEN_SHARE, MISSING)
            done = classifier.vlstm.run(classifier.inputs(shown), classifier.inputs.ranks(batch))
            odds, attack = cls.attack_odds(done.logits), (wanted > 0).float()
            return {
                "classification": functional.cross_entropy(done.logits, wanted)
                + _ALARM_WEIGHT * functional.binary_cross_entropy_with_logits(odds, attack),
                "reconstruction": _COMPRESSION_WEIGHT * done.reconstruction.mean(),
                "KL": _COMPRESSION_WEIGHT * done.divergence.mean(),
            }

        def held_out_losses() -> Tensor:
            logits = in_chunks(classifier, judged_values)
            return torch.stack(
                [
                    functional.cross_entropy(logits / t, judged_labels)
                    for t in _TEMPERATURES.tolist()
                ]
            )

        fit(
            classifier,
            loss,
            [values[rows], labels[rows]],
            schedule_for(len(rows), _SCHEDULE),
            held_out=lambda: float(held_out_losses().min()),
            stage="learning the attacks",
            progress=progress,
        )
        classifier.temperature.fill_(float(_TEMPERATURES[int(held_out_losses().argmin())]))
        return classifier

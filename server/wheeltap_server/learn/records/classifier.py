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
from wheeltap_server.learn.records.cells import Ramps
from wheeltap_server.learn.records.rows import in_chunks, schedule_for
from wheeltap_server.learn.vlstm import Shape, Vlstm

_BINS = 24
_SHAPE = Shape()
_SCHEDULE = Schedule(steps=2500, batch=256, rate=4e-3, weight_decay=0.05)
# Weighted equally, as in the paper, these two losses drown the classes: they sum over features.
_COMPRESSION_WEIGHT = 0.001
_HIDDEN_SHARE = 0.05  # of the fields, in training, so that none is indispensable
_BALANCE = 0.25  # a class's rows are drawn in proportion to its size to the power of minus this
_TEMPERATURES = torch.logspace(-0.3, 0.6, 19)


class Classifier(nn.Module):
    temperature: Tensor
    prior: Tensor  # undoes the balancing of the classes, so that probabilities are true

    def __init__(self, ramps: Ramps, classes: int) -> None:
        super().__init__()
        self.ramps = ramps
        self.vlstm = Vlstm(len(ramps.cells), classes, _SHAPE)
        self.alarm = Alarm()
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("prior", torch.zeros(classes))

    def forward(self, values: Tensor) -> Tensor:
        """Calibrated logits."""
        logits: Tensor = self.vlstm(self.ramps(values))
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
        classifier = cls(Ramps.fit(values.cpu().numpy(), fields, _BINS), len(sizes))
        classifier.to(values.device)
        repeats = (sizes.max() / sizes).pow(_BALANCE).round().long()
        classifier.prior -= repeats.log()
        rows = (~held).nonzero()[:, 0].repeat_interleave(repeats[labels[~held]])
        judged_values, judged_labels = values[held], labels[held]

        def loss(batch: Tensor, wanted: Tensor) -> dict[str, Tensor]:
            shown = batch.masked_fill(torch.rand_like(batch) < _HIDDEN_SHARE, MISSING)
            targets = classifier.ramps.cells.ramps(batch)
            losses = classifier.vlstm.losses(classifier.ramps(shown), targets, wanted)
            return {
                "classification": losses.classification.mean(),
                "reconstruction": _COMPRESSION_WEIGHT * losses.reconstruction.mean(),
                "KL": _COMPRESSION_WEIGHT * losses.divergence.mean(),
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

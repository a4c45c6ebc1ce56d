"""The VLSTM with its encoding and its calibration.

Its classes are normal, the attacks, and last the synthetic outliers, which stand for other attacks.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from wheeltap_edge.families.records.encoding import MISSING
from wheeltap_edge.families.records.spec import RecordField
from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.networks.vlstm import Vlstm
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.alarm import Alarm
from wheeltap_server.learn.records.config import RecordConfig
from wheeltap_server.learn.records.encoding import FieldEncoding
from wheeltap_server.learn.records.outliers import SyntheticOutliers
from wheeltap_server.learn.records.rows import in_chunks, schedule_for, vary_counts

STAGE = "learning the attacks"

_JUDGED_ROWS = 6000
_TEMPERATURES = torch.logspace(-0.15, 0.6, 16).tolist()


class Classifier(nn.Module):
    def __init__(self, encoding: FieldEncoding, classes: int, config: RecordConfig) -> None:
        """`classes` counts normal and the outliers."""
        super().__init__()
        self.encoding, self.config = encoding, config
        self.vlstm = Vlstm(encoding.width, len(encoding.log_gain), classes, config.shape)
        self.alarm = Alarm()
        self.temperature = nn.Buffer(torch.ones(()))
        self.prior = nn.Buffer(torch.zeros(classes))  # undoes balancing, for true probabilities
        self.budget_share = nn.Buffer(torch.zeros(()))  # the experts have the rest

    @classmethod
    def shaped_like(cls, weights: dict[str, Tensor], config: RecordConfig) -> Self:
        return cls(FieldEncoding.shaped_like(weights, config), len(weights["prior"]), config)

    def forward(self, values: Tensor) -> Tensor:
        """Calibrated logits."""
        logits: Tensor = self.vlstm(self.encoding(values))
        return (logits + self.prior) / self.temperature

    def odds(self, values: Tensor) -> Tensor:
        return odds_against_normal(in_chunks(self, values))

    def flags(self, values: Tensor) -> Tensor:
        flagged: Tensor = self.alarm(self.odds(values)) > 1
        return flagged

    @classmethod
    def trained(
        cls,
        values: Tensor,
        labels: Tensor,
        held: Tensor,
        fields: Sequence[RecordField],
        config: RecordConfig,
        progress: Progress,
    ) -> Self:
        judged = held.nonzero()[:: int(held.sum()) // _JUDGED_ROWS + 1, 0]
        unseen, truth = values[judged], labels[judged]
        values, labels = values[~held], labels[~held]
        sizes = labels.bincount()
        encoding = FieldEncoding.fit(values, fields, config, labels)
        classifier = cls(encoding, len(sizes) + 1, config).to(values.device)
        repeats = (sizes.max() / sizes).pow(config.balance).round().long()
        classifier.prior[:-1] = -repeats.log()
        classifier.prior[-1] = -config.outlier_discount
        values, labels = (part.repeat_interleave(repeats[labels], 0) for part in (values, labels))

        def held_out_losses() -> Tensor:
            logits = in_chunks(classifier, unseen)[:, :-1]
            return torch.stack([functional.cross_entropy(logits / t, truth) for t in _TEMPERATURES])

        def held_out() -> float:
            return float(held_out_losses().min())

        schedule = schedule_for(len(values), config.classifier_schedule)
        classifier._fit(values, labels, labels > 0, fields, schedule, progress, held_out)
        classifier.temperature.fill_(_TEMPERATURES[int(held_out_losses().argmin())])
        return classifier

    def distilled(
        self,
        values: Tensor,
        is_attack: Tensor,
        is_disputed: Tensor,
        taught: int,
        fields: Sequence[RecordField],
        progress: Progress,
    ) -> Self:
        """A copy that calls the disputed rows normal, and answers as this one does on the rest.

        `taught` is how many real rows these stand for.
        """
        chances = in_chunks(lambda rows: self.vlstm(self.encoding(rows)).softmax(1), values)
        chances[is_disputed] = 0
        chances[is_disputed, 0] = 1
        student = copy.deepcopy(self).to(values.device).requires_grad_(True)
        schedule = schedule_for(taught, self.config.distillation_schedule)
        student._fit(values, chances, is_attack, fields, schedule, progress)
        return student.requires_grad_(False)

    def _fit(
        self,
        values: Tensor,
        targets: Tensor,
        is_attack: Tensor,
        fields: Sequence[RecordField],
        schedule: Schedule,
        progress: Progress,
        held_out: Callable[[], float] | None = None,
    ) -> None:
        """`targets` has each row's class, or its probability of each class."""
        config, outliers = self.config, SyntheticOutliers(values, is_attack)
        counted = torch.tensor([field.counted for field in fields], device=values.device)
        certain = torch.eye(len(self.prior), device=values.device)
        outlying = certain[-1].expand(config.close_outliers + config.rough_outliers, -1)

        def loss(batch: Tensor, wanted: Tensor) -> dict[str, Tensor]:
            made_up = outliers.close(config.close_outliers), outliers.rough(config.rough_outliers)
            rows = vary_counts(torch.cat([batch, *made_up]), counted, config)
            chances = wanted if wanted.is_floating_point() else certain[wanted]
            return self._losses(rows, torch.cat([chances, outlying]))

        data = [values, targets]
        fit(self, loss, data, schedule, held_out=held_out, stage=STAGE, progress=progress)

    def _losses(self, rows: Tensor, chances: Tensor) -> dict[str, Tensor]:
        """The paper's three."""
        config = self.config
        shown = rows.masked_fill(torch.rand_like(rows) < config.classifier_masked_share, MISSING)
        done = self.vlstm.run(self.encoding(shown), self.encoding.ranks(rows))
        naming = functional.cross_entropy(done.logits, chances)
        alarming = functional.binary_cross_entropy_with_logits(
            odds_against_normal(done.logits), 1 - chances[:, 0]
        )
        return {
            "classification": naming + config.alarm_weight * alarming,
            "reconstruction": config.compression_weight * done.reconstruction.mean(),
            "KL": config.compression_weight * done.divergence.mean(),
        }


def odds_against_normal(logits: Tensor) -> Tensor:
    """ln(P(any other class) / P(normal))."""
    return logits[:, 1:].logsumexp(1) - logits[:, 0]

"""Generated rows that show whether an update spoils what a model of records knew."""

from collections.abc import Iterator

import torch

from wheeltap_server.learn.records.mixture import RecordMixture
from wheeltap_server.learn.validation import CAUGHT, FALSE_ALARMS, Probe

_NORMAL_ROWS = 2000  # of each regime
_MIXED_SHARE = 0.3  # of the fields of a generated fault, taken from another record
_MIXED_MARGIN = 0.1  # such records are only roughly faults, so more of them may be lost


def probes_of(mixture: RecordMixture) -> Iterator[Probe]:
    """Rows of each regime, the same with mixed-up fields, and rows of each attack."""
    parts = []
    for regime in mixture.sizes:
        experts = mixture.experts_of(regime)
        rows = torch.cat([expert.generate(_NORMAL_ROWS // len(experts) + 1) for expert in experts])
        yield Probe(regime, FALSE_ALARMS, rows, mixture.flagged(rows))
        others = rows[torch.randperm(len(rows))]
        parts.append(torch.where(torch.rand_like(rows) < _MIXED_SHARE, others, rows))
    rows = torch.cat(parts)
    yield Probe("records with mixed-up fields", CAUGHT, rows, mixture.flagged(rows), _MIXED_MARGIN)
    for name, rows in zip(mixture.spec.classes, mixture.generated_attacks(), strict=True):
        if len(rows):
            yield Probe(name, CAUGHT, rows, mixture.flagged(rows))

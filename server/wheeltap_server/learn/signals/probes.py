"""Generated rows that show whether an update spoils what a model of signals knew."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from wheeltap_edge.families.signals.outputs import CHANGE, RESIDUALS
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.mixture import SignalMixture
from wheeltap_server.learn.validation import CAUGHT, FALSE_ALARMS, Probe

_GENERATED_ROWS = 1000  # of each expert
_SMALLEST_FAULT, _LARGEST_FAULT = 2.0, 30.0  # times the offset that just alarms
_FAULT_MARGIN = 0.25  # a new regime rightly takes in some of the offsets around an old one


def probes_of(mixture: SignalMixture) -> Iterator[Probe]:
    """Rows of each regime, as they are and with one sensor off."""
    for regime in mixture.sizes:
        experts = mixture.experts_of(regime)
        healthy = torch.cat([expert.generate(_GENERATED_ROWS) for expert in experts])
        yield Probe(regime, FALSE_ALARMS, healthy, mixture.flagged(healthy))
        faulty = healthy + torch.cat([_offsets(expert) for expert in experts])
        # It may also claim one whole direction of one signal.
        margin = _FAULT_MARGIN + 1 / (2 * experts[0].signals)
        yield Probe(regime, CAUGHT, faulty, mixture.flagged(faulty), margin)


def _offsets(expert: Expert) -> Tensor:
    inverse_tolerance = expert.inverse_tolerance.reshape(len(RESIDUALS), -1)[:CHANGE].amax(0)
    chosen = torch.randint(expert.signals, (_GENERATED_ROWS, 1)) == torch.arange(expert.signals)
    signs = torch.randn(_GENERATED_ROWS, 1).sign()
    sizes = torch.from_numpy(
        np.geomspace(_SMALLEST_FAULT, _LARGEST_FAULT, _GENERATED_ROWS, dtype=np.float32)
    )
    return chosen * signs * sizes[:, None] * expert.scale / inverse_tolerance.clamp_min(1e-6)

"""The router, which picks the one profile that scores a record, so cost hardly grows with them.

It is all that the profiles share, and is trained anew at each update, by generative replay.
"""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from wheeltap_edge.families.records.spec import RecordField
from wheeltap_server.learn.fit import Schedule, fit
from wheeltap_server.learn.progress import Progress
from wheeltap_server.learn.records.inputs import Inputs
from wheeltap_server.learn.records.profile import Profile
from wheeltap_server.learn.records.rows import schedule_for
from wheeltap_server.learn.vae import perceptron

_HIDDEN = 64
_REPLAYED_ROWS = 8000  # of each profile, however many real rows it had
_SCHEDULE = Schedule(steps=1200, batch=256, rate=8e-3)


class Router(nn.Module):
    def __init__(self, inputs: Inputs, choices: int) -> None:
        super().__init__()
        self.inputs = inputs
        self.network = perceptron([inputs.width, _HIDDEN, choices])

    def forward(self, values: Tensor) -> Tensor:
        logits: Tensor = self.network(self.inputs(values))
        return logits

    @classmethod
    def trained(
        cls, profiles: Sequence[Profile], fields: Sequence[RecordField], progress: Progress
    ) -> Self:
        """The newest profile is replayed too, or the router would learn to tell real from drawn."""
        values = torch.cat([profile.generate(_REPLAYED_ROWS) for profile in profiles])
        choices = torch.arange(len(values), device=values.device) // _REPLAYED_ROWS
        router = cls(Inputs.fit(values, choices, fields, telling=0), len(profiles))
        router.to(values.device)
        fit(
            router,
            lambda rows, wanted: {"routing": functional.cross_entropy(router(rows), wanted)},
            [values, choices],
            schedule_for(len(values), _SCHEDULE),
            stage="replaying",
            progress=progress,
        )
        return router

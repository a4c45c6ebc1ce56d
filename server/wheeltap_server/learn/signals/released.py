"""Bringing the weights of the first release's models into today's experts.

Those watched three residuals over 1, 3 and 12 rows. They keep these limits, at the nearest scales.
"""

import msgspec
import torch

from wheeltap_edge.families.signals.outputs import CHANGE, LEVEL, RHYTHM
from wheeltap_proto.manifest import Manifest
from wheeltap_server.learn.checkpoint import Checkpoint
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.profile import CALM

_WINDOWS, _SATURDAY = torch.tensor([[3], [12]]), 5


def from_format_1(saved: Checkpoint, manifest: Manifest) -> None:
    config = SignalConfig(steps=(500, 2500))
    saved.config = msgspec.to_builtins(config)
    saved.regimes = [expert["regime"] for expert in manifest.spec["experts"]]
    saved.rename(_stored="experts", wander="drift")
    for index in range(len(saved.regimes)):
        prefix, expert = f"experts.{index}.", Expert(len(manifest.spec["names"]), config)
        paths = [path for path in saved.weights if path.startswith(prefix)]
        old = {path.removeprefix(prefix): saved.weights.pop(path) for path in paths}
        expert.load_state_dict(old, strict=False)
        expert.rhythm.usual.copy_(old["cycle"])
        expert.rhythm.spread[0], expert.rhythm.rest[_SATURDAY:] = 1, 1
        expert.linear.copy_(expert.to_offsets)

        of_rows = expert.inverse_limit[0, 0]
        inverse = torch.unflatten(expert.inverse_limit[0], 1, (-1, expert.signals))
        by_scale = old["sharpness"] * torch.cat(
            [torch.ones_like(old["gains"][:1]), old["gains"] * _WINDOWS]
        )
        inverse[: len(by_scale), : CHANGE + 1] = torch.unflatten(by_scale, 1, (CHANGE + 1, -1))
        # Its level was measured from the daily cycle, where there was one.
        daily, swing = expert.rhythm.signals, torch.maximum(expert.high, -expert.low)
        inverse[:, RHYTHM] = inverse[:, LEVEL] * daily
        inverse[:, LEVEL] /= 1 + inverse[:, LEVEL] * swing * daily
        expert.inverse_calm.copy_(inverse[0, :CHANGE].flatten() / (float(old["typical"]) or 1))
        expert.inverse_limit[1] = expert.inverse_limit[0]
        is_watched = of_rows > 0
        expert.reach[is_watched] = 1 / of_rows[is_watched]
        expert.inverse_size[is_watched] = CALM * of_rows[is_watched]
        expert.sound[1] = expert.reach[: expert.signals]
        saved.weights |= expert.state_dict(prefix=prefix)

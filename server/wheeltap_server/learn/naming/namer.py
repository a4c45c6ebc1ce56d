"""Teaching a namer from the memories of its examples, by generative replay alone."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from wheeltap_edge.families.signals.naming import calibrated
from wheeltap_edge.readings import Floats, Texts
from wheeltap_proto.model import Model
from wheeltap_proto.naming import Example, Naming
from wheeltap_server.learn.export import export
from wheeltap_server.learn.fit import seeded
from wheeltap_server.learn.naming.config import CONFIG
from wheeltap_server.learn.naming.memory import Memory, pack
from wheeltap_server.learn.naming.network import NamerNetwork, features_of
from wheeltap_server.learn.naming.residuals import limits_of
from wheeltap_server.learn.progress import Progress

# Those that calibration tries. Replay varies more than real faults do, and so would choose less.
_SHARPNESSES = np.geomspace(1.75, 3.5, 8).round(2).tolist()
_CONFUSED = 0.25  # of one fault's probability going to another


class Remembered(NamedTuple):
    example: Example
    memory: Memory


def with_namer(
    model: Model, known: Sequence[Remembered], progress: Progress, device: torch.device
) -> Model:
    """The model with just these examples. The same ones always give the same namer."""
    if not known:
        return dataclasses.replace(model.with_manifest(naming=None), namer=b"", memories=b"")
    examples, memories = zip(*known, strict=True)
    limits = torch.from_numpy(limits_of(model))
    with seeded(0):
        network, evidence, classes = _trained(memories, limits, progress, device)
        windows = torch.randn(8, CONFIG.window, limits[0].numel())
        graph = export(network, {"windows": windows}, ["chances"])
    truth = np.array([*(example.fault for example in examples), None])[classes]
    naming = _calibrated(Naming(examples=examples, window=CONFIG.window), evidence, truth)
    findings = *model.manifest.findings, *_confusions(naming, evidence, truth)
    named = model.with_manifest(naming=naming, findings=findings)
    return dataclasses.replace(named, namer=graph, memories=pack(memories))


def _trained(
    memories: Sequence[Memory], limits: Tensor, progress: Progress, device: torch.device
) -> tuple[NamerNetwork, Floats, list[int]]:
    """With its evidence on incidents that it has not seen, and the class of each."""
    residuals, signals = _to_read(memories, limits)
    columns = residuals[:, None] * limits.shape[2] + signals
    narrowed = [memory.only(residuals, signals) for memory in memories]
    limits = limits.flatten(1)[:, columns]

    def replayed(incidents: int, windows: int) -> list[Tensor]:
        return [features_of(each.replay(incidents, windows, limits)) for each in narrowed]

    network, (fewest, in_all, most) = NamerNetwork(columns, len(memories)), CONFIG.windows
    network.learn(replayed(min(max(fewest, in_all // len(memories)), most), 1), progress, device)
    held_out = replayed(CONFIG.incidents // len(memories), CONFIG.incident_windows)
    features, classes = network.with_outliers(held_out)
    chances = network.chances(features.flatten(0, 1)).reshape(*features.shape[:2], -1)
    return network, chances.mean(1).double().numpy(), classes.tolist()


def _to_read(memories: Sequence[Memory], limits: Tensor) -> tuple[Tensor, Tensor]:
    """The kinds of residual that every example has, and the signals that matter most in any."""
    shared = min(limits.shape[1], *(len(memory.limits) for memory in memories))
    residuals = limits[:, :shared].isfinite().any(2).any(0).nonzero()[:, 0]
    sizes = torch.stack([memory.sizes[residuals].amax(0) for memory in memories])
    places = sizes.argsort(1, descending=True).argsort(1).amin(0)
    return residuals, places.argsort(stable=True)[: CONFIG.most_signals].sort().values


def _calibrated(naming: Naming, evidence: Floats, truth: Texts) -> Naming:
    """With the sharpness that gives the lowest Brier score."""
    is_right = truth[:, None] == np.array(naming.faults)
    return min(
        (replace(naming, sharpness=sharpness) for sharpness in _SHARPNESSES),
        key=lambda each: float(np.square(calibrated(each, evidence, each.window) - is_right).sum()),
    )


def _confusions(naming: Naming, evidence: Floats, truth: Texts) -> Iterator[str]:
    chances, faults = calibrated(naming, evidence, naming.window), naming.faults
    taken_for = np.array([chances[truth == fault].mean(0) for fault in faults])
    for one, other in np.argwhere(np.triu(np.maximum(taken_for, taken_for.T), 1) > _CONFUSED):
        yield (
            f"{faults[one]!r} and {faults[other]!r} look alike in these signals, so either may "
            "get the other's name, or none. If they are one fault, give them one name."
        )

"""The stage that a model's manifest puts in front of its family, if it has one."""

from typing import cast

import msgspec

from wheeltap_edge.blocks.cycle_detector import CycleDetector
from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.blocks.waveform_detector import WaveformDetector
from wheeltap_edge.blocks.waveform_spec import WaveformSpec
from wheeltap_edge.families.detector import Detector
from wheeltap_edge.families.signals.detector import SignalDetector
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest
from wheeltap_proto.model import Model

PIPELINE = 3  # that an agent needs, to run a model with a stage

Stage = CycleSpec | WaveformSpec


def stage_of(manifest: Manifest) -> Stage | None:
    try:
        return cast(Stage, msgspec.convert(manifest.blocks, Stage)) if manifest.blocks else None
    except msgspec.ValidationError as error:
        raise WheeltapError(
            f"the model's manifest is damaged ({error}): copy it again, or train a new one"
        ) from error


def open_stage(
    stage: Stage, inner: SignalDetector, model: Model, asset: AssetConfig, *, explain: bool
) -> Detector:
    """`inner` judges the features."""
    if isinstance(stage, WaveformSpec):
        return WaveformDetector(stage, inner, model, asset)
    return CycleDetector(stage, inner, model, asset, explain=explain)


def with_stage(model: Model, stage: Stage) -> Model:
    pipeline = max(PIPELINE, model.manifest.pipeline)
    return model.with_manifest(blocks=msgspec.to_builtins(stage), pipeline=pipeline)


def without_stage(model: Model) -> Model:
    """The model of the features."""
    return model.with_manifest(blocks={}) if model.manifest.blocks else model

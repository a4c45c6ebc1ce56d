"""The families, by the name that a manifest stores."""

from wheeltap_edge.blocks.stages import open_stage, stage_of
from wheeltap_edge.families.detector import Detector
from wheeltap_edge.families.family import Family, Schema
from wheeltap_edge.families.signals.detector import SignalDetector
from wheeltap_edge.readings import Readings
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import PIPELINE, Manifest
from wheeltap_proto.model import Model
from wheeltap_proto.registry import Registry

FAMILIES = Registry[Family](
    "families",
    {
        "signals": "wheeltap_edge.families.signals.detector:FAMILY",
        "records": "wheeltap_edge.families.records.detector:FAMILY",
    },
)


def schema_of(manifest: Manifest) -> Schema:
    return (stage_of(manifest) or FAMILIES[manifest.kind].spec.of(manifest)).schema


def takes(kind: str, readings: Readings) -> bool:
    return isinstance(readings, FAMILIES[kind].readings)


def usual_kind(readings: Readings) -> str:
    """The family that learns from such readings, unless the user names another."""
    return next(kind for kind in FAMILIES if takes(kind, readings))


def open_detector(model: Model, asset: AssetConfig, *, explain: bool = False) -> Detector:
    """With `explain`, scores come with observed and expected values, where a family has them."""
    if model.manifest.pipeline > PIPELINE:
        raise WheeltapError(
            f"the model needs feature pipeline {model.manifest.pipeline}, and this release runs "
            f"up to {PIPELINE}: upgrade wheeltap here"
        )
    if stage := stage_of(model.manifest):
        inner = SignalDetector(model, asset, explain=explain)
        return open_stage(stage, inner, model, asset, explain=explain)
    return FAMILIES[model.manifest.kind].detector(model, asset, explain=explain)

"""From a model to the detector that runs it."""

from wheeltap_edge.detect.detector import Detector
from wheeltap_edge.detect.record_detector import RecordDetector
from wheeltap_edge.detect.signal_detector import SignalDetector
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import PIPELINE
from wheeltap_proto.model import Model


def open_detector(model: Model, asset: AssetConfig, *, explain: bool = False) -> Detector:
    """With `explain`, the scores of signals come with their observed and expected values."""
    if model.manifest.pipeline > PIPELINE:
        raise WheeltapError(
            f"the model needs feature pipeline {model.manifest.pipeline}, and this release runs "
            f"up to {PIPELINE}: upgrade wheeltap here"
        )
    if model.manifest.kind == "records":
        return RecordDetector(model, asset)
    return SignalDetector(model, asset, explain=explain)

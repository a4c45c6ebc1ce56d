"""Trying a model on made-up readings, before it takes the place of one that works."""

import numpy as np

from wheeltap_edge.detect.loading import open_detector
from wheeltap_edge.readings import Readings, Records, Samples
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.record_spec import RecordSpec
from wheeltap_proto.signal_spec import SignalSpec

_SAMPLES = 512  # enough to fill a window, so that the graph runs
_RECORDS = 3

_passed: set[str] = set()  # versions; hundreds of assets may share one


def try_model(model: Model, asset: AssetConfig) -> None:
    """A graph can load and yet fail to run, or not fit its manifest."""
    if model.version in _passed:
        return
    try:
        detector = open_detector(model, asset)
        detector.feed(_made_up(model.manifest.spec))
        detector.finish()
    except WheeltapError:
        raise
    except Exception as error:  # a misfit shows in onnxruntime or in numpy, as many kinds of error
        raise WheeltapError(
            f"the model failed its trial run ({' '.join(str(error).split())}): train a new one"
        ) from error
    _passed.add(model.version)


def _made_up(spec: SignalSpec | RecordSpec) -> Readings:
    if isinstance(spec, SignalSpec):
        # They vary, or they would be set aside as stuck.
        values = 1 + np.sin(np.arange(_SAMPLES * len(spec.names))).reshape(_SAMPLES, -1)
        return Samples(spec.names, np.arange(_SAMPLES) * spec.grid.period, values)
    fields = [field for field in spec.fields if not field.counted]
    return Records(
        _RECORDS,
        np.arange(_RECORDS),
        {field.name: np.ones(_RECORDS) for field in fields if field.categories is None},
        {field.name: np.full(_RECORDS, "trial", object) for field in fields if field.categories},
    )

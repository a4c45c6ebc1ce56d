"""Trying a model on made-up readings, before it takes the place of one that works."""

import numpy as np

from wheeltap_edge.blocks.stages import without_stage
from wheeltap_edge.families.registry import FAMILIES, open_detector, schema_of
from wheeltap_edge.readings import Readings, Records, Samples
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest
from wheeltap_proto.model import Model
from wheeltap_proto.times import SECOND

_ROWS = 512  # enough to fill a window, so that the graph runs
_FIRST_ROWS = 4  # which do for most models; such odd rows are dear to explain

_passed: set[str] = set()  # versions; hundreds of assets may share one


def try_model(model: Model, asset: AssetConfig) -> None:
    """A graph can load and yet fail to run, or not fit its manifest."""
    if model.version in _passed:
        return
    try:
        for each in {model, without_stage(model)}:  # made-up readings may fill no block
            detector, readings = open_detector(each, asset), _made_up(each.manifest)
            first = detector.feed(readings.take(slice(_FIRST_ROWS))).scores
            if not first or np.isnan(first.score).all():
                detector.feed(readings.take(slice(_FIRST_ROWS, None)))
            detector.finish()
    except WheeltapError:
        raise
    except Exception as error:  # a misfit shows in onnxruntime or in numpy, as many kinds of error
        raise WheeltapError(
            f"the model failed its trial run ({' '.join(str(error).split())}): train a new one"
        ) from error
    _passed.add(model.version)


def _made_up(manifest: Manifest) -> Readings:
    schema = schema_of(manifest)
    times = np.arange(_ROWS) * (schema.grid.period if schema.grid else SECOND)
    # They vary, or they would be set aside as stuck.
    values = 1 + np.sin(np.arange(_ROWS * len(schema.names))).reshape(_ROWS, -1)
    if FAMILIES[manifest.kind].readings is Samples:
        return Samples(schema.names, times, values)
    numbers = {n: v for n, v in zip(schema.names, values.T, strict=True) if n not in schema.texts}
    return Records(_ROWS, times, numbers, dict.fromkeys(schema.texts, np.full(_ROWS, "a", object)))

"""Train, extend and score wheeltap's models on pandas or Polars data frames.

A frame is read as the same table in a file would be, and the models are the same files that the
command line and the agents use.
"""

from wheeltap._models import Model, Scored, forget, learn, load, name, score, train, tune
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.incident import Incident
from wheeltap_proto.systems import refuse_windows
from wheeltap_proto.training import TrainOptions
from wheeltap_server.tables.options import TableOptions

refuse_windows()

__all__ = [
    "Incident",
    "Model",
    "Scored",
    "TableOptions",
    "TrainOptions",
    "UpdateRefusedError",
    "WheeltapError",
    "forget",
    "learn",
    "load",
    "name",
    "score",
    "train",
    "tune",
]

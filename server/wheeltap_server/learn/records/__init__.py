"""Models of records, such as network flows: a VLSTM for named attacks, profiles for the rest."""

from wheeltap_server.learn.records.training import train
from wheeltap_server.learn.records.updating import forget, learn

__all__ = ["forget", "learn", "train"]

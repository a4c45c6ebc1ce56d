"""Where all the assets of an agent send what they find."""

from dataclasses import dataclass, field

from wheeltap_edge.sinks.sink import Sink


@dataclass(frozen=True)
class Outputs:
    sinks: list[Sink] = field(default_factory=list)
    all_scores: bool = False  # for every asset, whatever its own configuration says
    has_server: bool = False  # which will train a model for an asset that has none

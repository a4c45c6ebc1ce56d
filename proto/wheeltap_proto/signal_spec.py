"""What an agent needs, besides the graph, to score signals."""

from msgspec import Struct

from wheeltap_proto.grid import Grid


class SignalSpec(Struct, frozen=True, kw_only=True, tag="signals", tag_field="kind"):
    names: tuple[str, ...]
    grid: Grid

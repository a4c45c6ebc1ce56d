"""What an agent needs, besides the graph, to score records."""

from msgspec import Struct


class RecordSpec(Struct, frozen=True, kw_only=True, tag="records", tag_field="kind"):
    names: tuple[str, ...]

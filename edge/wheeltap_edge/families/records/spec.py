"""What an agent needs, besides the graph, to score records."""

from msgspec import Struct

from wheeltap_edge.families.family import Schema, Spec


class RecordField(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One column of the graph's input."""

    name: str
    categories: tuple[str, ...] | None = None  # None for a number; updates only ever append
    typical: float | str | None = None  # the median or commonest value of normal rows
    optional: bool = False  # training rows often lacked it
    counted: bool = False  # a count of recent connections, not read from the record


class Endpoints(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The fields that say who talked to whom, where the records have them."""

    source: str | None = None
    destination: str | None = None
    port: str | None = None


class RecordSpec(Spec, frozen=True, kw_only=True):
    fields: tuple[RecordField, ...]
    endpoints: Endpoints = Endpoints()
    classes: tuple[str, ...] = ()  # the attacks that the classifier can name
    silence: int | None = None  # microseconds without a record before that is an incident

    @property
    def names(self) -> tuple[str, ...]:
        """The fields that are read from a record."""
        return tuple(field.name for field in self.fields if not field.counted)

    @property
    def schema(self) -> Schema:
        return Schema(
            names=self.names,
            optional=tuple(field.name for field in self.fields if field.optional),
            texts=tuple(field.name for field in self.fields if field.categories is not None),
            source=self.endpoints.source,
            classes=self.classes,
        )

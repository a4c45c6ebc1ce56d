"""What an agent needs, besides the graph, to score records."""

from msgspec import Struct, field

from wheeltap_edge.families.family import Schema, Spec
from wheeltap_proto.times import MINUTE


class RecordDetection(Struct, frozen=True, kw_only=True):
    """How flagged records become incidents. A model stores every value, and keeps it for life."""

    # A flagged record is named if the known attacks together have these odds against normal,
    over_normal: float = 0.5
    over_none: float = 0.2  # and against none of them: low, as one field may mark a rare class

    opening_level: float = 20.0  # of evidence: a burst reaches it, and stray false alarms do not
    half_life: int = 5 * MINUTE  # of evidence, so that a beacon once a minute still adds up
    drain: float = 0.2  # for each unflagged record: ten times what 2% of false alarms add
    most_for_unknown: float = 4.0  # of one record, since every network has harmless one-offs
    still_high: float = 0.75  # of the opening level, so that strays keep no incident open
    quiet: int = 5 * MINUTE  # of low evidence end an incident; an attack's pauses are shorter
    amid: int = 100  # odd records beside a named attack's are part of it; more are a new one
    crowd: int = 3  # with this many incidents open, one record opens no other: it may be spoofed
    scattered_share: float = 0.2  # counts against all sources: little, so its own opens first

    rows_to_miss: int = 20  # on end, before a field counts as gone, and not just left out
    rows_to_fit: int = 200  # enough to tell a misfit from chance
    misfit_share: float = 0.25  # of them flagged, which is far above any false-alarm budget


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
    detection: RecordDetection = field(default_factory=RecordDetection)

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
            silence=self.silence or Schema.silence,
            source=self.endpoints.source,
            classes=self.classes,
        )

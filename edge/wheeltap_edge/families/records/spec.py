"""What an agent needs, besides the graph, to score records."""

from msgspec import Struct, field

from wheeltap_edge.families.family import Schema, Spec
from wheeltap_edge.families.records.baseline import Baseline
from wheeltap_proto.times import HOUR, MINUTE


class RecordDetection(Struct, frozen=True, kw_only=True):
    """How records become incidents. A model stores every value, and keeps it for life."""

    # A flagged record is named if the known attacks together have these odds against normal,
    over_normal: float = 0.5
    over_none: float = 0.2  # and against none of them: low, as one field may mark a rare class

    # Evidence from the networks' scores
    opening_level: float = 20.0  # a run of flags reaches it, and stray false alarms do not
    drain: float = 0.2  # for each unflagged record: ten times what 2% of false alarms add
    most_for_unknown: float = 4.0  # of one record, since every network has harmless one-offs
    still_high: float = 0.75  # of the opening level, so that strays keep no incident open
    scattered_share: float = 0.2  # counts against the target: little, so a source's opens first
    long_half_life: int = 2 * HOUR  # so that a flow every half hour still adds up
    half_life: int = 5 * MINUTE  # without a baseline, where a rare conversation is always odd
    extreme: float = 30.0  # a score at which one flow is enough; thrice what browsing reaches
    plainly_odd: float = 3.0  # enough for one flow on a service that the site never used

    # Limits, beside what the baseline holds for each conversation
    large: float = 1e6  # bytes in a flow, below which size alone is no news
    large_upload: float = 5e7  # the same for a host that browses, where attachments are routine
    size_factor: float = 10.0  # times the conversation's largest flow, as sizes have heavy tails
    long_flow: int = 10 * MINUTE  # a connection that stays open so long may stay open for weeks
    flood_factor: int = 5  # times its busiest minute,
    flood_slack: int = 100  # and this many more, for one that was seen only in passing
    span_to_know_hosts: int = 6 * HOUR  # in which even an idle host has announced itself

    # Naming and grouping
    scan_probes: int = 8  # failed conversations; a client with stale settings tries fewer
    scan_requests: int = 16  # new kinds of request or units in one conversation
    beacon_gaps: int = 3  # on end, each like the one before
    beacon_jitter: float = 0.25  # of a gap, since implants vary theirs
    crowd: int = 3  # sources with an incident each on one target; more may be spoofed
    burst: int = 20  # rows, from which an incident's own pace says when it is over:
    quiet_gaps: int = 100  # after this many of its usual gaps, within these bounds
    quiet: int = 5 * MINUTE
    long_quiet: int = 2 * HOUR  # longer than the hour that slow scans and beacons like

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
    fields: tuple[RecordField, ...]  # none where there were too few flows to train networks on
    endpoints: Endpoints = Endpoints()
    classes: tuple[str, ...] = ()  # the attacks that the classifier can name
    silence: int | None = None  # microseconds without a record before that is an incident
    detection: RecordDetection = field(default_factory=RecordDetection)
    # By regime, where the records have addresses and times:
    baselines: dict[str, Baseline] = field(default_factory=dict)

    @property
    def baseline(self) -> Baseline | None:
        return Baseline.merged([*self.baselines.values()]) if self.baselines else None

    @property
    def names(self) -> tuple[str, ...]:
        """The fields that are read from a record."""
        return tuple(field.name for field in self.fields if not field.counted)

    @property
    def schema(self) -> Schema:
        ends = self.endpoints
        shown = ends.source, ends.destination, ends.port, "uid", "request"
        return Schema(
            names=self.names,
            optional=tuple(field.name for field in self.fields if field.optional),
            texts=tuple(field.name for field in self.fields if field.categories is not None),
            silence=self.silence or Schema.silence,
            source=self.endpoints.source,
            classes=self.classes,
            identifiers=tuple(filter(None, shown)) if ends.source else (),
        )

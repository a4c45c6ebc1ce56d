"""An incident, as MQTT subscribers, the server and the command line all see it."""

import hashlib
from datetime import datetime
from typing import Literal, cast

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import force_setattr

from wheeltap_proto.naming import EarlierCase
from wheeltap_proto.traffic import Traffic

IncidentKind = Literal["process", "traffic", "data"]
IncidentState = Literal["open", "closed"]
Severity = Literal["low", "medium", "high"]  # low is for review, and is worth nobody's night
Trend = Literal["worsening", "steady"]

SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high")
GROSS_SCORE = 5.0  # times the alarm threshold, which no drift or noise reaches


class Evidence(Struct, frozen=True):
    """A signal or field behind an incident, in the user's units."""

    name: str
    observed: float | str | None
    expected: float | str | None
    share: float | None = None  # of the score, from 0 to 1
    limit: float | UnsetType = UNSET  # the user's, if the signal has passed it
    # With "noise", the values are the signal's typical steps from one row to the next.
    aspect: Literal["noise"] | UnsetType = UNSET


class Forecast(Struct, frozen=True, kw_only=True):
    """When a signal will pass a limit that the user has set, if it goes on as it has."""

    signal: str
    limit: float
    made: datetime
    earliest: datetime
    latest: datetime | None  # none if it may also level off before that


class Overlay(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A cycle or a spectrum over the band of normal ones, at evenly spaced points."""

    name: str
    unit: str | None = None
    axis: str  # what the points lie along
    first: float  # the places of the first point and the last
    last: float
    is_log: bool = False  # whether they are evenly spaced in the logarithm
    observed: tuple[float | None, ...]
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]
    span: tuple[float, float] | None = None  # where the fault is
    marks: tuple[tuple[float, str], ...] = ()  # places that have a name


class Incident(Struct, frozen=True, kw_only=True):
    """One report of a stretch of trouble. A higher revision replaces a lower one of the same id."""

    id: str
    revision: int
    asset: str
    state: IncidentState
    kind: IncidentKind
    severity: Severity = cast(Severity, "")  # if not given, as by the first release, see below
    start: datetime
    end: datetime | None = None
    peak_score: float | None = None
    class_: str | None = field(default=None, name="class")
    probability: float | UnsetType = UNSET  # of the class, where that is a taught fault,
    earlier_case: EarlierCase | UnsetType = UNSET  # and the example of it that this is most like
    model: str | None = None
    regime: str | None = None
    summary: str = ""
    signals: tuple[Evidence, ...] = ()
    trend: Trend | UnsetType = UNSET  # of an open process incident, once that shows
    forecast: Forecast | UnsetType = UNSET
    traffic: Traffic | None = None
    overlay: Overlay | UnsetType = UNSET

    def __post_init__(self) -> None:
        """It is medium unless its detector says otherwise. A gross process fault is always high."""
        is_gross = self.kind == "process" and (self.peak_score or 0) >= GROSS_SCORE
        force_setattr(self, "severity", "high" if is_gross else self.severity or "medium")


def gravity(incident: Incident) -> tuple[int, float]:
    """To sort by. An incident without a score, such as a blind asset, leads its severity."""
    return SEVERITIES.index(incident.severity), incident.peak_score or float("inf")


def incident_id(asset: str, kind: IncidentKind, start: int, key: str = "") -> str:
    """The same trouble gets the same id, however often it is detected or delivered."""
    return hashlib.sha256(repr((asset, kind, int(start), key)).encode()).hexdigest()[:16]

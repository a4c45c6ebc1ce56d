"""An incident, as MQTT subscribers, the server and the command line all see it."""

import hashlib
from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from wheeltap_proto.traffic import Traffic

IncidentKind = Literal["process", "traffic", "data"]
IncidentState = Literal["open", "closed"]


class Evidence(Struct, frozen=True):
    """A signal or field behind an incident, in the user's units."""

    name: str
    observed: float | str | None
    expected: float | str | None
    share: float | None = None  # of the score, from 0 to 1


class Incident(Struct, frozen=True, kw_only=True):
    """One report of a stretch of trouble. A higher revision replaces a lower one of the same id."""

    id: str
    revision: int
    asset: str
    state: IncidentState
    kind: IncidentKind
    start: datetime
    end: datetime | None = None
    peak_score: float | None = None
    class_: str | None = field(default=None, name="class")
    model: str | None = None
    regime: str | None = None
    summary: str = ""
    signals: tuple[Evidence, ...] = ()
    traffic: Traffic | None = None


def incident_id(asset: str, kind: IncidentKind, start: int, key: str = "") -> str:
    """The same trouble gets the same id, however often it is detected or delivered."""
    return hashlib.sha256(repr((asset, kind, int(start), key)).encode()).hexdigest()[:16]

"""Taking in the incidents that agents report."""

import asyncio
import hashlib
import re
from collections.abc import Sequence
from datetime import timedelta

import msgspec
from msgspec.structs import replace

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import wall_time
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.vetting import decoded, note_refused

MAX_INCIDENT_BYTES = 16 << 10  # as stored; with --incidents-per-agent it bounds an agent's disk
MAX_BATCH = 1000

_ID = re.compile(r"[0-9a-f]{16}")
_ABRIDGED_CHARACTERS = 400


class IncidentIntake:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._unstored: list[tuple[str, Incident]] = []
        self._storing: asyncio.Task[None] | None = None

    async def take(self, agent: str, contents: Sequence[bytes]) -> None:
        """Return once they are on disk. All agents' reports of one moment share one commit."""
        if len(contents) > MAX_BATCH:
            raise WheeltapError(f"the agent sent over {MAX_BATCH} incidents at once")
        incidents = [each for content in contents if (each := self._vetted(agent, content))]
        note_refused(self._fleet.links, agent, len(contents) - len(incidents))
        self._unstored += [(agent, incident) for incident in incidents]
        self._storing = self._storing or asyncio.create_task(self._store())
        await asyncio.shield(self._storing)

    def _vetted(self, agent: str, content: bytes) -> Incident | None:
        incident = decoded(content, Incident)
        if not (incident and _is_sound(incident)):
            return None
        if not self._fleet.assets.was_ever_on(incident.asset, agent):
            return None
        is_small = len(msgspec.json.encode(incident)) <= MAX_INCIDENT_BYTES
        return incident if is_small else _abridged(incident)

    async def _store(self) -> None:
        await asyncio.sleep(0)  # lets the reports that have already arrived join in
        unstored, self._unstored, self._storing = self._unstored, [], None
        now = wall_time()
        with self._fleet.store.transaction():
            for agent, incident in unstored:
                asset = self._fleet.assets.records.get(incident.asset)
                quiet_until = asset.maintenance_until(now) if asset else None
                self._fleet.incidents.record(agent, self._kept_apart(agent, incident), quiet_until)

    def _kept_apart(self, agent: str, incident: Incident) -> Incident:
        """Ids can be foreseen, so one agent could else change or hide another's incident."""
        taken = "SELECT 1 FROM incidents WHERE id = ? AND (agent, asset) != (?, ?)"
        while self._fleet.store.execute(taken, incident.id, agent, incident.asset).fetchone():
            digest = hashlib.sha256(repr((incident.id, agent, incident.asset)).encode())
            incident = replace(incident, id=digest.hexdigest()[: len(incident.id)])
        return incident


def end_forgotten_incidents(fleet: Fleet, agent: str) -> None:
    """An agent that holds no model, such as a replaced gateway, knows of no open incident."""
    with fleet.store.transaction():
        for asset in fleet.assets.of_agent(agent):
            if asset.live:
                fleet.incidents.close_all(asset.name, agent, "its agent began afresh")


def _is_sound(incident: Incident) -> bool:
    times = incident.start, incident.end or incident.start
    is_in_utc = all(time.utcoffset() == timedelta(0) for time in times)
    return bool(_ID.fullmatch(incident.id)) and 0 <= incident.revision < 2**31 and is_in_utc


def _abridged(incident: Incident) -> Incident:
    """Odd input can make a sound agent's report huge, and the alarm must still arrive."""
    texts = {
        name: text[:_ABRIDGED_CHARACTERS]
        for name in ("class_", "model", "regime")
        if (text := getattr(incident, name))
    }
    summary = f"{incident.summary[:_ABRIDGED_CHARACTERS]} (its evidence was too large to keep)"
    return replace(incident, summary=summary, signals=(), traffic=None, **texts)

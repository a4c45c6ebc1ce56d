"""Taking in the incidents that agents report."""

import asyncio
import hashlib
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta

import msgspec
from msgspec.structs import replace

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import wall_time
from wheeltap_server.fleet.agents.links import decoded
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.housekeeping import SILENT_AGENT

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
        incidents = [each for content in contents if (each := self._validated(agent, content))]
        self._fleet.links.note_refused(agent, len(contents) - len(incidents))
        self._unstored += [(agent, incident) for incident in incidents]
        self._storing = self._storing or asyncio.create_task(self._store())
        await asyncio.shield(self._storing)

    def close_others(self, agent: str, asset_by_id: Mapping[str, str]) -> None:
        """Close the agent's incidents but for these, which are all that it has open."""
        fleet = self._fleet
        known = {self._stored_id(agent, asset, id_) for id_, asset in asset_by_id.items()}
        with fleet.store.transaction():
            for asset in fleet.assets.ever_on(agent):
                for incident in fleet.incidents.open_on(asset, agent):
                    if incident.id not in known and incident.class_ != SILENT_AGENT:
                        fleet.incidents.close(incident, "its agent no longer has it open")

    def _validated(self, agent: str, content: bytes) -> Incident | None:
        incident = decoded(content, Incident)
        if not (incident and _is_sound(incident)):
            return None
        if incident.asset not in self._fleet.assets.ever_on(agent):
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
                id_ = self._stored_id(agent, incident.asset, incident.id)
                self._fleet.incidents.record(agent, replace(incident, id=id_), quiet_until)

    def _stored_id(self, agent: str, asset: str, id_: str) -> str:
        """Ids can be foreseen, so one that another agent or asset has is replaced by a new one."""
        while self._fleet.incidents.is_anothers(id_, agent, asset):
            id_ = hashlib.sha256(repr((id_, agent, asset)).encode()).hexdigest()[: len(id_)]
        return id_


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

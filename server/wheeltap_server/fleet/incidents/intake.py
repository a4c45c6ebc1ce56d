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
from wheeltap_server.fleet.assets.registry import NO_ASSET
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

    def reconcile(self, agent: str, asset_by_id: Mapping[str, str]) -> None:
        """These are all that the agent has open, whatever is stored here."""
        fleet = self._fleet
        known = {self._stored_id(agent, asset, id_) for id_, asset in asset_by_id.items()}
        with fleet.store.transaction():
            for id_ in known:
                fleet.incidents.reopen(id_)
            for asset in fleet.assets.ever_on(agent):
                for incident in fleet.incidents.open_on(asset, agent):
                    if incident.id not in known and incident.class_ != SILENT_AGENT:
                        fleet.incidents.close(incident.id, "its agent no longer has it open")

    def _validated(self, agent: str, content: bytes) -> Incident | None:
        incident = decoded(content, Incident)
        if not (incident and _is_sound(incident)):
            return None
        if not self._may_report(agent, incident.asset):
            return None
        is_small = len(msgspec.json.encode(incident)) <= MAX_INCIDENT_BYTES
        return incident if is_small else _abridged(incident)

    def _may_report(self, agent: str, asset: str) -> bool:
        fleet, link = self._fleet, self._fleet.links.open.get(agent)
        if asset in fleet.assets.ever_on(agent):
            return True
        # It may have assets that this server has forgotten, and their incidents must not be lost.
        is_doubted = fleet.agents.records[agent].is_restored
        return bool(link and link.is_held and (is_doubted or asset not in fleet.assets.records))

    async def _store(self) -> None:
        await asyncio.sleep(0)  # lets the reports that have already arrived join in
        unstored, self._unstored, self._storing = self._unstored, [], None
        now = wall_time()
        with self._fleet.store.transaction():
            for agent, incident in unstored:
                asset = self._fleet.assets.records.get(incident.asset)
                quiet_until = asset.maintenance_until(now) if asset else None
                id_ = self._stored_id(agent, incident.asset, incident.id)
                report, identity = replace(incident, id=id_), asset.identity if asset else NO_ASSET
                if not self._fleet.incidents.record(agent, report, quiet_until, identity):
                    self._fleet.links.note_refused(agent)

    def _stored_id(self, agent: str, asset: str, id_: str) -> str:
        """Ids can be foreseen, so one that another agent or asset has is replaced by a new one."""
        while (owner := self._fleet.incidents.owner_of(id_)) and owner[:2] != (agent, asset):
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
    return replace(
        incident,
        summary=summary,
        signals=(),
        traffic=None,
        overlay=msgspec.UNSET,
        earlier_case=msgspec.UNSET,
        **texts,
    )

"""Taking in what agents report: their health and their incidents."""

import asyncio
import logging
import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from wheeltap_proto.assets import MAX_ASSETS
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.health import AgentHealth, AssetState
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import SECOND, parse_duration, wall_time
from wheeltap_server.fleet.assets import AssetRecord
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.jobs.ledger import Plan
from wheeltap_server.fleet.links import EARLIEST, LATEST

MAX_INCIDENT_BYTES = 64 << 10

_ID = re.compile(r"[0-9a-f]{16}")
_decode_incident = msgspec.json.Decoder(Incident).decode
_decode_health = msgspec.json.Decoder(AgentHealth).decode

log = logging.getLogger(__name__)


class Reports:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._unstored: list[tuple[str, Incident]] = []
        self._storing: asyncio.Task[None] | None = None

    def take_health(self, agent: str, content: bytes) -> None:
        health = _decode_health(content)
        self._fleet.links.health[agent] = replace(health, assets=())
        for state in health.assets[:MAX_ASSETS]:
            if state.member_of and state.asset not in self._fleet.assets.records:
                self._adopt(agent, *state.member_of)
            asset = self._fleet.assets.records.get(state.asset)
            if asset and asset.agent == agent:
                self._fleet.links.states[asset.name] = state
                self._train_if_baseline_is_full(asset, state)

    async def take_incidents(self, agent: str, contents: Sequence[bytes]) -> None:
        """Return once they are on disk. All agents' reports of one moment share one commit."""
        incidents = [each for content in contents if (each := self._vetted(agent, content))]
        if refused := len(contents) - len(incidents):
            self._fleet.links.refused[agent] += refused
            log.warning(
                "refused %d reports from %s: malformed, or not of its assets", refused, agent
            )
        self._unstored += [(agent, incident) for incident in incidents]
        self._storing = self._storing or asyncio.create_task(self._store())
        await asyncio.shield(self._storing)

    async def _store(self) -> None:
        await asyncio.sleep(0)  # lets the reports that have already arrived join in
        unstored, self._unstored, self._storing = self._unstored, [], None
        now = wall_time()
        with self._fleet.store.transaction():
            for agent, incident in unstored:
                asset = self._fleet.assets.records.get(incident.asset)
                quiet_until = asset.maintenance_until(now) if asset else None
                self._fleet.incidents.record(agent, incident, quiet_until)

    def _vetted(self, agent: str, content: bytes) -> Incident | None:
        if len(content) > MAX_INCIDENT_BYTES:
            return None
        try:
            incident = _decode_incident(content)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
        is_own = self._fleet.assets.was_ever_on(incident.asset, agent)
        is_sound = _ID.fullmatch(incident.id) and 0 <= incident.revision < 2**31
        return incident if is_own and is_sound else None

    def _adopt(self, agent: str, pattern_name: str, level: str) -> None:
        """Make an asset of what a pattern found. It shares the pattern's model, if it has one."""
        fleet = self._fleet
        pattern = fleet.assets.records.get(pattern_name)
        if not (pattern and pattern.agent == agent and pattern.config.is_pattern):
            return
        config = pattern.config.member(level)
        if config.name in fleet.assets.records or fleet.assets.count_on(agent) >= MAX_ASSETS:
            return
        try:
            config.check()
        except WheeltapError:
            return
        with fleet.store.transaction():
            member = replace(pattern, config=config, earlier=())
            if pattern.live is None and not fleet.jobs.is_busy_with(pattern.lineage):
                member = replace(member, lineage=fleet.lineages.create(), awaits_baseline=True)
            fleet.assets.save(member)
            fleet.audit.note(f"agent {agent}", "found-asset", f"{config.name}, by {pattern.name}")

    def _train_if_baseline_is_full(self, asset: AssetRecord, state: AssetState) -> None:
        if asset.awaits_baseline and state.collected_seconds * SECOND >= max(
            1, parse_duration(asset.config.baseline)
        ):
            with self._fleet.store.transaction():
                self._fleet.assets.save(replace(asset, awaits_baseline=False))
                self._fleet.jobs.add(
                    asset, Plan(action="train", span=(EARLIEST, LATEST)), "baseline"
                )

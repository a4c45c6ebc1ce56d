"""What the server does by the clock: noticing silent agents, and deleting what is past keeping."""

import asyncio
import itertools
import logging

from msgspec.structs import replace

from wheeltap_proto.incident import Incident, incident_id
from wheeltap_proto.times import to_datetime, wall_time
from wheeltap_server.api.errors import StoreError
from wheeltap_server.fleet.agents.registry import AgentRecord
from wheeltap_server.fleet.fleet import Fleet

SILENT_AGENT = "silent agent"  # the class of the incident

_ROUND_SECONDS = 1.0
_ROUNDS_BETWEEN_SAVES = 10
_ROUNDS_BETWEEN_PRUNING = 600

log = logging.getLogger(__name__)


async def keep_house(fleet: Fleet) -> None:
    for round_ in itertools.count():
        try:
            with fleet.store.transaction():
                for agent in list(fleet.agents.records.values()):
                    _check_on(fleet, agent)
                fleet.incidents.wake()
                fleet.incidents.retention.expire(fleet.uptime.now() - fleet.settings.keep_for)
                if round_ % _ROUNDS_BETWEEN_SAVES == 0:
                    fleet.uptime.save()  # which also shows whether the disk can be written
                if round_ % _ROUNDS_BETWEEN_PRUNING == 0:
                    prune(fleet)
        except StoreError:
            pass  # the store has said so
        except OSError as error:
            log.warning("%s", error)
        await asyncio.sleep(_ROUND_SECONDS)


def prune(fleet: Fleet) -> None:
    in_use = fleet.assets.versions_in_use()
    fleet.lineages.prune(in_use)
    fleet.excerpts.prune(in_use, keep_checks=fleet.settings.check_rows > 0)
    fleet.jobs.prune()
    fleet.uploads.delete_unclaimed(fleet.jobs.claimed_uploads())


def _check_on(fleet: Fleet, agent: AgentRecord) -> None:
    silent_for = fleet.links.silent_for(agent.name)
    if agent.is_silent and fleet.links.is_answering(agent.name):
        fleet.agents.records[agent.name] = replace(agent, is_silent=False)
        for asset in fleet.assets.of_agent(agent.name):
            for incident in fleet.incidents.open_on(asset.name, agent.name):
                if incident.class_ == SILENT_AGENT:
                    fleet.incidents.close(incident.id, "it is back")
    elif agent.has_joined and not agent.is_silent and silent_for > fleet.settings.silent_after:
        log.warning("agent %s has fallen silent", agent.name)
        fleet.agents.records[agent.name] = replace(agent, is_silent=True)
        now = wall_time()
        for asset in fleet.assets.of_agent(agent.name):
            if not asset.config.is_pattern:
                silence = _silence(agent.name, asset.name, now - silent_for)
                fleet.incidents.record(
                    agent.name, silence, asset.maintenance_until(now), asset.identity
                )


def _silence(agent: str, asset: str, start: int) -> Incident:
    return Incident(
        id=incident_id(asset, "data", start, SILENT_AGENT),
        revision=1,
        asset=asset,
        state="open",
        kind="data",
        start=to_datetime(start),
        class_=SILENT_AGENT,
        summary=f"the agent {agent} has fallen silent, so this asset may be unwatched",
    )

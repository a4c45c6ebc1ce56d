"""Showing and handling incidents: acknowledging, shelving, closing, and maintenance."""

from msgspec.structs import replace

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY, parse_duration, wall_time
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import IncidentView
from wheeltap_server.fleet.fleet import Fleet

_LONGEST_QUIET = 90 * DAY


def list_incidents(fleet: Fleet, query: ops.ListIncidents, actor: str) -> list[IncidentView]:
    return fleet.incidents.find(query)


def get_incident(fleet: Fleet, query: ops.GetIncident, actor: str) -> IncidentView:
    return fleet.incidents.get(query.incident)


def acknowledge(fleet: Fleet, command: ops.Acknowledge, actor: str) -> IncidentView:
    return fleet.incidents.mark(command.incident, acknowledged_by=actor)


def shelve(fleet: Fleet, command: ops.Shelve, actor: str) -> IncidentView:
    until = wall_time() + _quiet_time(command.duration)
    return fleet.incidents.mark(command.incident, quiet_until=until)


def close_incident(fleet: Fleet, command: ops.CloseIncident, actor: str) -> IncidentView:
    incident = fleet.incidents.get(command.incident)
    if incident.state == "closed":
        return incident
    if fleet.links.is_answering(agent := fleet.incidents.agent_of(incident.id)):
        raise WheeltapError(
            f"the agent {agent} is up, and closes this when the trouble ends: shelve it meanwhile"
        )
    fleet.incidents.close(incident, f"closed by {actor}")
    return fleet.incidents.get(incident.id)


def plan_maintenance(fleet: Fleet, command: ops.PlanMaintenance, actor: str) -> None:
    asset, now = fleet.assets.records.named(command.asset), wall_time()
    start = asset.micros(command.start) if command.start else now
    end = start + _quiet_time(command.duration)
    if end <= now:
        raise WheeltapError("that maintenance would be over already: check --from")
    to_come = (window for window in asset.maintenance if window[1] > now)
    fleet.assets.save(replace(asset, maintenance=(*to_come, (start, end))))


def end_maintenance(fleet: Fleet, command: ops.EndMaintenance, actor: str) -> None:
    asset, now = fleet.assets.records.named(command.asset), wall_time()
    for _, end in asset.maintenance:
        fleet.incidents.end_quiet(asset.name, end, min(end, now))
    fleet.assets.save(replace(asset, maintenance=()))


def _quiet_time(duration: str) -> int:
    if (micros := parse_duration(duration)) > _LONGEST_QUIET:
        raise WheeltapError(
            f"alarms can be kept quiet for up to {_LONGEST_QUIET // DAY}d at a time"
        )
    return micros

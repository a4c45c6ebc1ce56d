"""Showing and handling incidents: acknowledging, shelving, closing, and maintenance."""

from msgspec.structs import replace

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY, parse_duration, wall_time
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import IncidentView
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.incidents.search import find

_LONGEST_QUIET = 90 * DAY


def list_incidents(fleet: Fleet, query: ops.ListIncidents, actor: str) -> list[IncidentView]:
    found = find(
        fleet.store, replace(query, asset=query.asset and fleet.assets.spelled(query.asset))
    )
    if query.before and not found:
        fleet.incidents.get(query.before)  # if it was deleted, a listing must not seem complete
    return found


def get_incident(fleet: Fleet, query: ops.GetIncident, actor: str) -> IncidentView:
    return fleet.incidents.get(query.incident)


def acknowledge(fleet: Fleet, command: ops.Acknowledge, actor: str) -> IncidentView:
    fleet.incidents.acknowledge(fleet.incidents.get(command.incident, command.revision), actor)
    return fleet.incidents.get(command.incident)


def unacknowledge(fleet: Fleet, command: ops.Unacknowledge, actor: str) -> IncidentView:
    fleet.incidents.acknowledge(fleet.incidents.get(command.incident), None)
    return fleet.incidents.get(command.incident)


def shelve(fleet: Fleet, command: ops.Shelve, actor: str) -> IncidentView:
    until = wall_time() + _quiet_time(command.duration)
    fleet.incidents.shelve(fleet.incidents.get(command.incident, command.revision), until)
    return fleet.incidents.get(command.incident)


def unshelve(fleet: Fleet, command: ops.Unshelve, actor: str) -> IncidentView:
    fleet.incidents.shelve(fleet.incidents.get(command.incident), None)
    return fleet.incidents.get(command.incident)


def close_incident(fleet: Fleet, command: ops.CloseIncident, actor: str) -> IncidentView:
    incident = fleet.incidents.get(command.incident, command.revision)
    if incident.state == "open" and (owner := fleet.incidents.owner_of(incident.id)):
        if fleet.links.is_answering(owner.agent):
            raise WheeltapError(
                f"the agent {owner.agent} is up, and closes this when the trouble ends: "
                "shelve it meanwhile"
            )
        fleet.incidents.close(incident.id, f"closed by {actor}")
    return fleet.incidents.get(incident.id)


def plan_maintenance(fleet: Fleet, command: ops.PlanMaintenance, actor: str) -> None:
    asset, now = fleet.assets.named(command.asset, command.revision), wall_time()
    start = asset.micros(command.start) if command.start else now
    end = start + _quiet_time(command.duration)
    if end <= now:
        raise WheeltapError("that maintenance would be over already: check --from")
    to_come = (window for window in asset.maintenance if window[1] > now)
    fleet.assets.save(replace(asset, maintenance=(*to_come, (start, end))))


def end_maintenance(fleet: Fleet, command: ops.EndMaintenance, actor: str) -> None:
    asset, now = fleet.assets.named(command.asset, command.revision), wall_time()
    for _, end in asset.maintenance:
        fleet.incidents.end_quiet(asset.name, end, min(end, now))
    fleet.assets.save(replace(asset, maintenance=()))


def _quiet_time(duration: str) -> int:
    if (micros := parse_duration(duration)) > _LONGEST_QUIET:
        raise WheeltapError(
            f"alarms can be kept quiet for up to {_LONGEST_QUIET // DAY}d at a time"
        )
    return micros

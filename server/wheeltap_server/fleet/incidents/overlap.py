"""An incident's rows may hold the faults of others too, of which nobody has said the same."""

from dataclasses import replace

import numpy as np

from wheeltap_edge.blocks.stages import stage_of
from wheeltap_edge.families.registry import schema_of
from wheeltap_edge.names import respell
from wheeltap_edge.readings import ABSENT, Samples
from wheeltap_proto.errors import UpdateRefusedError
from wheeltap_proto.times import to_micros
from wheeltap_server.api.operations import MAX_PAGE, ListIncidents
from wheeltap_server.api.views import IncidentView
from wheeltap_server.fleet.agents.links import LATEST
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.incidents.search import find

_ONSET_PERIODS = 12  # a fault is there a little before its incident opens


def span_of_incident(incident: IncidentView) -> tuple[int, int]:
    return to_micros(incident.start), to_micros(incident.end) if incident.end else LATEST


def span_alone(fleet: Fleet, incident: IncidentView) -> tuple[int, int]:
    """The longest stretch of it in which no other may be a fault. That must be half of it."""
    start, end = span_of_incident(incident)
    others = [
        each
        for each in _beside(fleet, incident)
        if each.judgement == "fault" or (each.judgement is None and each.severity != "low")
    ]
    if not others:
        return start, end
    state = fleet.links.states.get(incident.asset)
    now = to_micros(state.latest) if state and state.latest else LATEST
    stretches, free_from = [], start
    for first, last in [*map(span_of_incident, others), (end + 1, end)]:
        stretches.append((free_from, first - 1))
        free_from = max(free_from, last + 1)
    first, last = max(stretches, key=lambda each: min(each[1], now) - each[0])
    if 2 * (min(last, now) - first) <= min(end, now) - start:
        raise UpdateRefusedError(
            f"those rows also hold incident {others[0].id} ({others[0].summary}), which would be "
            "learned as normal too: if it is, accept a range with `wheeltap asset accept`"
        )
    return first, last


def without_others(
    fleet: Fleet, asset: AssetRecord, incident: IncidentView, rows: Samples
) -> Samples:
    """As its agent judged it: the signals that only another incident blames are missing meanwhile.

    A model of cycles or waveforms needs whole rows to make its features.
    """
    model = fleet.lineages.scoring_model(asset.lineage, asset.live)
    if not model or stage_of(model.manifest) or not (schema := schema_of(model.manifest)).grid:
        return rows
    names, values = respell(rows.names, schema.names), rows.values.copy()
    own = {each.name for each in incident.signals}
    for other in _beside(fleet, incident):
        first, last = span_of_incident(other)
        during = (first - _ONSET_PERIODS * schema.grid.period <= rows.times) & (rows.times <= last)
        theirs = np.isin(names, [each.name for each in other.signals if each.name not in own])
        values[np.ix_(during, theirs)] = ABSENT
    return replace(rows, values=values)


def _beside(fleet: Fleet, incident: IncidentView) -> list[IncidentView]:
    """The other process incidents that were open at some time with it, the earliest first."""
    if incident.kind != "process":
        return []
    query = ListIncidents(
        incident.asset,
        kind="process",
        since=incident.start,
        until=incident.end,
        limit=MAX_PAGE,
        oldest_first=True,
    )
    return [each for each in find(fleet.store, query) if each.id != incident.id]

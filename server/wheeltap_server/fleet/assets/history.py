"""Getting an asset's recent rows from the agent that keeps them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wheeltap_edge.families.family import Schema
from wheeltap_edge.families.records.rows import are_involved
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_edge.families.registry import schema_of
from wheeltap_edge.readings import Machine, Readings, Records, Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.traffic import Involved
from wheeltap_server.api.operations import Span
from wheeltap_server.fleet.agents.links import EARLIEST, LATEST
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.fleet import Fleet

_LEAD_IN_ROWS = 200  # enough for a detector to warm up, and to see what went before


def span_of(asset: AssetRecord, span: Span) -> tuple[int, int]:
    start = asset.micros(span.start) if span.start else EARLIEST
    end = asset.micros(span.end) if span.end else LATEST
    if end <= start:
        raise WheeltapError("the range ends before it begins: swap --from and --to")
    return start, end


async def rows_of(
    fleet: Fleet,
    asset: AssetRecord,
    start: int,
    end: int,
    *,
    source: str | None = None,
    conversations: Sequence[Involved] = (),
    with_lead_in: bool = False,
    most_bytes: int = 1 << 30,
) -> Readings:
    """With a `source` or `conversations`, only their rows: what is said of one is not of all."""
    model = fleet.lineages.scoring_model(asset.lineage, asset.live)
    schema = schema_of(model.manifest) if model else Schema(names=())
    lead_in = _LEAD_IN_ROWS * schema.grid.period if with_lead_in and schema.grid else 0
    rows = await fleet.links.rows(asset.agent, asset.name, start - lead_in, end, most_bytes)
    if source and isinstance(rows, Records) and schema.source:
        rows = rows.take(np.flatnonzero(rows.texts.get(schema.source) == source))
    if conversations and model and isinstance(rows, Records):
        rows = rows.take(are_involved(rows, RecordSpec.of(model.manifest).endpoints, conversations))
    if not rows or (rows.times is not None and rows.times.max() < start):
        raise WheeltapError(
            f"the agent {asset.agent} keeps no rows of {asset.name} from that time: "
            "check the times, or give the rows as a file"
        )
    if schema.asset_column and isinstance(rows, Samples):
        return replace(rows, machine=machine_of(fleet, asset))
    return rows


def machine_of(fleet: Fleet, asset: AssetRecord) -> Machine:
    """With the offsets that its agent has learned, so that its rows are judged here as there."""
    state = fleet.links.states.get(asset.name)
    return Machine(asset.name, state.offsets if state else {})

"""An asset's recent rows, scored again and thinned out for a chart."""

import asyncio
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from wheeltap_edge.families.detector import Scores
from wheeltap_edge.families.registry import open_detector, schema_of, takes
from wheeltap_edge.readings import Readings, Samples
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import Trace
from wheeltap_server.charts.thinning import Buckets
from wheeltap_server.fleet.agents.links import AgentAwayError
from wheeltap_server.fleet.assets.history import rows_of
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.fleet import Fleet

_SIGNALS = 8
_MOST_BYTES = 64 << 20  # of rows, so that a chart never crowds out the server's other work
_PATIENCE_SECONDS = 20


async def get_trace(fleet: Fleet, query: ops.GetTrace, actor: str) -> Trace:
    asset = fleet.assets.records.named(query.asset)
    start, end = asset.micros(query.start), asset.micros(query.end)
    if end <= start:
        raise WheeltapError("the range ends before it begins: swap its start and end")
    if not fleet.links.is_answering(asset.agent):
        raise AgentAwayError(asset.agent)
    version = _version(fleet, asset, query.model)
    model = fleet.lineages.scoring_model(asset.lineage, version)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS), fleet.tracing:
            rows = await rows_of(
                fleet, asset, start, end, with_lead_in=True, most_bytes=_MOST_BYTES
            )
            if model is None:
                return await asyncio.to_thread(_unscored, rows, (start, end), query.signals)
            trace = await asyncio.to_thread(
                _scored, rows, (start, end), query.signals, model, asset.config
            )
            return replace(trace, version=version)
    except TimeoutError as error:
        raise WheeltapError(
            f"those rows took over {_PATIENCE_SECONDS} s to fetch and score: take a shorter span"
        ) from error


def _version(fleet: Fleet, asset: AssetRecord, model: str | None) -> int | None:
    versions = fleet.lineages.records[asset.lineage].versions.values()
    return next((each.number for each in versions if each.model == model), asset.live)


def _unscored(rows: Readings, span: tuple[int, int], wanted: Sequence[str]) -> Trace:
    if not isinstance(rows, Samples):
        raise WheeltapError("records can be charted once a model scores them")
    buckets = Buckets(rows.times, *span)
    signals = (
        buckets.series(rows.names[n], rows.values[:, n]) for n in _chosen(rows.names, wanted)
    )
    return Trace(times=buckets.times, signals=tuple(signals), names=rows.names)


def _scored(
    rows: Readings, span: tuple[int, int], wanted: Sequence[str], model: Model, asset: AssetConfig
) -> Trace:
    fits = takes(model.manifest.kind, rows)
    scores = open_detector(model, asset, explain=True).feed(rows).scores if fits else None
    if not scores or scores.times is None:
        return _unscored(rows, span, wanted)
    schema = schema_of(model.manifest)
    buckets, names = Buckets(scores.times, *span), schema.shown or schema.names
    trace = Trace(times=buckets.times, score=buckets.series("score", scores.score))
    if scores.observed is None or scores.expected is None:
        every = buckets.rate("Records a second", np.ones(len(scores), bool))
        flagged = buckets.rate("Flagged records a second", scores.score >= 1)
        return replace(trace, signals=(every, flagged))
    signals = (
        buckets.series(names[n], scores.observed[:, n], scores.expected[:, n])
        for n in _chosen(names, wanted or _most_blamed(scores, names))
    )
    with_units = (replace(each, unit=model.manifest.units.get(each.name)) for each in signals)
    return replace(trace, signals=tuple(with_units), names=names)


def _chosen(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    return [names.index(name) for name in wanted or names if name in names][:_SIGNALS]


def _most_blamed(scores: Scores, names: Sequence[str]) -> list[str]:
    """In the model's order, so that charts do not change places as they are refreshed."""
    blame = Counter(scores.top_signal[scores.anomaly].tolist())
    worst = set(sorted(names, key=lambda name: -blame[name])[:_SIGNALS])
    return [name for name in names if name in worst]

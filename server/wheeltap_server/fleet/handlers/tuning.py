"""An asset's budget, limits and units: trying budgets on its history, and changing them."""

import asyncio
from collections.abc import Sequence
from itertools import chain

from msgspec.structs import replace

from wheeltap_edge.families.registry import takes
from wheeltap_edge.families.signals.operating_limits import merged, parse_limits
from wheeltap_edge.names import fold
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions, Tuning
from wheeltap_server.api.backtests import Event, EventBacktest
from wheeltap_server.api.tuning import BacktestModel, TuneModel
from wheeltap_server.api.views import JobView
from wheeltap_server.backtest import Backtest, backtest
from wheeltap_server.events import Trial
from wheeltap_server.fleet.agents.links import AgentAwayError
from wheeltap_server.fleet.assets.history import rows_of, span_of
from wheeltap_server.fleet.assets.patterns import with_members
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.assets.status import missing_limits
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.jobs.ledger import Plan
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.exclusions import parse_period
from wheeltap_server.learn.signals.tuning import (
    USUAL_BUDGET,
    limits_in,
    require_change,
    signals_of,
    tuned,
)

_MOST_BYTES = 256 << 20  # of rows, so that a backtest never crowds out the server's other work


async def backtest_model(fleet: Fleet, query: BacktestModel, actor: str) -> EventBacktest:
    asset = fleet.assets.named(query.asset)
    model = fleet.assets.live_model(asset)
    trial = Trial(model, query.budgets, query.lead)
    start, end = span_of(asset, query.span)
    if not fleet.links.is_answering(asset.agent):
        raise AgentAwayError(asset.agent)
    faults = zip(
        fleet.excerpts.faults(asset.lineage), fleet.excerpts.fault_rows(asset.lineage), strict=True
    )
    excerpts = {
        Event(fault.start, fault.end, fault.name or f"fault {fault.id}"): rows
        for fault, excerpt in faults
        if fault.asset == asset.name
        and not fault.outage
        and takes(model.manifest.kind, (rows := excerpt.dataset()).readings)
    }

    def run(variant: Model, dataset: Dataset) -> Backtest:
        return backtest(variant, dataset, asset=asset.config)

    async with fleet.previewing:
        history = Dataset(
            asset.name, await rows_of(fleet, asset, start, end, most_bytes=_MOST_BYTES)
        )
        return await asyncio.to_thread(trial.judge, history, [*excerpts], run, excerpts=excerpts)


def tune_model(fleet: Fleet, command: TuneModel, actor: str) -> JobView:
    """Of a pattern whose members have models of their own, this gives the first of the jobs."""
    asset, tuning = fleet.assets.named(command.asset, command.revision), command.tuning
    groups = with_members(fleet.assets, asset).values()
    if not (firsts := [group[0] for group in groups if group[0].live]):
        asset.require_live()
    require_change(tuning)
    for each in firsts:  # better refused now than when the job's turn comes
        tuned(fleet.assets.base_model(each), tuning)
    # The settings follow, or the next training would undo this.
    training = _with_tuning(asset.config.training, tuning)
    for each in chain(*groups):
        fleet.assets.save(replace(each, config=replace(each.config, training=training)))
    plan = Plan(action="tune", tuning=tuning, shadow=command.shadow, force=command.force)
    jobs = [fleet.jobs.add(fleet.assets.named(each.name), plan, actor) for each in firsts]
    return jobs[0]


def follow_settings(
    fleet: Fleet, before: AssetRecord | None, asset: AssetRecord, actor: str
) -> list[JobView]:
    """A changed budget, limit or unit takes effect at once, and not with the next training."""
    was, now = before.config.training if before else TrainOptions(), asset.config.training
    merged((), parse_limits(now.limit, None), ())  # better refused now than at the next training
    for period in now.exclude:
        parse_period(period, None)
    return [
        fleet.jobs.add(group[0], Plan(action="tune", tuning=tuning), actor)
        for group in with_members(fleet.assets, asset).values()
        if (tuning := _still_to_do(fleet, was, group))
    ]


def _still_to_do(fleet: Fleet, was: TrainOptions, assets: Sequence[AssetRecord]) -> Tuning | None:
    """For assets with one lineage and the same settings."""
    first, now = assets[0], assets[0].config.training
    is_lacking = any(missing_limits(fleet, each) for each in assets)
    if first.live is None or (was.tuning == now.tuning and not is_lacking):
        return None
    base = fleet.assets.base_model(first)
    if signals_of(base.manifest) is None and not now.limit:
        return None
    listed = {fold(limit.signal) for limit in parse_limits(was.limit, None)}
    held = limits_in(base.manifest)
    tuning = replace(
        now.tuning,
        budget=None if now.budget == was.budget else now.budget or USUAL_BUDGET,
        drop_limit=tuple(limit.signal for limit in held if fold(limit.signal) in listed),
    )
    is_same = tuned(base, tuning) is base and not fleet.jobs.is_busy_with(first.lineage)
    head = fleet.lineages.records[first.lineage].head
    return None if is_same and all(each.live == head for each in assets) else tuning


def _with_tuning(training: TrainOptions, tuning: Tuning) -> TrainOptions:
    old, new = (parse_limits(texts, None) for texts in (training.limit, tuning.limit))
    return replace(
        training,
        budget=tuning.budget or training.budget,
        limit=tuple(limit.condition for limit in merged(old, new, tuning.drop_limit)),
        unit=training.unit | tuning.unit,
    )

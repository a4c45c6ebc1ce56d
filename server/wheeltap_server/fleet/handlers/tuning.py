"""An asset's budget, limits and units: trying budgets on its history, and changing them."""

import asyncio

from msgspec.structs import replace

from wheeltap_edge.families.registry import takes
from wheeltap_edge.families.signals.operating_limits import parse_limits
from wheeltap_edge.names import fold
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions, Tuning
from wheeltap_server.api.backtests import Event, EventBacktest
from wheeltap_server.api.tuning import BacktestModel, TuneModel
from wheeltap_server.api.views import JobView
from wheeltap_server.backtest import Backtest, backtest
from wheeltap_server.events import Trial
from wheeltap_server.fleet.agents.links import EARLIEST, LATEST, AgentAwayError
from wheeltap_server.fleet.assets.history import rows_of
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.assets.status import missing_limits
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.jobs.ledger import Plan
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.exclusions import parse_period
from wheeltap_server.learn.signals.tuning import USUAL_BUDGET, limits_in, signals_of, tuned

_MOST_BYTES = 256 << 20  # of rows, so that a backtest never crowds out the server's other work


async def backtest_model(fleet: Fleet, query: BacktestModel, actor: str) -> EventBacktest:
    asset = fleet.assets.named(query.asset)
    model = fleet.lineages.scoring_model(asset.lineage, asset.require_live())
    assert model
    trial = Trial(model, query.budgets, query.lead)
    start = asset.micros(query.span.start) if query.span.start else EARLIEST
    end = asset.micros(query.span.end) if query.span.end else LATEST
    if not fleet.links.is_answering(asset.agent):
        raise AgentAwayError(asset.agent)
    faults = zip(
        fleet.excerpts.faults(asset.lineage), fleet.excerpts.fault_rows(asset.lineage), strict=True
    )
    excerpts = {
        Event(fault.start, fault.end, fault.name or f"fault {fault.id}"): rows
        for fault, excerpt in faults
        if fault.asset == asset.name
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
    asset, tuning = fleet.assets.named(command.asset, command.revision), command.tuning
    asset.require_live()
    if tuning == Tuning():
        raise WheeltapError("say what to change: give --budget, --limit, --drop-limit or --unit")
    tuned(_base(fleet, asset), tuning)  # better refused now than when the job's turn comes
    # Its settings follow, or the next training would undo this.
    training = _with_tuning(asset.config.training, tuning)
    fleet.assets.save(asset := replace(asset, config=replace(asset.config, training=training)))
    plan = Plan(action="tune", tuning=tuning, shadow=command.shadow, force=command.force)
    return fleet.jobs.add(asset, plan, actor)


def follow_settings(
    fleet: Fleet, before: AssetRecord | None, asset: AssetRecord, actor: str
) -> JobView | None:
    """A changed budget, limit or unit takes effect at once, and not with the next training."""
    was, now = before.config.training if before else TrainOptions(), asset.config.training
    limits = [*parse_limits(now.limit, None)]
    for period in now.exclude:
        parse_period(period, None)
    if asset.live is None or (was.tuning == now.tuning and not missing_limits(fleet, asset)):
        return None
    base = _base(fleet, asset)
    if signals_of(base.manifest) is None and not limits:
        return None
    listed = {fold(limit.signal) for limit in parse_limits(was.limit, None)}
    held = limits_in(base.manifest)
    tuning = replace(
        now.tuning,
        budget=None if now.budget == was.budget else now.budget or USUAL_BUDGET,
        drop_limit=tuple(limit.signal for limit in held if fold(limit.signal) in listed),
    )
    is_same = tuned(base, tuning) is base and not fleet.jobs.is_busy_with(asset.lineage)
    if is_same and fleet.lineages.records[asset.lineage].head == asset.live:
        return None
    return fleet.jobs.add(asset, Plan(action="tune", tuning=tuning), actor)


def _base(fleet: Fleet, asset: AssetRecord) -> Model:
    head = fleet.lineages.records[asset.lineage].head or asset.live
    base = fleet.lineages.scoring_model(asset.lineage, head)
    assert base
    return base


def _with_tuning(training: TrainOptions, tuning: Tuning) -> TrainOptions:
    dropped = {fold(name) for name in tuning.drop_limit}
    kept = (each for each in parse_limits(training.limit, None) if fold(each.signal) not in dropped)
    limits = {(fold(e.signal), e.sign): e for e in (*kept, *parse_limits(tuning.limit, None))}
    return replace(
        training,
        budget=tuning.budget or training.budget,
        limit=tuple(limit.condition for limit in limits.values()),
        unit=training.unit | tuning.unit,
    )

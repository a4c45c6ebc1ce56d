"""What a model must show before it goes live: trained, imported, promoted or rolled back to.

It reads what the asset really sends, scores its recent rows, and catches its confirmed faults.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from wheeltap_edge.families.registry import open_detector, schema_of, takes
from wheeltap_edge.names import fold, some_names
from wheeltap_edge.readings import Readings, Samples
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.times import MINUTE, to_micros
from wheeltap_server.fleet.agents.links import LATEST
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.learn.records.outages import is_missed
from wheeltap_server.learn.validation import require_still_caught, would_miss

_RECENT_PERIODS = 600  # enough for any detector to warm up
_RECENT_WITHOUT_GRID = 10 * MINUTE
_MOST_ROWS = 20_000
_MOST_BYTES = 64 << 20
_PATIENCE_SECONDS = 10


async def require_fit(fleet: Fleet, assets: Sequence[AssetRecord], model: Model) -> None:
    """For assets of one lineage. The faults are as they stand when this returns."""
    lineage = assets[0].lineage
    running = {n: fleet.lineages.scoring_model(lineage, n) for n in {a.live for a in assets}}
    reads_alike = {
        number: live is not None and schema_of(live.manifest) == schema_of(model.manifest)
        for number, live in running.items()
    }
    for asset in assets:
        if asset is assets[0] or not reads_alike[asset.live]:
            await _require_input(fleet, asset, running[asset.live], model)
    checked = None
    while checked != (faults := fleet.excerpts.fault_rows(lineage)):
        checked, datasets = faults, [fault.dataset() for fault in faults]
        for live in filter(None, running.values()):
            await asyncio.to_thread(require_still_caught, datasets, before=live, after=model)
    for fault, live in product(fleet.excerpts.faults(lineage), filter(None, running.values())):
        if fault.outage and is_missed(fault.outage, before=live, after=model):
            raise would_miss(fault.case.source)


async def require_any_sent(fleet: Fleet, asset: AssetRecord, names: Sequence[str]) -> None:
    """Of a file's signals, so that a model which would be refused is not trained at all."""
    _, sent = await _recent(fleet, asset, fleet.lineages.scoring_model(asset.lineage, asset.live))
    if sent and not any(_sent_as(name, sent) for name in names):
        raise _refusal(asset, f"the files hold {_unsent(asset, names, sent)}")


async def _require_input(
    fleet: Fleet, asset: AssetRecord, live: Model | None, model: Model
) -> None:
    rows, sent = await _recent(fleet, asset, live, model)
    objection = _against_names(asset, live, model, sent) if sent else None
    # The agent decodes for the live model's family, so its rows say no more about another's.
    if rows and live and not objection and all(takes(m.manifest.kind, rows) for m in (live, model)):
        trouble = await asyncio.to_thread(_why_unscored, asset, model, rows)
        if trouble and not await asyncio.to_thread(_why_unscored, asset, live, rows):
            objection = f"the model scores none of the recent rows of {asset.name} ({trouble})"
    if objection:
        raise _refusal(asset, objection)


async def _recent(
    fleet: Fleet, asset: AssetRecord, live: Model | None, model: Model | None = None
) -> tuple[Readings | None, Sequence[str]]:
    """The asset's latest rows and the names that it sends, as far as they are known."""
    state = fleet.links.states.get(asset.name)
    if state is None or state.latest is None:
        return None, ()
    grids = filter(None, (schema_of(each.manifest).grid for each in (live, model) if each))
    reach = max((_RECENT_PERIODS * grid.period for grid in grids), default=_RECENT_WITHOUT_GRID)
    start = to_micros(state.latest) - reach
    with suppress(WheeltapError, TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            if rows := await fleet.links.rows(asset.agent, asset.name, start, LATEST, _MOST_BYTES):
                return rows.take(slice(-_MOST_ROWS, None)), rows.names
    # Its agent is away, and was sending what the live model reads.
    return None, schema_of(live.manifest).names if live and state.scored else ()


def _refusal(asset: AssetRecord, objection: str) -> UpdateRefusedError:
    stays = f"version {asset.live} stays" if asset.live else "that is refused"
    return UpdateRefusedError(
        f"{objection}, so {stays}: check that this is meant for {asset.name}, match the names "
        "with --rename, or insist with --force"
    )


def _unsent(asset: AssetRecord, names: Sequence[str], sent: Sequence[str]) -> str:
    return f"{some_names(names)}, which {asset.name} does not send (it sends {some_names(sent)})"


def _against_names(
    asset: AssetRecord, live: Model | None, model: Model, sent: Sequence[str]
) -> str | None:
    schema = schema_of(model.manifest)
    needed = [name for name in schema.names if name not in schema.optional]
    missing = [name for name in needed if not _sent_as(name, sent)]
    # A signal that the live model reads too may be slow, or out of order just now.
    newly = [n for n in missing if live and not _sent_as(n, schema_of(live.manifest).names)]
    if missing and (newly or missing == needed):
        return f"the model reads {_unsent(asset, newly or missing, sent)}"
    return None


def _why_unscored(asset: AssetRecord, model: Model, rows: Readings) -> str | None:
    """None if some are scored, or if the machine is off or the detector only warming up."""
    if isinstance(rows, Samples):
        spelled = {_sent_as(name, rows.names): name for name in schema_of(model.manifest).names}
        rows = replace(rows, names=tuple(spelled.get(name, name) for name in rows.names))
    detector = open_detector(model, asset.config)
    detection = detector.feed(rows)
    if detection.scores and np.isfinite(detection.scores.score).any():
        return None
    return "; ".join(detector.problems or detection.skipped) or None


def _sent_as(name: str, sent: Sequence[str]) -> str | None:
    """An agent puts a signal's topic in front of its name if the model does: motor/temp is temp."""
    wanted, folded = f" {fold(name)}", {f" {fold(each)}": each for each in sent}
    alike = (each for key, each in folded.items() if wanted.endswith(key) or key.endswith(wanted))
    return folded.get(wanted) or next(alike, None)

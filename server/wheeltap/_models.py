"""The notebook's verbs. torch is imported only by those that train."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Generic, Self

from msgspec.structs import replace

from wheeltap._frames import Frame, FrameT, scores_like, to_polars
from wheeltap_edge.families.registry import schema_of
from wheeltap_proto import model as stored
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import Incident
from wheeltap_proto.training import TrainOptions, Tuning
from wheeltap_server.api.backtests import EventBacktest
from wheeltap_server.backtest import backtest
from wheeltap_server.events import Trial
from wheeltap_server.figures import Figures
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals import tuning
from wheeltap_server.tables.failure_log import events_in
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_frame

_AS_FOUND, _USUAL = TableOptions(), TrainOptions()


class Model(stored.Model):
    """`manifest` says what it reads, what its training found, and its verdicts."""

    @property
    def regimes(self) -> tuple[str, ...]:
        return tuple(regime.name for regime in self.manifest.regimes)

    def save(self, path: str | PathLike[str]) -> None:
        super().save(Path(path))

    def __repr__(self) -> str:
        return f"<wheeltap.Model {self.version} of {self.manifest.kind}, regimes {self.regimes}>"

    @classmethod
    def _of(cls, model: stored.Model) -> Self:
        return cls(model.stored_manifest, model.graph, model.state, model.namer, model.memories)


@dataclass(frozen=True)
class Scored(Generic[FrameT]):
    scores: FrameT  # with the columns and rows of SCORES.csv
    incidents: list[Incident]
    figures: Figures | None  # where the frame has labels
    notes: tuple[str, ...]  # how the frame was read, and what could not be scored
    backtest: EventBacktest | None = None  # where events or budgets were given


def load(path: str | PathLike[str]) -> Model:
    """Read a model file."""
    return Model.load(Path(path))


def train(
    data: Frame | Mapping[str, Frame],
    *,
    table: TableOptions = _AS_FOUND,
    options: TrainOptions = _USUAL,
) -> Model:
    """Learn what is normal from one frame, or from a frame for each named regime."""
    from wheeltap_server.learn import training

    frames = data if isinstance(data, Mapping) else {"normal": data}
    table = table.for_training(options)
    datasets = [read_frame(to_polars(frame), name, table) for name, frame in frames.items()]
    return Model._of(training.train(datasets, options, kind=table.kind))


def learn(
    model: Model,
    data: Frame,
    *,
    regime: str | None = None,
    checks: Sequence[Frame] = (),
    faults: Sequence[Frame] = (),
    force: bool = False,
    table: TableOptions = _AS_FOUND,
    options: TrainOptions = _USUAL,
) -> Model:
    """Return a model for which `data` is normal too, made without the old data.

    `checks` are normal rows to judge the update by, and `faults` must still be caught. An update
    that fails raises UpdateRefusedError, unless it is forced.
    """
    from wheeltap_server.learn import training

    def numbered(what: str, frames: Sequence[Frame]) -> list[Dataset]:
        lenient = replace(table, label_is_optional=True)
        return [
            read_frame(to_polars(frame), f"{what} {number}", lenient, model.manifest)
            for number, frame in enumerate(frames, 1)
        ]

    dataset = read_frame(to_polars(data), regime or "learned", table, model.manifest)
    dataset.refuse_other_signals(model.manifest)
    updated = training.learn(
        model,
        [dataset],
        options,
        regime=regime,
        checks=numbered("check", checks),
        faults=numbered("fault", faults),
        force=force,
    )
    return Model._of(updated)


def name(
    model: Model,
    data: Frame | Mapping[str, Frame],
    *,
    fault: str,
    table: TableOptions = _AS_FOUND,
    normal: str | None = None,
) -> Model:
    """Return a model that gives this name to incidents like the one in `data`.

    Give several examples by a title for each, which incidents then cite as their earlier case.
    """
    from wheeltap_server.learn.naming import training

    frames = data if isinstance(data, Mapping) else {"a frame": data}
    datasets = [
        read_frame(to_polars(f), title, table, model.manifest) for title, f in frames.items()
    ]
    lessons = [training.remember(model, dataset, fault, normal=normal) for dataset in datasets]
    return Model._of(training.name(model, lessons))


def forget(model: Model, regime: str | None = None, *, fault: str | None = None) -> Model:
    """Return a model for which that regime is no longer normal, or that lacks that fault's name."""
    from wheeltap_server.learn import training
    from wheeltap_server.learn.naming.training import forget_name

    if fault is not None and regime is None:
        return Model._of(forget_name(model, fault))
    if fault is None and regime is not None:
        return Model._of(training.forget(model, regime))
    raise WheeltapError("say what to forget: give either a regime or a fault")


def tune(
    model: Model,
    *,
    budget: str | None = None,
    limit: Sequence[str] = (),
    drop_limit: Sequence[str] = (),
    unit: Mapping[str, str] | None = None,
) -> Model:
    """Return a model with another budget, other limits or units, made without its history."""
    limit, drop_limit = _several(limit), _several(drop_limit)
    changes = Tuning(budget=budget, limit=limit, drop_limit=drop_limit, unit=dict(unit or {}))
    return Model._of(tuning.tune(model, changes))


def score(
    model: Model,
    data: FrameT,
    *,
    table: TableOptions = _AS_FOUND,
    normal: str | None = None,
    hold: bool = False,
    events: Frame | None = None,
    budgets: Sequence[str] = (),
    lead: str | None = None,
    report: str | PathLike[str] | None = None,
) -> Scored[FrameT]:
    """Score a frame as an agent would.

    `normal` is the label of normal rows, if not a usual one. With `hold`, the frame has only
    changes, so values never go stale. `events` is a failure log, by which `budgets` are
    compared. `report` names a page to write.
    """
    dataset = read_frame(to_polars(data), "data", table, model.manifest)
    run, found = partial(backtest, normal=normal, hold=hold), None
    result = run(model, dataset, explain=bool(report))
    if events is not None or budgets:
        logged = () if events is None else events_in(to_polars(events), table)
        found = Trial(model, _several(budgets), lead).judge(dataset, logged, run, own=result)
    if report:
        from wheeltap_server.report.page import write_report

        write_report(Path(report), Path(report).stem, model, result, found, table.timezone)
    return Scored(
        scores_like(data, result.scores, row_for_row=not schema_of(model.manifest).grid),
        result.incidents,
        result.figures,
        (*dataset.notes, *result.caveats, *result.problems),
        found,
    )


def _several(texts: Sequence[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)

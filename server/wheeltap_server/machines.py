"""Backtests of a table of like machines, in which each is scored as an agent would score it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.detector import Scores, join_scores
from wheeltap_edge.readings import Texts, Times
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.figures import measure
from wheeltap_server.learn.dataset import UNLABELLED, Dataset
from wheeltap_server.learn.progress import Advance, Progress

if TYPE_CHECKING:
    from wheeltap_server.backtest import Backtest

EMPTY: dict[str, Any] = {"f": np.nan, "b": False, "O": ""}  # by the kind of a column's type


def of_each(
    dataset: Dataset, run: Callable[[Dataset], "Backtest"], normal: str | None, progress: Progress
) -> "Backtest":
    """As one result. A machine that cannot be scored is a problem, and spoils no other's scores."""
    machines = dataset.by_machine()
    results, errors = dict[str, "Backtest"](), dict[str, WheeltapError]()
    for done, (name, own) in enumerate(machines.items(), 1):
        try:
            results[name] = run(replace(own, name=name))
        except WheeltapError as error:
            errors[name] = error
        progress(Advance("scoring", done / len(machines), {}))
    if not results:
        raise errors[name]
    some = next(iter(results.values()))
    parts = [
        results[name].scores if name in results else _blank(some.scores, own)
        for name, own in machines.items()
    ]
    scores = replace(join_scores(parts), asset=dataset.machines)
    incidents = (incident for result in results.values() for incident in result.incidents)
    problems = [f"{name}: {text}" for name, each in results.items() for text in each.problems]
    faulty = figures = None
    if dataset.labels is not None:
        faulty = dataset.is_faulty(normal)
        figures = measure(scores, faulty, None, dataset.labels != UNLABELLED)
    return replace(
        some,
        scores=scores,
        incidents=sorted(incidents, key=lambda incident: incident.start),
        skipped=sum((result.skipped for result in results.values()), Counter()),
        problems=[*problems, *(f"{name}: {error}" for name, error in errors.items())],
        faulty=faulty,
        figures=figures,
    )


def only(result: "Backtest", asset: str) -> "Backtest":
    """One machine's part of a result, if it is of several."""
    if result.scores.asset is None:
        return result
    own = [incident for incident in result.incidents if incident.asset == asset]
    rows = np.flatnonzero(cast(Texts, result.scores.asset == asset))
    return replace(_taken(result, rows), incidents=own)


def by_time(result: "Backtest") -> "Backtest":
    """With the rows of all machines in one order of time, as a chart needs them."""
    if result.scores.asset is None:
        return result
    return _taken(result, np.argsort(cast(Times, result.scores.times), kind="stable"))


def _taken(result: "Backtest", rows: NDArray[np.intp]) -> "Backtest":
    scores = Scores(**{name: column[rows] for name, column in _columns(result.scores).items()})
    faulty = None if result.faulty is None else result.faulty[rows]
    return replace(result, scores=scores, faulty=faulty)


def _blank(like: Scores, dataset: Dataset) -> Scores:
    columns = {
        name: np.full((len(dataset.readings), *c.shape[1:]), EMPTY[c.dtype.kind], c.dtype)
        for name, c in _columns(like).items()
        if name != "times"
    }
    return Scores(dataset.readings.times, **columns)


def _columns(scores: Scores) -> dict[str, NDArray[Any]]:
    named = ((field.name, getattr(scores, field.name)) for field in fields(scores))
    return {name: column for name, column in named if column is not None}

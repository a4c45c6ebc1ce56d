"""Whether a new model may replace an old one: what it accepts, keeps and still catches.

Real rows go through the detector that agents run, so the rules are the same for every family.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wheeltap_edge.families.registry import open_detector, schema_of, takes
from wheeltap_edge.readings import Readings, Times
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import UpdateRefusedError
from wheeltap_proto.incident import Incident
from wheeltap_proto.manifest import Check, Verdict
from wheeltap_proto.model import Model
from wheeltap_proto.traffic import DEVICE_DOWN, Outage
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.records.outages import is_missed, outage_of

if TYPE_CHECKING:  # the server checks faults too, and loads no torch
    from torch import Tensor

FALSE_ALARMS, CAUGHT = "false alarms", "faults caught"

# A sound update hardly moves a share of flagged rows.
# Two points are a model of records' whole false-alarm budget, and above the noise of 1,000 rows.
MARGIN = 0.02
STILL_ALARMING = 2 * MARGIN  # of the rows just learned
_WITH_A_CHANGEOVER = 0.1  # the same for a stretch of time, which may begin with one
_LOST_FAULT = 0.5  # of what was flagged in a stretch of time, whose edges are never exact
_MOST_ROWS = 200_000  # of a history, to judge by


class Probe(NamedTuple):
    """Generated rows, whose flagged share an update may move only so far the wrong way."""

    subject: str
    measure: str
    values: "Tensor"
    before: float
    margin: float = MARGIN

    def check(self, after: float) -> Check:
        return _check(self.subject, self.measure, self.before, after, self.margin, "generated")


class _Run(NamedTuple):
    alarms: NDArray[np.bool_]  # whether an agent would be in alarm at each reading
    rank: int  # of its gravest incident
    outages: Sequence[Outage] = ()  # of conversations that these rows show to stop


class Comparison(NamedTuple):
    old: Model
    new: Model
    normal: str | None = None  # the label of normal rows

    def checks(
        self,
        regime: str,
        learned: Sequence[Dataset],
        known: Sequence[Dataset],
        faults: Sequence[Dataset],
    ) -> Iterator[Check]:
        for dataset in learned:
            yield from self._of_rows(dataset, regime)
        for dataset in known:
            yield from self._of_rows(dataset)
        yield from map(self.still_caught, faults)

    def still_caught(self, fault: Dataset, may_lose: float = _LOST_FAULT) -> Check:
        """A confirmed fault must keep its incident, and all but a share of its flagged rows."""
        (old, had_incident, outages), (new, has_incident, _) = (
            _run_each(m, fault) for m in self[:2]
        )
        faulty = np.flatnonzero(fault.is_faulty(self.normal)[: len(old)])
        rows = faulty if len(faulty) else np.flatnonzero(old)  # a file may hold healthy time too
        both = len(rows) and len(new) == len(old)
        before, after = (each[rows].mean() if both else 0.0 for each in (old, new))
        check = _check(fault.name, CAUGHT, before, after, max(may_lose * before, MARGIN))
        is_lost = had_incident > has_incident or any(
            is_missed(each, before=self.old, after=self.new) for each in outages
        )
        return replace(check, after=0.0, passed=False) if is_lost else check

    def _of_rows(self, dataset: Dataset, regime: str | None = None) -> Iterator[Check]:
        """With `regime`, the normal rows have just been learned as that."""
        alarms = np.array([_run_each(model, dataset).alarms for model in (self.old, self.new)])
        normal = dataset.is_normal(self.normal)[: alarms.shape[1]]
        in_time = schema_of(self.old.manifest).grid
        if normal.any():
            before, after = alarms[:, normal].mean(1)
            most = _WITH_A_CHANGEOVER if in_time else STILL_ALARMING
            margin = most - before if regime else MARGIN
            one_row = 1 / normal.sum()  # never decides
            check = _check(regime or dataset.name, FALSE_ALARMS, before, after, margin + one_row)
            if regime and not check.passed:
                objection = f"{after:.0%} of the rows just taught as {regime!r} would still alarm"
                check = replace(check, objection=objection)
            yield check
        if dataset.labels is not None:
            labels = dataset.labels[: len(normal)]
            for label in np.unique(labels[dataset.is_faulty(self.normal)[: len(normal)]]):
                before, after = alarms[:, labels == label].mean(1)
                margin = _LOST_FAULT * before if in_time else MARGIN
                yield _check(f"{label} in {dataset.name}", CAUGHT, before, after, margin)


def require_still_caught(faults: Iterable[Dataset], *, before: Model, after: Model) -> None:
    """For any replacement. One trained anew has other thresholds, so only the incident counts."""
    for fault in faults:
        if not Comparison(before, after).still_caught(fault, may_lose=1).passed:
            raise would_miss(fault.name)


def would_miss(fault: str) -> UpdateRefusedError:
    return UpdateRefusedError(
        f"the new model would miss {fault}, so the old one stays: leave the faulty "
        "rows out, or take the fault back with `wheeltap fault withdraw`"
    )


def verdict_of(checks: Sequence[Check]) -> Verdict:
    objections = tuple(
        check.objection
        or f"{check.measure} would go from {check.before:.0%} to {check.after:.0%} on "
        f"{check.evidence} rows of {check.subject!r}"
        for check in checks
        if not check.passed
    )
    return Verdict(tuple(checks), objections)


def _check(
    subject: str,
    measure: str,
    before: float,
    after: float,
    margin: float,
    evidence: Literal["generated", "real"] = "real",
) -> Check:
    worse = after - before if measure == FALSE_ALARMS else before - after
    return Check(
        subject=subject,
        measure=measure,
        evidence=evidence,
        before=round(float(before), 4),
        after=round(float(after), 4),
        passed=bool(worse <= margin),
    )


def _rank(incident: Incident) -> int:
    """0 for one that is not about the rows. An outage is checked by itself.

    A low incident in traffic is routine news, so it cannot stand in for an attack's.
    """
    if incident.kind == "data" or (incident.traffic and incident.class_ == DEVICE_DOWN):
        return 0
    return 1 if incident.traffic and incident.severity == "low" else 2


def _run_each(model: Model, dataset: Dataset) -> _Run:
    """Of a table of like machines, each is scored by itself."""
    if dataset.machines is None:
        return _run(model, dataset.readings)
    machines = dataset.take(slice(_MOST_ROWS)).by_machine().values()
    alarms, ranks, _ = zip(*(_run(model, each.readings) for each in machines), strict=True)
    return _Run(np.concatenate(alarms), max(ranks))


def _run(model: Model, readings: Readings) -> _Run:
    if not takes(model.manifest.kind, readings):
        return _Run(np.zeros(len(readings), bool), 0)
    if in_time := schema_of(model.manifest).grid:
        readings = readings.take(slice(_MOST_ROWS))
    detector = open_detector(model, AssetConfig(name="check"))
    results = detector.feed(readings), detector.finish()
    reports = [report for result in results for report in result.incidents]
    rank = max(map(_rank, reports), default=0)
    parts = [result.scores for result in results if result.scores]
    anomaly = np.concatenate([[False], *(part.anomaly for part in parts)])
    if not in_time:
        # An excerpt leaves hosts out, which then seem down. Those incidents are low.
        latest = {each.id: each for each in reports if each.severity != "low"}.values()
        now = 0 if readings.times is None else int(readings.times.max(initial=0))
        return _Run(anomaly[1:], rank, [*filter(None, (outage_of(each, now) for each in latest))])
    times = np.concatenate([np.zeros(0, np.int64), *(cast(Times, part.times) for part in parts)])
    return _Run(anomaly[np.searchsorted(times, cast(Times, readings.times), "right")], rank)

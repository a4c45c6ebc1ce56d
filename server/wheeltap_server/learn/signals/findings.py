"""What training found and did, in sentences for the user."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from torch import Tensor

from wheeltap_edge.families.signals.features import Mask
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.names import counted, some_names
from wheeltap_edge.rounding import plain, significant
from wheeltap_proto.times import format_duration, to_datetime
from wheeltap_server.learn.findings import LeftOut
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.limits import sensitivity_of
from wheeltap_server.learn.signals.screening import Suspect, runs
from wheeltap_server.learn.signals.series import Series

_NO_ZONE = "UTC, give or take an hour for want of --timezone"
_MOSTLY = 0.95
_SHOWN_SIGNALS, _SHOWN_SUSPECTS, _SHOWN_STRETCHES = 64, 12, 3


def of_signals(spec: SignalSpec) -> Iterator[str]:
    if spec.unused:
        yield LeftOut(f"Left out, for want of readings: {some_names(spec.unused)}.")
    if spec.counters:
        yield f"Counters, judged by how fast they rise: {_named(spec.counters, spec)}."
    if spec.angles:
        yield f"Angles, which wrap around: {_named((a.column for a in spec.angles), spec)}."
    if spec.inputs:
        yield f"Inputs, which explain the others and are never blamed: {_named(spec.inputs, spec)}."
    for columns, direction in ((spec.rising, "rise"), (spec.falling, "fall")):
        if columns:
            yield f"Only a {direction} is a fault: {_named(columns, spec)}."
    if spec.absent:
        yield f"Often absent at the same hours, which is no trouble: {some_names([*spec.absent])}."
    if spec.off:
        yield f"Not scored while {spec.off}, nor for {format_duration(spec.grace)} after."


def of_suspects(series: Series, suspects: Sequence[Suspect], spec: SignalSpec) -> Iterator[str]:
    largest = sorted(suspects, key=lambda suspect: -suspect.rows.sum())
    for column, reason, rows in largest[:_SHOWN_SUSPECTS]:
        yield LeftOut(
            f"Left out {counted(int(rows.sum()), 'reading')} of {spec.names[column]!r}, as "
            f"{reason}: {_when(series, rows)}."
        )
    if others := largest[_SHOWN_SUSPECTS:]:
        names = _named(dict.fromkeys(suspect.column for suspect in others), spec)
        yield LeftOut(f"Fewer were left out of {names}.")
    if suspects:
        yield LeftOut("Their like will alarm. If they were normal, give --keep-suspect.")


def of_foreign(series: Series, rows: Mask) -> Iterator[str]:
    if rows.any():
        yield LeftOut(
            f"Left out {counted(int(rows.sum()), 'row')} of a known regime, or of a changeover: "
            f"{_when(series, rows)}."
        )


def of_regime(
    series: Series,
    experts: Sequence[Expert],
    known_rows: int,
    spec: SignalSpec,
    extended: Sequence[str] = (),
) -> Iterator[str]:
    """`experts` has one for each mode of the series. They rest on `known_rows` in all."""
    rows = series.rows
    part = f" of the {series.given_rows:,} given" if rows < _MOSTLY * series.given_rows else ""
    modes = f", which step between {len(experts)} modes" if len(experts) > 1 else ""
    yield f"Learned {series.name!r} from {rows:,} rows{part}{modes}."
    if extended:
        yield f"They adjoin {some_names(sorted(set(extended)))}, and were learned with it."
    yield from dict.fromkeys(text for expert in experts for text in _of_expert(expert, spec))
    yield _sensitivity(experts, spec)
    span, budget = known_rows * spec.grid.period, format_duration(spec.budget)
    if span >= _MOSTLY * spec.budget:
        yield f"The limits allow one false incident in {budget} of held-out time."
    else:
        yield (
            f"The data is too short to support one false incident in {budget}: it supports one in "
            f"{format_duration(span)}. The limits were widened by an estimate; more history would "
            "make them surer and sharper."
        )


def _of_expert(expert: Expert, spec: SignalSpec) -> Iterator[str]:
    def named(chosen: Tensor) -> str:
        return _named(np.flatnonzero(chosen.numpy()), spec)

    if (unwatched := expert.inverse_scale.isnan()).any():
        yield f"Not watched in this regime, for want of readings: {named(unwatched)}."
    is_watched = expert.sides.any(0)
    if (constant := expert.constant & is_watched).any():
        yield f"Constant, so a change is an anomaly: {named(constant)}."
    if (rhythmic := expert.rhythm.signals & is_watched).any():
        clock = f"the time of day in {spec.timezone or _NO_ZONE}"
        if expert.follows_cycle:
            cycle = format_duration(round(expert.config.cycle * spec.grid.period))
            clock = f"their place in a cycle of {cycle}"
        yield f"Judged by {clock}: {named(rhythmic)}."


def _sensitivity(experts: Sequence[Expert], spec: SignalSpec) -> str:
    entries = [
        f"{name!r} {plain(significant(step, 2))} / {plain(significant(shift, 2))}"
        for name, (step, shift) in sensitivity_of(experts, spec.names).items()
    ]
    listed = some_names(entries, str, _SHOWN_SIGNALS)
    return f"The smallest step / slow shift that alarms: {listed}."


def _named(columns: Iterable[int], spec: SignalSpec) -> str:
    return some_names([spec.names[column] for column in columns])


def _when(series: Series, rows: Mask) -> str:
    """The longest stretches."""
    spans = runs(rows)
    longest = spans[np.argsort(spans[:, 0] - spans[:, 1], kind="stable")[:_SHOWN_STRETCHES]]
    more = f", and {len(spans) - len(longest):,} more" * (len(spans) > len(longest))
    return "; ".join(_span(series, *span) for span in sorted(longest.tolist())) + more


def _span(series: Series, start: int, stop: int) -> str:
    first, last = (series.times.item(row) for row in (start, stop - 1))
    lasting = f" for {format_duration(last - first)}" if last > first else ""
    return f"{to_datetime(first):%Y-%m-%d %H:%M:%S} UTC{lasting}"

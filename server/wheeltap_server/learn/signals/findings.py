"""What training found and did, in sentences for the user."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from wheeltap_edge.families.signals.outputs import LEVEL, RESIDUALS
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.names import some_names
from wheeltap_proto.times import format_duration
from wheeltap_server.learn.signals.calibration import Fitted
from wheeltap_server.learn.signals.expert import Expert
from wheeltap_server.learn.signals.series import Series

_DRIFTS = 2.0  # spreads of allowance, from which it is worth a mention
_MOSTLY = 0.95


def of_signals(spec: SignalSpec) -> Iterator[str]:
    if spec.unused:
        yield f"Left out, for want of readings: {some_names(spec.unused)}."
    if spec.counters:
        counters = some_names([spec.names[column] for column in spec.counters])
        yield f"Counters, judged by how fast they rise: {counters}."
    if spec.off:
        yield f"Not scored while {spec.off}, nor for {format_duration(spec.grace)} after."


def of_regime(series: Series, fits: Sequence[Fitted], spec: SignalSpec) -> Iterator[str]:
    """`fits` has one for each mode of the series."""
    rows = series.rows
    part = f" of the {series.given_rows:,} given" if rows < _MOSTLY * series.given_rows else ""
    modes = f", which step between {len(fits)} modes" if len(fits) > 1 else ""
    yield f"Learned {series.name!r} from {rows:,} rows{part}{modes}."
    yield from dict.fromkeys(text for fitted in fits for text in _of_expert(fitted.expert, spec))
    if wild := sum(fitted.wild_values for fitted in fits):
        yield f"Wild values, far outside their signals' ranges, were left out: {wild:,}."
    if bad := sum(fitted.bad_stretches for fitted in fits):
        yield f"Short stretches taken for bad data, whose like will alarm: {bad}."
    if highest := max(fitted.threshold if fitted.expert.typical else 0 for fitted in fits):
        yield (
            f"The history has violent bursts, so the threshold is {highest:.0f} times the usual "
            "tolerances. If those were faults, leave them out, and smaller faults will be caught."
        )
    span, budget = rows * spec.grid.period, format_duration(spec.budget)
    if span >= spec.budget:
        yield f"The threshold allows one false incident in {budget} of held-out time."
    else:
        yield (
            f"The data is too short to support one false incident in {budget}: it supports one in "
            f"{format_duration(span)}. The threshold was raised by an estimate; more history would "
            "make it surer and sharper."
        )


def _of_expert(expert: Expert, spec: SignalSpec) -> Iterator[str]:
    def named(chosen: Tensor) -> str:
        return some_names([spec.names[column] for column in np.flatnonzero(chosen.numpy())])

    inverse_tolerance = expert.inverse_tolerance.reshape(len(RESIDUALS), -1)[LEVEL]
    if (unwatched := inverse_tolerance == 0).any():
        yield f"Not watched in this regime, for want of readings: {named(unwatched)}."
    if (constant := expert.constant & ~unwatched).any():
        yield f"Constant, so a change is an anomaly: {named(constant)}."
    if (has_cycle := expert.cycle.any(0)).any():
        yield f"Judged by the time of day: {named(has_cycle)}."
    if (drifts := expert.drift > _DRIFTS).any():
        reach = expert.scale / inverse_tolerance
        first = int(drifts.nonzero()[0])
        yield (
            f"Wandering, so the level may stray far ({spec.names[first]!r} by {reach[first]:.3g}): "
            f"{named(drifts)}. A longer history would narrow that."
        )

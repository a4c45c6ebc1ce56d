"""What a report says of each signal: what it read, and how closely it is watched."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from wheeltap_edge.families.registry import schema_of
from wheeltap_edge.rounding import plain, significant, told_apart
from wheeltap_proto.manifest import Manifest
from wheeltap_server.backtest import Backtest
from wheeltap_server.learn.signals.tuning import signals_of


class SignalRow(NamedTuple):
    name: str
    range: str
    step: str  # the smallest that alarms,
    shift: str  # and the smallest slow one
    limits: str
    incidents: int


def signal_rows(manifest: Manifest, result: Backtest) -> list[SignalRow]:
    if (spec := signals_of(manifest)) is None:
        return []
    schema, observed = schema_of(manifest), result.scores.observed
    columns = dict(
        zip(schema.shown or schema.names, () if observed is None else observed.T, strict=False)
    )
    blame = Counter(
        each.name
        for incident in result.incidents
        if incident.kind != "data"
        for each in incident.signals
    )
    rows = []
    for name in spec.names:
        unit, values = manifest.units.get(name), columns.get(name, np.zeros(0))
        known, seen = values[np.isfinite(values)], ""
        if len(known):
            low, high = (significant(each, 7) for each in (known.min(), known.max()))
            low, high = told_apart(low, high, high - low or np.inf)
            seen = plain(low, unit) if low == high else f"{plain(low)} to {plain(high, unit)}"
        step, shift = (
            plain(significant(size, 2), unit) if size else ""
            for size in spec.sensitivity.get(name, (0, 0))
        )
        limits = (
            f"{e.test} {plain(e.value, unit)}" for e in spec.operating_limits if e.signal == name
        )
        rows.append(SignalRow(name, seen, step, shift, ", ".join(limits), blame[name]))
    return rows

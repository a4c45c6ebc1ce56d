"""What a report says of each signal: how closely it is watched, and what it read."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.blocks.stages import stage_of
from wheeltap_edge.families.registry import schema_of
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import Floats
from wheeltap_edge.rounding import plain, significant, told_apart
from wheeltap_proto.manifest import Manifest
from wheeltap_server.backtest import Backtest
from wheeltap_server.learn.signals.tuning import limits_in, signals_of

INPUT = "an input"


class Watch(NamedTuple):
    name: str
    step: str  # the smallest that alarms,
    shift: str  # and the smallest slow one
    limits: str


class SignalRow(NamedTuple):
    watch: Watch
    range: str
    incidents: int


def watch_of(manifest: Manifest) -> list[Watch]:
    if (spec := signals_of(manifest)) is None:
        return []
    # A model of the first release does not say, and that must not read as blindness.
    unknown, watches = "never" if spec.sensitivity else "not known", []
    limits = limits_in(manifest)
    for name, (of_steps, of_shifts) in _features(manifest, spec).items():
        unit, column = manifest.units.get(name), spec.names.index(of_shifts)
        sizes = (spec.sensitivity.get(f, (0, 0))[at] for at, f in enumerate((of_steps, of_shifts)))
        sign = "+" if column in spec.rising else "-" if column in spec.falling else ""
        step, shift = (
            sign + plain(significant(size, 2), unit) if size else unknown for size in sizes
        )
        if column in spec.inputs:
            step = shift = INPUT
        own = (e.told(manifest.units) for e in limits if e.signal in (name, of_steps, of_shifts))
        watches.append(Watch(name, step, shift, ", ".join(t[len(name) + 1 :] for t in own)))
    return watches


def _features(manifest: Manifest, spec: SignalSpec) -> dict[str, tuple[str, str]]:
    """For each signal, what judges its steps and its slow shifts. In a cycle, a step is a dent."""
    features = {name: (name, name) for name in spec.names}
    if not isinstance(stage := stage_of(manifest), CycleSpec):
        return features
    pairs = zip(stage.features[1::2], stage.features[::2], strict=False)
    features = dict(zip(stage.signals, pairs, strict=False)) | {n: (n, n) for n in stage.singles}
    return {name: pair for name, pair in features.items() if pair[1] in spec.names}


def signal_rows(manifest: Manifest, result: Backtest) -> list[SignalRow]:
    schema, observed = schema_of(manifest), result.scores.observed
    names, ranges = schema.shown or schema.names, dict[str, str]()
    if observed is not None:
        columns = zip(names, observed.T, strict=True)
        ranges = {name: _range(values, manifest.units.get(name)) for name, values in columns}
    faults = (incident for incident in result.incidents if incident.kind != "data")
    blame = Counter(each.name for incident in faults for each in incident.signals)
    return [
        SignalRow(each, ranges.get(each.name, ""), blame[each.name]) for each in watch_of(manifest)
    ]


def _range(values: Floats, unit: str | None) -> str:
    if not len(known := values[np.isfinite(values)]):
        return ""
    low, high = (significant(each, 7) for each in (known.min(), known.max()))
    if low == high:
        return plain(low, unit)
    low, high = told_apart(low, high, high - low)
    return f"{plain(low)} to {plain(high, unit)}"

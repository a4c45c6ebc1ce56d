"""Changing a model's budget, limits and units. Only its manifest changes, so nothing is trained."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.blocks.stages import stage_of, with_stage
from wheeltap_edge.families.registry import schema_of
from wheeltap_edge.families.signals.off_condition import signal_named
from wheeltap_edge.families.signals.operating_limits import OperatingLimit, merged, parse_limits
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.rounding import plain, significant
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest, Step
from wheeltap_proto.model import Model
from wheeltap_proto.times import DAY, HOUR, MINUTE, format_duration, parse_duration
from wheeltap_proto.training import Tuning
from wheeltap_server.learn.signals.config import SignalConfig

USUAL_BUDGET = "1/week"

_BUDGET = re.compile(r"(\d{1,6}(?:\.\d+)?|one)\s*(?:/|\s(?:per|an?|in)\s)\s*(.+)")
_SPANS = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": 30 * DAY, "year": 365 * DAY}
_SHORTEST_BUDGET = MINUTE  # to each false incident; beyond it, plain noise would alarm


def tune(model: Model, tuning: Tuning) -> Model:
    """As a step of its lineage. A model that is so already is returned as it is."""
    if (changed := tuned(model, tuning)) is model:
        return model
    step = Step(action="tune", regimes=(), parent=model.version)
    found = *_of_budget(model.manifest, changed.manifest), *of_limits(changed.manifest)
    return changed.with_manifest(lineage=(*model.manifest.lineage, step), findings=found)


def tuned(model: Model, tuning: Tuning) -> Model:
    manifest = model.manifest
    require_tunable(manifest.kind, tuning)
    if (spec := signals_of(manifest)) is None:
        return model
    limits = limits_of(_with_readings(spec, manifest), tuning)
    changed = _with_budget(spec, parse_budget(tuning.budget)) if tuning.budget else spec
    names = [*dict.fromkeys([*schema_of(manifest).names, *spec.names])]
    units = manifest.units | {signal_named(n, names, "--unit"): u for n, u in tuning.unit.items()}
    if (changed, units) != (spec, manifest.units):
        model = model.with_manifest(spec=changed.stored(), units=units)
    return _limited(model, limits)


def with_limits(model: Model, *, of: Model | None) -> Model:
    """Those of another model, or none."""
    return _limited(model, limits_in(of.manifest) if of else ())


def limits_in(manifest: Manifest) -> tuple[OperatingLimit, ...]:
    spec = signals_of(manifest)
    return _with_readings(spec, manifest).operating_limits if spec else ()


def _with_readings(spec: SignalSpec, manifest: Manifest) -> SignalSpec:
    """A model of cycles has limits on the signals that it reads too, beside its features."""
    if not isinstance(stage := stage_of(manifest), CycleSpec):
        return spec
    limits = *spec.operating_limits, *stage.limits
    names = *spec.names, *stage.limitable
    return replace(spec, names=names, operating_limits=limits, off=stage.off)


def _limited(model: Model, limits: tuple[OperatingLimit, ...]) -> Model:
    spec, stage = signals_of(model.manifest), stage_of(model.manifest)
    if spec is None or {*limits} == {*limits_in(model.manifest)}:
        return model
    own = tuple(limit for limit in limits if limit.signal in spec.names)
    if isinstance(stage, CycleSpec):
        others = tuple(limit for limit in limits if limit not in own)
        model = with_stage(model, replace(stage, limits=others))
    return model.with_manifest(spec=replace(spec, operating_limits=own).stored())


def require_change(tuning: Tuning) -> None:
    if tuning == Tuning():
        raise WheeltapError("say what to change: give --budget, --limit, --drop-limit or --unit")


def require_tunable(kind: str, tuning: Tuning) -> None:
    if kind != "signals" and tuning != Tuning():
        raise WheeltapError(
            f"only a model of signals has limits, units and a budget to change, not {kind}"
        )


def signals_of(manifest: Manifest) -> SignalSpec | None:
    """None for a model of another family, which cannot be tuned."""
    return SignalSpec.of(manifest) if manifest.kind == "signals" else None


def parse_budget(text: str) -> int:
    """The time to each false incident."""
    match = _BUDGET.fullmatch(text.strip().lower())
    count = float(match[1].replace("one", "1")) if match else 0
    if not match or not count:
        raise WheeltapError(f"{text!r} is not a budget: write it like 1/week, 2/day or 1/30d")
    return max(1, round((_SPANS.get(match[2]) or parse_duration(match[2])) / count))


def format_budget(budget: int) -> str:
    """Such that `parse_budget` reads it."""
    for name, span in _SPANS.items():
        if (count := round(span / budget)) and round(span / count) == budget:
            return f"{count}/{name}"
    return f"1/{format_duration(budget)}"


def of_limits(manifest: Manifest) -> Iterator[str]:
    """The findings about a model's limits."""
    spec = signals_of(manifest)
    if spec and (limits := limits_in(manifest)):
        told = ", ".join(limit.told(manifest.units) for limit in limits)
        yield f"Limits that must hold, whatever is learned: {told}."
        if _with_readings(spec, manifest).off:
            yield from _of_stops(limits, manifest.units)
        yield from _broken_as_usual(spec, manifest.units)


def _of_stops(limits: Sequence[OperatingLimit], units: Mapping[str, str]) -> Iterator[str]:
    for when_off, checked, words in (True, "Also", "while running"), (False, "Not", "always"):
        if told := ", ".join(each.told(units) for each in limits if each.when_off == when_off):
            yield (
                f"{checked} checked while off or starting up: {told}. "
                f"To change that, end a limit with '{words}'."
            )


def _of_budget(before: Manifest, after: Manifest) -> Iterator[str]:
    old, new = SignalSpec.of(before), SignalSpec.of(after)
    if new.budget != old.budget:
        change = new.threshold / old.threshold - 1
        yield (
            f"The budget is {format_budget(new.budget)}, and was {format_budget(old.budget)}: the "
            f"least that alarms is {abs(change):.0%} {'larger' if change > 0 else 'smaller'}."
        )


def _with_budget(spec: SignalSpec, budget: int) -> SignalSpec:
    """More false incidents allowed always means a lower threshold."""
    if budget == spec.budget:
        return spec
    if budget < _SHORTEST_BUDGET:
        raise WheeltapError("a budget of over one false incident a minute would alarm all the time")
    factor = (budget / spec.budget) ** SignalConfig().margin_by_budget
    sensitivity = {
        name: (step * factor, shift * factor) for name, (step, shift) in spec.sensitivity.items()
    }
    threshold = significant(spec.threshold * factor, 9)
    return replace(spec, budget=budget, threshold=threshold, sensitivity=sensitivity)


def limits_of(spec: SignalSpec, tuning: Tuning) -> tuple[OperatingLimit, ...]:
    dropped = [signal_named(name, spec.names, "--drop-limit") for name in tuning.drop_limit]
    return merged(spec.operating_limits, parse_limits(tuning.limit, spec.names), dropped)


def _broken_as_usual(spec: SignalSpec, units: Mapping[str, str]) -> Iterator[str]:
    """Most likely the user wrote when to alarm, and not what must hold."""
    for limit in spec.operating_limits:
        column = spec.names.index(limit.signal)
        usual = np.array([known.centre[column] for known in spec.experts]) + spec.origin[column]
        if column not in spec.counters and (broken := limit.is_broken_by(usual)).any():
            at = int(broken.argmax())
            value = plain(significant(usual[at], 4), units.get(limit.signal))
            yield (
                f"In {spec.experts[at].regime!r}, {limit.signal!r} is about {value}, which breaks "
                f"{limit.told(units)} and will alarm. A limit says what must hold."
            )

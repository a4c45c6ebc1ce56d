"""Training the stage of a model of cycles."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as with_fields
from itertools import compress
from typing import Self, cast

import numpy as np
from msgspec.structs import replace

from wheeltap_edge.blocks.cycle_spec import CycleSpec
from wheeltap_edge.blocks.markers import is_code
from wheeltap_edge.blocks.shapes import ALARMING
from wheeltap_edge.blocks.stages import with_stage
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.names import counted, fold, match_names, quoted, some_names
from wheeltap_edge.readings import Samples
from wheeltap_edge.rounding import plain, significant
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.times import format_duration, parse_duration
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.blocks.cycles import (
    FEWEST_CYCLES,
    Cut,
    curves_of,
    fit_cycles,
    longest_of,
    require_enough,
)
from wheeltap_server.learn.blocks.stage import Taught, end_to_end, refuse_others, with_roles_on
from wheeltap_server.learn.blocks.templates import fit_templates
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.findings import LeftOut
from wheeltap_server.learn.signals.survey import spelled_as
from wheeltap_server.learn.signals.training import SignalTrainer

# A cycle sums up many readings, so fewer of them say as much as rows do.
_WINDOWS = 2, 8, 32, 128  # cycles that are averaged; a mended fault stays in the shortest
_BASELINE = 4  # cycles that a change is measured from, so that a repair is soon no change
_CLEAR = 1.5  # a cycle that scores less needs a second to confirm it
_HOLD = 3  # calm cycles close an incident,
_UNEASY = 20  # or this many just under the threshold
# A few hundred cycles are a few hours, in which a temperature shows little of its day.
_BOUND = 2.3  # times its furthest level, with the growth of drift, a signal alarms regardless
_CHANCE = 0.0  # a level has so little noise that none of its wandering is put down to that,
_DRIFT, _RELATION_DRIFT = 5.0, 52.0  # and as all of it counts, smaller multiples are enough

# In the family's findings. They are in no unit that a user knows, and the dents say as much.
_BAND_SIZES = re.compile(r", '[^']* out of band' \S+ / [\d.e-]*\d")
_MOVING = 0.1  # of a curve's steps; a signal that only flickers may well lie flat


@dataclass(frozen=True)
class CycleStage:
    spec: CycleSpec

    @classmethod
    def fitted(cls, datasets: Sequence[Dataset], options: TrainOptions) -> Self:
        if options.rpm is not None or options.bearing:
            raise WheeltapError(
                "--rpm and --bearing are for waveforms, not --cycle: leave them out"
            )
        spec = fit_cycles(datasets, options)
        rising, falling = (
            match_names(names, spec.signals).values() for names in (options.rising, options.falling)
        )
        sides = tuple((name in rising) - (name in falling) for name in spec.signals)
        return cls(replace(spec, sides=sides if any(sides) else ()))

    def tuned(self, trainer: SignalTrainer) -> SignalTrainer:
        config = replace(
            trainer.config,
            windows=_WINDOWS,
            baseline=_BASELINE,
            bound=_BOUND,
            chance=_CHANCE,
            drift=_DRIFT,
            relation_drift=_RELATION_DRIFT,
        )
        detection = replace(
            trainer.detection,
            echo=0,
            at_once=_CLEAR,
            hold=_HOLD,
            uneasy=_HOLD / _UNEASY,
            ewma_share=0.0,
        )
        return with_fields(trainer, config=config, detection=detection)

    def taught(
        self, datasets: Sequence[Dataset], options: TrainOptions, regime: str | None
    ) -> Taught:
        is_same = fold(options.cycle or "") == fold(self.spec.option)
        refuse_others(
            options, "rpm", "bearing", cycle=options.cycle if is_same else self.spec.option
        )
        grace = self.spec.grace if options.grace is None else parse_duration(options.grace)
        spec = replace(self.spec, off=options.off or self.spec.off, grace=grace)
        if regime and spec.marker:
            spec = _with_room_for(spec, datasets, options.normal)
        cuts = _cuts(datasets, spec, options.normal)
        groups = [[cut] for cut in cuts]
        if regime or min((len(cut.normal) for cut in cuts), default=0) < FEWEST_CYCLES:
            groups = [cuts]  # such as a file for each batch
        for group in groups:
            require_enough(sum(len(cut.normal) for cut in group))
            spec = _with_regime(spec, regime or group[0].dataset.name, group)
        features = [
            end_to_end([cut.features(spec) for cut in group], options.normal) for group in groups
        ]
        # Cycles that are off never reach the family, and limits are set on the whole model.
        of_signals = {
            name: spec.features[2 * at : 2 * at + 2] for at, name in enumerate(spec.signals)
        }
        theirs = with_roles_on(replace(options, off=None, limit=()), of_signals)
        bands = [band for _, band in of_signals.values()]  # which only grow, to whichever side
        theirs = replace(theirs, falling=tuple(n for n in theirs.falling if n not in bands))
        return Taught(CycleStage(spec), features, theirs, [*_findings(spec, cuts)])

    def renamed(self, regimes: Mapping[str, str | None]) -> Self:
        templates = tuple(
            replace(each, regime=name)
            for each in self.spec.templates
            if (name := regimes.get(each.regime, each.regime)) is not None
        )
        longest = max(each.longest for each in templates)
        return type(self)(replace(self.spec, templates=templates, longest=longest))

    def readable(self, dataset: Dataset, normal: str | None) -> Dataset:
        _require_signals(dataset, self.spec)
        return dataset

    def around(self, model: Model) -> Model:
        """Every cycle is judged, even if a faster product sends more of them than training did."""
        inner = SignalSpec.of(model.manifest)
        bands = zip(self.spec.features[1::2], _dents(self.spec), strict=False)
        sensitivity = inner.sensitivity | {name: (dent, dent) for name, dent in bands}
        inner = replace(inner, grid=replace(inner.grid, thins=False), sensitivity=sensitivity)
        found = tuple(_BAND_SIZES.sub("", text) for text in model.manifest.findings)
        return with_stage(model.with_manifest(spec=inner.stored(), findings=found), self.spec)


def _require_signals(dataset: Dataset, spec: CycleSpec) -> None:
    optional = set(spec.schema.optional)
    needed = [name for name in spec.names if name not in optional]
    spelled_as(needed, dataset.name, cast(Samples, dataset.readings))


def _cuts(datasets: Sequence[Dataset], spec: CycleSpec, normal: str | None) -> list[Cut]:
    """Of the datasets that hold a whole cycle."""
    for dataset in datasets:
        _require_signals(dataset, spec)
    return [cut for each in datasets if (cut := Cut.of(each, spec, normal)).cycles]


def _with_room_for(spec: CycleSpec, datasets: Sequence[Dataset], normal: str | None) -> CycleSpec:
    """A slower product's cycles must not be taken for ones that never end, nor parts for wholes."""
    cuts = _cuts(datasets, replace(spec, longest=0, warps=False), normal)
    cycles = [cycle for cut in cuts for cycle in cut.normal]
    require_enough(len(cycles))
    is_as_long = np.median([cycle.duration for cycle in cycles]) <= spec.longest
    whole_from = spec.whole_from if is_as_long or spec.pauses else None
    return replace(spec, longest=max(spec.longest, longest_of(cycles)), whole_from=whole_from)


def _with_regime(spec: CycleSpec, regime: str, cuts: Sequence[Cut]) -> CycleSpec:
    """Add its shapes. Only a signal that took many values in every cycle can be called stuck."""
    cycles = [cycle for cut in cuts for cycle in cut.normal]
    curves, longest = curves_of(cycles, spec), longest_of(cycles) if spec.longest else 0
    has_moved = ((np.diff(curves) != 0).mean(2) > _MOVING).all(0)
    templates = (replace(each, longest=longest) for each in fit_templates(regime, curves))
    return replace(
        spec,
        templates=(*spec.templates, *templates),
        moving=tuple(name for name in compress(spec.signals, has_moved) if name in spec.moving),
    )


def _dents(spec: CycleSpec) -> list[float]:
    """Of each signal, in its own units: how far it may stray in most phases of a cycle."""
    spreads = np.median([each.spread for each in spec.templates], 2).max(0)
    return [significant(ALARMING * spread, 2) for spread in spreads.tolist()]


def _findings(spec: CycleSpec, cuts: Sequence[Cut]) -> Iterator[str]:
    step = spec.first_step or 0
    how = {
        "id": f"each change of {spec.marker!r}",
        "step": f"each return of {spec.marker!r} to {'one step' if is_code(step) else f'{step:g}'}",
        "length": "their length",
        "row": "the row",
    }[spec.cut]
    cycles = [cycle for cut in cuts for cycle in cut.normal]
    usual = format_duration(float(np.median([cycle.duration for cycle in cycles])))
    yield (
        f"Cut {counted(len(cycles), 'cycle')}{f' of about {usual}' * (spec.cut != 'row')}, by "
        f"{how}. Each signal is judged by its level, and by how far it leaves its band. Below, a "
        "row is a cycle."
    )
    pairs = zip(spec.signals, _dents(spec), strict=True)
    dents = [f"{quoted(name)} {plain(dent)}" for name, dent in pairs]
    yield f"In most phases, a dent alarms from about: {', '.join(dents)}."
    if spec.counters:
        yield LeftOut(f"Left out what only counts up: {some_names(spec.counters)}.")
    if len(spec.templates) > 1:
        yield f"The cycles come in {len(spec.templates)} shapes; each is held to the nearest."
    if spec.rest is not None:
        yield f"While {spec.marker!r} is 0, empty or idle, the machine is between cycles."
    if spec.held:
        yield "Most cycles have gaps, so each value is taken to hold until the next."
    if spec.off:
        after = f", nor for {format_duration(spec.grace)} after" if spec.grace else ""
        yield f"Not scored while {spec.off}{after}."
    if spec.warps:
        yield "Parts of a cycle vary in length by themselves, so cycles are aligned by their shape."
    if spec.marker and spec.overdue:
        yield f"A cycle that has not ended after {format_duration(spec.overdue)} is an incident."

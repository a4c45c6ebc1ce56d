"""Training the stage of a model of waveforms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as with_fields
from typing import Self, cast

import numpy as np
from msgspec.structs import replace

from wheeltap_edge.blocks.analysis import FEATURES, RATE, Analysis, columns_of
from wheeltap_edge.blocks.judge import brief
from wheeltap_edge.blocks.stages import with_stage
from wheeltap_edge.blocks.vibration import frame_of
from wheeltap_edge.blocks.waveform_detector import RATE_TOLERANCE
from wheeltap_edge.blocks.waveform_explanation import units_of
from wheeltap_edge.blocks.waveform_spec import Range, WaveformSpec
from wheeltap_edge.clock.grid import Grid
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.names import fold, match_names, some_names
from wheeltap_edge.readings import ABSENT, Samples, join_samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.blocks.stage import Taught, end_to_end, refuse_others, with_roles_on
from wheeltap_server.learn.blocks.waveforms import as_rows, known_values, only_blocks
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.training import SignalTrainer

_FEWEST_BLOCKS = SignalConfig().fewest_rows  # of a regime


@dataclass(frozen=True)
class WaveformStage:
    spec: WaveformSpec

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        """The family's model will say what is read, and how often."""
        grid = Grid(period=0, stale_after=())
        return cls(WaveformSpec(analysis=analysis, names=(), grid=grid, silence=0))

    def tuned(self, trainer: SignalTrainer) -> SignalTrainer:
        """Short blocks must not close an incident at each lull within a second."""
        rate, block = self.spec.analysis.rate or 1, self.spec.analysis.block or 1
        hold = max(trainer.detection.hold, frame_of(block, rate) // block)
        return with_fields(trainer, detection=replace(trainer.detection, hold=hold))

    def taught(
        self, datasets: Sequence[Dataset], options: TrainOptions, regime: str | None
    ) -> Taught:
        self._require_same_analysis(options)
        analysis, normal = self.spec.analysis, options.normal
        rows = [only_blocks(self.readable(each, normal), analysis) for each in datasets]
        if not (rows := [each for each in rows if each.readings]):
            raise WheeltapError(
                f"there is no block of {analysis.block:,} samples of "
                f"{some_names(analysis.channels)}: give longer waveforms, or check their names"
            )
        self._require_rate(rows)
        if min(len(each.readings) for each in rows) < _FEWEST_BLOCKS:
            rows = [end_to_end(rows, normal)]  # such as a file for each snapshot
        ranges = (self._range_of(regime or each.name, each, normal) for each in rows)
        found = (
            f"Waveforms at {analysis.rate:g} Hz, judged in blocks of {analysis.block:,} samples: "
            f"{some_names(analysis.channels)}. Velocities take their samples as g."
        )
        stage = WaveformStage(replace(self.spec, ranges=(*self.spec.ranges, *ranges)))
        features = [*map(self._features, rows)]
        return Taught(
            stage, features, self._with_roles(options, features[0].readings.names), [found]
        )

    def renamed(self, regimes: Mapping[str, str | None]) -> Self:
        ranges = (
            replace(each, regime=name)
            for each in self.spec.ranges
            if (name := regimes.get(each.regime, each.regime)) is not None
        )
        return type(self)(replace(self.spec, ranges=tuple(ranges)))

    def readable(self, dataset: Dataset, normal: str | None) -> Dataset:
        return as_rows(dataset, self.spec.analysis, normal)

    def around(self, model: Model) -> Model:
        inner = SignalSpec.of(model.manifest)
        spec = replace(
            self.spec,
            names=inner.names,
            grid=inner.grid,
            silence=inner.schema.silence,
            unused=inner.unused,
        )
        units = {n: unit for each in spec.analysis.channels for n, unit in units_of(each).items()}
        return with_stage(model.with_manifest(units=units), spec)

    def _require_same_analysis(self, options: TrainOptions) -> None:
        ours = self.spec.analysis
        given = Analysis.of(replace(options, rpm=options.rpm or ours.rpm))
        is_same_speed = fold(str(given.rpm)) == fold(str(ours.rpm))
        refuse_others(
            options,
            "cycle",
            rpm=options.rpm if is_same_speed else ours.rpm,
            bearing=options.bearing if given.bearing == ours.bearing else ours.bearing or None,
        )

    def _with_roles(self, options: TrainOptions, names: Sequence[str]) -> TrainOptions:
        """The shaft's speed explains its vibration, unless the user says something else of it."""
        speed, said = self.spec.analysis.rpm, (*options.input, *options.rising, *options.falling)
        if isinstance(speed, str) and not self.spec.names and not match_names([speed], said):
            options = replace(options, input=(*options.input, speed))
        of_channels = {
            channel: [name for name in columns_of(channel) if name in names]
            for channel in self.spec.analysis.channels
        }
        return with_roles_on(options, of_channels)

    def _require_rate(self, rows: Sequence[Dataset]) -> None:
        ours = cast(float, self.spec.analysis.rate)
        rates = known_values(rows, self.spec.analysis.channels, RATE)
        if len(others := rates[np.abs(rates / ours - 1) > RATE_TOLERANCE]):
            raise WheeltapError(
                f"a waveform has {others[0]:g} samples a second, and the model takes {ours:g}: "
                "resample it, or train a new model"
            )

    def _features(self, dataset: Dataset) -> Dataset:
        """Without the columns that only check or explain a block, and features with no value."""
        rows, channels = cast(Samples, dataset.readings), self.spec.analysis.channels
        parts = {name: at for each in channels for at, name in enumerate(columns_of(each))}
        counts = np.count_nonzero(rows.values == rows.values, axis=0).tolist()
        kept = [
            at
            for at, name in enumerate(rows.names)
            if name not in parts or (parts[name] < len(FEATURES) and counts[at])
        ]
        names = tuple(rows.names[at] for at in kept)
        features = with_fields(rows, names=names, values=rows.values[:, kept])
        return with_fields(dataset, readings=features)

    def _range_of(self, regime: str, dataset: Dataset, normal: str | None) -> Range:
        columns = self.spec.columns
        nothing = Samples(columns, np.zeros(1, np.int64), np.full((1, len(columns)), ABSENT))
        rows = cast(Samples, dataset.readings).take(dataset.is_normal(normal))
        values = join_samples([nothing, rows]).values[:, : len(columns)]
        values[np.isinf(values)] = ABSENT
        return Range(regime, brief(np.fmin.reduce(values)), brief(np.fmax.reduce(values)))

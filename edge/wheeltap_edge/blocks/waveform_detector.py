"""The detector of a model of waveforms. It reads the rows that their analysis gave."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.blocks import analysis as parts
from wheeltap_edge.blocks.analysis import AT, PARTS
from wheeltap_edge.blocks.impacts import differ, impacts_in
from wheeltap_edge.blocks.joining import Joiner, JoinerState
from wheeltap_edge.blocks.judge import Judge, JudgeState
from wheeltap_edge.blocks.trouble import block_trouble
from wheeltap_edge.blocks.waveform_explanation import WaveformExplainer
from wheeltap_edge.blocks.waveform_spec import WaveformSpec
from wheeltap_edge.families.detector import Detection
from wheeltap_edge.families.signals.data_quality import BAD_QUALITY, TroubleState
from wheeltap_edge.families.signals.detector import SignalDetector
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.incidents.reports import Reporter
from wheeltap_edge.readings import BAD, Floats, Readings, Samples, Times
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.incident import Incident
from wheeltap_proto.model import Model

Mask = NDArray[np.bool_]

RATE_TOLERANCE = 0.01

_DEAD = 0.01  # of the quietest normal block
_CLIPPED = 3.0, 0.005  # times the most that normal blocks had at their extremes, and this more


class _Snapshot(msgspec.Struct):
    judge: JudgeState
    trouble: TroubleState
    latest: bytes
    joiner: JoinerState


class WaveformDetector:
    def __init__(
        self, spec: WaveformSpec, inner: SignalDetector, model: Model, asset: AssetConfig
    ) -> None:
        self._spec, self._inner, self._explainer = spec, inner, WaveformExplainer(spec)
        self._examples = model.manifest.naming.examples if model.manifest.naming else ()
        self._judge = Judge(inner, self._explainer, self._rule_out_names)
        channels, rate = spec.analysis.channels, spec.analysis.rate
        self._trouble = block_trouble(
            channels, spec.grid.period, Reporter(asset.name, model.version)
        )
        changed = f"the sample rate is not the model's {rate:g} Hz"
        self._causes = BAD_QUALITY, changed, "dead sensor", "clipping"
        self._latest = np.zeros((len(self._causes), len(channels)), bool)
        # A machine that is off may be as quiet as a dead sensor.
        self._dead = 0 if SignalSpec.of(model.manifest).off else _DEAD
        self._joiner = Joiner(channels, spec.grid.period)
        self._lay_out(())

    def feed(self, readings: Readings) -> Detection:
        samples = self._joiner.feed(cast(Samples, readings))
        return self._detect(samples) if samples else Detection()

    def finish(self) -> Detection:
        judged = self._judge.finish(np.full(len(self._explainer.columns), np.nan))
        judged.incidents = [each for each in judged.incidents if not self._echoes(each)]
        return judged

    def idle(self, quiet_for: int) -> Detection:
        samples = self._joiner.idle(quiet_for)
        return self._detect(samples) if samples else Detection()

    @property
    def status(self) -> str:
        status = self._inner.status
        return "degraded" if self._trouble.is_degraded and status != "anomaly" else status

    @property
    def problems(self) -> Sequence[str]:
        own = self._trouble.problems
        others = self._inner.problems
        return [*own, *(each for each in others if not (own and each.startswith(BAD_QUALITY)))]

    def snapshot(self) -> bytes:
        state = self._trouble.state, self._latest.tobytes(), self._joiner.snapshot()
        saved = _Snapshot(self._judge.snapshot(), *state)
        return msgspec.msgpack.encode(saved)

    def restore(self, snapshot: bytes) -> None:
        saved = msgspec.msgpack.decode(snapshot, type=_Snapshot)
        self._judge.restore(saved.judge)
        self._trouble.state = saved.trouble
        self._latest = np.frombuffer(saved.latest, bool).reshape(self._latest.shape)
        self._joiner.restore(saved.joiner)

    def _detect(self, samples: Samples) -> Detection:
        reports = list[Incident]()
        if samples.names != self._layout:
            self._lay_out(samples.names)
        blocks = np.full((len(samples), len(self._explainer.columns)), np.nan)
        blocks[:, self._targets] = samples.values[:, self._sources]
        by_channel = blocks.reshape(len(samples), len(self._latest[0]), len(PARTS))
        self._screen(samples.times, by_channel, reports)
        values = samples.values[:, self._passed]
        values[:, self._features] = blocks[:, self._of_features]
        judged = self._judge.feed(replace(samples, names=self._names, values=values), blocks)
        judged.incidents = reports + [each for each in judged.incidents if not self._echoes(each)]
        return judged

    def _rule_out_names(self, mean: Floats) -> None:
        if self._examples:
            now = impacts_in(self._spec.analysis, mean)
            self._inner.rule_out([differ(now, e.impacts) for e in self._examples])

    def _lay_out(self, names: tuple[str, ...]) -> None:
        """The family gets the features that it judges, and all the ordinary signals."""
        columns, judged = self._explainer.columns, set(self._spec.names)
        self._layout = names
        self._sources = [at for at, name in enumerate(names) if name in columns]
        self._targets = [columns[names[at]] for at in self._sources]
        self._passed = [
            at for at, name in enumerate(names) if name in judged or name not in columns
        ]
        self._names = tuple(names[at] for at in self._passed)
        self._features = [at for at, name in enumerate(self._names) if name in columns]
        self._of_features = [columns[self._names[at]] for at in self._features]

    def _screen(self, times: Times, blocks: Floats, reports: list[Incident]) -> None:
        """Report the blocks that are no sound measurement, and hide their values."""
        low, high = self._explainer.low, self._explainer.high
        rms, rate, clipped = (blocks[..., AT[p]] for p in (parts.RMS, parts.RATE, parts.CLIPPED))
        masks = np.array(
            [
                np.isinf(rms),
                np.abs(rate / cast(float, self._spec.analysis.rate) - 1) > RATE_TOLERANCE,
                rms <= self._dead * low[:, AT[parts.RMS]],
                clipped > _CLIPPED[0] * high[:, AT[parts.CLIPPED]] + _CLIPPED[1],
            ]
        )
        if not (masks.any() or self._trouble.state.by_cause):
            return
        masks &= masks.cumsum(0) == 1  # only the first cause that holds
        for row in np.flatnonzero(np.isfinite(rate).any(1)).tolist():
            # Channels may come in messages of their own.
            self._latest = np.where(np.isfinite(rate[row]), masks[:, row], self._latest)
            causes: dict[str, Mask | None] = dict(
                zip(self._causes, self._latest[:, None], strict=True)
            )
            self._trouble.watch(times[row : row + 1], causes, reports)
        # A gross fault may be what clips. Its RMS is then at least what was measured.
        is_loud = masks[-1] & (rms > high[:, AT[parts.RMS]])
        loud = rms[is_loud]
        blocks[masks.any(0), : len(parts.FEATURES)] = BAD
        blocks[masks[:-1].any(0), len(parts.FEATURES) :] = np.nan
        rms[is_loud] = loud

    def _echoes(self, report: Incident) -> bool:
        """Whether the family only tells of the values that were hidden from it."""
        first = report.signals[0] if report.kind == "data" and report.signals else None
        return bool(
            first and first.observed == BAD_QUALITY and first.name in self._explainer.columns
        )

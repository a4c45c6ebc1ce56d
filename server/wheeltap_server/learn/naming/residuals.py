"""What a model's detector sees of a fault, and the limits that it measures that by."""

from collections import Counter
from typing import Any, NamedTuple, cast

import numpy as np

from wheeltap_edge.blocks.impacts import impacts_in
from wheeltap_edge.blocks.stages import open_stage, stage_of
from wheeltap_edge.blocks.waveform_spec import WaveformSpec
from wheeltap_edge.families.detector import Scores
from wheeltap_edge.families.signals.detector import SignalDetector
from wheeltap_edge.families.signals.explanation import blame
from wheeltap_edge.families.signals.features import Inputs, absent
from wheeltap_edge.families.signals.outputs import SPREAD
from wheeltap_edge.families.signals.scorer import Numbers, Scorer, Stretch
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import Samples, Times
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.model import Model
from wheeltap_proto.naming import Impacts
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.screening import runs

_BLOCK_ROWS = 1 << 14
_MOST_ROWS = 20_000  # of a fault; its beginning is what must be recognised
_LULL = 16  # rows; a fault that comes and goes is learned with its pauses
_PROBES = 64
_PROBE_SPREADS = 0.5  # well inside the limits, where every kind of residual is measured


class Sighting(NamedTuple):
    times: Times
    normalised: Numbers  # (rows, residuals, signals)
    expert: int  # that judged most of them


class _Witness(SignalDetector):
    """Keeps the rows that alarm in an incident or are about to open one, and short lulls."""

    def __init__(self, model: Model, asset: AssetConfig) -> None:
        super().__init__(model, asset)
        self.seen: dict[int, tuple[Numbers, int]] = {}  # by time: a stage may offer a row twice

    def _scores(self, stretch: Stretch, *arguments: Any, **options: Any) -> Scores:
        scores = super()._scores(stretch, *arguments, **options)
        is_near_incident = scores.anomaly | np.append(scores.anomaly[1:], False)
        spans = runs(is_near_incident & (scores.score > 1), gap=_LULL)
        if len(spans) and len(self.seen) < _MOST_ROWS:
            normalised = self._scorer.judge(self._with_past(stretch), stretch.expert).normalised
            normalised = normalised.reshape(len(scores), -1, len(self._spec.names))
            for row in np.concatenate([np.arange(*span) for span in spans]):
                self.seen[cast(Times, scores.times).item(row)] = normalised[row], stretch.expert
        return scores

    def _with_past(self, stretch: Stretch) -> Inputs:
        """A file may begin with its fault, but live there is healthy time for it to change from.

        The first row stands in for that, with the signals to blame as they were expected.
        """
        window, scorer, spec = stretch.window, self._scorer, self._spec
        if not (missing := int(np.isfinite(window[:, :-1]).any(1).argmax())):
            return window
        alone = np.concatenate([absent(spec.memory, len(spec.names)), window[missing, None]])
        healthy = window[missing].copy()
        if scorer.judge(alone, stretch.expert).raw_score.max() > 1:
            for each in blame(scorer, alone, stretch.expert):
                error = float(each.observed or 0) - float(each.expected or 0)
                healthy[spec.names.index(each.name)] -= error
        return np.concatenate([np.tile(healthy, (missing, 1)), window[missing:]])


def sighting_of(model: Model, dataset: Dataset, normal: str | None) -> Sighting | None:
    """The rows in incidents, if there are any. With labels, only the faulty ones count.

    Of several like machines, the one that shows the most of them is the example.
    """
    if dataset.machines is not None:
        each = (sighting_of(model, own, normal) for own in dataset.by_machine().values())
        return max(filter(None, each), key=lambda seen: len(seen.times), default=None)
    asset, stage = AssetConfig(name=dataset.name), stage_of(model.manifest)
    witness = _Witness(model.with_manifest(naming=None), asset)
    detector = open_stage(stage, witness, model, asset, explain=False) if stage else witness
    for start in range(0, len(dataset.readings), _BLOCK_ROWS):
        detector.feed(dataset.readings.take(slice(start, start + _BLOCK_ROWS)))
    detector.finish()
    times = np.array([*witness.seen], np.int64)
    if dataset.labels is not None:
        rows = np.searchsorted(cast(Times, dataset.readings.times), times, "right") - 1
        times = times[dataset.is_faulty(normal)[rows]]
    if not len(times):
        return None
    normalised, experts = zip(*map(witness.seen.__getitem__, times.tolist()), strict=True)
    return Sighting(times, np.stack(normalised), Counter(experts).most_common(1)[0][0])


def impacts_of(model: Model, dataset: Dataset, times: Times) -> Impacts | None:
    """For a model of waveforms: in the blocks from the first of these times to the last."""
    if not isinstance(stage := stage_of(model.manifest), WaveformSpec):
        return None
    rows = cast(Samples, dataset.readings)
    during = rows.take((times.min() <= rows.times) & (rows.times <= times.max()))
    means = dict(zip(rows.names, np.ma.masked_invalid(during.values).mean(0).tolist(), strict=True))
    impacts = impacts_in(stage.analysis, np.array([*map(means.get, stage.columns)], float))
    return impacts if any(impacts.spectrum) else None  # under a second shows no line


def limits_of(model: Model) -> Numbers:
    """(experts, residuals, signals): what alarms in one row, in the user's units; else infinite.

    The graph is asked, so this holds for a model of any release.
    """
    spec, rng, limits = SignalSpec.of(model.manifest), np.random.default_rng(0), []
    scorer, signals = Scorer(spec, model.graph, model.manifest.units), len(spec.names)
    for index, expert in enumerate(spec.experts):
        window, scale = absent(spec.memory + _PROBES, signals), np.array(expert.scale)
        probes = rng.normal(0, _PROBE_SPREADS, (len(window), signals))
        window[:, :-1] = np.array(expert.centre) + scale * probes
        outputs = scorer.judge(window, index)
        # Only where it counted: a signal may be watched in one direction alone.
        raw = np.abs(outputs.residuals * (outputs.normalised != 0)).sum(0)
        judged = np.abs(outputs.normalised).sum(0)
        own = np.divide(raw, judged, out=np.full_like(raw, np.inf), where=judged > 0)
        own = own.reshape(-1, signals)
        is_root = np.arange(len(own))[:, None] == SPREAD
        limits.append(own * np.where(is_root, np.sqrt(scale), scale))
    return np.array(limits, np.float32)

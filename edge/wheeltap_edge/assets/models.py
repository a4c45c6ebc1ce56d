"""The models that score one asset: the live one, and perhaps a candidate in its shadow."""

import logging
from collections.abc import Callable

import numpy as np

from wheeltap_edge.families.detector import Detection, Detector
from wheeltap_edge.families.family import Schema
from wheeltap_edge.families.registry import open_detector, schema_of, takes
from wheeltap_edge.families.trial import try_model
from wheeltap_edge.readings import Readings
from wheeltap_proto.assets import AssetConfig, Assigned
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.health import ShadowComparison
from wheeltap_proto.model import Model

log = logging.getLogger(__name__)


class ScoringModels:
    def __init__(
        self, find_model: Callable[[str], Model], resume: Callable[[Detector, str], None]
    ) -> None:
        self._find_model = find_model
        self._resume = resume
        self._config: AssetConfig | None = None
        self._shadow: Detector | None = None
        self._shadow_kind = ""
        self.live: Detector | None = None
        self.version: str | None = None
        self.kind: str | None = None
        self.schema = Schema(names=())
        self.comparison: ShadowComparison | None = None
        self.refusals: list[str] = []
        self.offsets: dict[str, float] = {}  # from the like machines that share the live model

    @property
    def shadow_version(self) -> str | None:
        return self.comparison.model if self.comparison else None

    def assign(self, assigned: Assigned) -> bool:
        """Say whether scoring goes on from where it stood.

        A model that cannot be run is refused, and the last good one stays.
        """
        is_reconfigured, self._config = assigned.config != self._config, assigned.config
        self.refusals = []
        goes_on = True
        is_new = is_reconfigured or assigned.model != self.version
        if is_new and assigned.model and (detector := self._open(assigned.model, assigned.config)):
            self.live, goes_on = self._caught_up(detector, assigned.model, assigned.config)
            self.version = assigned.model
            manifest = self._find_model(assigned.model).manifest
            self.kind, self.schema = manifest.kind, schema_of(manifest)
            self._shadow = self.comparison = None
        if assigned.shadow != self.shadow_version:
            self._shadow = self.comparison = None
            if assigned.shadow and (detector := self._open(assigned.shadow, assigned.config)):
                self._shadow, _ = self._caught_up(detector, assigned.shadow, assigned.config)
                self.comparison = ShadowComparison(model=assigned.shadow, scored_by_shadow=0)
                self._shadow_kind = self._find_model(assigned.shadow).manifest.kind
        return goes_on

    def feed(self, readings: Readings) -> Detection:
        if self.live is None:
            return Detection()
        detection = self.live.feed(readings)
        if detection.scores:
            self.offsets = detection.offsets or {}
        if self._shadow and self.comparison:
            try:
                fits = takes(self._shadow_kind, readings)
                shadowed = self._shadow.feed(readings) if fits else Detection()
                _compare(self.comparison, detection, shadowed)
            except Exception as error:  # a candidate must never cost the live model a batch
                self.refusals.append(f"the shadow model {self.comparison.model} failed: {error!r}")
                self._shadow = self.comparison = None
        return detection

    def spare(self) -> Detector:
        """Another detector of the live model, with no past."""
        assert self.version
        assert self._config
        return open_detector(self._find_model(self.version), self._config)

    def idle(self, quiet_for: int) -> Detection:
        if self._shadow:
            self._shadow.idle(quiet_for)
        return self.live.idle(quiet_for) if self.live else Detection()

    def _open(self, version: str, config: AssetConfig) -> Detector | None:
        try:
            model = self._find_model(version)
            try_model(model, config)
            return open_detector(model, config)
        except WheeltapError as error:
            self.refusals.append(f"refused the model {version}: {error}")
            return None

    def _caught_up(
        self, detector: Detector, version: str, config: AssetConfig
    ) -> tuple[Detector, bool]:
        try:
            if self.live:
                detector.restore(self.live.snapshot())
            else:
                self._resume(detector, version)
        except Exception as error:  # a state that does not fit costs only a warm-up
            log.warning("%s starts afresh, as its state did not fit: %r", config.name, error)
            return open_detector(self._find_model(version), config), False
        return detector, True


def _compare(comparison: ShadowComparison, live: Detection, shadow: Detection) -> None:
    comparison.rows += len(live.scores or ())
    scored = int(np.isfinite(shadow.scores.score).sum()) if shadow.scores else 0
    comparison.scored_by_shadow = (comparison.scored_by_shadow or 0) + scored
    comparison.flagged_by_live += _flagged(live)
    comparison.flagged_by_shadow += _flagged(shadow)
    comparison.live_incidents += _opened(live)
    comparison.shadow_incidents += _opened(shadow)


def _flagged(detection: Detection) -> int:
    return int(detection.scores.anomaly.sum()) if detection.scores else 0


def _opened(detection: Detection) -> int:
    return sum(report.revision == 1 and report.kind != "data" for report in detection.incidents)

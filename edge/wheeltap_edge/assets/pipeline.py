"""One asset on an agent: from its messages to its scores, incidents and state."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from wheeltap_edge.assets.counts import Counts
from wheeltap_edge.assets.drift import Drift
from wheeltap_edge.assets.models import ScoringModels
from wheeltap_edge.assets.open_incidents import OpenIncidents
from wheeltap_edge.assets.outputs import Outputs
from wheeltap_edge.assets.recorder import Recorder
from wheeltap_edge.families.detector import Detection, Scores
from wheeltap_edge.formats.opening import open_decoder
from wheeltap_edge.incidents.maintenance import Maintenance
from wheeltap_edge.readings import Floats
from wheeltap_edge.sources.source import Batch
from wheeltap_edge.state.folder import State
from wheeltap_proto.assets import Assigned
from wheeltap_proto.health import AssetState
from wheeltap_proto.times import SECOND, to_datetime

_NOTHING_HEARD_AFTER = 20 * SECOND
_LONGEST_TICK = 5 * SECOND  # more than this was the clock being set, or the machine asleep

log = logging.getLogger(__name__)


class AssetPipeline:
    def __init__(self, assigned: Assigned, state: State, outputs: Outputs, now: int) -> None:
        self.config = assigned.config
        self._outbox = state.outbox
        self._outputs = outputs
        self._recorder = Recorder(self.config.name, state.history, now)
        self._bookmark = self._recorder.bookmark
        self._models = ScoringModels(state.models.get, self._recorder.resume)
        self._maintenance = Maintenance(self._bookmark.held_incidents)
        self._open_incidents = OpenIncidents(self.config.name, state.history)
        self._counts = Counts(self.config.name)
        self._latest: Scores | None = None
        self._scores_for_drift: list[Floats] = []
        self._is_cut_off = False
        self._started_at = self._heard_at = self._ticked_at = now
        self._take_up(assigned, now)

    @property
    def running(self) -> Assigned:
        """What really runs, which differs from what was assigned if a model was refused."""
        return Assigned(
            config=self.config,
            model=self._models.version,
            shadow=self._models.shadow_version,
            maintenance=self._maintenance.windows,
        )

    @property
    def status(self) -> str:
        if self._models.live:
            return "silent" if self._is_cut_off else self._models.live.status
        return "waiting" if self._bookmark.collected is None else "collecting"

    @property
    def is_on_edge(self) -> bool:
        """Whether its last row was over the threshold, and no incident has opened yet."""
        latest = self._latest
        return bool(latest and latest.score.item(-1) > 1 and not latest.anomaly.item(-1))

    @property
    def _publishes_scores(self) -> bool:
        return self.config.publish_scores or self._outputs.all_scores

    def assign(self, assigned: Assigned, now: int) -> None:
        """Take a new configuration or model between two batches, so that no message is lost."""
        if assigned != self.running or self._models.refusals:
            self.checkpoint(now)
            self._take_up(assigned, now)

    def retire(self, now: int) -> None:
        self._end_incidents("the asset left this agent", now)

    def position(self, address: str) -> bytes:
        return self._bookmark.logs.get(address, b"")

    def take(self, batch: Batch, now: int) -> int:
        """Say how many rows were scored."""
        scored_before, messages = self._counts.scored, batch.messages
        # What has a position is read again after a kill; only published scores would then repeat.
        durably = batch.needs_acknowledging or bool(batch.positions and self._publishes_scores)
        self._bookmark.logs.update(batch.positions)
        self._counts.received += len(messages)
        try:
            durably |= self._report(self._detect(batch, now), now, durably)
        except Exception as error:  # no message may stop the agent, even through a fault of ours
            reason = f"internal error ({type(error).__name__})"
            if reason not in self._counts.reasons:
                log.exception("%s: a batch could not be scored", self.config.name)
            self._counts.reject(Counter({reason: len(messages)}))
        if self._recorder.is_due(now):
            self.checkpoint(now)
        elif durably:
            self._bookmark.decoder = self._decoder.snapshot()
            self._recorder.journal()
        return self._counts.scored - scored_before

    def tick(self, now: int, down: Collection[str]) -> None:
        """Let wall time pass: for a baseline, for silence, and for the end of maintenance.

        `down` names the sources that are out of reach.
        """
        lost = [source in down for source, _ in self.config.inputs]
        self._is_cut_off = any(lost) and all(lost)
        elapsed, self._ticked_at = now - self._ticked_at, now
        if self._bookmark.collected is not None and not self._is_cut_off:
            self._bookmark.collected += min(max(elapsed, 0), _LONGEST_TICK)
        if any(lost) and not self._models.schema.grid:
            self._heard_at = now  # flows that wait at the broker may yet extend an incident
        detection = self._models.idle(max(0, now - self._heard_at))
        # The journal cannot repeat what the clock brought about, so that needs a checkpoint.
        if self._report(detection, now, True) or detection.scores or self._recorder.is_due(now):
            self.checkpoint(now)

    def checkpoint(self, now: int) -> None:
        if self._scores_for_drift:
            self._bookmark.drift.add(np.concatenate(self._scores_for_drift))
            self._scores_for_drift.clear()
        self._bookmark.decoder = self._decoder.snapshot()
        self._recorder.checkpoint(self._models.live, now)

    def describe(self, agent: str, now: int, input_problems: Sequence[str]) -> AssetState:
        score = float(self._latest.score[-1]) if self._latest else math.nan
        latest = self._bookmark.latest
        return AssetState(
            asset=self.config.name,
            agent=agent,
            time=to_datetime(now),
            status=self.status,
            model=self._models.version,
            latest=None if latest is None else to_datetime(latest),
            score=score if math.isfinite(score) else None,
            regime=self._latest.regime[-1] or None if self._latest else None,
            received=self._counts.received,
            scored=self._counts.scored,
            rejected=self._counts.reasons.total(),
            dropped=self._outbox.dropped[self.config.name],
            reasons=dict(self._counts.reasons),
            collected_seconds=(self._bookmark.collected or 0) / SECOND,
            problems=(*input_problems, *self._problems(now)),
            drift=self._bookmark.drift.advice,
            shadow=self._models.comparison,
        )

    def _take_up(self, assigned: Assigned, now: int) -> None:
        self.config = assigned.config
        self._maintenance.windows = assigned.maintenance
        addresses = {address for _, address in self.config.inputs}
        self._bookmark.logs = {a: at for a, at in self._bookmark.logs.items() if a in addresses}
        if not self._models.assign(assigned) or self._models.kind != self._bookmark.kind:
            why = "watching began afresh" if self._models.live else "no model watches it any more"
            self._end_incidents(why, now)
        self._bookmark.kind = self._models.kind
        if self._models.version not in (None, self._bookmark.model):
            self._bookmark.model, self._bookmark.drift = self._models.version, Drift()
            self._bookmark.collected = None
        self._open_decoder()
        self.checkpoint(now)

    def _open_decoder(self) -> None:
        self._decoder = open_decoder(self.config, self._models.kind, self._models.schema.names)
        if self._bookmark.decoder:  # Sparkplug's aliases and a log's header are not sent again
            self._decoder.restore(self._bookmark.decoder)

    def _end_incidents(self, why: str, now: int) -> None:
        closings = self._open_incidents.closings(self._bookmark.latest or now, why)
        self._report(Detection(incidents=closings), now, True)

    def _detect(self, batch: Batch, now: int) -> Detection:
        decoded = self._decoder.decode(batch.messages)
        self._counts.reject(decoded.rejected)
        if batch.reply:
            for topic, payload in decoded.requests:
                batch.reply(topic, payload)
        if not decoded.readings:
            return Detection()
        self._heard_at = now
        if self._models.live is None and self._bookmark.collected is None:
            self._bookmark.collected = 0
        detection = self._models.feed(decoded.readings)
        self._recorder.add(decoded.readings)
        return detection

    def _report(self, detection: Detection, now: int, reliably: bool) -> bool:
        """Pass on what was detected, and say whether it held an incident."""
        self._counts.reject(detection.skipped)
        if scores := detection.scores:
            self._latest = scores
            self._counts.scored += len(scores)
            self._scores_for_drift.append(scores.score)
            for sink in self._outputs.sinks if self._publishes_scores else ():
                sink.scores(self.config.name, scores, reliably=reliably)
        if not (detection.incidents or self._maintenance.held):
            return False
        if detection.incidents:
            self._open_incidents.note(detection.incidents)
        for incident in detection.incidents:
            log.info("%s: %s: %s", incident.asset, incident.state, incident.summary)
        alarms = self._maintenance.let_through(detection.incidents, now)
        for sink in self._outputs.sinks:
            for incident in alarms if sink.heeds_maintenance else detection.incidents:
                sink.incident(incident)
        return bool(detection.incidents or alarms)

    def _problems(self, now: int) -> list[str]:
        problems = [*self._models.refusals]
        if self._models.live:
            problems += self._models.live.problems
        elif not self._outputs.has_server:
            problems.append("it has no model, so its messages are only read: give it one")
        if not self._counts.received and now - self._started_at > _NOTHING_HEARD_AFTER:
            problems.append(
                f"nothing has arrived on {', '.join(a for _, a in self.config.inputs)}: "
                "check the name, and that this user may read it"
            )
        return problems

"""One asset on an agent: from its messages to its scores, incidents and state."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from wheeltap_edge.assets.backfill import Backfill, BackfillState
from wheeltap_edge.assets.counts import Counts
from wheeltap_edge.assets.coverage import Coverage, CoverageState
from wheeltap_edge.assets.drift import Drift
from wheeltap_edge.assets.models import ScoringModels
from wheeltap_edge.assets.outlet import Outlet
from wheeltap_edge.assets.outputs import Outputs
from wheeltap_edge.assets.recorder import Recorder
from wheeltap_edge.blocks.recordings import RecentRecordings
from wheeltap_edge.clock.placing import Timed
from wheeltap_edge.families.detector import Detection, Scores
from wheeltap_edge.formats.decoder import Decoded
from wheeltap_edge.formats.opening import open_decoder
from wheeltap_edge.incidents.maintenance import Maintenance
from wheeltap_edge.incidents.reports import Reporter
from wheeltap_edge.readings import Floats, Machine, Records, Samples
from wheeltap_edge.sources.source import Batch
from wheeltap_edge.state.folder import State
from wheeltap_proto.assets import Assigned
from wheeltap_proto.health import AssetState
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import SECOND, to_datetime

_NOTHING_HEARD_AFTER = 20 * SECOND
_LONGEST_TICK = 5 * SECOND  # more than this was the machine asleep, or the agent held up
_ONLY_BACKFILL = "only old readings arrive: check the sender's clock, and its live connection"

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
        self._outlet = Outlet(self.config.name, state.history, self._maintenance, outputs.sinks)
        self._counts = Counts(self.config.name)
        self._latest: Scores | None = None
        self._scores_for_drift: list[Floats] = []
        self._is_cut_off = False
        self._ticked_at = now
        # Wall time in which the detector could have been fed, and was not. A silence is another
        # thing: a keep-alive ends it, and it runs on while a source or the agent is away.
        self._unfed_for = 0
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
        if not self._models.live:
            return "waiting" if self._bookmark.collected is None else "collecting"
        if self._is_cut_off or self._coverage.is_blind:
            return "silent"
        status = self._models.live.status
        return "degraded" if status == "normal" and self._coverage.is_impaired else status

    @property
    def is_on_edge(self) -> bool:
        """Whether its last row was over the threshold, and no incident has opened yet."""
        latest = self._latest
        return bool(latest and latest.score.item(-1) > 1 and not latest.anomaly.item(-1))

    @property
    def _publishes_scores(self) -> bool:
        return self.config.publish_scores or self._outputs.all_scores

    @property
    def _unheard(self) -> list[str]:
        """What to do, if no message at all has come."""
        if self._counts.received or self._unfed_for <= _NOTHING_HEARD_AFTER:
            return []
        addresses = ", ".join(address for _, address in self.config.inputs)
        return [f"check the name {addresses}, and that this user may read it"]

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
        if batch.loss is not None:
            self._coverage.silence.warn(batch.loss)
        try:
            durably |= self._score(self._decode(batch, now), now, durably)
        except Exception as error:  # no message may stop the agent, even through a fault of ours
            reason = f"internal error ({type(error).__name__})"
            if reason not in self._counts.reasons:
                log.exception("%s: a batch could not be scored", self.config.name)
            self._reject(Counter({reason: len(messages)}))
        if self._recorder.is_due(now):
            self.checkpoint(now)
        elif durably:
            self._bookmark.decoder = self._decoder.snapshot()
            self._recorder.journal()
        return self._counts.scored - scored_before

    def note_clock_step(self, step: int) -> None:
        """The gateway's clock has been set."""
        self._bookmark.clock.gateway_steps += step
        self._ticked_at += step

    def tick(self, now: int, outages: Mapping[str, str]) -> None:
        """Let wall time pass: for a baseline, for silence, and for the end of maintenance.

        `outages` says what is wrong with each source that is out of reach.
        """
        lost = [outages[source] for source, _ in self.config.inputs if source in outages]
        self._is_cut_off = 0 < len(lost) == len(self.config.inputs)
        elapsed, self._ticked_at = min(max(now - self._ticked_at, 0), _LONGEST_TICK), now
        if self._bookmark.collected is not None and not self._is_cut_off:
            self._bookmark.collected += elapsed
        # What waits at a source that is out of reach may yet extend an incident.
        self._unfed_for = 0 if lost else self._unfed_for + elapsed
        if self._bookmark.clock.doubted:  # samples that wait for others, which may never come
            self.take(Batch(self.config.name, (), needs_acknowledging=True), now)
        reports, idled = [], self._models.idle(self._unfed_for)
        if live := self._models.live:
            self._count_live(idled, reliably=False)
            reports = self._coverage.note_idle(idled, self._bookmark.latest)
            reports += idled.incidents + self._backfill.tick(elapsed)
            advice, clock = (*lost, *live.problems, *self._unheard), self._bookmark.clock
            reports += self._coverage.tick(elapsed, now, advice, clock, self._outlet.open)
        # The journal cannot repeat what wall time brought about, so that needs a checkpoint.
        if self._outlet.report(reports, now) or idled.scores or self._recorder.is_due(now):
            self.checkpoint(now)

    def checkpoint(self, now: int) -> None:
        if self._scores_for_drift:
            self._bookmark.drift.add(np.concatenate(self._scores_for_drift))
            self._scores_for_drift.clear()
        self._bookmark.decoder = self._decoder.snapshot()
        self._recorder.checkpoint(self._models.live, now)

    def describe(self, agent: str, now: int, input_problems: Sequence[str]) -> AssetState:
        last = None if self.status == "silent" else self._latest
        score = last.score.item(-1) if last else math.nan
        latest = self._bookmark.latest
        return AssetState(
            asset=self.config.name,
            agent=agent,
            time=to_datetime(now),
            status=self.status,
            model=self._models.version,
            latest=None if latest is None else to_datetime(latest),
            score=score if math.isfinite(score) else None,
            regime=last.regime[-1] or None if last else None,
            received=self._counts.received,
            scored=self._counts.scored,
            rejected=self._counts.reasons.total(),
            dropped=self._outbox.dropped[self.config.name],
            reasons=dict(self._counts.reasons),
            collected_seconds=(self._bookmark.collected or 0) / SECOND,
            problems=(*input_problems, *self._problems(now)),
            drift=self._bookmark.drift.advice,
            offsets=self._models.offsets,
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
        reporter = Reporter(self.config.name, self._models.version or "")
        self._coverage = Coverage(self._bookmark.coverage, reporter, self._models.schema)
        self._backfill = Backfill(self._bookmark.backfill, self._models.spare)
        self._open_decoder()
        self.checkpoint(now)

    def _open_decoder(self) -> None:
        kind, schema = self._models.kind, self._models.schema
        self._decoder = open_decoder(
            self.config, kind, schema.names, schema.waveforms, schema.marker
        )
        self._recordings = RecentRecordings(schema.waveforms.channels if schema.waveforms else ())
        if self._bookmark.decoder:  # Sparkplug's aliases and a log's header are not sent again
            self._decoder.restore(self._bookmark.decoder)

    def _end_incidents(self, why: str, now: int) -> None:
        self._outlet.close_all(self._bookmark.latest or now, why, now)
        self._bookmark.coverage, self._bookmark.backfill = CoverageState(), BackfillState()

    def _decode(self, batch: Batch, now: int) -> Decoded:
        decoded = self._decoder.decode(batch.messages)
        self._reject(decoded.rejected)
        self._counts.note_problems(decoded.problems, now)
        if decoded.recordings:
            self._recordings.add(decoded.recordings)
        if batch.reply:
            for topic, payload in decoded.requests:
                batch.reply(topic, payload)
        return decoded

    def _score(self, decoded: Decoded, now: int, reliably: bool) -> bool:
        """Say whether anything was reported, or else must be stored at once."""
        readings, timed = decoded.readings, Timed()
        reports = self._coverage.keep_alive() if decoded.keep_alives and not readings else []
        if isinstance(readings, Records):
            readings = self._bookmark.clock.redate(readings, now)
        else:
            grid = self._models.schema.grid
            timed = self._bookmark.clock.feed(readings, now, grid, self._recorder.recall)
            readings = timed.live
            self._reject(timed.skipped)
        if timed.backfill:
            reports += self._score_backfill(timed.backfill, reliably)
        if readings:
            self._unfed_for = 0
            if self._models.live is None and self._bookmark.collected is None:
                self._bookmark.collected = 0
            detection = self._models.feed(readings)
            self._recorder.add(readings)
            if detection.incidents:
                self._recorder.keep_waveforms(self._recordings, detection.incidents)
            self._count_live(detection, reliably)
            if live := self._models.live:
                reports += self._coverage.note(detection, live, timed, now) + detection.incidents
        return self._outlet.report(reports, now) or bool(timed.backfill)

    def _score_backfill(self, samples: Samples, reliably: bool) -> list[Incident]:
        self._recorder.add_backfill(samples)
        if not self._models.live:
            return []
        self._coverage.silence.unscored(Counter({_ONLY_BACKFILL: len(samples)}))
        samples = replace(samples, machine=Machine(self.config.name, self._models.offsets))
        detection = self._backfill.feed(samples, self._outlet.open)
        self._count(detection, reliably)
        return detection.incidents

    def _count_live(self, detection: Detection, reliably: bool) -> None:
        self._count(detection, reliably)
        if scores := detection.scores:
            self._latest = scores
            self._scores_for_drift.append(scores.score)

    def _count(self, detection: Detection, reliably: bool) -> None:
        self._counts.reject(detection.skipped)
        if scores := detection.scores:
            self._counts.scored += len(scores)
            for sink in self._outputs.sinks if self._publishes_scores else ():
                sink.scores(self.config.name, scores, reliably=reliably)

    def _reject(self, reasons: Counter[str]) -> None:
        if reasons:
            self._counts.reject(reasons)
            self._coverage.silence.unscored(reasons)

    def _problems(self, now: int) -> list[str]:
        problems = [*self._models.refusals, *self._counts.problems(now)]
        if self._models.live:
            problems += (*self._coverage.problems, *self._models.live.problems)
        elif not self._outputs.has_server:
            problems.append("it has no model, so its messages are only read: give it one")
        if not self._coverage.is_blind:  # from then on, the silence's incident gives this advice
            problems += [f"nothing has arrived: {advice}" for advice in self._unheard]
        return problems

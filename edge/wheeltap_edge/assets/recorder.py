"""Deciding when one asset's progress is written down. See state/history.py for how."""

import msgspec
from msgspec import Struct, field

from wheeltap_edge.assets.backfill import BackfillState
from wheeltap_edge.assets.coverage import CoverageState
from wheeltap_edge.assets.drift import Drift
from wheeltap_edge.blocks.recordings import RecentRecordings
from wheeltap_edge.clock.asset_clock import AssetClock
from wheeltap_edge.families.detector import Detector
from wheeltap_edge.readings import Readings, Samples, join_samples, unpack
from wheeltap_edge.state.history import History
from wheeltap_proto.incident import Incident
from wheeltap_proto.times import SECOND, to_micros

# They bound what a restart must feed the detector again, and the readings held in memory.
_CHECKPOINT_EVERY = 15 * SECOND
_CHECKPOINT_ROWS = 20_000


class Bookmark(Struct):
    """All that belongs with the journal, besides the detector's snapshot."""

    model: str | None = None
    kind: str | None = None  # of the model
    decoder: bytes = b""
    logs: dict[str, bytes] = {}  # the positions that sources gave, by address
    held_incidents: dict[str, Incident] = {}
    latest: int | None = None
    collected: int | None = None  # microseconds of baseline; none until its first row
    drift: Drift = field(default_factory=Drift)
    clock: AssetClock = field(default_factory=AssetClock)
    coverage: CoverageState = field(default_factory=CoverageState)
    backfill: BackfillState = field(default_factory=BackfillState)


class Recorder:
    def __init__(self, asset: str, history: History, now: int) -> None:
        self._asset = asset
        self._history = history
        self._batches = history.journaled(asset)  # all since the checkpoint
        self._journaled = len(self._batches)
        self._rows = sum(map(len, self._batches))
        self._checkpoint_at = now
        stored = history.load(asset, "bookmark")
        self.bookmark = msgspec.msgpack.decode(stored, type=Bookmark) if stored else Bookmark()

    def resume(self, detector: Detector, version: str) -> None:
        """Bring the first detector after a start to where the asset stood."""
        if snapshot := self._history.load(self._asset, "detector"):
            if self._batches and version != self.bookmark.model:
                raise ValueError("another model has reported on readings since the snapshot")
            detector.restore(snapshot)
            for batch in self._batches:
                detector.feed(batch)  # what this reports was reported before

    def add(self, readings: Readings) -> None:
        self._batches.append(readings)
        self._rows += len(readings)
        if readings.times is not None:
            self.bookmark.latest = readings.times.item(-1)

    def add_backfill(self, readings: Readings) -> None:
        """It goes past the journal, which a restart feeds to the live detector."""
        self._history.keep(self._asset, [readings])

    def keep_waveforms(self, recent: RecentRecordings, reports: list[Incident]) -> None:
        """Of each incident that the latest batch has opened."""
        if not isinstance(rows := self._batches[-1], Samples):
            return
        for start in {to_micros(report.start) for report in reports if report.revision == 1}:
            if content := recent.wav_until(start, rows):
                self._history.attach(self._asset, start, content)

    def recall(self, start: int, end: int) -> Samples | None:
        """The samples of a span, or about one chunk of them."""
        stored, _ = self._history.page(self._asset, start, end, after=0)
        found = [
            part.take(rows)
            for part in (*map(unpack, stored), *self._batches)
            if isinstance(part, Samples)
            and (rows := (start <= part.times) & (part.times <= end)).any()
        ]
        return join_samples(found) if found else None

    def is_due(self, now: int) -> bool:
        is_old = abs(now - self._checkpoint_at) >= _CHECKPOINT_EVERY
        return self._rows >= _CHECKPOINT_ROWS or (is_old and self._rows > 0)

    def journal(self) -> None:
        self._history.journal(self._asset, self._batches[self._journaled :])
        self._journaled = len(self._batches)
        self._history.save(self._asset, "bookmark", msgspec.msgpack.encode(self.bookmark))

    def checkpoint(self, detector: Detector | None, now: int) -> None:
        self._history.archive(self._asset, self._batches)
        self._history.save(self._asset, "detector", detector.snapshot() if detector else b"")
        self._batches, self._journaled, self._rows, self._checkpoint_at = [], 0, 0, now
        self.journal()

"""One live waveform: from the samples in its messages to blocks, whatever their sizes."""

import numpy as np
from msgspec import Struct

from wheeltap_edge.blocks.analysis import AT, END, PARTS, SHORTEST_BLOCK, Analysis
from wheeltap_edge.blocks.vibration import analyse, frame_of
from wheeltap_edge.clock.grid import NEVER
from wheeltap_edge.readings import Floats, Times
from wheeltap_proto.times import SECOND


class Stream(Struct):
    rate: float = 0.0
    time: int = NEVER  # of the last message,
    lasted: int = 0  # and how long its samples did
    waiting: bytes = b""  # the samples of the frame under way,
    judged: int = 0  # of which so many were in blocks

    def follows(self, time: int, rate: float, *, is_dated: bool) -> bool:
        """Whether a message goes on where the last one ended. Times of arrival say less."""
        late = time - self.time - self.lasted
        slack = self.lasted // 2 if is_dated else self.lasted + SECOND // 2
        return rate == self.rate and abs(late) <= slack

    def feed(
        self,
        analysis: Analysis,
        samples: Floats,
        time: int,
        rate: float,
        rpm: float,
        is_dated: bool,
    ) -> tuple[Times, Floats]:
        """The time at which each new block ended, and its row.

        A message's own time is that of its first sample. It arrives after its last.
        """
        follows = self.follows(time, rate, is_dated=is_dated)
        self.rate, self.time, self.lasted = rate, time, round(len(samples) * SECOND / rate)
        # Until a model says, a block is a second; or a whole snapshot, if that is shorter.
        most = round(rate) if follows else min(len(samples), round(rate))
        block = analysis.block or max(SHORTEST_BLOCK, most)
        judged = self.judged if follows else 0
        if follows and self.waiting:
            samples = np.concatenate([np.frombuffer(self.waiting), samples])
        size, start, rows = frame_of(block, rate), 0, [np.zeros((0, len(PARTS)))]
        ends = np.arange(judged + block, len(samples) + 1, block)
        while (count := min(len(samples) - judged, max(block, start + size - judged)) // block) > 0:
            blocks = samples[judged : judged + count * block].reshape(count, block)
            judged += count * block
            # A snapshot may be all that comes for an hour, so its lines cannot wait.
            is_due = judged - start >= size or not (follows or start)
            rows.append(
                analyse(analysis, blocks, rate, rpm, samples[start:judged] if is_due else None)
            )
            start = judged if is_due else start
        self.waiting, self.judged = samples[start:].tobytes(), judged - start
        last = time + self.lasted * is_dated
        times = last - np.round((len(samples) - ends) * SECOND / rate).astype(np.int64)
        table = np.vstack(rows)
        table[:, AT[END]] = times
        return times, table

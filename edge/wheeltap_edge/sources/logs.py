"""Lines from the logs that assets follow."""

from bisect import bisect_right
from collections.abc import Sequence
from statistics import median_high

from wheeltap_edge.context import Context
from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.formats.flows import time_of
from wheeltap_edge.link import POLL_SECONDS, Wait
from wheeltap_edge.sources.logfile import FollowedLog
from wheeltap_edge.sources.source import Batch, Input, Source

_LAST_LINES = 9  # that say how far a log has got, since a long flow is logged late


class LogSource(Source):
    def __init__(self, _context: Context) -> None:
        self._logs: dict[str, dict[str, FollowedLog]] = {}  # by asset and path
        self._has_more = False

    def assign(self, inputs: Sequence[Input]) -> None:
        """A log that stays is left open: its file may have been rotated out of reach by now."""
        logs: dict[str, dict[str, FollowedLog]] = {}
        for asset, path, position in inputs:
            kept = self._logs.get(asset, {}).pop(path, None) or FollowedLog(path, position)
            logs.setdefault(asset, {}).setdefault(path, kept)
        self.close()
        self._logs = logs

    def read(self, now: int) -> list[Batch]:
        batches = []
        for asset, logs in self._logs.items():
            told = {log.loss for log in logs.values()}
            messages = _read_in_step([*logs.values()], now)
            loss = next(filter(None, {log.loss for log in logs.values()} - told), None)
            if messages or loss:
                positions = {path: log.position() for path, log in logs.items()}
                batches.append(Batch(asset, messages, positions, loss=loss))
        self._has_more = bool(batches)
        return batches

    def problems_of(self, asset: str) -> list[str]:
        return [log.problem for log in self._logs.get(asset, {}).values() if log.problem]

    @property
    def wait(self) -> Wait:
        return Wait(0 if self._has_more else POLL_SECONDS)

    def close(self) -> None:
        while self._logs:
            for log in self._logs.popitem()[1].values():
                log.close()


def _read_in_step(logs: Sequence[FollowedLog], now: int) -> list[Message]:
    """In a backlog, no log runs ahead of another: a device would seem to have fallen silent."""
    chunks = [log.peek(now) for log in logs]
    pairs = list(zip(logs, chunks, strict=True))
    reached = [
        _reached(chunk) if log.has_backlog and len(logs) > 1 else None for log, chunk in pairs
    ]
    horizon = min(filter(None, reached), default=None)
    messages = []
    for (log, chunk), own in zip(pairs, reached, strict=True):
        messages += log.take(chunk if own == horizon else _up_to(chunk, horizon or 0), now)
    return messages


def _reached(chunk: bytes) -> int | None:
    times = list(
        filter(None, map(time_of, chunk.rsplit(b"\n", _LAST_LINES + 1)[-_LAST_LINES - 1 :]))
    )
    return median_high(times) if times else None


def _up_to(chunk: bytes, horizon: int) -> bytes:
    lines = chunk.splitlines(keepends=True)
    return b"".join(lines[: bisect_right(lines, horizon, key=lambda line: time_of(line) or 0)])

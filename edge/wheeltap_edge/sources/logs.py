"""Lines from the logs that assets follow."""

from collections.abc import Sequence

from wheeltap_edge.context import Context
from wheeltap_edge.link import POLL_SECONDS, Wait
from wheeltap_edge.sources.logfile import FollowedLog
from wheeltap_edge.sources.source import Batch, Input, Source


class LogSource(Source):
    def __init__(self, _context: Context) -> None:
        self._logs: dict[str, dict[str, FollowedLog]] = {}  # by asset and path
        self._has_more = False

    def assign(self, inputs: Sequence[Input]) -> None:
        self.close()
        for asset, path, position in inputs:
            self._logs.setdefault(asset, {})[path] = FollowedLog(path, position)

    def read(self, now: int) -> list[Batch]:
        batches = []
        for asset, logs in self._logs.items():
            told = {log.loss for log in logs.values()}
            messages = [message for log in logs.values() for message in log.read(now)]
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

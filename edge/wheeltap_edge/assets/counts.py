"""What became of an asset's messages."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from wheeltap_proto.times import MINUTE

_MAX_REASONS = 20  # a reason may quote a payload, so there is no end to the kinds of them
_PROBLEM_LASTS = 15 * MINUTE  # longer than most senders pause between messages

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Counts:
    asset: str
    received: int = 0
    scored: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    _problems: dict[str, int] = field(default_factory=dict)  # and when a message last had each

    def reject(self, reasons: Counter[str]) -> None:
        for reason, count in reasons.items():
            if reason not in self.reasons and len(self.reasons) >= _MAX_REASONS:
                reason = "other reasons"
            if reason not in self.reasons:
                log.warning("%s: rejected: %s (more of these are only counted)", self.asset, reason)
            self.reasons[reason] += count

    def note_problems(self, problems: list[str], now: int) -> None:
        for problem in problems:
            self._problems.pop(problem, None)
            self._problems[problem] = now
        while len(self._problems) > _MAX_REASONS:
            del self._problems[next(iter(self._problems))]  # the longest unseen

    def problems(self, now: int) -> list[str]:
        return [problem for problem, seen in self._problems.items() if now - seen < _PROBLEM_LASTS]

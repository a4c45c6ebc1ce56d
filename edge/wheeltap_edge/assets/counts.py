"""What became of an asset's messages."""

import logging
from collections import Counter
from dataclasses import dataclass, field

_MAX_REASONS = 20  # a reason may quote a payload, so there is no end to the kinds of them

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Counts:
    asset: str
    received: int = 0
    scored: int = 0
    reasons: Counter[str] = field(default_factory=Counter)

    def reject(self, reasons: Counter[str]) -> None:
        for reason, count in reasons.items():
            if reason not in self.reasons and len(self.reasons) >= _MAX_REASONS:
                reason = "other reasons"
            if reason not in self.reasons:
                log.warning("%s: rejected: %s (more of these are only counted)", self.asset, reason)
            self.reasons[reason] += count

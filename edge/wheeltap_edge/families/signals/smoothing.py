"""From each row's raw score to its score, in which what lasts ranks above a blip."""

from math import exp, log

from msgspec import Struct

from wheeltap_edge.families.signals.spec import SignalDetection

_FAINT = 0.01  # a score is never zero, which could be mistaken for none
_CLOSEST = 0.05  # of the way from the threshold to the row's raw score


class Ewma(Struct):
    """A moving average of logarithms: one wild row is soon forgotten, and the threshold is 0."""

    recent: float | None = None

    @property
    def average(self) -> float:
        """Of the raw scores so far; 0 if there were none."""
        return 0 if self.recent is None else exp(self.recent)

    def scores(self, raw_scores: list[float], config: SignalDetection) -> list[float]:
        """Each is on its raw score's side of the threshold, so no alarm comes later or stays."""
        recent, scores = self.recent, []
        weight, share = config.ewma_weight, config.ewma_share
        for raw in raw_scores:
            if raw != raw:  # the row held nothing
                scores.append(raw)
                continue
            own = log(raw if raw > _FAINT else _FAINT)
            recent = own if recent is None else recent + weight * (own - recent)
            smooth, closest = own + share * (recent - own), _CLOSEST * own
            if own > 0:
                smooth = min(max(smooth, closest), own)
            elif smooth > closest:
                smooth = closest
            scores.append(exp(smooth))
        self.recent = recent
        return scores

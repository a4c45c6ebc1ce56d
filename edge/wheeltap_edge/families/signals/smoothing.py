"""From each row's strength to its score, in which what lasts ranks above a blip."""

from math import exp, log

from msgspec import Struct

_FAINT = 0.01  # a score is never zero, which could be mistaken for none
_PACE = 0.2  # at which the recent strength follows the rows
_LEANING = 0.75  # of a score, on the recent strength
_CLOSEST = 0.05  # of the way from the threshold to the row's own strength


class Steadiness(Struct):
    """Works on logarithms, so that one wild row is soon forgotten and the threshold is at zero."""

    recent: float | None = None

    def scores(self, strengths: list[float]) -> list[float]:
        """Each is on its strength's side of the threshold, so no alarm comes later or stays."""
        recent, scores = self.recent, []
        for strength in strengths:
            if strength != strength:  # the row held nothing
                scores.append(strength)
                continue
            own = log(strength if strength > _FAINT else _FAINT)
            recent = own if recent is None else recent + _PACE * (own - recent)
            steady, closest = own + _LEANING * (recent - own), _CLOSEST * own
            if own > 0:
                steady = min(max(steady, closest), own)
            elif steady > closest:
                steady = closest
            scores.append(exp(steady))
        self.recent = recent
        return scores

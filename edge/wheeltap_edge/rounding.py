"""Numbers as people should read them: with the digits that matter, and no others."""

import math

_MOST_DIGITS = 9


def rounded(value: float, resolution: float) -> float:
    """To the decimal place of `resolution`. Whole numbers keep all their digits."""
    if not 0 < resolution < math.inf:
        return value
    return round(float(value), max(0, -math.floor(math.log10(resolution)))) + 0.0  # never -0


def told_apart(observed: float, expected: float, spread: float = 0) -> tuple[float, float]:
    """Each to three digits, or to two of their difference if that is finer.

    Digits far below the signal's usual `spread` are noise, so a value that near to zero is zero.
    """
    finest = (abs(observed - expected) or math.inf) / 10
    first, second = (
        rounded(value, min(finest, max(abs(value), spread) / 100)) for value in (observed, expected)
    )
    return first, second


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def plain(value: float, unit: str | None = None) -> str:
    """As it is, with an exponent only where it is huge or tiny."""
    text = f"{value:.{_MOST_DIGITS}g}"
    if "e" in text and 1e-9 <= abs(value) < 1e15:
        text = f"{value:.0f}" if abs(value) > 1 else f"{value:.15f}".rstrip("0")
    return f"{text} {unit}" if unit else text

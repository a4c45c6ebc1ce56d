"""Finding the readings in a history that disagree with the rest, so that they are not learned.

Each is judged by a robust linear estimate from the other signals (compare Rousseeuw and Van den
Bossche, 2018). A state in which many signals move together is real, however rare, and stays.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.signals.features import Mask
from wheeltap_edge.readings import Floats
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.series import CHUNK_CELLS, SAMPLE_CELLS, Series

Numbers = NDArray[np.float32]

_ROWS_A_SIGNAL = 5  # with fewer, signals seem related by chance
_MOST_TRIMMINGS = 12
_USUAL = 1.28  # spreads, that 80% of normal noise lies within
_FEWEST_REPEATS = 5  # of a number other than zero, for it to be a code
_BRIEF = 12  # rows; no operating state is as short
_MOST_SUSPECT = 0.15  # of a signal's readings; more are how it behaves


class Suspect(NamedTuple):
    column: int
    reason: str
    rows: Mask


def screen(series: Series, origin: Sequence[float], config: SignalConfig) -> list[Suspect]:
    """Blanks the suspect readings in the series itself."""
    values = series.values
    sample = values[:: 1 + values.size // SAMPLE_CELLS]
    suspects = [*_blanked(values, _wild(values, sample, config))]
    consensus = _Consensus(sample, config)
    if len(consensus.columns):
        suspects += _blanked(values, _disagreeing(series, origin, consensus, config))
    return suspects


def runs(rows: Mask, gap: int = 0) -> NDArray[np.intp]:
    """The start and the stop of each run of marked rows, which may hold gaps of up to `gap`."""
    marked = np.flatnonzero(rows)
    is_start = np.diff(marked, prepend=-2 - gap) > 1 + gap
    return np.column_stack([marked[is_start], marked[np.roll(is_start, -1)] + 1])


def _blanked(values: Numbers, suspects: Iterator[Suspect]) -> Iterator[Suspect]:
    for suspect in suspects:
        rows = suspect.rows & np.isfinite(values[:, suspect.column])
        if 0 < rows.sum() <= _MOST_SUSPECT * np.isfinite(values[:, suspect.column]).sum():
            values[rows, suspect.column] = np.nan
            yield suspect._replace(rows=rows)


def _quantiles(sample: Numbers, *shares: float) -> Floats:
    """Of each column, over the rows that have it. np.nanquantile is slow, and warns."""
    counts = np.count_nonzero(sample == sample, axis=0)
    ranks = np.round(np.outer(shares, counts - 1)).astype(int)
    return np.take_along_axis(np.sort(sample, axis=0), ranks, 0).astype(float)


def _wild(values: Numbers, sample: Numbers, config: SignalConfig) -> Iterator[Suspect]:
    """Values such as -9999, which would swamp a signal's scale. Others lead up to a real burst."""
    for column, (low, high) in enumerate(_quantiles(sample, 0.01, 0.99).T):
        if high > low:
            spans = np.maximum(low - values[:, column], values[:, column] - high) / (high - low)
            far = np.sort(np.append(spans[spans > 1], 1))
            is_apart = (far[1:] > config.wild_spans) & (far[1:] > config.towering * far[:-1])
            if is_apart.any():
                yield Suspect(column, "far outside its range", spans >= far[1:][is_apart][0])


class _Consensus:
    """What each varying signal should read, going by the others, in the bulk of the rows."""

    def __init__(self, sample: Numbers, config: SignalConfig) -> None:
        low, middle, high = _quantiles(sample, 0.05, 0.5, 0.95)
        self.columns = np.flatnonzero(high > low)
        self._middle, self._scale = middle[self.columns], (high - low)[self.columns] / 3.3
        scaled = self._scaled(sample[np.isfinite(sample[:, self.columns]).any(1)])
        if not scaled.size:
            return
        # One that rests on a single number, such as a switch, has no codes: it only has states.
        self.is_measured = np.quantile(np.abs(scaled), 0.6, axis=0) > 0.1
        rows, signals = scaled.shape
        self.is_related = signals > 1 and rows >= _ROWS_A_SIGNAL * signals
        is_kept = (np.abs(scaled) < config.most_spreads).all(1)
        for _ in range(_MOST_TRIMMINGS if self.is_related else 1):
            bulk = scaled[is_kept] if is_kept.mean() > 0.5 else scaled
            self._mean = bulk.mean(0)
            precision: NDArray[np.floating] = np.eye(signals)
            if self.is_related:
                precision = np.linalg.inv(np.cov(bulk.T) + 1e-3 * precision)
            self._weights, self._sharpness = precision / precision.diagonal(), precision.diagonal()
            sizes = np.abs((scaled - self._mean) @ self._weights)
            self._noise = np.maximum(np.quantile(sizes, 0.8, axis=0) / _USUAL, config.noise_floor)
            was_kept, is_kept = is_kept, (sizes < config.disagreement / 2 * self._noise).all(1)
            if (was_kept == is_kept).all():
                break

    def judge(self, values: Numbers, ordinary: float) -> tuple[Numbers, Mask]:
        """Each reading's residual in robust spreads; and whether it alone makes its row odd."""
        residuals = (self._scaled(values) - self._mean) @ self._weights
        residuals[np.isnan(values[:, self.columns])] = 0
        worst = (residuals**2 * self._sharpness).argmax(1)[:, None]
        rest = residuals - np.take_along_axis(residuals, worst, 1) * self._weights[worst[:, 0]]
        is_explained = (np.abs(rest) < ordinary * self._noise).all(1, keepdims=True)
        is_culprit = is_explained & (worst == np.arange(len(self.columns)))
        return (residuals / self._noise).astype(np.float32), is_culprit

    def _scaled(self, values: Numbers) -> Floats:
        scaled: Floats = np.nan_to_num((values[:, self.columns] - self._middle) / self._scale)
        return scaled.clip(-1e6, 1e6)


def _disagreeing(
    series: Series, origin: Sequence[float], consensus: _Consensus, config: SignalConfig
) -> Iterator[Suspect]:
    chunks = np.array_split(series.values, 1 + series.values.size // CHUNK_CELLS)
    judged = [consensus.judge(chunk, config.disagreement / 2) for chunk in chunks]
    residuals, is_culprit = (np.concatenate(part) for part in zip(*judged, strict=True))
    for at, column in enumerate(consensus.columns.tolist()):
        residual, is_alone = residuals[:, at], is_culprit[:, at]
        readings = np.where(np.isnan(series.values[:, column]), np.nan, series.as_read[:, column])
        for signed in (residual, -residual) if consensus.is_measured[at] else ():
            is_odd = is_alone & (signed > config.disagreement)
            if (code := _code(readings, is_odd, origin[column], config)) is not None:
                # On its way to a stop and back, a signal reads something between.
                rows = (signed > config.disagreement / 2) & (is_alone | (readings == code))
                residual[rows] = 0
                yield Suspect(column, "a stop or an error code", rows)
        faults = _old_faults(np.abs(residual), is_alone & consensus.is_related, config)
        yield Suspect(column, "unlike all the rest", faults)


def _code(values: Numbers, is_odd: Mask, origin: float, config: SignalConfig) -> float | None:
    """The one number, if any, that a signal tends to read when it disagrees."""
    numbers, counts = np.unique(values[is_odd], return_counts=True)
    if counts.max(initial=0) < 2:
        return None
    code, share = numbers[counts.argmax()], counts.max() / counts.sum()
    if code == np.float32(-origin):  # zero, which is rarely chance, and comes beside part loads
        return float(code) if share >= config.code_share / 2 else None
    if counts.max() < _FEWEST_REPEATS:
        return None
    others = values[np.isfinite(values) & (values != code)]
    low, high = np.quantile(others, [0.05, 0.95])
    # Bursts that reach the end of a sensor's range repeat a number too, but others lead up to it.
    is_apart = np.abs(others - code).min() > abs(code - (low + high) / 2) / 2
    return float(code) if share >= config.code_share and (is_apart or low <= code <= high) else None


def _old_faults(size: Numbers, is_alone: Mask, config: SignalConfig) -> Mask:
    """The few stretches that tower over all the others, if they are brief or of this one signal."""
    lasting, rows = np.minimum(size, np.roll(size, 1)), np.zeros(len(size), bool)
    if lasting.max() < config.disagreement:
        return rows
    least = config.disagreement / 2
    spans = [slice(*span) for span in runs(size > least, _BRIEF).tolist()]
    heights = np.append(np.maximum.reduceat(lasting, [span.start for span in spans]), least)
    order = np.argsort(-heights)[: config.most_faults + 1]
    drops = np.flatnonzero(
        heights[order[:-1]] > config.towering * np.maximum(heights[order[1:]], least)
    )
    for span in (spans[at] for at in order[: drops.max(initial=-1) + 1]):
        is_odd = size[span] > least
        rows[span] = is_odd.sum() <= _BRIEF or is_alone[span][is_odd].mean() > 0.5
    return rows

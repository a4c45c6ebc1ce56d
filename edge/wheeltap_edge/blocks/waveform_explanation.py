"""Naming a machine's fault by its lines, and the chart of its spectrum."""

from collections.abc import Set

import numpy as np
from msgspec.structs import replace

from wheeltap_edge.blocks import analysis as parts
from wheeltap_edge.blocks.analysis import AT, CHART_POINTS, DEFECTS, PARTS, columns_of
from wheeltap_edge.blocks.judge import brief
from wheeltap_edge.blocks.waveform_spec import WaveformSpec
from wheeltap_edge.readings import Floats
from wheeltap_proto.incident import Incident, Overlay

UNBALANCE, MISALIGNMENT = "unbalance", "misalignment"

_CLEAR = 7.0  # times the floor; noise reaches about 3
_GROWN = 2.0  # times the most that a normal block had, and a rival's clarity
_MOST_OF_IT = 0.6  # of the rise in the squared velocity, for the shaft's lines to be its cause
_DOUBLED = 0.5  # of the rise at 1x; as much at 2x is misalignment

_CLARITIES = slice(AT[parts.CLARITIES[0]], AT[parts.CLARITIES[-1]] + 1)
_LINES = slice(AT[parts.LINES[0]], AT[parts.LINES[-1]] + 1)


class WaveformExplainer:
    """A block is the columns of all the channels."""

    def __init__(self, spec: WaveformSpec) -> None:
        self._analysis = spec.analysis
        self.columns = {name: column for column, name in enumerate(spec.columns)}
        lows, highs = (
            np.array(each, float)
            for each in zip(*((r.low, r.high) for r in spec.ranges), strict=True)
        )
        self.low = np.fmin.reduce(lows).reshape(-1, len(PARTS))  # (channels, parts)
        self.high = np.fmax.reduce(highs).reshape(-1, len(PARTS))

    def without(self, block: Floats, others: Set[str], own: Set[str]) -> Floats:
        """Another incident's lines would name this one, so its channels are hidden."""
        theirs, ours = (
            {self.columns[name] // len(PARTS) for name in names if name in self.columns}
            for names in (others, own)
        )
        rows = block.reshape(-1, len(PARTS)).copy()
        rows[[*theirs - ours]] = np.nan
        return rows.ravel()

    def classify(self, mean: Floats) -> str | None:
        return self._diagnosis(mean)[0]

    def explain(self, report: Incident, worst: Floats, mean: Floats) -> Incident:
        fault, channel = self._diagnosis(mean)
        channels, summary = self._analysis.channels, report.summary
        if fault is not None and fault == report.class_:
            summary = f"{fault} lines show in {channels[channel]}: {summary}"
        else:
            blamed = (self.columns.get(evidence.name) for evidence in report.signals)
            if (column := next((each for each in blamed if each is not None), None)) is None:
                return report  # an ordinary signal is at fault
            fault, channel = None, column // len(PARTS)
        row = mean.reshape(-1, len(PARTS))[channel]
        if np.isnan(row[AT[parts.SPECTRUM[0]]]):  # its first second is not over
            return report
        draw = self._envelope if fault in DEFECTS.values() else self._spectrum
        return replace(report, summary=summary, overlay=draw(channel, row))

    def _diagnosis(self, mean: Floats) -> tuple[str | None, int]:
        """The fault and its channel. A bearing comes first, as it shakes the shaft too."""
        rows = mean.reshape(-1, len(PARTS))
        clarities = np.nan_to_num(rows[:, _CLARITIES])
        clarities[clarities < _GROWN * np.nan_to_num(self.high[:, _CLARITIES])] = 0
        rival, best = np.sort(clarities.max(0))[-2:]
        if best >= max(_CLEAR, _GROWN * rival):
            channel, defect = divmod(int(clarities.argmax()), len(DEFECTS))
            return [*DEFECTS.values()][defect], channel
        for channel in np.argsort(-np.nan_to_num(rows[:, AT[parts.VELOCITY]])).tolist():
            if fault := _of_the_shaft(rows[channel], self.high[channel]):
                return fault, channel
        return None, 0

    def _spectrum(self, channel: int, row: Floats) -> Overlay:
        shaft, nyquist = row[_LINES][0], (self._analysis.rate or 0) / 2
        half = (nyquist / parts.LOWEST_DRAWN) ** (0.5 / CHART_POINTS)
        return replace(
            self._chart(channel, row, parts.SPECTRUM, "spectrum"),
            axis="Hz",
            first=round(parts.LOWEST_DRAWN * half, 3),
            last=round(nyquist / half, 3),
            is_log=True,
            marks=tuple((round(n * float(shaft), 2), f"{n}x") for n in (1, 2, 3) if shaft > 0),
        )

    def _envelope(self, channel: int, row: Floats) -> Overlay:
        highest = self._analysis.highest_order
        return replace(
            self._chart(channel, row, parts.ENVELOPE_SPECTRUM, "envelope spectrum"),
            axis=f"multiples of the shaft's speed, {60 * row[_LINES][0]:.0f} rpm",
            first=round(highest * 0.5 / CHART_POINTS, 3),
            last=round(highest * (1 - 0.5 / CHART_POINTS), 3),
            marks=tuple(
                (n * order, f"{'2 x ' * (n - 1)}{DEFECTS[defect]}")
                for n in (1, 2)
                for defect, order in sorted(self._analysis.bearing.items(), key=lambda e: e[1])
            ),
        )

    def _chart(self, channel: int, row: Floats, names: tuple[str, ...], title: str) -> Overlay:
        points = slice(AT[names[0]], AT[names[-1]] + 1)
        return Overlay(
            name=f"{self._analysis.channels[channel]} {title}",
            axis="",
            first=0,
            last=0,
            observed=brief(row[points]),
            low=brief(self.low[channel, points]),
            high=brief(self.high[channel, points]),
        )


def units_of(channel: str) -> dict[str, str]:
    velocities = parts.VELOCITY, *parts.SHAFT_ORDERS
    return {columns_of(channel)[AT[part]]: "mm/s" for part in velocities}


def _of_the_shaft(row: Floats, normal: Floats) -> str | None:
    """Only where the shaft's lines are what grew, and nothing rings."""
    now, was = row[_LINES][1:], normal[_LINES][1:]
    overall, once, twice = np.square(now) - np.square(was)
    is_ringing = row[AT[parts.ENVELOPE]] > _GROWN * normal[AT[parts.ENVELOPE]]
    if is_ringing or not 0 < _MOST_OF_IT * overall <= max(once, 0) + max(twice, 0):
        return None
    if twice >= _DOUBLED**2 * once:
        return MISALIGNMENT if now[2] >= _GROWN * was[2] else None
    return UNBALANCE if now[1] >= _GROWN * was[1] else None

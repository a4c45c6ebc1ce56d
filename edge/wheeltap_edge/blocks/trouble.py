"""Data incidents that show in a block as a whole, such as a stuck signal or clipping."""

from wheeltap_edge.clock.grid import Grid
from wheeltap_edge.families.signals.data_quality import DataTrouble
from wheeltap_edge.families.signals.spec import SignalDetection, SignalSpec
from wheeltap_edge.incidents.reports import Reporter

_DETECTION = SignalDetection(data_delay=2, data_hold=4)  # blocks, each of many samples


def block_trouble(signals: tuple[str, ...], period: int, reporter: Reporter) -> DataTrouble:
    grid = Grid(period=period, stale_after=(period,))
    return DataTrouble(SignalSpec(names=signals, grid=grid, detection=_DETECTION), reporter)

"""From a table's frames to signals or records."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import polars as pl

from wheeltap_edge.families.family import Schema
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import Readings, Records, Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.cells import as_text, find_column
from wheeltap_server.tables.columns import find_times, looks_like_flows
from wheeltap_server.tables.files import tidied
from wheeltap_server.tables.header import UNNAMED
from wheeltap_server.tables.layout import Layout, Naming, find_layout
from wheeltap_server.tables.machines import MachineColumn, about_runs
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.record_table import RecordTable
from wheeltap_server.tables.scan import Scan
from wheeltap_server.tables.shapes import as_long, find_pairs
from wheeltap_server.tables.signal_table import SignalTable

_SAMPLED_ROWS = 2000
_SHORTEST_CYCLE = 16  # samples
_SMOOTH = 0.8  # the correlation of a cycle's samples with the next ones


def gather(
    frames: Iterable[pl.DataFrame],
    options: TableOptions,
    schema: Schema,
    form: type[Readings] | None,
    scan: Scan,
) -> Dataset:
    """Without a name or notes. `form` is None where neither the user nor a model has said."""
    notes = scan.notes
    frames = _chosen_rows(tidied(frames, notes), options, scan)
    if (first := next(frames, None)) is None:
        suspects = "the file and --where" if options.where else "the file"
        raise WheeltapError(f"it has no rows of data: check {suspects}")
    naming = Naming(options, schema.names, scan.units)
    if pairs := find_pairs(first.columns, find_times(first, options, ())):
        first, frames = as_long(first, pairs), (as_long(frame, pairs) for frame in frames)
    machine = MachineColumn.find(first.columns, options.asset_column, schema.asset_column)
    if machine and form is Records:
        raise WheeltapError("--asset-column is for signals, and not for records: leave it out")
    layout = find_layout(first, naming, machine, notes)
    form = form or (Samples if machine else _likely_form(first, layout, notes))
    if not (layout.time or schema.names or layout.label or machine or options.cycle):
        notes += filter(None, [about_runs(first), _about_cycles(first)])
    table = (SignalTable if form is Samples else RecordTable)(first, layout, schema, notes)
    for frame in chain([first], frames):
        absent = [pl.lit(None, pl.String).alias(n) for n in first.columns if n not in frame.columns]
        layout.add(frame := frame.with_columns(absent))
        table.add(frame)
        if late := [name for name in frame.columns if name not in first.columns]:
            notes.append(f"Left out {some_names(late)}, which the file's first rows lack.")
    result = table.finish()
    naming.check_ignored(notes)
    return result


def _chosen_rows(
    frames: Iterable[pl.DataFrame], options: TableOptions, scan: Scan
) -> Iterator[pl.DataFrame]:
    for frame in frames:
        for name, value in options.where.items():
            column = find_column(name, frame.columns, "--where")
            frame = frame.filter(as_text(frame[column]) == value)
        if frame.height:
            scan.count(*frame.shape, is_typical=not options.where)
            yield frame


def _likely_form(first: pl.DataFrame, layout: Layout, notes: list[str]) -> type[Readings]:
    if layout.label:
        cause = "It is labelled"
    elif not layout.time:
        cause = "It has no column of times"
    elif looks_like_flows(first):
        cause = "It has source and destination addresses"
    else:
        return Samples
    notes.append(f"{cause}, so its rows are independent records; --kind signals overrides that.")
    return Records


def _about_cycles(frame: pl.DataFrame) -> str | None:
    """Whether its unnamed columns are the samples of one curve."""
    if frame.width < _SHORTEST_CYCLE or frame.columns[-1] != UNNAMED.format(frame.width):
        return None
    values = frame.head(_SAMPLED_ROWS).select(pl.all().cast(pl.Float64, strict=False)).to_numpy()
    if not np.isfinite(values).all():
        return None
    with np.errstate(all="ignore"):
        shape = values.mean(0)
        if not np.corrcoef(shape[:-1], shape[1:])[0, 1] > _SMOOTH:
            return None
    return (
        f"Each row looks like one cycle of a single signal, {frame.width} samples long. To judge "
        "it as such, phase by phase, train with --cycle row."
    )

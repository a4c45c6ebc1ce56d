"""A table of like machines: which rows are whose, and each one's rows in time order."""

from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.names import counted, match_names
from wheeltap_edge.readings import Floats, Texts, Times
from wheeltap_proto.assets import MAX_ASSETS
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY
from wheeltap_server.tables.cells import Vocabulary, as_text, find_column
from wheeltap_server.tables.header import UNNAMED
from wheeltap_server.tables.merging import Merged, merge

_SAMPLED_ROWS = 2000
_SHORTEST_RUN = 10  # rows of one machine, on average
_COUNTING = 0.95  # of a machine's steps are exactly one, in a column that counts its rows


class MachineColumn:
    def __init__(self, name: str) -> None:
        self.name = name
        self._vocabulary = Vocabulary()
        self._codes: list[NDArray[np.int32]] = []

    @classmethod
    def find(cls, columns: list[str], given: str | None, known: str | None) -> Self | None:
        """`known` is the model's own column, which one machine's file need not have."""
        if not (name := given or known):
            return None
        if not match_names([name], columns) and UNNAMED.format(name) in columns:
            name = UNNAMED.format(name)
        if known and match_names([name], [known]) and not match_names([name], columns):
            return None
        return cls(find_column(name, columns, "--asset-column"))

    @property
    def ids(self) -> list[str]:
        return self._vocabulary.words

    @property
    def latest(self) -> NDArray[np.int32]:
        """The codes of the last frame's rows."""
        return self._codes[-1]

    def add(self, frame: pl.DataFrame) -> None:
        self._codes.append(self._vocabulary.encode(frame[self.name]))
        if len(self.ids) > MAX_ASSETS:
            raise WheeltapError(
                f"{self.name!r} names over the limit of {MAX_ASSETS:,} machines: "
                "check --asset-column, or split the file"
            )

    def settle(self) -> NDArray[np.int32]:
        """Each row's place among the ids."""
        codes, self._codes = np.concatenate(self._codes), []
        if "" in self.ids:
            rows = counted(int(np.sum(codes == self.ids.index(""))), "row")
            raise WheeltapError(
                f"no machine is named in {rows} of the column {self.name!r}: fill it in on each row"
            )
        return codes


def merge_machines(
    codes: NDArray[np.int32],
    ids: list[str],
    times: Times,
    values: Floats,
    series: NDArray[np.int32] | None,
    notes: list[str],
) -> tuple[Merged, Texts]:
    """As `merge`, for each machine in turn; with the machine of each sample."""
    start = int(times.min()) // DAY * DAY
    span = ((int(times.max()) - start) // DAY + 2) * DAY
    if span * len(ids) >= 1 << 62:
        raise WheeltapError("its times span centuries: check them, or give --time-format")
    merged = merge(codes * np.int64(span) + (times - start), values, series, notes)
    owners, since = np.divmod(merged.times, span)
    return Merged(start + since, merged.values, merged.places), np.array(ids, object)[owners]


def find_count(frame: pl.DataFrame, machine: str) -> str | None:
    """A column that counts each machine's rows anew, such as an engine's flights."""
    head = frame.head(_SAMPLED_ROWS)
    owners = Vocabulary().encode(head[machine])
    order = np.argsort(owners, kind="stable")
    is_same = np.diff(owners[order]) == 0
    for cells in head.drop(machine).get_columns() if is_same.any() else ():
        counts = as_text(cells).cast(pl.Int64, strict=False)
        if not counts.has_nulls() and not cells.dtype.is_temporal():
            steps = np.diff(counts.to_numpy()[order])
            runs_on = not is_same.all() and (steps[~is_same] == 1).all()  # it numbers all the rows
            if np.mean(steps[is_same] == 1) >= _COUNTING and not runs_on:
                return cells.name
    return None


def about_runs(frame: pl.DataFrame) -> str | None:
    """Whether one column numbers machines, and another counts anew for each."""
    head = frame[:_SAMPLED_ROWS, :5]
    for cells in head.get_columns():
        is_few = 1 < cells.n_unique() <= len(cells) / _SHORTEST_RUN
        if is_few and (count := find_count(head, cells.name)):
            return (
                f"It looks like the runs of several machines: {cells.name!r} names them, and "
                f"{count!r} counts each one's cycles. For one model of them all, give "
                f"--asset-column {cells.name!r}."
            )
    return None

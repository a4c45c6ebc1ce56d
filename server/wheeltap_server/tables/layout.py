"""What each column of a table is for, as the options and its first frame tell."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from wheeltap_edge.formats.dialects import matches
from wheeltap_edge.names import Renamer, fold, match_names, some_names
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.cells import find_column
from wheeltap_server.tables.columns import find_times, looks_like_label, looks_like_row_id
from wheeltap_server.tables.options import TableOptions


@dataclass(frozen=True)
class Naming:
    """From the names in a file to those of the readings."""

    options: TableOptions
    known: Sequence[str]  # to the model, if there is one

    def is_ignored(self, name: str) -> bool:
        ignored = self.options.ignore
        return matches(name, ignored) or fold(name) in map(fold, ignored)

    def final(self, names: Sequence[str]) -> dict[str, str]:
        """Each name after --rename, and spelled as the model spells it."""
        rename = Renamer(self.options.rename)
        renamed = {name: rename.get(name) or name for name in names}
        if len(set(renamed.values())) < len(renamed):
            raise WheeltapError("--rename gives two of its columns one name: --ignore one of them")
        spelled = {new: known for known, new in match_names(self.known, renamed.values()).items()}
        return {name: spelled.get(new, new) for name, new in renamed.items()}

    def wanted(self, names: Sequence[str]) -> set[str]:
        """The names that the user or the model asks for, whatever they look like."""
        known = {name for name, final in self.final(names).items() if final in self.known}
        return known | set(match_names(self.options.keep, names).values())


@dataclass(frozen=True)
class Layout:
    times: list[tuple[str, ...]]  # the likeliest first
    label: str | None
    data: list[str]


def find_layout(frame: pl.DataFrame, naming: Naming, notes: list[str]) -> Layout:
    options = naming.options
    label = None
    if options.label and (
        not options.label_is_optional or match_names([options.label], frame.columns)
    ):
        label = find_column(options.label, frame.columns, "--label")
    names = [name for name in frame.columns if name != label and not naming.is_ignored(name)]
    wanted = naming.wanted(names)
    times = find_times(frame.select(pl.selectors.by_name(names)), options, wanted)
    names = [name for name in names if not any(name in columns for columns in times)]
    doubted = [frame[name] for name in names if name not in wanted]
    labels = [cells.name for cells in doubted if looks_like_label(cells)]
    ids = [cells.name for cells in doubted if looks_like_row_id(cells)]
    if not naming.known:
        remedy = (
            "--keep uses a column anyway"
            if label
            else "name a label with --label, or a signal with --keep"
        )
        if labels:
            notes.append(f"Left out what looks like labels, {some_names(labels)}; {remedy}.")
        if ids:
            notes.append(f"Left out what looks like row ids, {some_names(ids)}; --keep uses them.")
    return Layout(times, label, [name for name in names if name not in labels + ids])

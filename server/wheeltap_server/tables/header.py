"""Finding a table's column names among its titles, export details and units."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from wheeltap_edge.formats.limits import MAX_SIGNALS
from wheeltap_edge.formats.roles import Role, role_of
from wheeltap_proto.errors import WheeltapError

HEAD_ROWS = 300  # that are searched
UNNAMED = "column {}"

Row = list[str]

_LONGEST_DATUM = 60  # characters; more is prose
_NUMBER = re.compile(r"[-+\u2212]?[\d.,' \u00a0\u202f]*\d([eE][-+]?\d+)?")
_MOMENT = re.compile(r"\d{1,4}[-/.]\w{1,9}[-/.]\d{2,4}|\d:\d\d")


@dataclass(frozen=True)
class Header:
    names: list[str]  # all different
    data_starts: int  # the index of the first row of data
    notes: tuple[str, ...] = ()


def find_header(head: list[Row]) -> Header:
    width = max((_used_width(row) for row in head), default=0)
    if not width:
        raise WheeltapError("it is empty: give a table with a header and rows")
    if width > 2 * MAX_SIGNALS:
        raise WheeltapError(f"it has more columns than the limit of {2 * MAX_SIGNALS}: split it")
    rows = [[cell.strip() for cell in row[:width]] + [""] * (width - len(row)) for row in head]
    first = _first_data_row(rows)
    at = _fullest(rows, range(len(rows))) if first is None else _header_row(rows, first)
    if at is None:
        names = [UNNAMED.format(number) for number in range(1, width + 1)]
        return Header(names, first or 0, ("It has no header, so its columns are numbered.",))
    starts = at + 1
    while first is not None and starts < first and not any(map(_is_datum, rows[starts])):
        starts += 1  # units or descriptions
    if _lacks_name_of_index(head[at], head[starts : starts + 2]):
        rows[at], head[at] = ["", *head[at]], ["", *head[at]]
    names, notes = _distinct(rows[at], rows[at - 1] if at else [""] * width)
    return Header(names[: len(head[at])], starts, notes)


def _lacks_name_of_index(header: Row, rows: list[Row]) -> bool:
    """R numbers each row in front, and gives that column no name."""
    numbers = [int(row[0]) for row in rows if len(row) == len(header) + 1 and row[0].isdecimal()]
    return len(numbers) == 2 and numbers[1] == numbers[0] + 1 and all(row[-1] for row in rows)


def _used_width(row: Row) -> int:
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


def _is_datum(cell: str) -> bool:
    return len(cell) < _LONGEST_DATUM and bool(_NUMBER.fullmatch(cell) or _is_moment(cell))


def _is_moment(cell: str) -> bool:
    return bool(_MOMENT.search(cell[:_LONGEST_DATUM]))


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _first_data_row(rows: list[Row]) -> int | None:
    """Where the column of times, or else the steadiest column of numbers, begins."""
    used = [index for index, row in enumerate(rows) if any(row)]
    body = [rows[index] for index in used[len(used) // 2 :]]
    moments = [sum(map(_is_moment, cells)) for cells in zip(*body, strict=True)]
    data = [sum(map(_is_datum, cells)) for cells in zip(*body, strict=True)]
    is_timed = 2 * max(moments) >= len(body)
    counts = moments if is_timed else data
    if 2 * max(counts) < len(body):
        return None
    anchor = counts.index(max(counts))
    fewest = min(_filled(row) for row in body if _is_datum(row[anchor]) or is_timed)
    numbering = [str(number) for number in range(len(rows[0]))]  # as pandas names bare columns
    for index in used:
        row = rows[index]
        is_names = row == numbering or _names_time(row[0])
        is_remark = row[0].startswith("#") or row[0].endswith(":") or 2 * _filled(row) <= fewest
        is_like = _is_moment(row[anchor]) if is_timed else _is_datum(row[anchor])
        if is_like and not is_names and not is_remark:
            return index
    return None


def _names_time(cell: str) -> bool:
    return role_of(cell)[0] is Role.TIME and cell not in ("T", "t")


def _header_row(rows: list[Row], first: int) -> int | None:
    above = rows[:first]
    used = [index for index, row in enumerate(above) if any(row)]
    if not used or (len(above[0]) > 2 and max(map(_filled, above)) < 2):
        return None
    fullest = max(map(_filled, above))
    wide = [i for i in used if 2 * _filled(above[i]) > min(fullest, _filled(rows[first]))]
    if timed := [i for i in wide if any(map(_names_time, above[i]))]:
        return _fullest(above, timed)
    # A blank row parts the export's details from the table.
    blanks = [index for index in range(used[-1]) if not any(above[index])]
    last_block = [index for index in used if index > max(blanks, default=-1)]
    return _fullest(above, last_block if _filled(above[used[-1]]) == fullest else used)


def _fullest(rows: list[Row], among: Iterable[int]) -> int:
    return max(among, key=lambda index: (_filled(rows[index]), not rows[index][0].startswith("#")))


def _distinct(cells: Row, groups: Row) -> tuple[list[str], tuple[str, ...]]:
    """Names that repeat take the name of the group above them, or else a number."""
    cells = [" ".join(cell.split()) for cell in [cells[0].removeprefix("# "), *cells[1:]]]
    counts, seen = Counter(cells), Counter[str]()
    names, notes, group = [], [], ""
    for number, (cell, above) in enumerate(zip(cells, groups, strict=True), 1):
        group = above or group
        name = cell or UNNAMED.format(number)
        if cell and counts[cell] > 1 and group and _filled(groups) > 1:
            name = f"{group}/{cell}"
        seen[name] += 1
        while seen[name] > 1:
            name = f"{name} ({seen[name]})"
            seen[name] += 1
            if role_of(cell)[0] is Role.SIGNAL:
                notes.append(f"Several columns are named {cell!r}; a later one is {name!r}.")
        names.append(name)
    return names, tuple(notes)

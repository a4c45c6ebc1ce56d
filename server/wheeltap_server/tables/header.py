"""Finding a table's column names among its titles, export details and units."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby

from wheeltap_edge.formats.limits import MAX_SIGNALS
from wheeltap_edge.formats.roles import Role, role_of
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.units import (
    holds_units,
    is_units_row,
    names_units,
    unit_in,
    without_remark,
)

HEAD_ROWS = 300  # that are searched
UNNAMED = "column {}"

Row = list[str]

_LONGEST_DATUM = 60  # characters; more is prose
_NUMBER = re.compile(r"[-+\u2212]?[\d.,' \u00a0\u202f]*\d([eE][-+]?\d+)?|(?i:nan|null)")
# What some loggers say of each channel, on a row of its own.
_KIND = re.compile(
    r"analog(ue)?|digital|counter|discrete|smp|avg|min|max|tot|std|bool(ean)?|u?d?int\d*|long"
    r"|float\d*|l?real|double|string|numeric",
    re.IGNORECASE,
)
_SERIAL = re.compile(r"(s/?n|serial)\b.*|\D{0,2}\d{4,}\D{0,2}", re.IGNORECASE)
_MOMENT = re.compile(r"\d{1,4}[-/.]\w{1,9}[-/.]\d{2,4}|\d:\d\d")

_DATE = re.compile(r"\d{1,4}[-/.]\w{1,9}[-/.]\d{2,4}\b")
_TITLE_ROWS, _FEWEST_TIMES = 5, 10  # that times along a row are looked for in, and how many


@dataclass(frozen=True)
class Header:
    names: list[str]  # all different
    data_starts: int  # the index of the first row of data
    notes: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)  # by name


def find_header(head: list[Row]) -> Header:
    width = max((_used_width(row) for row in head), default=0)
    if not width:
        raise WheeltapError("it is empty: give a table with a header and rows")
    if width > 2 * MAX_SIGNALS:
        raise WheeltapError(f"it has more columns than the limit of {2 * MAX_SIGNALS}: split it")
    rows = [[cell.strip() for cell in row[:width]] + [""] * (width - len(row)) for row in head]
    _refuse_transposed(rows)
    first = _first_data_row(rows)
    at = _fullest(rows) if first is None else _header_row(rows, first)
    if at is None:
        names = [UNNAMED.format(number) for number in range(1, width + 1)]
        return Header(names, first or 0, ("It has no header, so its columns are numbered.",))
    # Rows of units or descriptions may follow the names.
    wordy = [
        i for i in range(at + 1, first or 0) if any(rows[i]) and not any(map(_is_datum, rows[i]))
    ]
    starts = max([at, *wordy]) + 1
    beside = [rows[i] for i in (*wordy, at - 1) if i >= 0]
    listed = [row for row in rows[:at] if names_units(row[0]) and holds_units(row)]
    units = next(filter(is_units_row, [*beside, *listed]), [""] * width)
    for row in beside:  # the time may be named on another row than the signals
        rows[at] = [a or b * _names_time(b) for a, b in zip(rows[at], row, strict=True)]
    if _lacks_name_of_index(head[at], head[starts : starts + 2]):
        rows[at], head[at] = ["", *rows[at][:-1]], ["", *head[at]]
    names, notes = _distinct(rows[at], rows[at - 1] if at else [""] * width)
    stated = {
        name: unit for name, cell in zip(names, units, strict=False) if (unit := unit_in(cell))
    }
    return Header(names[: len(head[at])], starts, notes, stated)


def _refuse_transposed(rows: list[Row]) -> None:
    dated = [sum(bool(_DATE.match(cell)) for cell in row) for row in rows[:_TITLE_ROWS]]
    is_dated_below = any(
        _is_moment(cell) for row in rows[-2:] if any(row) and row is not rows[0] for cell in row
    )
    if max(dated) >= max(_FEWEST_TIMES, len(rows[0]) - 3) and len(rows) > 1 and not is_dated_below:
        raise WheeltapError(
            "its times run along a row: transpose it, so that each signal has a column"
        )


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
    sure = _body(rows, used)
    body = [rows[index] for index in sure]
    moments = [sum(map(_is_moment, cells)) for cells in zip(*body, strict=True)]
    data = [sum(map(_is_datum, cells)) for cells in zip(*body, strict=True)]
    is_timed = 2 * max(moments) >= len(body)
    counts = moments if is_timed else data
    if 2 * max(counts) < len(body):
        return None
    anchor = counts.index(max(counts))
    fewest = min(_filled(row) for row in body if _is_datum(row[anchor]) or is_timed)
    numbering = [str(number) for number in range(len(rows[0]))]  # as pandas names bare columns

    def is_data(row: Row) -> bool:
        is_names = row == numbering or _names_time(row[0])
        is_remark = row[0].startswith("#") or row[0].endswith(":") or 2 * _filled(row) <= fewest
        is_like = _is_moment(row[anchor]) if is_timed else _is_datum(row[anchor])
        return is_like and not is_names and not is_remark

    # A preamble may hold a small table of its own, such as a list of events.
    heads = {rows[i][0]: i for i in reversed(range(sure[0])) if _is_head(rows[i])}
    last_head = max(heads.values(), default=-1)
    alike = [index for index in used if index > last_head and is_data(rows[index])]
    # A preamble may give a number for each channel, behind a word such as "Samples".
    if not any(_is_word(row[0]) for row in body):
        first = next((index for index in alike if not _is_word(rows[index][0])), None)
        if first is not None and not all(any(map(_is_datum, r)) for r in rows[alike[0] : first]):
            return first
    return next(iter(alike), None)


def _body(rows: list[Row], used: list[int]) -> list[int]:
    """Rows that are surely data: the later half, but not of a preamble longer than the data."""
    runs = groupby(used, lambda index: any(map(_is_datum, rows[index])))
    data = [list(run) for has_data, run in runs if has_data]
    tables = [run for run in data if not all(_is_setting(rows[index]) for index in run)]
    longest = max(tables or data, key=len, default=used)
    rest = used[used.index(longest[0]) :]
    half = longest if len(longest) > 2 and 2 * len(longest) > len(rest) else used
    return half[len(half) // 2 :]


def _is_head(row: Row) -> bool:
    return _filled(row) > 1 and any(map(_names_time, row)) and not any(map(_is_datum, row))


def _is_setting(row: Row) -> bool:
    return _is_word(row[0]) and _filled(row) == 2 < len(row)


def _is_word(cell: str) -> bool:
    return bool(cell) and not _is_datum(cell)


def _names_time(cell: str) -> bool:
    return role_of(without_remark(cell))[0] is Role.TIME and cell not in ("T", "t")


def _header_row(rows: list[Row], first: int) -> int | None:
    above = rows[:first]
    used = [index for index, row in enumerate(above) if any(row)]
    if not used or (len(above[0]) > 2 and max(map(_filled, above)) < 2):
        return None
    fullest = max(map(_filled, above))
    least = min(fullest, _filled(rows[first])) / 2
    wide = [i for i in used if 1 + _filled(above[i][1:]) > least]  # the time may have no name
    columns = [c for c, cells in enumerate(zip(*rows[first:], strict=True)) if any(cells)]
    # A blank row, or a line of text, parts the export's details from the table.
    details_end = max((i for i in range(wide[-1]) if i not in wide), default=-1)

    def likeness(index: int) -> tuple[int, ...]:
        """Each test decides only between rows that are equal by those before it."""
        row = above[index]
        cells = [row[column] for column in columns if row[column]]
        names_time = any(map(_names_time, row))
        follows_names = index - 1 in wide and not (names_time and _is_detail(above[index - 1][0]))
        are_distinct = len(set(cells)) == len(cells) > 1
        return (
            not (follows_names and is_units_row(row)),
            not any(map(_is_moment, row)),
            index > details_end and len(cells) >= len(columns) - 1,
            names_time and len(set(cells)) >= len(columns),
            role_of(row[0])[0] is Role.TAG and are_distinct,  # as in "Channel, flow, amps"
            names_time,
            not _mostly(_KIND, row),
            index + 1 < first and _mostly(_KIND, above[index + 1]),
            not _mostly(_SERIAL, row),
            len(set(cells)),
            _filled(row),
            not row[0].startswith("#"),
            -index if are_distinct else index,  # tags precede descriptions, and devices channels
        )

    return max(wide, key=likeness)


def _is_detail(cell: str) -> bool:
    """Whether a row that starts so may be a detail of the export, as "Site, Mill" is."""
    return bool(cell) and role_of(cell)[0] not in (Role.TIME, Role.TAG)


def _mostly(pattern: re.Pattern[str], row: Row) -> bool:
    cells = [cell[:_LONGEST_DATUM] for cell in row[1:] if cell]
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)


def _fullest(rows: list[Row]) -> int:
    return max(range(len(rows)), key=lambda i: (_filled(rows[i]), not rows[i][0].startswith("#")))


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

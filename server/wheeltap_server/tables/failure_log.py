"""Reading a failure log: a table of events, each with a start, an end and perhaps a name."""

from collections.abc import Iterable, Sequence
from datetime import datetime, time, timedelta
from itertools import repeat
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from wheeltap_edge.names import some_names, words
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import find_zone, to_datetime
from wheeltap_server.api.backtests import Event
from wheeltap_server.tables.files import read_frames, start_of, tidied
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.scan import Scan
from wheeltap_server.tables.times import TimeColumn

MAX_EVENTS = 100_000

_START = {"start", "started", "begin", "began", "from"}
_END = {"end", "ended", "stop", "finish", "finished", "to", "until"}
_NAME = "name", "description", "fault", "failure", "event", "cause"
_ASSET = "asset", "machine"
_AFTER_A_HINT = "name", "description", "mode", "type", "id"


def read_events(path: Path, options: TableOptions) -> list[Event]:
    """`options` are the data's. Its zone, order of dates and encoding hold for the log too."""
    try:
        frames = read_frames(path, start_of(path), replace(options, sheet=None), None, Scan())
        return _events(frames, options)
    except WheeltapError as error:
        raise WheeltapError(f"cannot read {path}: {error}") from error


def events_in(frame: pl.DataFrame, options: TableOptions) -> list[Event]:
    try:
        return _events([frame], options)
    except WheeltapError as error:
        raise WheeltapError(f"cannot read the events: {error}") from error


def _events(frames: Iterable[pl.DataFrame], options: TableOptions) -> list[Event]:
    parts = []
    for part in tidied(frames, []):
        parts.append(part)
        if sum(map(len, parts)) > MAX_EVENTS:
            raise WheeltapError(f"it is over the limit of {MAX_EVENTS:,} events: give one asset's")
    if not parts:
        raise WheeltapError("it lists no event: give a row for each, under start, end and name")
    log = pl.concat(parts, how="diagonal_relaxed")
    starts, ends = (_columns(log, hints) for hints in (_START, _END))
    if not 0 < len(starts) <= 2 or len(ends) not in (0, len(starts)):
        raise WheeltapError(
            f"it needs one column named start and one named end, and has {some_names(log.columns)}"
        )
    others = log.drop(*starts, *ends)
    whose = [words(name) for name in (options.asset_column, *options.where) if name]
    assets = _texts(others, [*whose, *_ASSET]) or [""] * len(log)
    spans = _spans(log, starts, ends or starts, options)
    events = [
        Event(*span, name, asset)
        for span, name, asset in zip(
            spans, _texts(others, _NAME) or repeat(""), assets, strict=False
        )
    ]
    chosen = set(options.where.values()) & set(assets)  # the machine that the data is read for
    return [event for event in events if not chosen or event.asset in chosen]


def _texts(log: pl.DataFrame, hints: Sequence[str]) -> list[str] | None:
    """Of the column that the earliest hint names, with or without a word such as "id"."""
    by_words = {words(column): column for column in reversed(log.columns)}
    spellings = (f"{hint} {word}".strip() for hint in hints for word in ("", *_AFTER_A_HINT))
    if (column := next((by_words[s] for s in spellings if s in by_words), None)) is None:
        return None
    return [" ".join((cell or "").split()) for cell in log[column].cast(pl.String)]


def _columns(log: pl.DataFrame, hints: set[str]) -> list[str]:
    """One, or a date and a time of day."""
    found = [column for column in log.columns if hints & set(words(column).split())]
    exact = [column for column in found if hints & {words(column)}]
    return exact[:1] or sorted(found, key=lambda column: "date" not in words(column))


def _spans(
    log: pl.DataFrame, starts: list[str], ends: list[str], options: TableOptions
) -> list[tuple[datetime, datetime]]:
    """Both sides are read as one column, so that one date can settle the order of them all."""
    is_open = log[ends[0]].cast(pl.String).str.strip_chars().fill_null("") == ""
    sides = [log.select(starts), log.select(ends).rename(dict(zip(ends, starts, strict=True)))]
    cells = pl.concat([sides[0], sides[1].filter(~is_open)], how="vertical_relaxed")
    for time_format in dict.fromkeys([options.time_format, None]):  # it need not be as the data's
        column = TimeColumn(
            tuple(starts), replace(options, time_format=time_format), is_sparse=True
        )
        column.add(cells)
        times, is_readable = column.settle([], None, may_repeat=True)
        if is_readable.all():
            break
    else:
        cell = " ".join(str(part or "") for part in cells.row(int(is_readable.argmin())))
        raise WheeltapError(f"{cell!r} is not a date and time: write it like 2026-03-01 08:00")
    zone = find_zone(options.timezone or "UTC")
    moments = [to_datetime(each) for each in times.tolist()]
    are_days = all(moment.astimezone(zone).time() == time() for moment in moments)
    later, spans = iter(moments[len(log) :]), []
    for start, has_no_end in zip(moments, is_open, strict=False):
        end = start if has_no_end else next(later)
        if end < start:
            raise WheeltapError(
                f"the event of {start.astimezone(zone):%F %R} ends before it starts"
            )
        if are_days:  # the last counts whole
            end = (end.astimezone(zone) + timedelta(days=1, microseconds=-1)).astimezone(end.tzinfo)
        spans.append((start, end))
    return spans

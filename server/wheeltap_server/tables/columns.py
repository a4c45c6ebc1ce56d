"""Which of a table's columns are its times, its labels and its row ids."""

import math
import re
from collections.abc import Collection
from typing import Literal

import numpy as np
import polars as pl

from wheeltap_edge.formats.keys import SURE_EPOCH
from wheeltap_edge.formats.roles import is_doubtful, time_rank
from wheeltap_edge.formats.timestamps import LATEST
from wheeltap_edge.names import fold, match_names, words
from wheeltap_proto.times import DAY, SECOND
from wheeltap_server.tables.cells import FRACTION, as_text, find_column
from wheeltap_server.tables.header import UNNAMED
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.times import TimeColumn, clock_digits
from wheeltap_server.tables.units import without_remark

_TimeKind = Literal["moment", "day", "clock", "elapsed", "unreadable"]  # the last by name alone

_SAMPLED_ROWS = 200
_TIME_WORD = re.compile(r"time|date|stamp|epoch|zeit|datum", re.IGNORECASE)
_DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
_ADDRESS = r"^\d{1,3}(\.\d{1,3}){3}$"
_LABEL = re.compile(  # searched for in a name's words
    r"\b(labels?|labell?ed|ground ?truth|anomal(y|ies|ous|ie)|abnormal|change ?points?|attacks?"
    r"|outliers?|malicious|annotations?|faulty?|failures?|breakdown|broken|defective"
    r"|fehler|störung)\b"
    r"|^(is ?|has ?)(anomaly|attack|outlier|faulty?|failure|normal|failed|error)$"
    r"|^(true )?(class|klasse)( (name|id|type|number|code))?$|^(att flag|machine status|y true)$"
    r"|^(fault|failure|attack|anomaly)(type|flag|class|id|number)$"
)
_COUNTDOWN = re.compile(r"rul|ttf|remaining (useful )?life|(time|cycles|hours) to failure")
_ELAPSED = re.compile(
    r"(time|zeit|t) (elapsed|relative|rel|offset|since start)|(elapsed|relative|rel|up|test) ?time"
    r"|elapsed|x value|(milli ?)?seconds|secs|millis"
)
_DOUBTFUL_LABELS = (
    *("y", "target", "category", "type", "result", "status", "outcome"),
    *("condition", "health", "marker", "event"),
)
_NORMAL_WORDS = ("normal", "normal.", "benign")
_MOST_CLASSES = 100
_ROW_ID = re.compile(
    r"#|n|nr|no|id|idx|index|(row|record|sample|line|seq|sequence) ?(id|no|nr|num|number|index)?|"
    r"unnamed \d+|column 1|index level \d+"
)
_RUNNING = re.compile(r"run|operat|betrieb|lauf|(\b|_)on[ _]?time", re.IGNORECASE)
_RISES_TO_A_RESTART = 50
_SAMPLED_CLOCKS = 10_000  # rows, of which many may share a time
_SAMPLED_IDS = 1000
_COUNTED_ROWS = 20  # so many steps of exactly one are no measurement


def find_times(
    frame: pl.DataFrame, options: TableOptions, spared: Collection[str]
) -> list[tuple[str, ...]]:
    """Each column of times, or pair of a date and a time of day; the likeliest first."""
    if options.time:
        return [(find_column(options.time, frame.columns, "--time"),)]
    names = [name for name in frame.columns if name not in spared]
    kinds = {name: kind for name in names if (kind := _kind_of_time(frame[name], options))}
    # Whatever its name, a time of day completes dates that repeat. Otherwise it may be a duration.
    if not any(kind == "day" and frame[n].is_duplicated().any() for n, kind in kinds.items()):
        kinds = {n: kind for n, kind in kinds.items() if kind != "clock" or _says_time(n)}
    else:
        kinds |= {n: "clock" for n in names if _is_named(n) and clock_digits(frame[n])}
    ranked = sorted(kinds, key=_rank)
    elapsed = [name for name in ranked if kinds[name] == "elapsed"]
    parts = match_names(_DATE_PARTS, names)
    if len(elapsed) == len(ranked) and len(parts) > 2 and tuple(parts) == _DATE_PARTS[: len(parts)]:
        return [tuple(parts.values())]
    if len(elapsed) == len(ranked):  # a later column "t" is more likely a temperature
        return [(name,) for name in elapsed[:1] if name in names[:1] or not is_doubtful(name)]
    ranked = sorted((n for n in ranked if n not in elapsed), key=lambda n: kinds[n] == "unreadable")
    days, clocks = ([name for name in ranked if kinds[name] == kind] for kind in ("day", "clock"))
    if days and clocks and "moment" not in kinds.values():
        return [(days[0], clocks[0])]
    return [(name,) for name in sorted(ranked, key=lambda name: kinds[name] != "moment")]


def _rank(name: str) -> tuple[float, ...]:
    """The lower, the more surely the name says time."""
    return time_rank(without_remark(name)) or (math.inf,)


def _says_time(name: str) -> bool:
    return _is_named(name) or bool(_TIME_WORD.search(name))


def _is_named(name: str) -> bool:
    plain = without_remark(name)
    return bool(time_rank(plain) or _ELAPSED.fullmatch(words(plain)))


def _kind_of_time(cells: pl.Series, options: TableOptions) -> _TimeKind | None:
    sample = cells.drop_nulls().head(_SAMPLED_ROWS)
    is_named = _is_named(cells.name)
    text = sample.cast(pl.String).str.strip_chars()
    if text.is_empty() or not text.str.contains(r"\d").any():
        return None
    is_number = 2 * text.str.contains(r"^[-+]?[\d]*[.,]?\d*([eE][-+]?\d+)?$").sum() > len(text)
    if is_number and fold(cells.name) == "hour":
        return "clock"
    if is_number and not _says_time(cells.name):
        return None
    if "time" in cells.name.lower() and text.str.contains(r"^\d\d?\.\d\d\.\d\d$").all():
        return "clock"  # 18.05.30 would also pass for a date
    stamps = TimeColumn((cells.name,), options).parse(sample.to_frame())
    times = max(stamps.by_order.values(), key=pl.Series.count).drop_nulls().to_numpy()
    if 2 * np.sum(times < LATEST) <= len(sample):
        is_sure = _rank(cells.name)[0] == 0 and not is_doubtful(cells.name)
        return "unreadable" if is_sure else None
    if not stamps.has_dates or text.str.starts_with("1899-12-3").all():
        return "clock"
    if is_number:
        steps = np.diff(times)
        is_steady = len(steps) > 0 and max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.95
        if np.median(times) < SURE_EPOCH * SECOND:
            return "elapsed" if is_named and is_steady and steps.any() else None
        if not (is_steady or _rank(cells.name)[0] == 0):
            return None
    return "moment" if (times % DAY).any() else "day"


def looks_like_flows(frame: pl.DataFrame) -> bool:
    """Whether its rows have a source and a destination address."""
    texts = frame.head(_SAMPLED_ROWS).select(pl.col(pl.String)).get_columns()
    return sum(2 * cells.str.contains(_ADDRESS).sum() > len(cells) for cells in texts) >= 2


def looks_like_label(cells: pl.Series) -> bool:
    name = words(cells.name)
    if _COUNTDOWN.fullmatch(name):
        return True
    is_doubted = name in _DOUBTFUL_LABELS or name.startswith(UNNAMED.format(""))
    if not _LABEL.search(name) and not is_doubted:
        return False
    values = as_text(cells.unique()).str.to_lowercase()
    if is_doubted:
        is_binary = name in ("y", "target") and values.is_in(["0", "1", "-1", ""]).all()
        return is_binary or values.is_in(_NORMAL_WORDS).any()
    return len(values) <= _MOST_CLASSES and not values.str.contains(FRACTION).any()


def looks_like_elapsed_time(cells: pl.Series) -> bool:
    """Later rows would all lie beyond what was learned. A machine's running hours are a signal."""
    if not (_says_time(cells.name) or cells.name == "t") or _RUNNING.search(cells.name):
        return False
    texts = as_text(cells.drop_nulls().head(_SAMPLED_CLOCKS)).str.replace(",", ".", literal=True)
    steps = texts.cast(pl.Float64, strict=False).drop_nulls().diff().drop_nulls()
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    is_one_way = _RISES_TO_A_RESTART * min(rises, falls) <= max(rises, falls)
    return is_one_way and max(rises, falls) >= _COUNTED_ROWS


def looks_like_row_id(cells: pl.Series) -> bool:
    if cells.dtype.is_temporal():
        return False
    if fold(cells.name) == "millitm":  # FactoryTalk's milliseconds, which stand beside its times
        return True
    texts = as_text(cells.head(_SAMPLED_IDS))
    whole = texts.cast(pl.Int64, strict=False)
    if len(whole) >= _COUNTED_ROWS and not whole.has_nulls() and (whole.diff() == 1).all():
        return True
    if not _ROW_ID.fullmatch(fold(cells.name)) or len(cells) < 2:
        return False
    if fold(cells.name) in ("n", "no", "column 1"):  # also a speed, a gas or a first signal
        return not whole.has_nulls() and (whole.diff() > 0).all()
    is_measured = texts.str.contains(FRACTION).any()
    return not is_measured and cells.n_unique() > 0.9 * len(cells)

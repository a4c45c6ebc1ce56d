"""A table's quality columns, and which of their codes mean good."""

import re
from collections.abc import Sequence
from itertools import compress, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.formats.quality import is_opc_status, is_quality_word, judge
from wheeltap_edge.formats.roles import Role, is_doubtful, role_of
from wheeltap_edge.names import fold, some_names, words
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.cells import FRACTION, as_text

_SUFFIX = re.compile(r"(.+?) ?\(?(quality code|quality|qual|status code|status| q)\)?")
_NUMBERED = re.compile(r" \(\d+\)$")
_FLAG = re.compile(r"(is )?(questionable|bad|invalid|suspect)")  # true where a value is not good
_NOT_FLAGGED = ("false", "0", "no", "n")
_OWN_STATUS = re.compile(r"sts_?\d+", re.IGNORECASE)  # FactoryTalk's, of the column before it
_OPC_GOOD = "192"
_MOST_CODES = 30
_CLEAR_MAJORITY = 0.8


class Quality:
    """One quality column."""

    def __init__(self, cells: pl.Series, good: Sequence[str], notes: list[str]) -> None:
        self.name = cells.name
        self._good, self._notes = tuple(good), notes
        counts = dict(as_text(cells).value_counts(sort=True, name="\0").rows())
        counts.pop("", None)
        if _FLAG.fullmatch(words(self.name)):
            self._good = self._good or _NOT_FLAGGED
        is_status = any(is_opc_status(code) and not is_quality_word(code) for code in counts)
        self._key = "quality" if _OPC_GOOD in counts else "status" if is_status else self.name
        is_clear = is_status or _OPC_GOOD in counts or any(map(is_quality_word, counts))
        if (
            self._good
            or not counts
            or is_clear
            or _is_mostly_blank(cells)
            or fold(self.name) == "qc"
        ):
            return
        # 0 is good to AVEVA and bad to OPC DA, and 1 the other way round.
        commonest = next(iter(counts))
        if counts[commonest] < _CLEAR_MAJORITY * sum(counts.values()):
            raise WheeltapError(
                f"it is unclear which of {some_names(list(counts))} in the column {self.name!r} "
                "mean good: name them with --good-quality, or --ignore the column"
            )
        self._good = (commonest,)
        if len(counts) > 1:
            notes.append(
                f"Took {commonest!r}, the commonest code in {self.name!r}, to mean good; "
                "--good-quality overrides that."
            )

    def is_bad(self, frame: pl.DataFrame) -> NDArray[np.bool_]:
        cells = frame[self.name].cast(pl.String)
        codes = cells.unique().drop_nulls()
        verdicts = {text: judge(self._key, text, self._good) for text in as_text(codes)}
        if unclear := [text for text, verdict in verdicts.items() if verdict is None]:
            self._notes.append(
                f"Took {some_names(unclear)} in {self.name!r} for bad, as its meaning is unknown; "
                "--good-quality names the codes that mean good."
            )
        is_bad = [not verdicts[text] for text in as_text(codes)]
        return cells.is_in(list(compress(codes, is_bad))).fill_null(False).to_numpy()


def find_qualities(frame: pl.DataFrame, *, is_long: bool) -> dict[str, list[str]]:
    """Each quality column and the columns that it speaks for, which are none if another does."""
    plain = {name: _NUMBERED.sub("", name) for name in frame.columns}
    lone = [
        name
        for role in (Role.QUALITY, Role.STATUS)
        for name in sorted(plain, key=lambda name: role_of(plain[name])[1])
        if role_of(plain[name])[0] is role
        and (
            _holds_codes(frame[name], is_sure=is_long and role is Role.QUALITY)
            or (is_long and _says_how_it_was_read(frame[name]))
        )
    ]
    found: dict[str, list[str]] = {name: [] for name in lone}
    if any(_NUMBERED.search(name) for name in lone):  # each follows its own signal
        found = {name: [frame.columns[frame.columns.index(name) - 1]] for name in lone}
    elif lone:
        found[lone[0]] = [name for name in frame.columns if name not in lone]
    for before, name in pairwise(frame.columns):
        if _OWN_STATUS.fullmatch(name) and _is_mostly_blank(frame[name]):
            found[name] = [before]
        elif is_long and _FLAG.fullmatch(words(name)):
            found[name] = [other for other in frame.columns if other not in (name, *lone)]
    by_fold = {re.sub(r" value$", "", fold(name)): name for name in frame.columns}
    for name in frame.columns:
        parts = _SUFFIX.fullmatch(fold(name))
        signal = by_fold.get(parts[1]) if parts and name not in found else None
        if parts and signal and _holds_codes(frame[name], is_sure=parts[2].startswith("qual")):
            found[name] = [signal]
    return found


def _is_mostly_blank(cells: pl.Series) -> bool:
    """Then only what is wrong with a value is written."""
    return (as_text(cells) == "").sum() >= _CLEAR_MAJORITY * len(cells)


def _says_how_it_was_read(cells: pl.Series) -> bool:
    """The status beside a tag's value, as in a payload."""
    codes = as_text(cells.unique().head(_MOST_CODES + 1))
    return len(codes) <= _MOST_CODES and (
        any(map(is_quality_word, filter(None, codes))) or _is_mostly_blank(cells)
    )


def _holds_codes(cells: pl.Series, *, is_sure: bool) -> bool:
    """A product's quality and a machine's status are signals, whatever their columns' names."""
    codes = [code for code in as_text(cells.unique().head(_MOST_CODES + 1)) if code]
    if len(codes) > _MOST_CODES or any(re.match(FRACTION, code) for code in codes):
        return False
    if "status" in fold(cells.name):
        return any(map(is_opc_status, codes)) or (_OPC_GOOD in codes) or "code" in fold(cells.name)
    is_opc = (_OPC_GOOD in codes or any(map(is_opc_status, codes))) and not is_doubtful(cells.name)
    return is_sure or is_opc or any(map(is_quality_word, codes))

"""Cells as text, the column that an option names, and a column of labels."""

from collections.abc import Collection
from typing import Self
from unicodedata import normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.names import counted, match_names, with_nearest
from wheeltap_edge.readings import Texts
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.learn.dataset import NORMAL_LABELS, UNLABELLED
from wheeltap_server.tables.options import TableOptions

FRACTION = r"^-?\d*[.,]\d+$"  # a measurement, where a label, an id or a code would be whole
_FLAGS = {"false": "0", "true": "1"}


def find_column(name: str, columns: Collection[str], option: str) -> str:
    if found := match_names([name], columns):
        return found[name]
    raise WheeltapError(f"it has no column {with_nearest([name], columns)}: check {option}")


def as_text(cells: pl.Series) -> pl.Series:
    """Without padding, "" where empty, and alike however the file stored a whole number."""
    text = cells.cast(pl.String).str.strip_chars().fill_null("")
    return text.str.replace(r"^(-?\d+)[.,]0+$", "$1")


def unquoted(cells: pl.Series) -> pl.Series:
    """Without quotes that were quoted again, or the ="…" that keeps text from a spreadsheet."""
    if cells.dtype != pl.String or not cells.str.ends_with('"').any():
        return cells
    return cells.str.replace(r'^\s*=?"+([^"]*)"+$', "$1")


class Vocabulary:
    """Numbers the different texts of a column, so that each is kept once."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}

    @property
    def words(self) -> list[str]:
        return list(self._codes)

    def encode(self, cells: pl.Series) -> NDArray[np.int32]:
        cells = cells.cast(pl.String).fill_null("")
        distinct = cells.unique(maintain_order=True)
        codes = [self._codes.setdefault(word, len(self._codes)) for word in as_text(distinct)]
        return cells.replace_strict(distinct, codes, return_dtype=pl.Int32).to_numpy()


class LabelColumn:
    def __init__(self, name: str) -> None:
        self.name = name
        self._vocabulary = Vocabulary()
        self._codes: list[NDArray[np.int32]] = []

    @classmethod
    def find(cls, columns: Collection[str], options: TableOptions) -> Self | None:
        name = options.label
        if not name or (options.label_is_optional and not match_names([name], columns)):
            return None
        return cls(find_column(name, columns, "--label"))

    def add(self, frame: pl.DataFrame) -> None:
        self._codes.append(self._vocabulary.encode(frame[self.name]))

    def settle(self, notes: list[str], rows: NDArray[np.bool_] | slice = slice(None)) -> Texts:
        """One spelling for each class: the first that the file uses."""
        codes, spellings = np.concatenate(self._codes)[rows], dict(_FLAGS)
        words = [normalize("NFKC", word).rstrip(".") for word in self._vocabulary.words]
        words = [spellings.setdefault(word.casefold(), word) for word in words]
        blank = np.isin(codes, [code for code, word in enumerate(words) if not word])
        rows_named = counted(int(blank.sum()), "row")
        # Where no row is called normal, as in a column of attacks' names, the blank ones are.
        has_normal = NORMAL_LABELS & {word.casefold() for word in words}
        if blank.any():
            meaning = "unlabelled: neither learned nor counted" if has_normal else "normal"
            notes.append(f"Took {rows_named} with nothing in {self.name!r} as {meaning}.")
        filler = UNLABELLED if has_normal else "normal"
        return np.array([word or filler for word in words], object)[codes]

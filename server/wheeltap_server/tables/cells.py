"""Cells as text, and finding the column that an option names."""

from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.names import match_names, with_nearest
from wheeltap_proto.errors import WheeltapError

FRACTION = r"^-?\d*[.,]\d+$"  # a measurement, where a label, an id or a code would be whole


def find_column(name: str, columns: Collection[str], option: str) -> str:
    if found := match_names([name], columns):
        return found[name]
    raise WheeltapError(f"it has no column {with_nearest([name], columns)}: check {option}")


def as_text(cells: pl.Series) -> pl.Series:
    """Without padding, "" where empty, and alike however the file stored a whole number."""
    text = cells.cast(pl.String).str.strip_chars().fill_null("")
    return text.str.replace(r"^(-?\d+)[.,]0+$", "$1")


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

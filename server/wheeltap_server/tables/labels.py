"""A table's column of labels."""

from unicodedata import normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.names import counted
from wheeltap_edge.readings import Texts
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.learn.dataset import NORMAL_LABELS
from wheeltap_server.tables.cells import Vocabulary

_FLAGS = {"false": "0", "true": "1"}


class LabelColumn:
    def __init__(self, name: str) -> None:
        self.name = name
        self._vocabulary = Vocabulary()
        self._codes: list[NDArray[np.int32]] = []

    def add(self, frame: pl.DataFrame) -> None:
        self._codes.append(self._vocabulary.encode(frame[self.name]))

    def settle(self, notes: list[str], rows: NDArray[np.bool_] | slice = slice(None)) -> Texts:
        """One spelling for each class: the first that the file uses."""
        codes, spellings = np.concatenate(self._codes)[rows], dict(_FLAGS)
        words = [normalize("NFKC", word).rstrip(".") for word in self._vocabulary.words]
        words = [spellings.setdefault(word.casefold(), word) for word in words]
        blank = np.isin(codes, [code for code, word in enumerate(words) if not word])
        rows_named = counted(int(blank.sum()), "row")
        if blank.any() and NORMAL_LABELS & {word.casefold() for word in words}:
            raise WheeltapError(
                f"there is no label in {self.name!r} for {rows_named}, from data row "
                f"{blank.argmax() + 1} on: label them or remove them"
            )
        if blank.any():
            notes.append(f"Took {rows_named} with nothing in {self.name!r} as normal.")
        return np.array([word or "normal" for word in words], object)[codes]

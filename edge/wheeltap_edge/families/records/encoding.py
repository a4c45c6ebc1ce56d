"""Records to the one matrix that a record model's graph takes."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.families.records.spec import RecordField
from wheeltap_edge.readings import ABSENT, Floats, Records

Values = NDArray[np.float32]  # (rows, fields): numbers as they are, categories by their index

LARGEST = 1e18  # numbers are clipped to it, so that the graph's float32 never overflows
MISSING = -1e19  # below every number, and finite, so that it survives a matrix product
UNSEEN = 1e6  # the index of a category that the model does not list


@lru_cache(maxsize=4096)
def as_text(number: float) -> str:
    """A number as a category: a port of 502.0 is "502"."""
    return f"{number + 0.0:.15g}" if math.isfinite(number) else ""


def as_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return ABSENT


def texts_of(records: Records, name: str | None) -> list[str]:
    """A field as text, whichever way it was read. One batch may hold it both ways."""
    texts = records.texts[name].tolist() if name in records.texts else [""] * len(records)
    if name not in records.numbers:
        return texts
    spelled = list(map(as_text, records.numbers[name].tolist()))
    return [a or b for a, b in zip(texts, spelled, strict=True)] if any(texts) else spelled


def numbers_of(records: Records, name: str) -> Floats:
    """A field as numbers, whichever way it was read."""
    numbers = records.numbers.get(name)
    if name not in records.texts:
        return np.full(len(records), ABSENT) if numbers is None else numbers
    parsed = np.fromiter(map(as_number, records.texts[name]), float, len(records))
    return parsed if numbers is None else np.where(np.isnan(numbers), parsed, numbers)


class Encoder:
    def __init__(self, fields: Sequence[RecordField]) -> None:
        self._names = [field.name for field in fields]
        self._indices = [
            None if field.categories is None else _index(field.categories) for field in fields
        ]

    def encode(self, records: Records) -> Values:
        columns = np.empty((len(self._names), len(records)))
        for column, name, index in zip(columns, self._names, self._indices, strict=True):
            if index is None:
                column[:] = numbers_of(records, name)
            else:
                column[:] = list(map(index.get, texts_of(records, name), repeat(UNSEEN)))
        usable = np.isfinite(columns)
        values = np.where(usable, columns.clip(-LARGEST, LARGEST), MISSING)
        return np.ascontiguousarray(values.T, np.float32)


def _index(categories: Sequence[str]) -> dict[str, float]:
    # A table may spell a category "1.0" and a payload send it as the number 1.
    respelled = {as_text(as_number(text)): index for index, text in enumerate(categories)}
    return {**respelled, **{text: index for index, text in enumerate(categories)}, "": ABSENT}

"""A table of independent rows, with numeric and text fields."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.families.family import Schema
from wheeltap_edge.names import some_names
from wheeltap_edge.readings import ABSENT, BAD, Floats, Records, Texts, Times
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.cells import Vocabulary, as_text
from wheeltap_server.tables.layout import Layout

_NO_VALUE = ("", "-", "?", "na", "n/a", "nan", "null", "none", "inf", "infinity", "-inf")
_NUMERIC_SHARE = 0.8  # of a column's values, for the rest to count as bad numbers
_SAMPLED_ROWS = 5000


class RecordTable:
    def __init__(
        self, first: pl.DataFrame, layout: Layout, schema: Schema, notes: list[str]
    ) -> None:
        self._layout, self._notes, self._reader = layout, notes, layout.numbers
        self._names = layout.naming.final(layout.data)
        self._reader.survey(first)
        self._vocabularies = {
            name: Vocabulary()
            for name, final in self._names.items()
            if (final in schema.texts if final in schema.names else self._holds_text(first[name]))
        }
        self._parts: dict[str, list[NDArray[Any]]] = {name: [] for name in self._names}
        self._rows = 0

    def add(self, frame: pl.DataFrame) -> None:
        self._rows += frame.height
        for name, parts in self._parts.items():
            words = self._vocabularies.get(name)
            parts.append(words.encode(frame[name]) if words else self._reader.read(frame[name]))

    def finish(self) -> Dataset:
        numbers: dict[str, Floats] = {}
        texts: dict[str, Texts] = {}
        spoiled = []
        for name, final in self._names.items():
            column = np.concatenate(self._parts.pop(name))
            if vocabulary := self._vocabularies.get(name):
                texts[final] = np.array(vocabulary.words, object)[column]
                continue
            if (is_bad := column == BAD).any():
                column[is_bad] = ABSENT
                spoiled.append(name)
            numbers[final] = column
        if spoiled:
            self._notes.append(
                f"Cells that are no numbers count as missing in {some_names(spoiled)}."
            )
        labels = self._layout.label.settle(self._notes) if self._layout.label else None
        return Dataset("", Records(self._rows, self._times(), numbers, texts), labels)

    def _holds_text(self, cells: pl.Series) -> bool:
        sample = cells.gather_every(max(1, len(cells) // _SAMPLED_ROWS))
        text = as_text(sample).str.to_lowercase()
        has_value = ~text.is_in(_NO_VALUE)
        if not has_value.any():  # "-" may be all that this part of the file says of a service
            return bool((text == "-").any())
        is_number = text.filter(has_value).str.contains(r"\d|^(true|false)$").to_numpy()
        if is_number.mean() >= _NUMERIC_SHARE:
            is_number = np.isfinite(self._reader.read(sample.filter(has_value)))
        return bool(is_number.mean() < _NUMERIC_SHARE)

    def _times(self) -> Times | None:
        """A record without a readable time keeps its row, at the time of the one before."""
        if not self._layout.time:
            return None
        dated = self._layout.time.settle(self._notes, None, may_repeat=True)
        sources = np.where(dated.is_readable, np.arange(self._rows), dated.is_readable.argmax())
        return dated.times[np.maximum.accumulate(sources)]

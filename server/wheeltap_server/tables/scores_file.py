"""Writing SCORES.csv."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from wheeltap_edge.families.detector import Scores
from wheeltap_edge.families.family import Schema
from wheeltap_edge.families.records.encoding import texts_of
from wheeltap_edge.readings import Readings, Records, Texts, Times
from wheeltap_proto.atomic import replacing
from wheeltap_proto.times import SECOND
from wheeltap_server.spreadsheets import inert

_BLOCK_ROWS = 1 << 18


def identifiers(readings: Readings, schema: Schema) -> dict[str, Texts]:
    if not isinstance(readings, Records):
        return {}
    names = (name for name in schema.identifiers if name in readings.names)
    return {name: np.array(texts_of(readings, name), object) for name in names}


def write_scores(
    path: Path, scores: Scores, labels: Texts | None = None, beside: Mapping[str, Texts] = {}
) -> None:
    """The columns `beside`, such as addresses, come last."""
    texts = {"class": scores.classes, "top_signal": scores.top_signal, "regime": scores.regime}
    if labels is not None:
        texts["label"] = labels
    style = _time_format(scores.times)
    with replacing(path) as file:
        for start in range(0, len(scores), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            times = None if scores.times is None else scores.times[rows].view("datetime64[us]")
            columns = {
                "time": times,
                "score": pl.Series(scores.score[rows], nan_to_null=True).cast(pl.Float32),
                "anomaly": scores.anomaly[rows].astype("int8"),
                **{name: _inert(column[rows]) for name, column in texts.items()},
            }
            if (chance := scores.probability) is not None:
                columns["probability"] = pl.Series(chance[rows], nan_to_null=True).round(4)
            if scores.asset is not None:
                columns["asset"] = _inert(scores.asset[rows])
            columns |= {
                name: _inert(cells[rows]) for name, cells in beside.items() if name not in columns
            }
            text = pl.DataFrame(columns).write_csv(include_header=not start, datetime_format=style)
            file.write(text.encode())


def _time_format(times: Times | None) -> str:
    """As many decimals as the times need, and the same on each row."""
    if times is None or not (times % SECOND).any():
        return "%Y-%m-%dT%H:%M:%SZ"
    return "%Y-%m-%dT%H:%M:%S%.6fZ" if (times % 1000).any() else "%Y-%m-%dT%H:%M:%S%.3fZ"


def _inert(texts: Texts) -> pl.Series:
    """Text from users' data, which a spreadsheet must not take for a formula."""
    cells = texts.tolist()
    column = pl.Series(cells, dtype=pl.String)
    risky = {text: inert(text) for text in set(cells) if inert(text) != text}
    return column.replace({**risky, "": None})

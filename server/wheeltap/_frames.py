"""Between the user's data frames and ours. pandas is not imported, and pyarrow is not needed."""

from collections import Counter
from typing import Any, Protocol, TypeVar, cast

import numpy as np
import polars as pl

from wheeltap_edge.families.detector import Scores
from wheeltap_proto.errors import WheeltapError


class Frame(Protocol):
    """A pandas or Polars DataFrame."""

    @property
    def columns(self) -> Any: ...

    @property
    def shape(self) -> tuple[int, int]: ...


FrameT = TypeVar("FrameT", bound=Frame)


def to_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame):
        return frame
    if not (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        raise WheeltapError(
            f"a {type(frame).__name__} is no table: give a pandas or Polars DataFrame"
        )
    columns = [(str(name), cells) for name, cells in frame.items()]
    for level, name in enumerate(frame.index.names):
        cells = frame.index.get_level_values(level).to_series()
        if (name is not None or cells.dtype.kind == "M") and (name or "time") not in frame.columns:
            columns.insert(0, (str(name or "time"), cells))
    for name, count in Counter(name for name, _ in columns).items():
        if count > 1:
            raise WheeltapError(f"{count} columns are named {name!r}: rename or drop all but one")
    return pl.DataFrame([_series(name, cells) for name, cells in columns])


def _series(name: str, cells: Any) -> pl.Series:
    kind = cells.dtype.kind
    if kind == "M" and cells.dt.tz:
        return _series(name, cells.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if kind in "Mm":
        return pl.Series(name, cells.to_numpy(f"{kind}8[us]"))
    if kind in "biu" and not cells.hasnans:
        return pl.Series(name, cells.to_numpy(getattr(cells.dtype, "numpy_dtype", cells.dtype)))
    if kind in "biuf":
        return pl.Series(name, cells.to_numpy(np.float64, na_value=np.nan), nan_to_null=True)
    return pl.Series(
        name, cells.astype("string").to_numpy(object, na_value=None).tolist(), pl.String
    )


def scores_like(frame: FrameT, scores: Scores, *, row_for_row: bool) -> FrameT:
    """In the library that `frame` is of. With `row_for_row`, pandas' index is carried over."""
    times = np.full(len(scores), np.iinfo(np.int64).min) if scores.times is None else scores.times
    columns: dict[str, Any] = {
        "time": times.view("datetime64[us]"),  # the least number stands for no time
        "score": scores.score,
        "anomaly": scores.anomaly,
        "class": scores.classes.tolist(),
        "top_signal": scores.top_signal.tolist(),
        "regime": scores.regime.tolist(),
    }
    if scores.probability is not None:
        columns["probability"] = scores.probability
    if scores.asset is not None:
        columns["asset"] = scores.asset.tolist()
    if isinstance(frame, pl.DataFrame):
        in_utc = pl.col("time").dt.replace_time_zone("UTC")
        return cast(FrameT, pl.DataFrame(columns, nan_to_null=True).with_columns(in_utc))
    given: Any = frame
    index = given.index if row_for_row and len(given) == len(scores) else None
    result = type(given)(columns, index=index)
    return cast(FrameT, result.assign(time=result["time"].dt.tz_localize("UTC")))

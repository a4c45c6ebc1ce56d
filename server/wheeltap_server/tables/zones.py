"""Local times to UTC, through the hour that daylight saving repeats."""

from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wheeltap_edge.readings import Times
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY, HOUR, MINUTE, find_zone, to_datetime

Tags = NDArray[np.int32] | None

_DISORDER = 10 * MINUTE  # a longer step back, inside a repeated hour, is its second pass
_AUTUMN_MONTHS = (3, 4, 10, 11)  # south and north
_SUNDAY = 3  # days after 1 January 1970


def to_utc(local: Times, tags: Tags, zone: str, may_repeat: bool) -> Times:
    """With `may_repeat`, equal times are no sign of the second pass."""
    moments = pl.Series(local).cast(pl.Datetime("us")).dt
    placed = partial(moments.replace_time_zone, find_zone(zone).key, non_existent="null")
    first, second = (placed(ambiguous=choice).dt.epoch("us") for choice in ("earliest", "latest"))
    if len(skipped := local[first.is_null().to_numpy()]):
        raise WheeltapError(
            f"{_shown(skipped[0])} does not exist in {zone}, whose clocks skipped that hour: "
            "check --timezone; a logger may stay on winter time, like Etc/GMT-1"
        )
    times, later = first.to_numpy(writable=True), second.to_numpy()
    twice = np.flatnonzero(times != later)[_in_order(local)]
    for run in np.split(twice, np.flatnonzero(np.abs(np.diff(twice)) > 1) + 1):
        back = np.flatnonzero(np.diff(local[run]) < -_DISORDER)
        repeated = run[_repeats(local, tags, run) & (not may_repeat)]
        again = run[back[0] + 1 :] if len(back) else repeated
        times[again] = later[again]
    return times


def refuse_repeated_hour(local: Times, tags: Tags) -> None:
    """Local times that were taken for UTC would fold two hours into one."""
    forwards = _in_order(local)
    if (np.diff(local[forwards]) > 0).all():
        return
    nights = np.flatnonzero((local // DAY % 7 == _SUNDAY) & (local % DAY < 4 * HOUR))
    months = local[nights].astype("datetime64[us]").astype("datetime64[M]").astype(int) % 12 + 1
    nights = nights[np.isin(months, _AUTUMN_MONTHS)][forwards]
    steps = np.diff(local[nights])
    is_back = (steps >= -HOUR) & (steps <= -HOUR // 2) & (np.abs(np.diff(nights)) == 1)
    repeated = nights[_repeats(local, tags, nights)]
    # Rows out of order, or repeats, all through the night have another cause.
    if is_back.any() and 4 * np.sum(steps < 0) < len(steps):
        found = local[nights[1:][is_back][0]]
    elif len(repeated) and _fills_one_hour(local[repeated], local[nights]):
        found = local[repeated[0]]
    else:
        return
    raise WheeltapError(
        f"the hour around {_shown(found)} comes twice, as when daylight saving ends: "
        "give the site's zone, like --timezone Europe/Berlin"
    )


def _fills_one_hour(repeated: Times, night: Times) -> bool:
    hours = np.unique(repeated // HOUR)
    whole = np.array_equal(np.unique(repeated), np.unique(night[np.isin(night // HOUR, hours)]))
    return whole and len(hours) == len(np.unique(repeated // DAY))


def _in_order(times: Times) -> slice:
    """What turns the rows round, if the newest come first."""
    return slice(None, None, -1 if np.sign(np.diff(times)).sum() < 0 else 1)


def _repeats(times: Times, tags: Tags, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    keys = pl.DataFrame({"time": times[rows], "tag": times[rows] if tags is None else tags[rows]})
    return ~keys.to_struct().is_first_distinct().to_numpy()


def _shown(local: int) -> str:
    return f"{to_datetime(local):%Y-%m-%d %H:%M}"

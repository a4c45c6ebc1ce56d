"""What kind of thing each signal is: empty, a counter, an angle, restless, or often flat."""

import dataclasses
from collections.abc import Sequence
from itertools import compress

import numpy as np
from msgspec.structs import replace

from wheeltap_edge.clock.grid import fit_grid
from wheeltap_edge.families.signals.features import Features
from wheeltap_edge.families.signals.flat_signals import flat_runs
from wheeltap_edge.families.signals.off_condition import OffCondition
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.names import match_names, names_a_level, some_names, with_nearest
from wheeltap_edge.readings import Floats, Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY, HOUR, MINUTE, parse_duration
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.signals.angles import find_angles
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.roles import with_roles
from wheeltap_server.learn.signals.series import FITTED_CELLS, aligned
from wheeltap_server.learn.signals.tuning import USUAL_BUDGET, limits_of, parse_budget

MAX_SIGNALS = 2000

_FEWEST_DAYS = 3  # on which an hour was seen, to know what is usual at it
_OFTEN = 0.1  # of the rows without a value: that is a habit, and no dropout
_GRACE_ROWS, _LONGEST_GRACE = 60, 30 * MINUTE


def with_options(spec: SignalSpec, options: TrainOptions) -> SignalSpec:
    if options.off:
        OffCondition(options.off, spec.names)  # refuses a bad one before any work is done
    period = spec.grid.period
    grace = spec.grace if spec.experts else max(period, min(_GRACE_ROWS * period, _LONGEST_GRACE))
    return replace(
        with_roles(spec, options),
        off=options.off or spec.off,
        grace=grace if options.grace is None else parse_duration(options.grace),
        budget=spec.budget or parse_budget(options.budget or USUAL_BUDGET),
        operating_limits=limits_of(spec, options.tuning),
    )


def first_spec(
    files: dict[str, list[Samples]],
    options: TrainOptions,
    config: SignalConfig,
    timezone: str | None,
) -> SignalSpec:
    """The signals are those of the first file, and every other file must have them."""
    offered = next(iter(files.values()))[0].names
    if len(offered) > MAX_SIGNALS:
        raise WheeltapError(
            f"{len(offered):,} signals are over the limit of {MAX_SIGNALS:,}: "
            "train one model for each machine, with --ignore for the rest"
        )
    parts = [spelled_as(offered, name, part) for name, parts in files.items() for part in parts]
    names = tuple(name for name in offered if any(_has_values(part, name) for part in parts))
    if not names:
        raise WheeltapError(
            f"{some_names(list(files))} holds no normal reading: check it with `wheeltap inspect`"
        )
    others = dict.fromkeys(name for part in parts for name in part.names if name not in names)
    spec = SignalSpec(
        names=names, grid=fit_grid(parts, names), unused=tuple(others), timezone=timezone
    )
    spec = with_options(spec, options)
    habits = _Habits(parts, spec, config)
    needed = np.maximum(config.counter_rises, config.rises_to_a_reset * habits.falls)
    counters = (habits.rises >= needed) & [not names_a_level(name) for name in names]
    angles, origins = find_angles(np.where(counters, np.nan, habits.first_rows))
    typical = np.where(counters, 0, np.nan_to_num(habits.typical)).tolist()
    return replace(
        spec,
        origin=tuple(origins.get(column, value) for column, value in enumerate(typical)),
        angles=angles,
        absent=habits.absent,
        absent_when_off=habits.absent_when_off,
        counters=tuple(np.flatnonzero(counters).tolist()),
        restless=habits.restless,
        stuck_after=habits.stuck_after,
    )


def with_new_habits(spec: SignalSpec, parts: Sequence[Samples], config: SignalConfig) -> SignalSpec:
    """A signal may lie flat in a new regime, which then must not be called stuck."""
    habits = _Habits(parts, spec, config)
    limits = zip(spec.stuck_after, habits.stuck_after, strict=True)
    if (when_off := spec.absent_when_off) is not None:
        when_off = tuple(sorted({*when_off, *habits.absent_when_off}))
    return replace(
        spec,
        restless=tuple(sorted(set(spec.restless) & set(habits.restless))),
        absent={
            name: tuple(sorted({*spec.absent.get(name, ()), *habits.absent.get(name, ())}))
            for name in spec.absent | habits.absent
        },
        absent_when_off=when_off,
        stuck_after=tuple(min(both) and max(both) for both in limits),
    )


def spelled_as(names: Sequence[str], source: str, samples: Samples) -> Samples:
    found = match_names(names, samples.names)
    if missing := [name for name in names if name not in found]:
        raise WheeltapError(
            f"{source} lacks {with_nearest(missing, set(samples.names) - set(found.values()))}: "
            "give the same signals, match them with --rename, or train a model on this file alone"
        )
    spelling = {theirs: ours for ours, theirs in found.items()}
    renamed = tuple(spelling.get(name, name) for name in samples.names)
    return dataclasses.replace(samples, names=renamed)


def _has_values(samples: Samples, name: str) -> bool:
    return bool(np.isfinite(samples.values[:, samples.names.index(name)]).any())


def _absent_hours(rows: Floats, missing: Floats, spec: SignalSpec) -> dict[str, tuple[int, ...]]:
    """For signals that come and go with the time of day. Both arrays are (hours, signals)."""
    share = missing / np.maximum(rows, 1)
    is_seen = rows >= _FEWEST_DAYS * HOUR / spec.grid.period
    is_daily = (is_seen & (share > 0.5)).any(0) & (is_seen & (share < _OFTEN)).any(0)
    # An hour either side, since dusk moves with the season.
    is_absent = np.any([np.roll(share > _OFTEN, hours, 0) for hours in (-1, 0, 1)], 0)
    return {
        spec.names[column]: tuple(np.flatnonzero(is_absent[:, column]).tolist())
        for column in np.flatnonzero(is_daily).tolist()
    }


class _Habits:
    """How each signal steps from one row to the next, while the asset runs."""

    def __init__(self, parts: Sequence[Samples], spec: SignalSpec, config: SignalConfig) -> None:
        signals = len(spec.names)
        off = OffCondition(spec.off, spec.names) if spec.off else None
        self.rises, self.falls, self.repeats, self.longest, runs = np.zeros((5, signals), np.int64)
        self.typical = np.full(signals, np.nan)
        self.first_rows = np.zeros((0, signals))
        features, by_hour = Features(spec), np.zeros((2, DAY // HOUR, signals))
        off_rows, missing_when_off = 0, np.zeros(signals)
        for times, block in aligned(parts, spec):
            is_on = ~off.holds(block) if off else slice(None)
            stopped = np.delete(block, is_on, 0)
            off_rows += len(stopped)
            missing_when_off += np.isnan(stopped).sum(0)
            values, hours = block[is_on], features.hours(times[is_on])
            is_at = hours == np.arange(DAY // HOUR)[:, None]
            by_hour[0] += is_at.sum(1, keepdims=True)
            if (is_missing := np.isnan(values)).any():
                by_hour[1] += is_at.astype(np.float32) @ is_missing
            if self.first_rows.size < FITTED_CELLS:
                more = values[: FITTED_CELLS // signals]
                self.first_rows = np.concatenate([self.first_rows, more])
            if len(values) > 1:
                self._note_typical(values)
                steps = np.diff(values, axis=0)
                self.rises += (steps > 0).sum(0)
                self.falls += (steps < 0).sum(0)
                self.repeats += (steps == 0).sum(0)
                flat = flat_runs(steps == 0, runs)
                self.longest, runs = np.maximum(self.longest, flat.max(0)), flat[-1]
        self.absent = _absent_hours(by_hour[0], by_hour[1], spec)
        self.absent_when_off = tuple(compress(spec.names, missing_when_off > _OFTEN * off_rows))
        total = self.rises + self.falls + self.repeats
        is_restless = self.repeats < config.restless_repeats * total
        self.restless = tuple(np.flatnonzero(is_restless).tolist())
        rows = np.maximum(config.stuck_rows, config.stuck_factor * self.longest)
        self.stuck_after = tuple((rows * (self.longest < config.often_flat * total)).tolist())

    def _note_typical(self, values: Floats) -> None:
        """Near the median, and so untouched by wild values."""
        for column in np.flatnonzero(np.isnan(self.typical)):
            if len(known := values[np.isfinite(values[:, column]), column]):
                low, high = np.quantile(known, [0.3, 0.7])
                self.typical[column] = (low + high) / 2

"""Nine kinds of equipment, each as cases of a history and later rows. In DATA:

smap-msl      spacecraft: github.com/khundman/telemanom (train/, test/, labeled_anomalies.csv)
asd           servers: github.com/zhhlee/InterFusion, written as omi-N_{train,test,test_label}.csv
ims           bearings: NASA's IMS runs, as summarised in github.com/tianyushou/bearingRUL
wind-turbine  T1.csv, the Wind Turbine Scada Dataset on Kaggle
ett           transformers: github.com/zhouhaoyi/ETDataset
hydraulic     UCI's Condition Monitoring of Hydraulic Systems
cmapss        engines: NASA's C-MAPSS
3w            oil wells: github.com/petrobras/3W
lbnl-ahu      SZVAV.csv, from Lawrence Berkeley National Laboratory's fault detection data

Any file may be gzipped. The bearings and the turbine are model-labelled, from their trends.
"""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd

from tests.benchmarks.signals.sets import numbers, plain_or_gzipped
from tests.support import plants
from wheeltap_edge.readings import Samples
from wheeltap_proto.times import DAY, HOUR, MINUTE, SECOND
from wheeltap_server.learn.signals.screening import runs

HEALTHY, FAULTY, UNKNOWN = 0, 1, -1


class Case(NamedTuple):
    history: Samples
    later: Samples
    truth: np.ndarray  # of each later row


def moment(text):
    return np.datetime64(text, "us").astype(np.int64)


def read(path, **options):
    """A table whose first column is the time, in order and without repeats."""
    table = pd.read_csv(plain_or_gzipped(path), index_col=0, parse_dates=True, **options)
    times, rows = np.unique(table.index.to_numpy("M8[us]").astype(np.int64), return_index=True)
    table = table.iloc[rows].dropna(axis=1, how="all")
    return Samples(tuple(table.columns), times, table.to_numpy(float))


def split(whole, is_history, truth):
    return Case(whole.take(is_history), whole.take(~is_history), truth[~is_history])


def undated(history, later, period, truth):
    return Case(
        plants.samples(history, period),
        plants.samples(later, period, first_row=len(history)),
        truth.astype(int),
    )


def without_last(labelled):
    """The signals, and the last column."""
    return Samples(labelled.names[:-1], labelled.times, labelled.values[:, :-1]), labelled.values[
        :, -1
    ]


def spacecraft(data):
    folder = data / "smap-msl"
    labels = pd.read_csv(folder / "labeled_anomalies.csv")
    for channel, spans in zip(labels["chan_id"], labels["anomaly_sequences"], strict=True):
        history, later = (
            np.load(folder / part / f"{channel}.npy")[:, 0] for part in ("train", "test")
        )
        rows = np.arange(len(later))
        truth = np.any([(first <= rows) & (rows <= last) for first, last in json.loads(spans)], 0)
        yield undated(history, later, MINUTE, truth)


def servers(data):
    for number in range(1, 7):
        history, later, truth = (
            numbers(data / "asd" / f"omi-{number}_{part}.csv", ",")
            for part in ("train", "test", "test_label")
        )
        yield undated(history, later, 5 * MINUTE, truth)


def bearings(data, histories=((2, "2004-02-14"), (3, "2004-03-18"))):
    """The last day of each run is left out, as the rig is stopping by then."""
    for number, end in histories:
        dates = end, *{2: ("2004-02-16", "2004-02-17"), 3: ("2004-04-14", "2004-04-16")}[number]
        whole = read(data / "ims" / f"merged_dataset_BearingTest_{number}.csv")
        whole = whole.take(whole.times <= whole.times[-1] - DAY)
        watched, worn, failing = (whole.times >= moment(date) for date in dates)
        yield split(whole, ~watched, np.where(failing, FAULTY, np.where(worn, UNKNOWN, HEALTHY)))


def turbine(data, histories=(("2018-01", "2018-07"),)):
    """A fault is an hour under 20 kW in wind for 500. The history has its own stops."""
    whole = read(data / "wind-turbine/T1.csv", encoding="cp1252", date_format="%d %m %Y %H:%M")
    power, _, possible, _ = whole.values.T
    truth = np.where((possible > 300) & (power < 0.8 * possible), UNKNOWN, HEALTHY)
    for start, stop in runs((power < 20) & (possible > 500)):
        if stop - start >= 6:
            truth[start:stop] = FAULTY
    for start, end in histories:
        yield split(whole, (whole.times >= moment(start)) & (whole.times < moment(end)), truth)


def overheating(data, name, degrees, end="2017-07", start="2018-06"):
    """Some healthy months after the history's end, the oil warms steadily for 14 days."""
    whole = read(data / "ett" / f"{name}.csv")
    days = (whole.times - moment(start)) / DAY
    whole, days = whole.take(days <= 14), days[days <= 14]
    whole.values[:, whole.names.index("OT")] += degrees * days.clip(0) / 14
    truth = np.where(days >= 4, FAULTY, np.where(days >= 0, UNKNOWN, HEALTHY))
    return split(whole, whole.times < moment(end), truth)


def after_a_summer(data, start, degrees):
    """ETTh1 from December to June, after a summer. For 14 days, the oil warms steadily."""
    whole = read(data / "ett" / "ETTh1.csv")
    days = (whole.times - moment(start)) / DAY
    is_warming = (days >= 0) & (days <= 14)
    whole.values[:, whole.names.index("OT")] += degrees * days / 14 * is_warming
    later = (whole.times >= moment("2016-12")) & (whole.times < moment("2017-07"))
    truth = np.where(is_warming, FAULTY, HEALTHY)
    return Case(whole.take(whole.times < moment("2016-10")), whole.take(later), truth[later])


def transformer(data, cases=(("ETTh2", 50),)):
    return (overheating(data, *case) for case in cases)


def hydraulics(data, stretches=((1464, 1664, 2205),)):
    """Cycles of 60 rows, in which the cooler does not change. The fault is a leaking pump."""
    sensors = "TS1 TS2 TS3 TS4 VS1 CE CP SE"
    cycles = np.dstack([numbers(data / "hydraulic" / f"{name}.txt") for name in sensors.split()])
    leaks = numbers(data / "hydraulic/profile.txt")[:, 2] > 0
    for first, middle, stop in stretches:
        history, later = np.vstack(cycles[first:middle]), np.vstack(cycles[middle:stop])
        yield undated(history, later, SECOND, leaks[middle:stop].repeat(60))


def engines(data, histories=((50, 60),)):
    """The first cycles of some engines, then 50 others until 10 cycles before they fail."""
    table = numbers(data / "cmapss/train_FD001.txt")
    unit, cycle = table[:, :2].T.astype(int)
    left = np.bincount(unit)[unit] - cycle
    named = plants.samples(table[:, 2:], HOUR)
    whole = Samples(named.names, named.times + 200 * HOUR * unit, named.values)
    truth = np.where(left <= 30, FAULTY, np.where(left <= 125, UNKNOWN, HEALTHY))
    for units, cycles in histories:
        is_used = np.where(unit <= units, cycle <= cycles, (left >= 10) & (unit <= units + 50))
        yield split(whole.take(is_used), unit[is_used] <= units, truth[is_used])


def wells(data, share=0.6):
    """The history is the first part of the time before each event."""
    for path in sorted((data / "3w").glob("*.csv*")):
        whole, label = without_last(read(path))
        has_begun = np.cumsum(label > 0) > 0
        truth = np.where(label == 0, HEALTHY, np.where(has_begun, FAULTY, UNKNOWN))
        yield split(whole, np.arange(len(label)) < int(share * np.argmax(label != 0)), truth)


def air(data, histories=((20, 21, 23),)):
    """An air handler. Its imposed faults count only in working hours."""
    table = read(data / "lbnl-ahu/SZVAV.csv", date_format="%m/%d/%Y %H:%M", na_values="#VALUE!")
    whole, label = without_last(table)
    is_occupied = whole.values[:, whole.names.index("Occupancy Mode Indicator")] == 1
    truth = np.where((label == FAULTY) & ~is_occupied, UNKNOWN, label)
    for history in histories:
        days = [moment(f"2017-09-{day}") // DAY for day in history]
        yield split(whole, np.isin(whole.times // DAY, days), truth)


FAMILIES = spacecraft, servers, bearings, turbine, transformer, hydraulics, engines, wells, air


def other_splits(data):
    """The same equipment with other histories, mostly shorter or from another season."""

    def halved(cases):
        return [c._replace(history=c.history.take(slice(len(c.history) // 2, None))) for c in cases]

    warmings = (
        ("ETTh1", 105, "2017-07", "2018-01"),
        ("ETTh1", 100, "2018-01", "2018-04"),
        ("ETTh2", 95, "2017-07", "2017-12"),
        ("ETTh2", 65, "2017-03", "2017-08"),
    )
    seasons = ("2018-01", "2018-03"), ("2018-05", "2018-08"), ("2018-07", "2019-01")
    families = {
        "spacecraft": halved(spacecraft(data)),
        "servers": halved(servers(data)),
        "bearings": bearings(data, ((2, "2004-02-13T12"), (3, "2004-03-10"), (3, "2004-04-01"))),
        "turbine": turbine(data, seasons),
        "transformer": transformer(data, warmings),
        "hydraulics": hydraulics(data, ((30, 200, 732), (760, 930, 1464), (1500, 1620, 2205))),
        "engines": engines(data, ((10, 60), (30, 30))),
        "wells": (case for case in wells(data, 0.45) if np.isfinite(case.history.values).any()),
        "air": air(data, ((21, 23, 24), (20, 23, 24), (20, 21, 24))),
    }
    return {name: list(cases) for name, cases in families.items()}

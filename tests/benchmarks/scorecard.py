"""Incidents as an operator would judge them, on nine kinds of equipment."""

import argparse
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from sklearn.metrics import average_precision_score

from tests.benchmarks.sensors import ABLATIONS, STAND_INS, training_each_vae_once
from tests.benchmarks.signals import baselines, equipment
from tests.benchmarks.signals.equipment import FAULTY, HEALTHY, UNKNOWN
from tests.benchmarks.signals.measuring import in_turn, trained
from wheeltap_edge.families.signals.known_range import UNSURE
from wheeltap_proto.times import to_micros
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.screening import runs
from wheeltap_server.learn.training import train

AFTERMATH = 10  # rows after a fault in which an alarm is neither late nor false
COLUMNS = "Event F1", "AP", "In alarm", "Faults", "Caught", "In incidents", "False incidents"
LONG_HISTORY = 4000


def at_once(history, seed, trainer=None):
    return trained([history], seed, trainer)


def in_four_parts(history, seed):
    count = 4 if len(history) > LONG_HISTORY else 1
    parts = np.array_split(np.arange(len(history)), count)
    model, objections = in_turn([*map(history.take, parts)], seed)
    for objection in objections:
        print(f"Objected to: {objection}")
    return model


def rows_of(incidents, times):
    """Of each process incident. Those of different signals may overlap."""
    for each in incidents:
        if each.kind == "process":
            start = np.searchsorted(times, to_micros(each.start))
            stop = np.searchsorted(times, to_micros(each.end)) if each.end else len(times)
            yield slice(start, max(stop, start + 1))


def judged(model, case):
    result = backtest(model, Dataset("later", case.later))
    scores = result.scores
    score, alarm = np.zeros(len(case.truth)), np.zeros(len(case.truth), bool)
    rows = np.searchsorted(case.later.times, scores.times)
    score[rows], alarm[rows] = np.nan_to_num(scores.score), scores.anomaly
    is_faulty, is_healthy, is_known = (
        case.truth == FAULTY,
        case.truth == HEALTHY,
        case.truth != UNKNOWN,
    )
    faults, incidents = runs(is_faulty), [*rows_of(result.incidents, case.later.times)]
    for _, stop in faults:
        is_healthy[stop : stop + AFTERMATH] = False
    return (
        average_precision_score(is_faulty[is_known], score[is_known]),
        alarm[is_healthy].mean(),
        len(faults),
        sum(alarm[start : stop + AFTERMATH].any() for start, stop in faults),
        sum(is_faulty[span].any() for span in incidents),
        sum(is_healthy[span].all() for span in incidents),
    )


def figures(cases, fit):
    """As COLUMNS. An endless alarm catches all, so healthy time in alarm costs precision."""
    results = np.array([judged(fit(case.history), case) for case in cases])
    ranking, in_alarm = results[:, :2].mean(0)
    faults, caught, true, false = results[:, 2:].sum(0)
    recall, precision = caught / faults, caught / max(1, caught + false) * (1 - in_alarm)
    f1 = 2 * recall * precision / max(1e-9, recall + precision)
    return f1, ranking, in_alarm, faults, caught, true, false


def card(families, fit):
    return np.array([figures(cases, fit) for cases in families.values()])


def table(families, options, fit=at_once):
    cards = []
    for seed in range(options.seeds):
        cards.append(card(families, partial(fit, seed=seed)))
        print(
            f"Seed {seed}: event F1 {cards[-1][:, 0].round(2)}, mean {cards[-1].mean(0)[:3]}",
            flush=True,
        )
    print(f"\n| Family | {' | '.join(COLUMNS)} |\n{'|---' * (1 + len(COLUMNS))}|")
    for name, (f1, ranking, in_alarm, *counts) in zip(families, np.mean(cards, 0), strict=True):
        cells = " | ".join(f"{count:.3g}" for count in counts)
        print(f"| {name} | {f1:.2f} | {ranking:.2f} | {in_alarm:.1%} | {cells} |", flush=True)


def ablate(families, options):
    def show(name, trainer=None):
        results = card(families, partial(at_once, seed=0, trainer=trainer))
        f1, ranking, in_alarm = results.mean(0)[:3]
        each = ", ".join(f"{value:.2f}" for value in results[:, 0])
        print(f"| {name} | {f1:.2f} | {ranking:.2f} | {in_alarm:.1%} | {each} |", flush=True)

    print(f"\n| | {' | '.join(COLUMNS[:3])} | {', '.join(families)} |\n{'|---' * 5}|")
    for name, change in STAND_INS.items():
        with mock.patch.object(*change):
            show(name)
    for name, trainer in ABLATIONS.items():
        show(name, trainer)


def seasons(_, options):
    """A summer and then nine months in turn, beside the year at once."""
    for name in ("ETTh2", "ETTh1"):
        case = equipment.overheating(options.data, name, 60)
        months = case.history.times.astype("M8[us]").astype("M8[M]").clip(np.datetime64("2016-09"))
        parts = [case.history.take(months == month) for month in np.unique(months)]
        models = {"at once": (at_once(case.history, 0), [])}
        for how, switched in baselines.METHODS.items():
            with switched():
                models[how] = in_turn(parts, 0)
        for how, (model, objections) in models.items():
            _, in_alarm, _, caught, _, false = judged(model, case)
            print(
                f"{name}, {how}: {false} false incidents, {in_alarm:.1%} in alarm, overheating "
                f"{'caught' if caught else 'missed'}, a graph of {len(model.graph) // 1000} kB, "
                f"{len(objections)} objections",
                flush=True,
            )


def inputs(_, options):
    """The turbine and a transformer's summer, with what an engineer knows of their signals."""

    def show(name, case, **roles):
        model = train([Dataset(name, case.history)], TrainOptions(**roles))
        _, in_alarm, faults, caught, _, false = judged(model, case)
        result = backtest(model, Dataset(name, case.later))
        blamed = {each.name for i in result.incidents if i.kind == "process" for each in i.signals}
        print(
            f"{name}: {caught} of {faults} caught, {false} false incidents, {in_alarm:.1%} in "
            f"alarm, {(result.scores.regime == UNSURE).mean():.0%} unsure, blaming {blamed}"
        )

    [turbine] = equipment.turbine(options.data)
    show("Turbine", turbine, input=turbine.history.names[1:])
    for degrees in (40, 60):
        for start in ("2017-01", "2017-06"):
            case = equipment.after_a_summer(options.data, start, degrees)
            roles = {"input": case.history.names[:-1], "rising": "OT"}
            show(f"ETTh1, {degrees} °C in {start}", case, **roles)


PARTS = {
    "table": table,
    "splits": lambda _, options: table(equipment.other_splits(options.data), options),
    "ablate": ablate,
    "seasons": seasons,
    "inputs": inputs,
    "parts": partial(table, fit=in_four_parts),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=equipment.__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--families", nargs="+", help="only these")
    options = parser.parse_args()
    torch.set_num_threads(1)
    families = {
        family.__name__: list(family(options.data))
        for family in equipment.FAMILIES
        if family.__name__ in (options.families or [family.__name__])
    }
    with training_each_vae_once():
        for part in options.parts:
            PARTS[part](families, options)


if __name__ == "__main__":
    main()

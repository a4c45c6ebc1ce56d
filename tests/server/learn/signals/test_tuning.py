"""What the engineer knows: periods and states to leave out, limits, units and the budget."""

from itertools import pairwise

import numpy as np
import pytest

from tests.support.signal_models import (
    FAST,
    HEAD,
    HEAT,
    incidents,
    one_regime,
    pump,
    run,
    shifted,
)
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import ABSENT, Records, Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import HOUR, to_iso
from wheeltap_proto.training import TrainOptions, Tuning
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.exclusions import is_excluded, parse_period, without_excluded
from wheeltap_server.learn.findings import LeftOut, with_findings
from wheeltap_server.learn.signals.mixture import SignalMixture
from wheeltap_server.learn.signals.tuning import format_budget, parse_budget, tune
from wheeltap_server.learn.training import forget, learn, train


def limits(model):
    return [limit.told({}) for limit in SignalSpec.of(model.manifest).operating_limits]


def test_what_is_excluded_is_not_learned_and_the_lineage_says_so():
    history = shifted(shifted(pump(600), HEAD, slice(100, 250), 3), HEAT, slice(400, 500), 20)
    period = f"{to_iso(history.times[100])}..{to_iso(history.times[249])}"
    options = TrainOptions(exclude=period, exclude_when="HEAT > 55", keep_suspect=True)
    model = train([Dataset("duty", history)], options)
    assert model.manifest.regimes[0].rows == 350
    assert [text[:17] for text in model.manifest.lineage[0].left_out] == [
        "Left out 150 rows",
        "Left out 100 rows",
    ]
    assert incidents(model, shifted(pump(200, seed=3), HEAD, slice(100, None), 3))


def test_a_finding_is_about_what_was_left_out_by_its_kind_and_not_by_its_words():
    model = with_findings(one_regime(), [LeftOut("So were 3 more."), "Left outlet is constant."])
    assert with_findings(model, after=["Done."]).manifest.left_out == ("So were 3 more.",)


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("2026-03-01..2026-03-05", "2026-02-28T23:00:00Z", "2026-03-05T22:59:59.999999Z"),
        ("2026-03-29", "2026-03-28T23:00:00Z", "2026-03-29T21:59:59.999999Z"),
        ("2026-01..2026-02", "2025-12-31T23:00:00Z", "2026-02-28T22:59:59.999999Z"),
        ("2026-03-01 08:00 .. 2026-03-01T14:00Z", "2026-03-01T07:00:00Z", "2026-03-01T14:00:00Z"),
    ],
)
def test_a_period_is_in_the_sites_zone_and_days_count_whole(text, first, last):
    assert [*map(to_iso, parse_period(text, "Europe/Berlin"))] == [first, last]


def hourly(**columns):
    values = np.array([*columns.values()], float).T
    return Dataset("d", Samples(tuple(columns), HOUR * np.arange(len(values)), values))


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"exclude": ["..1970-01-01T01:00", "1970-01-01T04:00.."]}, [0, 1, 4]),
        ({"exclude_when": "on = false"}, [1, 2]),  # which is sent only when it changes
    ],
)
def test_the_rows_that_a_rule_leaves_out(options, rows):
    dataset = hourly(on=[1, 0, ABSENT, 1, ABSENT], flow=[5] * 5)
    assert np.flatnonzero(is_excluded(dataset, TrainOptions(**options))).tolist() == rows


def test_records_that_are_excluded_are_dropped():
    records = Dataset("flows", Records(3, None, {"bytes": np.array([1.0, 900, 2])}, {}))
    [kept], _ = without_excluded([records], TrainOptions(exclude_when="bytes > 100"))
    assert (kept.readings.numbers["bytes"].tolist(), kept.labels) == ([1, 2], None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"exclude": "01/03/2026..05/03/2026"}, "is not a period"),
        ({"exclude": ".."}, "is not a period"),
        ({"exclude": "2026-03-05..2026-03-01"}, "does not end after it begins"),
        ({"exclude": "1970.."}, "is not a period"),
        ({"exclude": "1970-01.."}, "every row is left out"),
        ({"exclude_when": "flw < 1"}, "nearest: 'flow'"),
        ({"limit": "flw < 1"}, "nearest: 'flow'"),
        ({"limit": "flow = 1"}, "is not a limit"),
        ({"limit": "flow < 1 or flow > 3"}, "is not a limit"),
        ({"limit": "flow < 1,500"}, "may be 1500 or 1.500"),
        ({"limit": ["flow < 1", "flow > 3"]}, "is over the upper one"),
    ],
)
def test_a_rule_that_cannot_be_meant_is_refused(options, cause):
    with pytest.raises(WheeltapError, match=cause):
        train([hourly(flow=np.arange(50) % 7)], TrainOptions(**options))


def test_no_learning_overrides_a_limit():
    model = tune(one_regime(), Tuning(limit=("heat < 55",), unit={"HEAT": "°C"}, budget="1/day"))
    hot = [Dataset("fast", pump(200, seed=0, speed=FAST))]
    taught = learn(model, hot, TrainOptions(limit="head > 1"))
    [incident] = incidents(taught, pump(100, speed=FAST))
    assert incident.summary.startswith("heat has reached 6")
    assert "over its limit of 55 °C" in incident.summary
    assert limits(forget(taught, "slow")) == ["head > 1", "heat < 55"]
    assert limits(learn(taught, hot, TrainOptions(limit="head > 2")))[0] == "head > 2"


def test_a_limit_replaces_the_one_on_its_side_and_can_be_dropped():
    model = tune(one_regime(), Tuning(limit=("2 < head <= 6", "heat < 85")))
    assert limits(tune(model, Tuning(limit=("Head < 5",)))) == ["head > 2", "head < 5", "heat < 85"]
    assert limits(tune(model, Tuning(drop_limit=("head",)))) == ["heat < 85"]
    assert tune(model, Tuning(limit=("heat < 85",), budget="1/7d")) is model


def test_a_limit_that_usual_running_breaks_is_pointed_out():
    findings = tune(one_regime(), Tuning(limit=("heat > 85",))).manifest.findings
    assert "says what must hold" in findings[-1]


def test_the_findings_say_which_limits_a_stop_suspends():
    model = tune(one_regime(), Tuning(limit=("2 < head < 6", "heat > 5 always")))
    also, suspended = (text.split(". ")[0] for text in model.manifest.findings[1:])
    assert also == "Also checked while off or starting up: head < 6, heat > 5 always"
    assert suspended == "Not checked while off or starting up: head > 2"


def test_a_larger_budget_is_always_more_sensitive():
    budgets = "1/year", "1/month", "1/week", "1/day", "3/day", "1/hour"
    assert [format_budget(parse_budget(budget)) for budget in budgets] == [*budgets]
    models = [tune(one_regime().for_agent(), Tuning(budget=budget)) for budget in budgets]
    samples = shifted(pump(600), HEAD, slice(None), np.linspace(0, 0.1, 600))
    scores = [run(model, samples).scores for model in models]
    steps = [SignalSpec.of(model.manifest).sensitivity[HEAD][0] for model in models]
    assert all((dull.score < keen.score).all() for dull, keen in pairwise(scores))
    assert scores[0].anomaly.sum() < scores[-1].anomaly.sum()
    assert steps == sorted(set(steps), reverse=True)


def test_learning_goes_on_from_the_changed_budget():
    model = tune(one_regime(), Tuning(budget="1/day"))
    told, (spec, _) = SignalSpec.of(model.manifest), SignalMixture.of(model).export()
    assert (spec.threshold, spec.budget) == (1, told.budget)
    assert spec.sensitivity[HEAD] == pytest.approx(told.sensitivity[HEAD], rel=1e-4)

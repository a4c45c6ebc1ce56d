import numpy as np
import pytest
import torch

from tests.support import plants
from tests.support.signal_models import (
    FAST,
    FLOW,
    HEAD,
    NAMES,
    SLOW,
    blamed,
    incidents,
    one_regime,
    pump,
    run,
    shifted,
    trained,
)
from wheeltap_edge.families.signals.outputs import RELATION
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import ABSENT, Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY, MINUTE
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.mixture import SignalMixture
from wheeltap_server.learn.signals.profile import Profile
from wheeltap_server.learn.signals.series import series_of
from wheeltap_server.learn.training import train


def found(model):
    return " ".join(model.manifest.findings)


def assert_catches_a_small_fault_and_nothing_else(model, speed=SLOW):
    samples = shifted(pump(1500, seed=7, speed=speed), HEAD, slice(700, 800), 0.6)
    assert [blamed(incident) for incident in incidents(model, samples)] == [[HEAD]]


def test_a_history_of_short_runs_allows_for_the_noise_of_windows_that_it_never_filled():
    noise = torch.randn(4200, 1, 1, generator=torch.Generator().manual_seed(0))
    noise[torch.arange(len(noise)) % 84 >= 60] = torch.nan
    config = SignalConfig()
    sizes = Profile.of(noise, config).pooled().variance.sqrt().flatten()
    assert (sizes * torch.tensor(config.scales).sqrt()).tolist() == pytest.approx([1] * 5, abs=0.25)


def test_training_says_what_it_found():
    text = found(one_regime())
    assert "Counters, judged by how fast they rise: 'total'." in text
    assert "Constant, so a change is an anomaly: 'setpoint', 'valve'." in text
    assert "too short to support one false incident in 7d: it supports one in 25m" in text


def test_the_same_seed_gives_the_same_file():
    first, second = (trained(pump(100), seed=3).to_bytes() for _ in range(2))
    assert first == second


def test_a_curved_relation_is_watched_within_the_range():
    case = plants.curved(seed=1)
    result = run(trained(case.history), case.run)
    assert result.scores.anomaly[case.faulty].mean() > 0.85
    assert len(result.incidents) == 10
    assert result.scores.anomaly[~case.faulty].mean() < 0.035  # while those ten close


def test_one_wrong_sensor_counts_once_however_many_relations_it_breaks():
    mixture = SignalMixture.of(one_regime())
    [expert], head = mixture.experts, mixture.spec.names.index(HEAD)
    series = series_of("later", [pump(600, seed=7)], mixture.spec, 600)
    series.values[-100:, head] += 2
    outputs = expert(torch.from_numpy(series.inputs), rhythmic=False)
    last = outputs.by_column[-1].reshape(-1, expert.signals)
    assert (last[RELATION] > 1).sum() > 1
    assert outputs.raw_score[-1].item() == pytest.approx(last[:, head].max().item())


@pytest.mark.parametrize(("zone", "caught"), [("UTC", 0.8), (None, 0.6)])
def test_a_lone_signal_is_judged_by_the_time_of_day(zone, caught):
    """Without a zone, a fault may pass for a change of the clocks as work begins or ends."""
    case = plants.building(seed=1)
    model = train([Dataset("meter", case.history, timezone=zone)], TrainOptions())
    result = run(model, case.run)
    assert "time of day" in found(model)
    assert ("--timezone" in found(model)) == (zone is None)
    assert result.scores.anomaly[case.faulty].mean() > caught
    assert result.scores.anomaly[~case.faulty].mean() < 0.01


def test_a_dirty_history_trains_as_well_as_a_clean_one():
    history = pump(1500)
    history.values[[200, 900], 0] = -9999
    history.values[600:606, 1] += 4
    history.values[np.random.default_rng(0).random(history.values.shape) < 0.02] = ABSENT
    history.times[1000:] += DAY
    empty = np.full((len(history), 1), ABSENT)
    model = trained(Samples((*NAMES, "spare"), history.times, np.c_[history.values, empty]))
    assert "2 readings of 'flow', as far outside its range: 2024-01-01 00:03:20 UTC;" in found(
        model
    )
    assert "of 'head', as unlike all the rest: 2024-01-01 00:10:00 UTC for 5s" in found(model)
    assert SignalSpec.of(model.manifest).unused == ("spare",)
    assert_catches_a_small_fault_and_nothing_else(model)


def test_a_history_whose_mode_changes_once_knows_both_modes():
    model = trained(pump(2000, speed=np.where(np.arange(2000) < 1600, SLOW, FAST)))
    for speed in (SLOW, FAST):
        assert_catches_a_small_fault_and_nothing_else(model, speed)


def test_a_pump_that_is_off_half_the_time_needs_no_condition():
    def switching(rows, seed):
        samples = pump(rows, seed)
        samples.values[np.arange(rows) % 300 >= 150, :3] = 0
        return samples

    samples = shifted(switching(1500, seed=2), FLOW, slice(620, 700), -4)
    [incident] = run(trained(switching(3000, seed=1)), samples).incidents
    assert blamed(incident) == [FLOW]


def test_a_wandering_signal_may_roam_but_neither_jump_nor_leave_for_good():
    def drifting(rows, seed):
        rng = np.random.default_rng(seed)
        return np.c_[np.cumsum(rng.normal(0.02, 0.05, rows)), rng.normal(size=rows)]

    model, later = trained(plants.samples(drifting(1000, 1))), drifting(6000, 2)
    later[2000:, 0] += 10
    anomaly = run(model, plants.samples(later)).scores.anomaly
    assert np.flatnonzero(anomaly)[0] == 2001
    assert not anomaly[2300:3000].any()
    assert anomaly[5000:].all()


def test_healthy_months_stay_within_the_budget():
    month = 30 * 24 * 60
    whole = plants.samples(plants.curved_values(np.random.default_rng(0), 2 * month), MINUTE)
    model = trained(whole.take(slice(month)), budget="1 per week")
    assert "allow one false incident in 7d" in found(model)
    assert len(run(model, whole.take(slice(month, None))).incidents) <= 2 * 30 / 7


def test_files_that_are_alike_are_one_regime():
    model = trained(pump(250, seed=1), pump(300, speed=FAST), pump(250, seed=2))
    assert [(r.name, r.rows) for r in model.manifest.regimes] == [("file0", 500), ("file1", 300)]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (20, {}, "has 20 normal rows, and learning needs 40"),
        (100, {"off": "amps < 100"}, "has 0 normal rows while the asset runs"),
        (100, {"budget": "rarely"}, "'rarely' is not a budget"),
        (100, {"budget": "0/week"}, "is not a budget"),
        (100, {"grace": "soon"}, "'soon' is not a duration"),
    ],
)
def test_what_cannot_be_trained_is_explained(rows, options, message):
    with pytest.raises(WheeltapError, match=message):
        trained(pump(rows), **options)


def test_bursts_in_one_signal_do_not_blind_the_model_to_the_others():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(7000, 3))
    for row in range(300, 6000, 600):
        values[row : row + 2, 0] += 30 * rng.uniform(2, 3)
    values[6500:6600, 1] += 15
    model = trained(plants.samples(values[:6000]))
    assert [blamed(each) for each in incidents(model, plants.samples(values[6000:]))] == [["s1"]]

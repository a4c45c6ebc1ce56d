"""Histories as plants have them: with stops and codes, angles, nights, shifts and cycles."""

from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tests.support import plants
from tests.support.signal_models import blamed, incidents, run, trained
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import BAD
from wheeltap_proto.times import HOUR, MINUTE, SECOND
from wheeltap_proto.training import TrainOptions
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.signals import calibration
from wheeltap_server.learn.signals.config import SignalConfig
from wheeltap_server.learn.signals.screening import screen
from wheeltap_server.learn.signals.series import Series
from wheeltap_server.learn.training import train


def machine(rows, seed=0):
    """Three signals that follow one load."""
    rng = np.random.default_rng(seed)
    return [30, 12, 60] + plants.wander(rng, rows, 10) * [4, 1, 2] + rng.normal(0, 0.1, (rows, 3))


def left_out(values):
    inputs = np.c_[values, np.zeros(len(values))].astype(np.float32)
    series = Series("history", np.arange(len(values)), inputs, len(values))
    screen(series, (0, 0, 0), SignalConfig())
    return np.isnan(series.values)


STOPS = np.arange(3000) % 200 < 10


@pytest.mark.parametrize(
    ("rows", "value"),
    [(STOPS, 0), (np.arange(3000) % 50 == 0, 85), (slice(900, 1000), np.linspace(36, 40, 100))],
    ids=["stops", "error codes", "an old fault"],
)
def test_what_disagrees_with_the_other_signals_is_left_out(rows, value):
    values, wanted = machine(3000), np.zeros((3000, 3), bool)
    values[rows, 0], wanted[rows, 0] = value + 10 * np.ndim(value), True
    assert (left_out(values) == wanted).all()


def test_one_brief_stop_among_part_loads_is_left_out():
    values = machine(3000)
    values[np.r_[100:500:100, 101:500:100], 0] *= np.linspace(0.2, 0.5, 8)
    values[1000:1003, 0] = 0
    assert left_out(values)[1000:1003, 0].all()


@pytest.mark.parametrize("rows", [STOPS, slice(900, 1000)], ids=["often", "once"])
def test_a_rare_state_of_the_whole_machine_stays(rows):
    values = machine(3000)
    values[rows] = [0, 0, 20]
    assert not left_out(values).any()


def test_suspect_readings_alarm_later_unless_they_are_kept():
    values, later = machine(600), machine(200, seed=1)
    values[STOPS[:600], 0] = later[100:110, 0] = 0
    screened, kept = (trained(plants.samples(values), keep_suspect=keep) for keep in (False, True))
    said = "30 readings of 's0', as a stop or an error code: 2024-01-01 00:00:00 UTC for 9s"
    assert said in " ".join(screened.manifest.findings)
    assert [len(incidents(m, plants.samples(later))) for m in (screened, kept)] == [1, 0]


def test_a_signal_that_leaves_all_it_ever_did_alarms_however_slowly_it_goes():
    rng = np.random.default_rng(0)
    room = 20 + np.linspace(3, -3, 3000) + plants.wander(rng, 3000, 300)[:, 0]
    later = room[-1] + np.minimum(np.arange(6000) / 200, 25) + rng.normal(0, 0.01, 6000)
    model = trained(plants.samples(room, 30 * MINUTE))
    assert run(model, plants.samples(later, 30 * MINUTE)).scores.anomaly[5000:].all()


def test_the_bound_holds_when_the_budget_raises_all_other_limits(monkeypatch):
    monkeypatch.setattr(calibration, "threshold_of", lambda *_: 10.0)
    history = np.sin(np.arange(9000) / 50)
    model = trained(plants.samples(history, HOUR))
    assert run(model, plants.samples(np.linspace(1.9, 2, 100), HOUR)).scores.anomaly[-1]


def test_a_larger_budget_is_more_sensitive():
    history, later = (plants.samples(machine(3000, seed)[:, 0], HOUR) for seed in (0, 1))
    month, day = (run(trained(history, budget=b), later).scores.score for b in ("1/30d", "1/day"))
    assert np.median(day / month) > 1.3


def test_a_small_shift_shows_over_whole_cycles_and_more_noise_shows_too():
    def press(rows, seed):
        return 50 * (np.arange(rows) % 45 < 9) + np.random.default_rng(seed).normal(size=rows)

    model, later = trained(plants.samples(press(4000, 0))), press(4000, 1)
    later[1000:1500] += 2
    later[3000:3300] += np.random.default_rng(2).normal(0, 4, 300)
    anomaly = run(model, plants.samples(later)).scores.anomaly
    assert anomaly[1200:1500].all()
    assert anomaly[3100:3300].mean() > 0.8
    assert not anomaly[:1000].any()


def test_angles_that_go_right_round_are_compared_across_the_wrap():
    def headings(rows, seed):
        rng = np.random.default_rng(seed)
        return 150 * plants.wander(rng, rows, 30) + rng.normal(0, 2, (rows, 2))

    model, later = trained(plants.samples(headings(1500, 0) % 360)), headings(900, 1)
    later[500:800, 1] += 40
    anomaly = run(model, plants.samples(later % 360)).scores.anomaly
    assert anomaly[502:800].mean() > 0.9
    assert not anomaly[:500].any()


def test_working_hours_follow_the_sites_clock_and_its_own_days_of_rest():
    zone, start = ZoneInfo("Europe/Berlin"), datetime(2026, 9, 20, tzinfo=UTC).timestamp()
    seconds = int(start) + 1800 * np.arange(48 * 50)
    local = [datetime.fromtimestamp(second, zone) for second in seconds.tolist()]
    is_open = np.array([each.weekday() != 4 and 7 <= each.hour < 18 for each in local])
    load = 20 + 60 * is_open + np.random.default_rng(0).normal(0, 2, len(local))
    friday = next(
        row for row in range(2000, 2400) if (local[row].weekday(), local[row].hour) == (4, 10)
    )
    load[friday : friday + 8] = 80
    office = replace(plants.samples(load), times=seconds * SECOND)
    history = Dataset("office", office.take(slice(48 * 28)), timezone=zone.key)
    [incident] = incidents(train([history], TrainOptions()), office.take(slice(48 * 28, None)))
    assert incident.start == local[friday + 1]


@pytest.mark.parametrize("steepness", [1, 3, 100])
def test_without_a_zone_the_clocks_may_change_by_an_hour_and_no_more(steepness):
    def office(days, seed, shift=0):
        hours = np.arange(288 * days) / 12 + shift
        busy = np.clip(steepness * np.sin((hours - 7) * np.pi / 12), 0, 1)
        load = 20 + 60 * busy + np.random.default_rng(seed).normal(size=len(hours))
        return plants.samples(load, 5 * MINUTE)

    model = trained(office(21, 0))
    assert incidents(model, office(7, 1, 1)) == incidents(model, office(7, 2, -1)) == []
    assert incidents(model, office(2, 3, 4))


def test_values_that_are_absent_every_night_are_trouble_only_by_day():
    values = machine(24 * 30)
    values[np.arange(len(values)) % 24 < 6, :2] = BAD
    model = trained(plants.samples(values[:480], HOUR))
    assert SignalSpec.of(model.manifest).absent.keys() == {"s0", "s1"}
    values[600 + 9 : 600 + 20, 0] = BAD
    [incident] = run(model, plants.samples(values[480:], HOUR)).incidents
    assert (incident.kind, blamed(incident)) == ("data", ["s0"])


def test_a_small_spread_on_a_large_offset_is_no_constant():
    values = 5_400_000 + np.random.default_rng(0).normal(0, 0.003, 900)
    values[800:] += 0.1
    model = trained(plants.samples(values[:600]))
    assert len(incidents(model, plants.samples(values[600:]))) == 1


def test_relations_hold_when_the_load_goes_a_little_beyond_all_that_was_seen():
    def pump(load, seed):
        noise = np.random.default_rng(seed).normal(size=(len(load), 4)) * [4, 0.12, 0.03, 0.08]
        return plants.samples(np.c_[2950 * load, 39 * load, 7.5 * load**2, 19 * load**3] + noise)

    swing = np.tanh(plants.wander(np.random.default_rng(0), 2100, 10)[:, 0])
    model, later = trained(pump(0.8 + 0.2 * swing[:1500], 0)), pump(0.8 + 0.28 * swing[1500:], 1)
    assert not run(model, later).incidents
    later.values[300:400, 2] += 0.6
    assert run(model, later).scores.anomaly[330:400].all()


def test_bursts_upwards_do_not_hide_a_fall():
    def bursty(rows, seed):
        rng = np.random.default_rng(seed)
        return 50 + rng.normal(size=rows) + np.repeat(40 * (rng.random(rows // 5) < 0.02), 5)

    model, later = trained(plants.samples(bursty(4000, 0), HOUR)), bursty(2000, 1)
    later[1000:1200] = 10
    anomaly = run(model, plants.samples(later, HOUR)).scores.anomaly
    assert np.flatnonzero(anomaly)[0] == 1001
    assert not anomaly[1220:].any()

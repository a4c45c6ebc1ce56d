"""Cycles as plants record and send them: with text ids, only changes, or a file for each sensor."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from msgspec import structs

from tests.support.gateway import Gateway
from tests.support.payloads import message, rows
from tests.support.press import START, only, press, press_model, sensed
from wheeltap_edge.blocks.cycles import Cycles
from wheeltap_edge.blocks.markers import marker_value
from wheeltap_edge.blocks.stages import stage_of, with_stage
from wheeltap_edge.formats.opening import open_decoder
from wheeltap_edge.readings import ABSENT, BAD
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.sparkplug.payload_pb2 import Metric, Payload
from wheeltap_proto.times import SECOND, to_iso
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.blocks.cycle_survey import first_spec
from wheeltap_server.learn.blocks.cycles import Cut, fit_cycles
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_frame, read_tables


def table(samples, **texts):
    columns = dict(zip(samples.names, samples.values.T, strict=True))
    return pl.DataFrame({"time": samples.times.astype("M8[us]"), **columns, **texts})


def send(gateway, samples):
    """A second at a time."""
    for second in np.unique(samples.times // SECOND):
        part = samples.take(samples.times // SECOND == second)
        gateway.wait(second + 1 - gateway.now / SECOND)
        gateway.send(
            *(
                {"time": to_iso(time)}
                | {n: v for n, v in zip(part.names, row, strict=True) if v == v}
                for time, row in zip(part.times, part.values.tolist(), strict=True)
            )
        )


def only_changes(samples, deadband):
    values, sent = samples.values.copy(), np.full(len(samples.names), np.inf)
    for row in values:
        is_news = np.abs(row - sent) > deadband
        sent[is_news], row[~is_news] = row[is_news], ABSENT
    return replace(samples, values=values, held=True).take(~np.isnan(values).all(1))


@pytest.mark.parametrize("is_long", [False, True], ids=["wide", "long"])
def test_a_batch_id_that_is_text_cuts_the_same_cycles_as_a_number(is_long):
    samples = sensed(12, 1, dents=[5])
    frame = table(samples, cycle=[f"B-{number:.0f}" for number in samples.values[:, 0]])
    if is_long:
        frame = frame.unpivot(index="time", variable_name="tag").sort("time")
    read = read_frame(frame, "press", TableOptions(), press_model().manifest)
    [found], [expected] = (
        backtest(press_model(), each).incidents for each in (read, Dataset("press", samples))
    )
    assert (found.start, found.summary) == (expected.start, expected.summary)


def test_steps_that_have_names_are_cut_where_the_machine_leaves_idle():
    samples, random = press(50), np.random.default_rng(0)
    steps = np.array(["", "Close", "Run", "Hold", "Open"], object)[samples.values[:, 1].astype(int)]
    for end in np.flatnonzero(np.diff(samples.values[:, 0])):
        steps[end - random.integers(1, 14) : end + 1] = "Idle"
    training = TrainOptions(cycle="step")
    dataset = read_frame(
        table(samples, step=steps.tolist()), "press", TableOptions().for_training(training)
    )
    spec = first_spec([dataset.readings], training)
    assert (spec.cut, spec.rest, spec.first_step) == ("step", 0, marker_value("Close"))
    assert (spec.counters, spec.signals) == (("cycle",), ("position", "force", "oil"))


@pytest.mark.parametrize(
    ("topic", "payload"),
    [
        ("plant/press", {"batch": "B-7", "force": "fault"}),
        ("plant/press", [{"name": "batch", "value": "B-7"}, {"name": "force", "value": "fault"}]),
        ("plant/press", 'press batch="B-7",force="fault"'),
        ("plant/batch", "B-7"),
        (
            "spBv1.0/a/NBIRTH/b",
            Payload(
                metrics=[Metric(name=b"batch", datatype=12, string_value=b"B-7")]
            ).SerializeToString(),
        ),
    ],
    ids=["flat", "tags", "line", "bare", "sparkplug"],
)
def test_a_batch_id_that_is_text_is_read_from_any_message_and_other_text_is_bad(topic, payload):
    decoder = open_decoder(AssetConfig(name="a", topics=(topic,)), "signals", marker="batch")
    for _, values in rows(decoder.decode([message(payload, topic)] * 3)) or [(0, {})]:
        assert values["batch"] == marker_value("B-7") != marker_value("B-8")
        assert values.get("force", BAD) == BAD


def test_a_file_for_each_sensor_is_one_table_of_cycles_and_two_of_one_sensor_are_not(tmp_path):
    for name, seed, column in ("position_may", 0, 2), ("force_may", 0, 3), ("force_june", 1, 3):
        cycles = press(20, seed, stretch="nothing").values[:, column].reshape(-1, 100)
        np.savetxt(tmp_path / f"{name}.txt", cycles, "%.2f", "\t")
    training = TrainOptions(cycle="row")
    options = TableOptions().for_training(training)
    [both] = read_tables([tmp_path / "position_may.txt", tmp_path / "force_may.txt"], options)
    assert first_spec([both.readings], training).signals == ("position", "force")
    assert len(read_tables([tmp_path / "force_may.txt", tmp_path / "force_june.txt"], options)) == 2


@pytest.mark.parametrize("cycle", ["cycle", "10s"])
def test_a_history_of_changes_alone_gives_the_curves_of_the_whole_one(cycle):
    names = ("cycle", "position", "force")[cycle != "cycle" :]
    whole = only(press(45, stretch="nothing"), *names)
    sparse = Dataset("press", replace(only_changes(whole, [0.5, 5, 15][-len(names) :]), held=False))
    spec = fit_cycles([sparse], TrainOptions(cycle=cycle))
    ours, theirs = (Cut.of(each, spec, None).cycles for each in (sparse, Dataset("all", whole)))
    assert len(ours) >= 43
    assert np.abs(ours[20].curves - theirs[20].curves).max() < 20


def test_where_values_hold_a_cycle_that_never_ends_is_told_though_messages_stop(tmp_path):
    samples, gateway = sensed(8, 2), Gateway(tmp_path, START)
    assignment = [gateway.assigned(press_model(), hold=True)]
    gateway.assign(assignment)
    send(gateway, samples.take(slice(350)))
    gateway.wait(40)
    [incident] = gateway.incidents("process")
    assert incident.state == "open"
    assert incident.summary.endswith("is usual: cycle is still 4")
    gateway.restart()
    gateway.assign(assignment)
    stalled = replace(samples, times=samples.times + 41 * SECOND * (np.arange(len(samples)) >= 350))
    send(gateway, stalled.take(slice(350, None)))
    [live], [of_a_file] = (
        gateway.incidents("process"),
        backtest(press_model(), Dataset("pump", stalled), hold=True).incidents,
    )
    assert (live.id, live.end) == (of_a_file.id, of_a_file.end) != (incident.id, None)


def test_where_values_hold_a_fixed_length_that_stands_still_is_overdue_until_it_moves():
    samples = replace(only(press(50, stretch="nothing"), "position", "force"), held=True)
    cycles = Cycles(fit_cycles([Dataset("press", samples)], TrainOptions(cycle="10s")))
    [*cycles.feed(samples.take(slice(500)))]
    assert [*cycles.cutter.idle(20 * SECOND)] == []
    assert [piece.kind.name for piece in cycles.cutter.idle(31 * SECOND)] == ["OVERDUE"]
    assert [*cycles.cutter.idle(32 * SECOND)] == []
    later = replace(samples, times=samples.times + 33 * SECOND).take(slice(500, 800))
    assert [piece.kind.name for piece in cycles.feed(later)] == ["WHOLE"] * 3


def test_where_readings_pause_between_cycles_the_last_is_judged_without_a_next(tmp_path):
    spec = structs.replace(stage_of(press_model().manifest), pauses=True)
    gateway = Gateway(tmp_path, START)
    gateway.assign([gateway.assigned(with_stage(press_model(), spec))])
    send(gateway, sensed(4, 3, dents=[3]))
    assert gateway.incidents("process") == []
    gateway.wait(31)
    [incident] = gateway.incidents("process")
    assert incident.signals[0].name == "force"


def test_cycles_that_begin_within_the_grace_after_a_stop_are_not_judged():
    samples = sensed(12, 4, dents=[4, 5])
    samples.values[samples.values[:, 0] == 3, 3] = 20
    spec = structs.replace(stage_of(press_model().manifest), off="oil < 30")
    for grace, count in (0, 1), (40 * SECOND, 0):
        model = with_stage(press_model(), structs.replace(spec, grace=grace))
        assert len(backtest(model, Dataset("press", samples)).incidents) == count

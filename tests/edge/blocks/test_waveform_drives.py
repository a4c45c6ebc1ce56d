"""A drive with two accelerometers, whose vibration follows its speed and its load."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from msgspec import structs
from scipy.io import wavfile

from tests.support.gateway import Gateway
from tests.support.motor import OPTIONS, RATE, motor, motor_model, recording
from tests.support.payloads import MILLIS, decoder, message
from wheeltap_edge.blocks.analysis import Analysis
from wheeltap_edge.blocks.stages import stage_of
from wheeltap_edge.families.signals.spec import SignalSpec
from wheeltap_edge.readings import Samples
from wheeltap_edge.state.history import files_of
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.sparkplug.payload_pb2 import Metric, Payload, Template
from wheeltap_proto.times import SECOND, to_micros
from wheeltap_proto.training import TrainOptions
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.blocks.training import in_blocks
from wheeltap_server.learn.blocks.waveforms import as_rows, fit_analysis
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import forget, learn, train

DRIVE_RATE = 8000
NAMES = "drive end", "fan end", "speed", "load"


def drive(seconds, seed, *, knocks=None, louder=1.0):
    """(seconds, samples, NAMES). The faults are at the fan end, in the second half."""
    random, parts = np.random.default_rng(seed), []
    phases = random.uniform(0, 7, 2)
    for second in range(seconds):
        speed, load = [1350, 60] + [400, 30] * np.sin(second / np.array([7, 4.3]) + phases)
        is_late = 2 * second >= seconds
        ends = [
            motor(1, random.integers(1 << 30), rate=DRIVE_RATE, rpm=speed, knocks=each) * gain
            for each, gain in ((None, load / 60), (is_late and knocks, louder**is_late * load / 60))
        ]
        parts.append(np.column_stack([*ends, *np.full((DRIVE_RATE, 2), [speed, load]).T]))
    return np.array(parts)


def table(seconds):
    values = seconds.reshape(-1, len(NAMES))
    return Dataset("drive", Samples(NAMES, np.arange(len(values)) * SECOND // DRIVE_RATE, values))


@cache
def drive_model():
    options = structs.replace(OPTIONS, rpm="speed", input=("load",), rising=("drive end",))
    return train([table(drive(300, 0))], options)


def incidents(model, dataset):
    return backtest(model, as_rows(dataset, stage_of(model.manifest).analysis)).incidents


def test_speed_and_load_explain_vibration_that_is_a_fault_without_them():
    assert incidents(drive_model(), table(drive(60, 1))) == []
    [incident] = incidents(drive_model(), table(drive(20, 2, louder=1.3)))
    assert incident.signals[0].name.startswith("fan end")


def test_a_channel_stands_for_all_its_features_and_the_speed_is_an_input():
    spec = SignalSpec.of(drive_model().manifest)
    assert [spec.names[at] for at in spec.inputs] == ["speed", "load"]
    assert [spec.names[at] for at in spec.rising] == [n for n in spec.names if "drive end" in n]


def test_a_job_sets_aside_whole_blocks_of_a_recording():
    [rows] = in_blocks([recording(motor(70))], OPTIONS)
    assert len(rows.readings) == 70
    assert fit_analysis([rows], Analysis.of(OPTIONS)) == stage_of(motor_model().manifest).analysis


def test_an_agent_joins_late_channels_to_faster_signals_from_another_topic(tmp_path):
    seconds, gateway = drive(24, 3, knocks=3.053), Gateway(tmp_path, MILLIS * 1000)
    assignment = [gateway.assigned(drive_model(), "plant/#")]
    gateway.assign(assignment)
    for tenth in range(240):
        gateway.wait(0.1)
        second, (speed, load) = tenth // 10, seconds[tenth // 10, 0, 2:]
        plc = {"ts": MILLIS + 100 * tenth + 50, "speed": speed, "load": load}
        gateway.send(plc, topic="plant/plc")
        for name, samples in zip(NAMES[:2], seconds[second - 1].T, strict=False):
            if second and tenth % 10 == 3:
                block = {"ts": MILLIS + 1000 * (second - 1), name: samples.round(5).tolist()}
                gateway.send(block, topic=f"plant/{name}")
        if tenth == 61:
            gateway.restart()
            gateway.assign(assignment)
    [incident], [state] = gateway.incidents(), gateway.describe()
    assert incident.summary.startswith("outer race lines show in fan end")
    assert incident.start.timestamp() - MILLIS / 1000 == pytest.approx(14, abs=0.5)
    assert state.reasons == {}
    start = to_micros(incident.start)
    pieces, _ = gateway.state.history.page(files_of("pump"), start, start, 0)
    (tmp_path / "kept.wav").write_bytes(b"".join(pieces))
    rate, kept = wavfile.read(tmp_path / "kept.wav")
    assert rate == DRIVE_RATE
    assert np.allclose(kept, seconds[10:14, :, :2].reshape(-1, 2), atol=1e-5)


def test_a_louder_state_is_learned_and_forgotten_and_a_bearing_fault_stays_caught():
    later, fault = recording(2 * motor(8, 5)), recording(motor(8, 6, knocks=4.947))
    assert incidents(motor_model(), later)
    loaded = replace(recording(2 * motor(50, 4)), name="loaded")
    both = learn(motor_model(), [loaded], OPTIONS, faults=[fault])
    assert incidents(both, later) == []
    assert [each.class_ for each in incidents(both, fault)] == ["inner race"]
    without = forget(both, "loaded")
    assert incidents(without, later)
    assert stage_of(without.manifest) == stage_of(motor_model().manifest)


@pytest.mark.parametrize(
    ("rate", "options", "refusal"),
    [
        (2 * RATE, {}, "25600 samples a second, and the model takes 12800"),
        (RATE, {"rpm": 990}, "with another --rpm"),
        (RATE, {"bearing": "inner=7"}, "with another --bearing"),
        (RATE, {"cycle": "1s"}, "without --cycle"),
    ],
)
def test_an_update_that_would_mean_other_features_is_refused(rate, options, refusal):
    with pytest.raises(WheeltapError, match=refusal):
        learn(motor_model(), [recording(motor(2, rate=rate), rate)], TrainOptions(**options))


def test_waveforms_of_several_machines_are_refused():
    with pytest.raises(WheeltapError, match="--asset-column is not for"):
        train([replace(recording(motor(1)), asset_column="motor")], TrainOptions())


def test_an_array_inside_a_sparkplug_template_is_read_by_its_alias_too():
    x, reading = motor(1).astype("<f4"), decoder("spBv1.0/#", sample_rate=RATE)
    for second, (kind, outer, inner) in enumerate(
        [
            ("NBIRTH", {"name": b"motor", "datatype": 19}, {"name": b"x", "datatype": 30}),
            ("NDATA", {}, {"name": b"x"}),
        ]
    ):
        members = Template(metrics=[Metric(bytes_value=x.tobytes(), **inner)])
        metric = Metric(alias=1, template_value=members, **outer)
        payload = Payload(timestamp=MILLIS + 1000 * second, metrics=[metric]).SerializeToString()
        rows = reading.decode([message(payload, f"spBv1.0/a/{kind}/b")]).readings
        assert rows.values[:, rows.names.index("motor/x RMS")] == pytest.approx([x.std()], rel=1e-4)

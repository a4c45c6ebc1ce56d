"""Models of waveforms, from files and messages to the incidents that a user gets."""

import numpy as np
import pytest
from scipy import signal, stats
from scipy.io import wavfile

from tests.support.gateway import Gateway
from tests.support.motor import OPTIONS, RATE, RPM, motor, motor_model, recording
from tests.support.payloads import MILLIS, decoder, message
from wheeltap_edge.blocks.analysis import PARTS, Analysis
from wheeltap_edge.blocks.stages import stage_of
from wheeltap_edge.blocks.vibration import analyse
from wheeltap_edge.formats.tickets import TOO_LONG
from wheeltap_edge.readings import Samples, join
from wheeltap_proto.sparkplug.payload_pb2 import Metric, Payload
from wheeltap_server.backtest import backtest
from wheeltap_server.learn.blocks.waveforms import as_rows, fit_analysis
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.training import train
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.reading import read_tables


def incidents(samples, rate=RATE):
    rows = as_rows(recording(samples, rate), stage_of(motor_model().manifest).analysis)
    return backtest(motor_model(), rows).incidents


def column(rows, part):
    [at] = [at for at, name in enumerate(rows.names) if name.partition(" ")[2] == part]
    return rows.values[:, at]


def test_features_agree_with_scipys():
    x = motor(1, knocks=3.053) + 1
    ours = dict(zip(PARTS, analyse(Analysis.of(OPTIONS), x[None], RATE, RPM)[0], strict=True))
    hz, power = signal.periodogram(x, RATE, "hann")
    band = np.fft.irfft(np.fft.rfft(x) * ((hz >= 2000) & (hz < 0.45 * RATE)))
    envelope = np.abs(signal.hilbert(band))
    low, line = (hz >= 10) & (hz < 1000), np.abs(hz - 3.053 * RPM / 60) < 5
    theirs = {
        "RMS": x.std(),
        "crest factor": np.abs(x - x.mean()).max() / x.std(),
        "kurtosis": stats.kurtosis(x, fisher=False),
        "velocity RMS": 9806.65 * np.sqrt((power[low] / (2 * np.pi * hz[low]) ** 2).sum()),
        "2000-5000 Hz": np.sqrt(power[(hz >= 2000) & (hz < 5000)].sum()),
        "envelope RMS": envelope.std(),
        "outer race": np.sqrt(signal.periodogram(envelope, RATE, "hann")[1][line].sum()),
    }
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, rel=0.005)


def test_a_healthy_motor_raises_nothing():
    assert incidents(motor(100, 1)) == []


@pytest.mark.parametrize(
    ("fault", "name"),
    [
        ({"knocks": 4.947}, "inner race"),
        ({"knocks": 3.053, "rpm": 1450}, "outer race"),
        ({"knocks": 4.3}, "rolling element"),
        ({"once": 0.05}, "unbalance"),
        ({"twice": 0.06}, "misalignment"),
        ({"knocks": 1}, None),  # looseness, whose harmonics lie next to this bearing's lines
    ],
)
def test_a_fault_is_one_incident_named_only_by_lines_that_are_there(fault, name):
    [incident] = incidents(np.append(motor(5, 2), motor(10, 3, **fault)))
    assert (incident.kind, incident.class_) == ("process", name)
    assert incident.overlay.marks
    assert np.nanmax(np.array(incident.overlay.observed, float) / incident.overlay.high) > 3


def test_a_second_fault_is_named_by_the_lines_of_its_own_channel():
    def both(drive, fan):
        times = recording(drive).readings.times
        return Dataset("motor", Samples(("drive", "fan"), times, np.c_[drive, fan]))

    model = train([both(motor(70), motor(70, 1))], OPTIONS)
    drive = np.append(motor(5, 2), motor(75, 3, knocks=4.947))
    fan = np.append(motor(65, 4), motor(15, 5, once=0.05))
    rows = as_rows(both(drive, fan), stage_of(model.manifest).analysis)
    assert [each.summary.partition(":")[0] for each in backtest(model, rows).incidents] == [
        "inner race lines show in drive",
        "unbalance lines show in fan",
    ]


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (motor(8).clip(-0.03, 0.03), RATE, "clipping"),
        (np.full(8 * RATE, 0.3), RATE, "dead sensor"),
        (motor(8, rate=2 * RATE), 2 * RATE, "the sample rate is not the model's 12800 Hz"),
    ],
)
def test_an_unsound_measurement_is_a_data_incident(samples, rate, cause):
    [incident] = incidents(samples, rate)
    assert (incident.kind, incident.summary) == ("data", f"{cause}: 'vibration'")


def test_wav_files_of_any_width_and_a_table_read_alike(tmp_path):
    x = motor(2)
    wavfile.write(tmp_path / "float.wav", RATE, x.astype("f4"))
    wavfile.write(tmp_path / "whole.wav", RATE, (x * 2**15).round().astype("i2"))
    table = np.column_stack([np.arange(len(x)) / RATE, x])
    np.savetxt(tmp_path / "table.csv", table, "%.7f", ",", header="time,accel", comments="")
    for path in tmp_path.iterdir():
        [dataset] = read_tables([path], TableOptions(), motor_model().manifest)
        rms = dataset.readings.values[:, dataset.readings.names.index("vibration RMS")]
        assert rms == pytest.approx(x.reshape(2, -1).std(1), rel=1e-3)


def test_a_baseline_is_collected_from_json_sparkplug_and_raw_blocks():
    x = motor(1).astype("<f4")
    as_json = {"ts": MILLIS, "sample_rate": RATE, "load": 7, "x": x.tolist()}
    array = Metric(name=b"x", datatype=30, bytes_value=x.tobytes())
    birth = Payload(timestamp=MILLIS, metrics=[array]).SerializeToString()
    for rows in (
        decoder().decode([message(as_json)]),
        decoder("spBv1.0/#", sample_rate=RATE).decode([message(birth, "spBv1.0/a/NBIRTH/b")]),
        decoder(sample_rate=RATE, samples="float32").decode([message(x.tobytes())]),
    ):
        assert column(rows.readings, "RMS") == pytest.approx([x.std()], rel=1e-4)
        analysis = fit_analysis([Dataset("baseline", rows.readings)], Analysis())
        assert (analysis.rate, analysis.block) == (RATE, RATE)


def test_a_block_past_the_limit_is_refused():
    decoded = decoder(sample_rate=RATE, samples="int16").decode([message(bytes(3 << 20))])
    assert decoded.rejected == {TOO_LONG: 1}


def test_an_agent_joins_short_messages_through_a_restart_and_keeps_features(tmp_path):
    x, gateway = np.append(motor(4, 4), motor(6, 5, knocks=4.947)), Gateway(tmp_path, MILLIS * 1000)
    assignment = [gateway.assigned(motor_model())]
    gateway.assign(assignment)
    gateway.wait(0.05)  # on the way
    for count, part in enumerate(x.reshape(-1, RATE * 2 // 5)):
        gateway.wait(0.4)
        gateway.send({"ts": MILLIS + 400 * count, "samples": part.tolist()})
        if count == 13:
            gateway.restart()
            gateway.assign(assignment)
    [live], [expected] = gateway.incidents(), incidents(x)
    assert live.class_ == expected.class_ == "inner race"
    assert live.start.timestamp() - MILLIS / 1000 == pytest.approx(expected.start.timestamp())
    kept = join(gateway.state.history.journaled("pump"))
    assert column(kept, "RMS")[-1] == pytest.approx(x[-RATE:].std())

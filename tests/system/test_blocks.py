"""Cycles and vibration, from MQTT to an incident's page in the console."""

from io import BytesIO
from types import SimpleNamespace

import pytest
from scipy.io import wavfile

from tests.support.console import Visitor
from tests.support.mosquitto import Mosquitto
from tests.support.motor import RATE, motor, motor_model
from tests.support.press import press_model, sensed
from tests.support.processes import Server
from tests.support.waiting import eventually
from wheeltap_proto.times import to_iso
from wheeltap_server.api import operations as ops


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with (
        Mosquitto(folder / "mosquitto") as broker,
        Server(folder / "server", trains=False) as server,
        server.agent("gateway", folder, broker.url),
    ):
        link = server.attempt("user", "add", "kim").stdout.split()[-1]
        (visitor := Visitor(link)).get(link.removeprefix(server.console_url))
        plant = broker.client("wheeltap/#")
        yield SimpleNamespace(server=server, plant=plant, visitor=visitor, folder=folder)


def watch(site, asset, model, *options):
    model.save(site.folder / asset)
    site.server.add_asset(asset, "gateway", *options)
    site.server.ask("model", "import", asset, site.folder / asset, "--wait")


def pages(site, asset):
    """Of the asset's one incident, once that has closed: its page, and its chart over time."""
    eventually(lambda: site.server.perform(ops.ListIncidents(asset, "closed")))
    [incident] = site.server.perform(ops.ListIncidents(asset))
    return (site.visitor.get(f"/incidents/{incident.id}{part}").text for part in ("", "/chart"))


def test_a_dented_cycle_is_drawn_over_the_normal_band(site):
    watch(site, "press", press_model())
    samples = sensed(12, 1, dents=[4])
    for time, row in zip(samples.times, samples.values.tolist(), strict=True):
        reading = dict(zip(samples.names, row, strict=True))
        site.plant.publish("plant/press", reading | {"time": to_iso(time)}, 1)
    page, chart = pages(site, "press")
    assert "% of the cycle, expected" in page
    assert 'class="normal-band" d="M' in page
    assert "Chart of force" in chart


def test_a_bearing_fault_in_raw_samples_is_named_and_its_lines_are_drawn(site):
    watch(site, "motor", motor_model(), "--samples", "float32")
    for second in range(14):
        samples = motor(1, second, knocks=3.053 if 3 <= second < 6 else None)
        site.plant.publish("plant/motor", samples.astype("<f4").tobytes(), 1)
    eventually(lambda: site.server.perform(ops.ListIncidents("motor")))
    [incident] = site.server.perform(ops.ListIncidents("motor"))
    page = site.visitor.get(f"/incidents/{incident.id}").text
    assert "outer race lines show in vibration" in page
    assert ">2 x outer race</text>" in page
    link = f"/incidents/{incident.id}/waveform.wav"
    assert link in page
    assert site.visitor.request("HEAD", link).headers["Content-Type"] == "audio/wav"
    rate, kept = wavfile.read(BytesIO(site.server.perform(ops.GetWaveform(incident.id))))
    assert rate == RATE
    assert kept[-RATE:] == pytest.approx(motor(1, 4, knocks=3.053), abs=1e-6)

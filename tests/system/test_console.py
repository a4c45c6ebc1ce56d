"""The console in a real browser."""

import json
import re
from urllib.parse import urlsplit

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from playwright.sync_api import expect

from tests.support import history
from tests.support import staged_fleet as staged
from tests.support.browser import chromium, new_page
from tests.support.console import Console, Visitor
from tests.support.metrics import checked_samples
from tests.support.processes import Agent, Server
from tests.support.pump import new_pump, send
from tests.support.waiting import eventually, free_port
from tests.support.webhook import receiver
from wheeltap_proto.credentials import Credentials
from wheeltap_proto.times import SECOND, to_datetime
from wheeltap_proto.transport import open_channel
from wheeltap_server.api import operations as ops
from wheeltap_server.demo.pump import HIGH_FLOW

PASSWORD = "flange gasket seventeen"

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def press(page, label):
    page.get_by_role("button", name=label).click()


def test_from_an_empty_page_to_an_accepted_incident(browser, broker, pump_history, tmp_path):
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    with (
        receiver() as hook,
        Server(tmp_path / "server", "--webhook", hook.url) as server,
        new_page(browser, timezone_id="America/Chicago") as page,
    ):
        hosts, monitor = set(), free_port()
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        role = "--role", "operator", "--password-file", tmp_path / "password"
        server.ask("user", "add", "kim", *role)
        page.goto(server.console_url)
        page.get_by_label("Name").fill("kim")
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Sign in")

        page.get_by_label("The agent's name").fill("gateway")
        press(page, "Make a join token")
        command = page.locator("#join").inner_text()
        token, address = re.search(r"(?s)TOKEN=(\S+).*--server (\S+)", command).groups()
        options = "--server", address, "--metrics", monitor
        with Agent(tmp_path / "gateway", broker.url, *options, WHEELTAP_TOKEN=token):
            page.get_by_label("Name", exact=True).fill("pump")
            page.get_by_label("MQTT topic").fill("plant/pump")
            page.locator("[type=file]").set_input_files(pump_history)
            press(page, "Continue")
            expect(page.locator("#preview")).to_contain_text("2,000 rows of 6 signals")
            press(page, "Start watching")
            expect(page.locator("#facts")).to_contain_text("made version 1, which is live")

            pump, plant = new_pump(), broker.client()
            send(plant, pump.samples(200))
            pump.mode = HIGH_FLOW
            send(plant, pump.samples(900))
            eventually(lambda: server.perform(ops.GetAsset("pump")).state.scored >= 1100)
            page.get_by_role("link", name="Fleet", exact=True).click()
            expect(page.locator("#assets")).to_contain_text("Alarm")
            page.locator("#attention tr", has_text="Process").locator(".wide a").click()
            expect(page.get_by_role("img", name="Chart of flow")).to_be_visible()
            page.get_by_label("The regime to add").fill("high flow")
            press(page, "Accept as normal")
            expect(page.locator("#facts")).to_contain_text(
                "made version 2 from version 1, which is live"
            )

            send(plant, pump.samples(400))
            expect(page.locator("#state")).to_have_text("Ended")
            page.get_by_role("link", name="Fleet", exact=True).click()
            expect(page.locator("#assets tbody")).to_contain_text(
                re.compile(r"Normal\s+pump\s+0\.\d\d\s+high flow\s+v2")
            )
            page.goto(f"{server.console_url}/jobs/2")
            expect(page.get_by_role("heading", name="Losses").first).to_be_visible()
            expect(page.locator("#job")).to_contain_text(re.compile("were read.*held back", re.S))
            assert hosts == {urlsplit(server.console_url).netloc}
            check_what_other_tools_see(server, Visitor(f"http://127.0.0.1:{monitor}"), hook)
        assert not any(secret in server.log for secret in (PASSWORD, token, "wt_"))


def check_what_other_tools_see(server, agent, hook):
    eventually(lambda: server.perform(ops.GetAsset("pump")).state.scored == 1500)
    token = server.ask("user", "token", "kim")
    api = Visitor(server.console_url, Authorization=f"Bearer {token}")
    for source in (agent, api):
        samples = checked_samples(source.get("/metrics").text)
        assert samples["wheeltap_asset_scored_total"] == {("pump", "gateway"): 1500}
        assert source.get("/readyz").status == 200

    operator = Credentials.from_pem(server.data.operator.read_bytes())
    with open_channel(f"127.0.0.1:{server.port}", operator.ca_pem, operator.own_pem) as channel:
        assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING

    exported = server.data.root.parent / "incidents.jsonl"
    assert server.ask("incident", "export", "--kind", "process", "--out", exported) == 1
    incident = json.loads(exported.read_text())
    assert incident["judgement"] == "normal"
    told = [each["state"] for each in hook.accepted if each["id"] == incident["id"]]
    assert (told[0], told[-1]) == ("open", "closed")


def test_a_dragged_range_is_marked_normal_and_a_lost_server_is_shown(browser, tmp_path):
    def seconds_in(micros):
        return (micros - history.START) / SECOND

    with new_page(browser, timezone_id="Asia/Kolkata") as page:
        with Console(tmp_path) as console:
            console.run(staged.connect_agent, "gateway", history.pump(rows=901))
            latest = to_datetime(history.START + 900 * SECOND)
            console.run(staged.add_asset, "pump", "gateway", history.pump_model(), latest=latest)
            page.goto(console.link_for("operator"))
            expect(page.locator("#clock")).to_contain_text("IST")
            page.goto(f"{console.url}/assets/pump?last=15m")
            box = page.locator(".paper").first.bounding_box()
            page.mouse.move(box["x"] + box["width"] / 3, box["y"] + 20)
            expect(page.locator("output").last).to_contain_text(
                re.compile("expected .* at 13:3[45]")
            )
            page.mouse.down()
            page.mouse.move(box["x"] + box["width"] * 2 / 3, box["y"] + 20)
            page.mouse.up()
            press(page, "Mark this range normal")
            expect(page.locator("#facts")).to_contain_text("Job 1")
            span = console.fleet.jobs.records[1].plan.span
            assert list(map(seconds_in, span)) == pytest.approx([300, 600], abs=2)
            expect(page.locator("#stale")).to_be_hidden()
        expect(page.get_by_text("No contact with the server")).to_be_visible()

"""What the console's screens show and do, in a real browser. The agents and Ray are played."""

import re
import subprocess
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.support import history
from tests.support import staged_fleet as staged
from tests.support.browser import chromium, new_page
from tests.support.certificates import Certificates
from tests.support.console import LOOPBACK, Console
from tests.support.waiting import eventually, free_port, is_listening, program
from tests.support.webhook import receiver
from wheeltap_proto.health import ShadowComparison
from wheeltap_proto.times import HOUR, MINUTE, SECOND, to_datetime, wall_time
from wheeltap_server.api import operations as ops
from wheeltap_server.fleet.settings import ConsoleSettings

ROWS = history.pump(seed=1, fault=slice(300, 360))
FAULT = staged.incident("pump", history.START + 300 * SECOND, lasted=60 * SECOND)
AROUND_THE_FAULT = "/assets/pump?start=2026-01-02T09:04:50&end=2026-01-02T09:06:10"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def console(tmp_path):
    with Console(tmp_path / "server") as running:
        running.run(staged.connect_agent, "gateway", ROWS)
        latest = to_datetime(ROWS.times[-1])
        running.run(staged.add_asset, "pump", "gateway", history.pump_model(), latest=latest)
        yield running


@pytest.fixture
def page(browser, console):
    with new_page(browser, timezone_id="Europe/Berlin", base_url=console.url) as opened:
        opened.on("dialog", lambda dialog: dialog.accept())
        session = console.signed_in("operator").headers["Cookie"].split("=")
        cookies = dict([session, ("wheeltap-zone", "Europe%2FBerlin")])
        opened.context.add_cookies(
            [{"name": n, "value": v, "url": console.url} for n, v in cookies.items()]
        )
        yield opened


def press(page, label):
    page.get_by_role("button", name=label).first.click()


def shows(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)


def add_live(console, model):
    number = console.run(staged.add_version, "pump", model)
    console.perform(ops.Promote("pump", number, force=True))
    console.run(staged.report_running, "pump")


def test_a_file_is_kept_until_it_is_read_right_and_is_previewed_first(page, console, tmp_path):
    rows = (f"{n:02}h{n:02} 1 2026,{n % 7},{n % 5},{n % 3}" for n in range(1, 20))
    (tmp_path / "märz.csv").write_text("\n".join(["time,FT1,ambient,humidity", *rows]))
    page.goto("/assets/pump/upload")
    page.locator("[type=file]").set_input_files(tmp_path / "märz.csv")
    page.get_by_label("Train a new model").check()
    page.get_by_text("How to read them").click()
    page.get_by_label("Time", exact=True).fill("time")
    page.get_by_label("Ignore").fill("ambient, humidity, wind")
    press(page, "Continue")
    shows(page, "#outcome", "“Time format”")
    page.locator("[aria-invalid][name=time-format]").fill("%Hh%M %j %Y")
    press(page, "Continue")
    shows(page, "#outcome", "there is no column 'wind'")
    page.locator("[aria-invalid]").fill("ambient, humidity")
    press(page, "Continue")
    shows(page, "#outcome", "'FT1', which pump does not send")
    page.locator("[aria-invalid][name=rename]").fill("FT1=flow")
    press(page, "Continue")
    shows(page, "#preview", "Read märz: 19 rows of 1 signal.")
    assert not console.fleet.jobs.records
    press(page, "Train on this")
    shows(page, "#facts", "Job 1")
    assert console.fleet.jobs.records[1].plan.files.options.ignore == ("ambient", "humidity")

    wrong = staged.renamed(history.pump_model(), *"abc")
    console.wait_for(staged.finish_job, 1, wrong, ("märz: It has no zone.",))
    page.goto("/jobs/1")
    shows(page, "#job", re.compile("Refused.*which pump does not send.*märz: It has no zone", re.S))


def test_an_asset_is_added_trimmed_and_edited(page, console):
    page.goto("/setup")
    page.get_by_label("Name", exact=True).fill(" fan ")
    page.get_by_label("MQTT topic").fill("plant/#/fan")
    press(page, "Continue")
    page.locator("[aria-invalid][name=topic]").fill(" plant/fan ")
    press(page, "Continue")
    assert console.perform(ops.GetAsset("fan")).config.topics == ("plant/fan",)
    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Topic").fill("hall/fan, roof/fan")
    page.get_by_label("Timezone").fill("Asia/Tokyo")
    press(page, "Save")
    shows(page, "#facts", "hall/fan, roof/fan")
    assert console.perform(ops.GetAsset("fan")).config.payload.timezone == "Asia/Tokyo"
    press(page, "Remove this asset")
    page.goto("/assets/fan")
    shows(page, "#notice", "fan was removed")


def test_versions_show_what_the_agent_runs_and_a_stale_rollback_is_refused(page, console):
    for regime in ("high", "low"):
        add_live(console, staged.taught(history.pump_model(), regime))
    page.route(
        "/assets/pump",
        lambda route: route.abort() if "x-refresh" in route.request.headers else route.continue_(),
    )
    page.goto("/assets/pump")
    console.perform(ops.RollBack("pump"))
    console.run(lambda fleet: fleet.links.disconnect("gateway"))
    press(page, "Roll back to version 2")
    shows(page, "#notice", "nothing was done (version 2 is live)")
    shows(page, "#row-2 summary", "Not yet running")
    shows(page, "#row-3 summary", "Still running")

    press(page.locator("#row-1"), "Shadow")
    shows(page, "#regimes-known", re.compile("What version 2 knows.*high", re.S))
    model = history.pump_model().version
    nothing = ShadowComparison(model=model, rows=90, scored_by_shadow=0)
    console.run(staged.report_running, "pump", shadow=nothing)
    page.reload()
    shows(page, "#row-1", "Version 1 scored nothing of 90 rows")
    shows(page, "#row-2 summary", "Live")


def test_a_version_that_misses_a_fault_is_promoted_only_by_force(page, console):
    console.run(staged.report, FAULT)
    console.run(staged.add_version, "pump", staged.renamed(history.pump_model(), *"abc"))
    console.run(staged.report_running, "pump", latest=None)
    page.goto(f"/incidents/{FAULT.id}")
    press(page, "Confirm as a fault")
    page.goto(AROUND_THE_FAULT)
    press(page, "Mark this range normal")
    shows(page, "#notice", re.compile("09:05:00 CET to .*with “Withdraw”"))
    press(page, "Promote")
    shows(page, "#notice", "would miss confirmed fault 1")
    press(page, "Do it anyway")
    console.run(staged.report_running, "pump", status="silent", problems=("it sends no a",))
    page.goto(f"/incidents/{FAULT.id}")
    shows(page, "#condition", "Blind: no score")
    assert console.perform(ops.GetAsset("pump")).model == 2
    press(page, "Withdraw the fault")
    expect(page.get_by_role("button", name="Accept as normal")).to_be_visible()


def test_the_page_follows_a_job_and_an_agents_return_and_keeps_what_was_typed(page, console):
    console.run(staged.report, FAULT)
    console.run(lambda fleet: fleet.links.disconnect("gateway"))
    page.goto(AROUND_THE_FAULT)
    press(page, "Mark this range normal")
    shows(page, ".chart", "is not answering")
    assert console.fleet.jobs.records[1].plan.name == "since 2026-01-02 09.04"
    page.get_by_label("The regime to add").fill("half typ")

    console.run(staged.connect_agent, "gateway", ROWS)
    expect(page.locator("figure .band.process").first).to_be_visible()
    console.wait_for(staged.finish_job, 1, staged.taught(history.pump_model(), "high"))
    shows(page, "#facts", "made version 2 from version 1, which is not yet running")
    console.run(staged.report_running, "pump")
    shows(page, "#facts", "which is live")
    shows(page, "#incidents", "Accepted")
    shows(page, ".chart", "Scored again by version 2")
    expect(page.locator("figure .band.process")).to_have_count(0)
    expect(page.get_by_label("The regime to add")).to_have_value("half typ")
    expect(page.get_by_label("The regime to add")).to_be_focused()


def test_a_scrolled_table_stays_scrolled(page, console):
    console.run(staged.report, *(staged.incident("fan" * 9, n) for n in range(3)))
    page.set_viewport_size({"width": 720, "height": 800})
    page.goto("/incidents")
    table = page.locator("#incidents .scroll")
    scrolled = table.evaluate("e => { e.scrollLeft = 20; return e.scrollLeft }")
    console.run(staged.report, staged.incident("pump", summary="newer"))
    shows(page, "#incidents", "newer")
    assert table.evaluate("e => e.scrollLeft") == scrolled > 0


def test_a_double_click_acknowledges_one_incident(page, console):
    console.run(staged.report, *(staged.incident("pump", n) for n in range(3)))
    page.goto("/incidents?unseen=true")
    button = page.get_by_role("button", name="Acknowledge")
    with page.expect_navigation():
        button.first.click()
    box = button.first.bounding_box()
    page.mouse.move(box["x"] + 9, box["y"] + 9)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.wait_for_timeout(300)
    assert len(console.perform(ops.ListIncidents(unseen=True))) == 2


def test_the_gravest_neighbours_come_first_and_the_rest_are_counted(page, console):
    silences = [
        staged.incident(f"fan-{n}", history.START + 301 * SECOND + n, kind="data")
        for n in range(14)
    ]
    far = staged.incident("mill", history.START + 20 * MINUTE, summary="the mill too")
    console.run(staged.report, FAULT, far, *silences)
    page.goto(f"/incidents/{FAULT.id}")
    expect(page.locator(".neighbour").first).to_contain_text("the mill too")
    shows(page, "#evidence", "And 5 more")


def test_incidents_are_found_as_people_type_and_shelving_is_not_maintenance(page, console):
    long = staged.incident("pump", history.START, lasted=9 * HOUR, summary="all day")
    console.run(staged.report, long, shelved := staged.incident("pump", wall_time() - HOUR))
    console.run(
        lambda fleet: staged.report(fleet, staged.incident("pump"), quiet_until=wall_time() + HOUR)
    )
    console.perform(ops.PlanMaintenance("pump", "1h"))
    page.goto("/incidents?until=2026-01-02T12:00&since=2026-01-02T13:00")  # reversed
    expect(page.locator("#names option")).to_have_attribute("value", "pump")
    page.get_by_label("Asset").fill("Pump ")
    press(page, "Show")
    expect(page.locator("#incidents tbody tr")).to_have_text(re.compile("all day"))
    page.goto(f"/incidents/{shelved.id}")
    press(page, "Shelve")
    page.goto("/assets/pump?start=2026-01-02T09:05&end=2026-01-02T09:01")
    shows(page, "#incidents", re.compile("In maintenance.*Shelved", re.S))
    until = console.perform(ops.GetAsset("pump")).maintenance_until
    page.goto("/")
    shows(page, "#assets", f"{until.astimezone(ZoneInfo('Europe/Berlin')):%T}")
    page.goto(f"/incidents/{shelved.id}")
    press(page, "Unshelve")
    shows(page, "#state", "Open")


def test_the_audit_log_is_sentences_with_links_in_pages(page, console):
    console.run(staged.report, FAULT)
    console.perform(ops.Acknowledge(FAULT.id[:6]))
    console.run(lambda fleet: [fleet.audit.note("kim", "sign-in", {}) for _ in range(60)])
    page.goto("/audit")
    page.get_by_role("link", name="Earlier").click()
    shows(page, "#audit", f"acknowledged incident {FAULT.id} on pump")
    page.get_by_label("What").fill("Pump")
    press(page, "Show")
    expect(page.locator("#audit tbody tr")).to_have_count(1)
    page.get_by_role("link", name=f"incident {FAULT.id}").click()
    shows(page, "h1", "Process incident on pump")


def test_on_a_phone_the_gravest_is_first_and_nothing_is_off_the_screen(page, console):
    for name, severity in {"a-fan": "low", "b-mill": "medium", "z-press": "high"}.items():
        console.run(staged.add_asset, name, "gateway", status="anomaly")
        console.run(staged.report, staged.incident(name, severity=severity))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/")
    expect(page.locator("#assets a.name")).to_have_text(["z-press", "b-mill", "a-fan", "pump"])
    expect(page.locator("#attention a.name")).to_have_text(["z-press", "b-mill", "a-fan"])
    for path in ("/", "/timeline", "/incidents", "/assets/pump", "/setup", "/notifications"):
        page.goto(path)
        rights = page.locator("a, button, input").evaluate_all(
            "all => all.map(e => e.getBoundingClientRect().right)"
        )
        assert max(rights) <= 390, path
    page.goto("/timeline")
    labels = page.locator(".axis text:visible").evaluate_all(
        "all => all.map(e => e.getBoundingClientRect())"
    )
    assert len(labels) > 1
    assert all(one["right"] < other["left"] for one, other in pairwise(labels))


def test_a_recipient_is_added_and_tested(page, console):
    with receiver(200) as hook:
        page.goto("/notifications")
        page.get_by_label("Recipient").fill("night shift")
        page.get_by_label("URL").fill(hook.url.replace("http", "json"))
        page.get_by_label("After").fill("soon")
        press(page, "Save")
        page.locator("[aria-invalid]").fill("15m")
        press(page, "Save")
        shows(page, "#recipients", "if nobody acknowledges them within 15m")
        assert hook.requests == []
        press(page, "Send a test")
        shows(page, "#notice", "has taken a test")
        assert b"A test from wheeltap" in hook.requests[0][2]


def test_the_console_works_over_tls_behind_a_reverse_proxy(browser, tmp_path):
    inner, outer = free_port(), free_port()
    certificate, key = Certificates(tmp_path / "tls").issue("proxy", "127.0.0.1")
    guide = (Path(__file__).parents[2] / "docs/guides/console.md").read_text()
    location = re.search(r"(?s)```nginx\n(.*?)```", guide)[1].replace("7460", str(inner))
    folders = (
        f"{use}_temp_path {tmp_path};"
        for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {tmp_path}/pid; events {{}}
        http {{ access_log off; {" ".join(folders)} server {{
            listen 127.0.0.1:{outer} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};
            {location}
        }} }}""")
    url = f"https://127.0.0.1:{outer}"
    settings = ConsoleSettings(LOOPBACK._replace(port=inner), url=url)
    proxy = subprocess.Popen([program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"])
    try:
        with (
            Console(tmp_path / "server", settings) as console,
            new_page(browser, ignore_https_errors=True) as page,
        ):
            eventually(lambda: is_listening(outer))
            console.run(staged.add_asset, "pump", "gateway")
            console.run(staged.report, incident := staged.incident("pump"))
            page.goto(console.link_for("operator"))
            press(page, "Acknowledge")
            shows(page, "#attention", "Acknowledged")
            console.run(staged.report, replace(incident, revision=2, summary="it goes on"))
            shows(page, "#attention", "it goes on")
            assert page.url.startswith(url)
            assert [c["secure"] for c in page.context.cookies() if c["httpOnly"]] == [True]
    finally:
        proxy.terminate()
        proxy.wait()

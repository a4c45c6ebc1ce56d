"""What pages show, read as a browser would parse it."""

import re
from datetime import timedelta
from html.parser import HTMLParser
from urllib.parse import quote

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support import history
from tests.support import staged_fleet as staged
from wheeltap_edge.readings import Samples
from wheeltap_proto.incident import Evidence
from wheeltap_proto.manifest import Regime
from wheeltap_proto.model import Model
from wheeltap_proto.naming import EarlierCase
from wheeltap_proto.times import HOUR, MINUTE, SECOND, to_datetime, to_iso, wall_time
from wheeltap_proto.traffic import Traffic
from wheeltap_server.api import operations as ops
from wheeltap_server.fleet.jobs.ledger import Plan
from wheeltap_server.fleet.jobs.task import News

MARKUP = "'\"><xss onx=1 {{7*7}}>&lt;?%2e\\"
LAST_ROW = to_datetime(history.START + 399 * SECOND)


class Page(HTMLParser):
    def __init__(self, answer):
        super().__init__()
        assert answer.status == 200, answer.text
        self.text, self.names, self.links = "", set(), []
        self.feed(answer.text)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *dict(attributes)}
        self.links += [value for name, value in attributes if name in ("href", "data-source")]

    def handle_data(self, data):
        self.text += f"{data} "


def watch_pump(fleet, name="pump", fault=slice(300, 360)):
    staged.connect_agent(fleet, "gateway", history.pump(seed=1, fault=fault))
    return staged.add_asset(fleet, name, "gateway", history.pump_model(), latest=LAST_ROW)


def press(visitor, path, label):
    """Send the page's form with this button, with every box ticked; return where that leads."""
    forms = re.findall(r"(?s)<form.*?</form>", visitor.get(path).text)
    [form] = [each for each in forms if f">{label}</button>" in each]
    fields = re.findall(r'name="(\w+)" value="(.*?)"', form)
    return visitor.post(re.search(r'action="(.*?)"', form)[1], fields).headers["Location"]


def test_markup_in_any_name_stays_text_on_every_page(console):
    model, rows = history.pump_model(), history.pump()
    names = tuple(f"{name}{MARKUP}" for name in rows.names)
    regimes = Regime(f"regime{MARKUP}", 1), Regime("other", 1)
    manifest = replace(
        model.manifest,
        spec=model.manifest.spec | {"names": names},
        regimes=regimes[:1],
        findings=(f"finding{MARKUP}",),
    )
    asset, agent = f"asset{MARKUP}", f"agent{MARKUP}"
    flows = Traffic(source=MARKUP, count=1, samples=({f"field{MARKUP}": MARKUP, "time": MARKUP},))
    said = {"summary": f"summary{MARKUP}", "class_": MARKUP, "regime": MARKUP, "model": MARKUP}
    evidence = (Evidence(names[0], MARKUP, MARKUP, 1.0),)

    def fill(fleet):
        staged.connect_agent(fleet, agent, Samples(names, rows.times, rows.values), (MARKUP,))
        staged.add_asset(
            *(fleet, asset, agent, Model.build(manifest, model.graph)),
            **{"topic": f"topic{MARKUP}", "regime": MARKUP, "latest": LAST_ROW},
            **{"problems": (MARKUP,), "drift": MARKUP, "reasons": {f"reason{MARKUP}": 1}},
        )
        more = Model.build(replace(manifest, regimes=regimes), model.graph)
        staged.add_version(fleet, asset, more)
        staged.report(
            fleet,
            staged.incident(asset, history.START + 200 * SECOND, signals=evidence, **said),
            staged.incident(asset, kind="traffic", traffic=flows, **said),
        )
        job = fleet.jobs.add(fleet.assets.records[asset], Plan(action="learn"), MARKUP)
        fleet.jobs.note_progress(job.id, News(job.id, f"stage{MARKUP}", 0.5, {MARKUP: 1.0}))

    console.run(fill)
    visitor = console.signed_in("operator")
    visitor.submit("/do/forget-regime", {"asset": asset, "regime": MARKUP})
    visitor.submit("/do/set-shadow", {"asset": MARKUP})
    draft = visitor.submit("/do/add-asset", {"name": MARKUP, "seed": MARKUP, "back": "/setup"})
    waiting = ["/", f"/?find={quote(MARKUP)}", draft.headers["Location"].partition("#")[0]]
    seen, text = set(waiting), ""
    while waiting:
        page = Page(visitor.get(waiting.pop()))
        assert not page.names & {"xss", "onx", "style"}
        text += page.text
        for link in {link for link in page.links if link.startswith("/")} - seen:
            if not re.search(r"^/static|\.(csv|jsonl|wtm)|end=|condition=", link):
                waiting.append(link)
                seen.add(link)
    assert sum("/chart" in link for link in seen) >= 3
    for what in [
        "asset",
        "agent",
        "topic",
        "regime",
        "flow",
        "summary",
        "field",
        "finding",
        "reason",
        "stage",
    ]:
        assert f"{what}{MARKUP}" in text


@pytest.mark.parametrize(
    ("state", "shown"),
    [
        ({"status": "normal"}, "Normal pump 0.30"),
        ({"status": "anomaly"}, "Alarm pump 0.30"),
        ({"status": "normal", "problems": ("amps is stuck",)}, "Impaired pump 0.30"),
        ({"status": "degraded", "score": None, "problems": ("too slow",)}, "Blind: no score"),
        ({"status": "silent"}, "Blind: no data pump \N{EN DASH}"),
        ({"status": "stopped"}, "Blind: agent stopped pump \N{EN DASH}"),
        ({"status": "collecting"}, "Blind: no model pump \N{EN DASH}"),
        ({"status": "a newer word"}, "Blind: a newer word pump \N{EN DASH}"),
    ],
)
def test_the_fleet_names_each_condition_in_words(console, state, shown):
    console.run(staged.connect_agent, "gateway")
    console.run(staged.add_asset, "pump", "gateway", history.pump_model(), **state)
    assert shown in Page(console.signed_in("viewer").get("/")).text


def test_an_asset_whose_agent_left_is_blind_even_in_maintenance(console):
    console.run(watch_pump)
    console.perform(ops.PlanMaintenance("pump", "1h"))
    visitor = console.signed_in("viewer")
    assert "Maintenance pump 0.30" in Page(visitor.get("/")).text
    console.run(lambda fleet: fleet.links.disconnect("gateway"))
    for path in ("/", "/assets/pump"):
        text = Page(visitor.get(path)).text
        assert "Blind: agent away" in text
        assert "0.30" not in text


def test_trouble_is_on_the_first_page_of_a_large_fleet(console):
    def fill(fleet):
        staged.connect_agent(fleet, "gateway")
        for number in range(150):
            status = {149: "anomaly", 148: "silent"}.get(number, "normal")
            staged.add_asset(fleet, f"pump-{number:03}", "gateway", status=status)

    console.run(fill)
    visitor = console.signed_in("viewer")

    def listed(**choice):
        return [int(n) for n in re.findall(r"pump-(\d+)", Page(visitor.get("/", **choice)).text)]

    assert listed() + listed(page=2) == [149, 148, *range(148)]
    assert listed(condition="blind") == [148]
    assert listed(find=" PUMP-14") == [149, 148, *range(140, 148)]


def test_an_incident_tells_its_story_without_its_agent_or_its_asset(console):
    console.run(watch_pump)
    now = wall_time()
    dropped = staged.incident("pump", now - MINUTE)
    scan = staged.incident("network", now - 100 * SECOND, kind="traffic", summary="a new host")
    console.run(staged.report, dropped, scan, staged.incident("fan", now - 2 * HOUR, lasted=1))
    console.run(lambda fleet: fleet.links.disconnect("gateway"))
    visitor, path = console.signed_in("operator"), f"/incidents/{dropped.id}"
    assert "is not answering" in Page(visitor.get(f"{path}/chart")).text
    console.perform(ops.RemoveAsset("pump"))
    text = Page(visitor.get(path)).text
    assert "amps 17.2 12.1 90%" in text
    assert "40 s before Traffic on network Medium a new host" in text
    assert "fan" not in text
    assert "40 s after Process on pump" in Page(visitor.get(f"/incidents/{scan.id}")).text
    in_order = Page(visitor.get("/timeline")).text.partition("In order")[2]
    assert re.search(r"fan .* Traffic network .* \+40 s Medium Process pump", in_order)


def test_a_trace_shows_the_fault_against_what_was_expected(console):
    console.run(watch_pump)
    trace = console.perform(ops.GetTrace("pump", to_datetime(history.START), LAST_ROW, ("amps",)))
    [amps] = trace.signals
    excess = np.array(amps.high, float) - np.array(amps.expected, float)
    assert np.nanmean(excess[310:350]) > 2
    assert np.nanmean(np.abs(excess[100:290])) < 0.5
    assert np.median(trace.score.high[100:290]) < 1 < min(trace.score.high[310:350])


def test_a_range_is_read_in_the_browsers_zone(console):
    console.run(watch_pump)
    visitor = console.signed_in("operator")
    visitor.headers["Cookie"] += "; wheeltap-zone=Europe%2FBerlin"
    page = visitor.get("/assets/pump", start="2026-01-02T09:01", end="2026-01-02T09:03")
    fields = dict(re.findall(r'name="(span\.\w+)" value="(.*?)"', page.text))
    assert fields["span.start"] == to_iso(history.START + MINUTE)
    visitor.submit("/do/accept-rows", fields | {"asset": "pump", "regime": "", "shadow": "true"})
    plan = console.fleet.jobs.records[1].plan
    assert plan.span == (history.START + MINUTE, history.START + 3 * MINUTE)
    assert (plan.regime, plan.shadow) == (None, True)


def test_versions_are_shadowed_promoted_and_rolled_back(console):
    console.run(watch_pump)
    console.run(staged.add_version, "pump", history.pump_model())
    visitor = console.signed_in("operator")

    def versions_after(label):
        press(visitor, "/assets/pump", label)
        asset = console.perform(ops.GetAsset("pump"))
        return asset.model, asset.shadow

    pressed = map(versions_after, ("Shadow", "Stop shadow", "Promote", "Roll back to version 1"))
    assert list(pressed) == [(1, 2), (1, None), (2, None), (1, None)]


def test_an_operator_forces_an_update_and_retires_an_agent_and_its_asset(console):
    console.run(watch_pump)
    console.run(staged.report, trouble := staged.incident("pump"))
    visitor = console.signed_in("operator")
    press(visitor, f"/incidents/{trouble.id}", "Accept as normal")
    assert console.fleet.jobs.records[1].plan.force
    press(visitor, "/", "Revoke")
    assert console.perform(ops.ListAgents())[0].status == "revoked"
    press(visitor, f"/incidents/{trouble.id}", "Close")
    assert console.perform(ops.GetIncident(trouble.id)).state == "closed"
    assert press(visitor, "/assets/pump", "Remove this asset") == "/"
    assert console.perform(ops.ListAssets()) == []


def test_shelving_and_acknowledging_clear_what_needs_attention(console):
    console.run(watch_pump)
    lasting = staged.incident("pump", summary="lasting")
    past = staged.incident("pump", wall_time() - HOUR, lasted=MINUTE, summary="overnight")
    console.run(staged.report, lasting, past)
    visitor = console.signed_in("operator")
    assert re.search("lasting.*overnight", Page(visitor.get("/")).text)
    visitor.submit("/do/shelve", {"incident": lasting.id, "duration": "1h"})
    visitor.submit("/do/acknowledge", {"incident": past.id})
    assert "No incident waits" in Page(visitor.get("/")).text


MOMENTS = st.datetimes().map(str) | st.timedeltas(timedelta(hours=-1), timedelta(hours=1)).map(
    lambda offset: (LAST_ROW + offset).isoformat()
)
NAMES = [
    "start",
    "end",
    "since",
    "until",
    "last",
    "page",
    "before",
    "signal",
    "kind",
    "limit",
    "condition",
]
VALUES = MOMENTS | st.text(max_size=5) | st.sampled_from(["0s", "999999999w", "-1", "9" * 30])


def test_no_parameter_breaks_a_page(console):
    console.run(watch_pump)
    visitor = console.signed_in("operator")

    @settings(suppress_health_check=list(HealthCheck), max_examples=40)
    @given(st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=2))
    def visit(parameters):
        for path in ("/", "/assets/pump", "/assets/pump/chart", "/incidents", "/timeline"):
            assert visitor.get(path, **parameters).status in (200, 400, 404)

    visit()


def test_recurrences_share_a_row_and_a_named_incident_links_to_its_earlier_case(console):
    console.run(watch_pump)
    first, *others = (
        staged.incident("pump", history.START + (300 + n) * SECOND, lasted=MINUTE)
        for n in range(60)
    )
    like = EarlierCase(source=MARKUP, start=first.start, end=first.end, incident=first.id)
    named = staged.incident("pump", class_=MARKUP, probability=0.93, earlier_case=like)
    console.run(staged.report, first, *others, named)
    visitor = console.signed_in("operator")
    listed = Page(visitor.get("/incidents")).text
    assert re.findall(r"(\d+) times since", listed) == ["2", "59"]
    assert "times since" not in Page(visitor.get("/incidents?each=true")).text
    page = Page(visitor.get(f"/incidents/{named.id}"))
    assert f"Class {MARKUP} (93%) Earlier case {MARKUP}" in page.text
    assert f"A recurring case: {MARKUP}" in page.text
    assert page.links.count(f"/incidents/{first.id}") == 2

    assert "fault_name" in visitor.get(f"/incidents/{first.id}").text
    fields = re.findall(r'name="(csrf)" value="(.*?)"', visitor.get("/incidents").text)[:1]
    visitor.post("/do/confirm-incident", [*fields, ("incident", first.id), ("fault_name", "leak")])
    text = Page(visitor.get(f"/incidents/{first.id}")).text
    assert "a confirmed fault: leak" in text
    assert "Job 1 (name)" in text
    assert "Fault 1 : leak" in Page(visitor.get("/assets/pump")).text

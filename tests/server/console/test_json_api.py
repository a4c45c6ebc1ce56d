import csv
import io
import json
import re

from tests.support import staged_fleet as staged
from wheeltap_proto.times import SECOND
from wheeltap_server.api import operations as ops
from wheeltap_server.fleet.handlers.dispatch import FOR_ALL


def test_an_asset_is_added_with_uploaded_history(console):
    api = console.with_token("operator")
    content = b"time,flow\n" * 100_000
    upload = api.request("POST", "/api/v1/upload?name=pump.csv", content).json()
    config = {"name": "pump", "topics": ["plant/pump"]}
    entry = {"config": config, "agent": "gateway", "history": {"uploads": [upload]}}
    [job] = api.call("apply-assets", assets=[entry]).json()
    assert (job["action"], job["actor"]) == ("train", "operator (API)")
    assert (console.folder / "uploads" / upload["id"]).read_bytes() == content
    assert api.get("/api/v1/get-asset", asset="pump").json()["agent"] == "gateway"


def test_each_refusal_has_its_status_and_a_reason(console):
    api = console.with_token("operator")
    answers = {
        "there is no asset": (404, api.call("get-asset", asset="pump")),
        "there is no operation": (404, api.call("explode")),
        "unknown field `colour`": (400, api.call("list-assets", colour="red")),
        "are wrong": (400, api.request("POST", "/api/v1/list-assets", b"\xff{")),
        "is not a time": (400, api.get("/api/v1/list-incidents", since="noon")),
        "POST it": (405, api.get("/api/v1/create-token", agent="gateway")),
        "no format": (404, api.get("/api/v1/incidents.xml")),
    }
    for reason, (status, answer) in answers.items():
        assert answer.status == status
        assert reason in answer.json()["error"]
    assert console.perform(ops.ListAgents()) == []


def test_the_description_covers_every_operation_and_type(console):
    answer = console.with_token("viewer").get("/api/v1/openapi.json")
    assert set(answer.json()["paths"]) == {f"/api/v1/{kind.name()}" for kind in FOR_ALL}
    named = set(re.findall(r"#/components/schemas/(\w+)", answer.text))
    assert "IncidentView" in named
    assert named <= set(answer.json()["components"]["schemas"])


def test_an_export_holds_every_match_once(console):
    incidents = [staged.incident(f"pump-{n % 3}", n // 3 * SECOND, lasted=1) for n in range(1800)]
    console.run(staged.report, *incidents)
    api = console.with_token("viewer")
    lines = api.get("/api/v1/incidents.jsonl").text.splitlines()
    assert sorted(json.loads(line)["id"] for line in lines) == sorted(each.id for each in incidents)
    table = console.signed_in("viewer").get("/incidents.csv", asset="pump-1").text
    assert [row["asset"] for row in csv.DictReader(io.StringIO(table))] == ["pump-1"] * 600


def test_exported_text_is_no_formula(console):
    console.run(staged.report, staged.incident("=1+1", summary='@a;=b,"c"\n-d', regime="+e"))
    text = console.with_token("viewer").get("/api/v1/incidents.csv").text
    [row] = csv.DictReader(io.StringIO(text))
    assert (row["asset"], row["summary"], row["regime"]) == ("'=1+1", '\'@a;=b,"c"\n-d', "'+e")
    assert row["peak_score"] == "4.2"

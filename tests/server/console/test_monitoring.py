"""The server's metrics, and the files in deploy/ that read them."""

import json
import re
from pathlib import Path

from tests.support import staged_fleet as staged
from tests.support.console import Visitor
from tests.support.metrics import checked_samples, promtool

DEPLOY = Path(__file__).parents[3] / "deploy"
AWKWARD = 'pump "3" \\ é'


def scrape(console):
    def fill(fleet):
        for agent, asset in {"gateway": AWKWARD, "roof": "fan"}.items():
            staged.connect_agent(fleet, agent)
            staged.add_asset(fleet, asset, agent, received=7)
        fleet.links.disconnect("roof")

    console.run(fill)
    return checked_samples(console.with_token("viewer").get("/metrics").text)


def dashboard_queries():
    dashboard = json.loads((DEPLOY / "grafana/wheeltap.json").read_text())
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


def test_an_absent_agents_last_score_is_not_passed_off_as_current(console):
    samples = scrape(console)
    assert samples["wheeltap_asset_score"] == {(AWKWARD, "gateway"): 0.3}
    assert samples["wheeltap_asset_received_total"] == {(AWKWARD, "gateway"): 7}
    assert samples["wheeltap_agent_up"] == {("gateway",): 1, ("roof",): 0}
    assert ("fan", "roof", "blind") in samples["wheeltap_asset_condition"]


def test_the_dashboard_the_rules_and_the_docs_name_only_metrics_that_exist(console):
    existing = set(scrape(console))
    rules = (DEPLOY / "prometheus/rules.yml").read_text()
    for text in ((DEPLOY / "grafana/wheeltap.json").read_text(), rules):
        assert set() < set(re.findall(r"wheeltap_\w+", text)) <= existing
    documented = re.findall(
        r"`(wheeltap_\w+)`", (DEPLOY / "../docs/guides/monitoring.md").read_text()
    )
    assert set(documented) == existing


def test_promtool_accepts_the_configuration_and_the_dashboards_queries(tmp_path):
    promtool("check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yml")
    promtool("check", "rules", DEPLOY / "prometheus/rules.yml")
    queries = [query.replace("$__rate_interval", "1m") for query in dashboard_queries()]
    rules = [{"record": f"query_{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "queries.yml").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "queries.yml")


def test_blindness_alerts_once_and_not_in_maintenance(tmp_path):
    series = {
        'up{job="wheeltap"}': 1,
        'wheeltap_agent_up{agent="roof"}': 0,
        'wheeltap_agent_up{agent="hall"}': 1,
        'wheeltap_asset_condition{asset="fan", agent="roof", condition="blind"}': 1,
        'wheeltap_asset_condition{asset="pump", agent="hall", condition="blind"}': 1,
        'wheeltap_asset_condition{asset="mixer", agent="hall", condition="blind"}': 1,
        'wheeltap_asset_in_maintenance{asset="mixer", agent="hall"}': 1,
    }
    firing = '{alertname="WheeltapAgentDown"}', '{alertname="WheeltapAssetBlind", asset="pump"}'
    check = {
        "expr": 'sum by (alertname, asset) (ALERTS{alertstate="firing"})',
        "eval_time": "10m",
        "exp_samples": [{"labels": labels, "value": 1} for labels in firing],
    }
    inputs = [{"series": name, "values": f"{value}+0x10"} for name, value in series.items()]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}
    suite = {"rule_files": [str(DEPLOY / "prometheus/rules.yml")], "tests": [case]}
    (tmp_path / "suite.yml").write_text(json.dumps(suite))
    promtool("test", "rules", tmp_path / "suite.yml")


def test_a_server_without_ray_is_alive_but_not_ready(console):
    assert [Visitor(console.url).get(path).status for path in ("/healthz", "/readyz")] == [200, 503]


def test_a_full_disk_shows_in_readiness_the_metrics_and_every_page(console):
    browser = console.signed_in("viewer")
    console.fleet.store._failure = "the disk is full"
    console.fleet.store._failed_at = float("inf")  # it goes on failing
    assert "cannot write" in Visitor(console.url).get("/readyz").text
    assert scrape(console)["wheeltap_server_can_write"] == {(): 0}
    assert "the disk is full" in browser.get("/jobs").text

from msgspec.structs import replace

from wheeltap_edge.monitoring.endpoint import Monitor
from wheeltap_proto.health import AgentHealth

HEALTHY = AgentHealth(release="1", pipeline=1)


def test_an_agent_that_stops_reporting_is_no_longer_alive():
    reports, clock = [HEALTHY], [0]
    monitor = Monitor("gateway", lambda: reports[-1], lambda: clock[-1])
    clock.append(600)
    reports.append(replace(HEALTHY))
    assert monitor.answer("/healthz")[0] == 200
    clock.append(660)
    assert {monitor.answer(path)[0] for path in ("/healthz", "/readyz", "/metrics")} == {503}


def test_an_agent_with_a_problem_is_alive_but_not_ready():
    health = replace(HEALTHY, problems=("no broker",))
    monitor = Monitor("gateway", lambda: health)
    assert monitor.answer("/healthz") == (200, b"ok\n")
    assert monitor.answer("/readyz") == (503, b"no broker\n")

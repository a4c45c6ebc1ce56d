"""What an analyst would want told of a network, from its baseline alone."""

import random
from functools import cache
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.site import (
    CLOCK,
    END,
    EVENT,
    HMI,
    HOUR,
    LAPTOP,
    LATER,
    NEW,
    OTHER_PLC,
    OUTSIDE,
    PLC,
    every,
    flow,
    incidents_of,
    logged,
    model_of,
    request,
    usual,
)
from tests.support.traffic import START
from wheeltap_edge.families.records.grouping import MAX_OPEN
from wheeltap_edge.families.records.spec import RecordSpec
from wheeltap_edge.families.registry import open_detector
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.traffic import AllowRule, Involved


@cache
def plant():
    return model_of(usual(START, START + 6 * HOUR + 1))


def browsing(start, end, seed):
    chance = random.Random(seed)
    return [
        flow(t, LAPTOP, f"198.18.{seed}.{chance.randrange(250)}", 443)
        for t in every(60, start, end)
    ]


@cache
def office():
    return model_of(usual(START, START + HOUR) + browsing(START, START + HOUR, 0))


def probes(period, source=lambda _: NEW, target=lambda n: f"192.0.2.{100 + n}"):
    times = every(period)[:100]
    return [flow(t, source(n), target(n), 1000 + n, received=0) for n, t in enumerate(times)]


ADDED = {
    "a new host": ([flow(t, NEW, PLC) for t in every(20)], "new host", "medium", NEW),
    "an outsider": ([flow(EVENT, OUTSIDE, PLC)], "new host", "high", OUTSIDE),
    "a new pair": ([flow(EVENT, LAPTOP, PLC)], "new conversation", "medium", LAPTOP),
    "a new service": ([flow(EVENT, HMI, PLC, 23)], "new conversation", "medium", "tcp/23"),
    "a new host's broadcast": (
        [flow(EVENT, NEW, "192.0.2.255", 137, proto="udp", received=0)],
        "new host",
        "medium",
        NEW,
    ),
    "a known host's": (
        [flow(EVENT, HMI, "192.0.2.255", 137, proto="udp", received=0)],
        "new conversation",
        "low",
        HMI,
    ),
    "a far address that ends in 255": (
        [flow(EVENT, HMI, "203.0.113.255", 53, proto="udp")],
        "new host",
        "medium",
        HMI,
    ),
    "a quick scan": (probes(0.1), "scan", "medium", NEW),
    "a slow scan": (probes(1000), "scan", "medium", NEW),
    "many on one target": (
        probes(25, lambda n: f"198.51.100.{n}", lambda _: PLC),
        "scan",
        "medium",
        PLC,
    ),
    "a beacon amid polls": (
        [flow(t, HMI, OUTSIDE, 443) for t in every(1800)],
        "beacon",
        "medium",
        "every 30m",
    ),
    "an upload": ([flow(EVENT, HMI, OUTSIDE, 22, sent=2e9)], "large transfer", "medium", "2 GB"),
    "too much, where known": (
        [flow(EVENT, HMI, PLC, received=5e6)],
        "large transfer",
        "medium",
        "5 MB",
    ),
    "too often, where known": (
        [flow(t, HMI, PLC) for t in every(0.1, end=EVENT + 30)],
        "flood",
        "medium",
        HMI,
    ),
    "too many requests": ([request(t) for t in every(0.1, end=EVENT + 30)], "flood", "medium", HMI),
    "a flow logged late": (
        [flow(EVENT, OUTSIDE, HMI, 4444, duration=2 * HOUR)],
        "new host",
        "medium",
        OUTSIDE,
    ),
    "a download, by its flow": (
        [flow(EVENT, LAPTOP, PLC, 102, sent=2e6)],
        "program transfer",
        "high",
        PLC,
    ),
    "a first write": (
        [request(EVENT, func="WRITE_SINGLE_REGISTER")],
        "write",
        "high",
        "WRITE_SINGLE_REGISTER",
    ),
    "a write elsewhere": (
        [request(EVENT, func="WRITE_SINGLE_COIL", address=7, quantity=1)],
        "write",
        "high",
        "address 7",
    ),
    "a write to another unit": (
        [request(EVENT, func="WRITE_SINGLE_COIL", unit=2, quantity=1)],
        "write",
        "high",
        "unit 2",
    ),
    "a stranger's write": ([request(EVENT, NEW, func="WRITE_SINGLE_COIL")], "write", "high", NEW),
    "a stop": (
        [request(EVENT, func="DIAGNOSTICS", request_subfunction_code="Force Listen Only Mode")],
        "stop",
        "high",
        OTHER_PLC,
    ),
    "firmware": ([request(EVENT, func="FIRMWARE_REPLACEMENT")], "program transfer", "high", HMI),
    "a read beyond": ([request(EVENT, quantity=11)], "new request", "medium", "address 0 to 10"),
    "a scan of units": (
        [request(EVENT + unit, unit=unit) for unit in range(2, 60)],
        "scan",
        "medium",
        HMI,
    ),
}


@pytest.mark.parametrize("name", ADDED)
def test_each_event_is_one_incident_that_names_it(name):
    lines, class_, severity, words = ADDED[name]
    end = max(line["ts"] + line.get("duration", 0) for line in lines) + 60
    [incident] = incidents_of(plant(), usual(end=end) + lines)
    assert (incident.class_, incident.severity) == (class_, severity)
    assert words in incident.summary
    assert 0 <= incident.start.timestamp() - EVENT < 15
    assert incident.revision < 15


def test_the_usual_traffic_raises_nothing_though_its_log_has_holes_or_lacks_addresses():
    lines = [line for line in usual() if not EVENT < line["ts"] < EVENT + 400]
    for line in lines:
        line.pop("address", None)
        line.pop("unit", None)
    stray = flow(EVENT, PLC, HMI, 50000, conn_state="OTH") | {"id.orig_p": 502}
    assert incidents_of(plant(), [*lines, stray]) == []


@pytest.mark.parametrize(
    ("instead", "summary"),
    [
        (lambda line: [] if line["id.orig_h"] == HMI else [line], f"{HMI} stopped talking to"),
        (lambda line: [] if line["id.resp_h"] == OTHER_PLC else [line], f"talking to {OTHER_PLC}"),
        (
            lambda line: [line | {"resp_pkts": 0} if line["id.resp_h"] == PLC else line],
            f"{PLC} stopped answering {HMI}",
        ),
    ],
)
def test_a_silent_end_is_named_until_it_is_back(instead, summary):
    outage = [each for line in usual(EVENT, EVENT + 900) for each in instead(line)]
    lines = usual(end=EVENT) + outage + usual(EVENT + 900, EVENT + 1000)
    [incident] = incidents_of(plant(), lines)
    assert (incident.class_, incident.severity, incident.state) == (
        "device down",
        "medium",
        "closed",
    )
    assert summary in incident.summary
    assert incident.start.timestamp() == pytest.approx(EVENT, abs=20)
    assert incident.end.timestamp() == pytest.approx(EVENT + 900, abs=30)
    assert incidents_of(plant(), lines, allow=(AllowRule(class_="device down"),)) == []


def test_a_short_baseline_does_not_take_its_hosts_chatter_for_news():
    chatter = [
        flow(EVENT, host, "192.0.2.255", 138, proto="udp", received=0) for host in (HMI, NEW)
    ]
    [incident] = incidents_of(office(), usual(end=EVENT) + chatter)
    assert (incident.severity, incident.traffic.source) == ("low", NEW)


def test_peers_on_one_udp_port_may_be_logged_either_way_round():
    def cyclic(time, *ends):
        return flow(time, *ends, 2222, proto="udp") | {"id.orig_p": 2222}

    model = model_of([cyclic(START, PLC, OTHER_PLC)])
    assert incidents_of(model, [cyclic(EVENT, OTHER_PLC, PLC)]) == []
    assert len(incidents_of(model, [cyclic(EVENT, OTHER_PLC, HMI)])) == 1


def test_polls_are_regular_though_the_clock_of_a_sparse_log_lags():
    phases = {PLC: (20, 0), OTHER_PLC: (20, 3), CLOCK: (30, 5), LAPTOP: (90, 12)}
    lines = [
        flow(t + phase, HMI, host)
        for host, (period, phase) in phases.items()
        for t in every(period)
    ]
    known = RecordSpec.of(model_of(lines).manifest).baseline.conversations
    periods = {each.destination: each.pulse and each.pulse.period // 10**6 for each in known}
    assert periods == {host: period for host, (period, _) in phases.items()}


def test_a_persons_traffic_is_not_taken_for_regular():
    chance = random.Random(0)
    person = [flow(START + chance.uniform(0, HOUR), LAPTOP, HMI, 443) for _ in range(100)]
    model = model_of(usual(START, START + HOUR) + person)
    assert incidents_of(model, [*usual(), flow(LATER, LAPTOP, HMI, 443)]) == []


def test_where_new_conversations_are_routine_they_are_low_but_not_into_the_plant():
    day = usual(end=EVENT + 600) + browsing(LATER, EVENT + 600, 1)
    download = flow(EVENT, LAPTOP, OUTSIDE, 443, received=1e9)
    assert [i.severity for i in incidents_of(office(), [*day, download])] == ["low"]
    for line in (
        flow(EVENT, LAPTOP, PLC),
        flow(EVENT, LAPTOP, OUTSIDE, 443, sent=1e9),
        flow(EVENT, HMI, OUTSIDE, 443),
    ):
        assert [i.severity for i in incidents_of(office(), [*day, line])] == ["low", "medium"]


def test_a_pair_that_keeps_taking_new_ports_may_take_more():
    sessions = [flow(START + n, LAPTOP, HMI, 50000 + n) for n in range(10)]
    model, day = model_of(usual(START, START + 600) + sessions), usual(end=EVENT + 60)
    assert incidents_of(model, [*day, flow(EVENT, LAPTOP, HMI, 61000)]) == []
    assert len(incidents_of(model, [*day, flow(EVENT, LAPTOP, HMI, 445)])) == 1


def test_an_insider_is_named_amid_the_noise_on_its_target():
    noise = probes(5, lambda n: f"198.51.100.{n}", lambda _: PLC)
    lines = [*usual(end=EVENT + 600), *noise, flow(EVENT + 300, LAPTOP, PLC)]
    many, insider = incidents_of(plant(), lines)
    assert (many.traffic.source, many.traffic.destination, many.traffic.has_more) == (
        None,
        PLC,
        True,
    )
    assert insider.traffic.conversations == (Involved(LAPTOP, PLC, "tcp", 502),)
    assert (many.traffic.technique, insider.traffic.technique) == ("T0846", "T0848")


def test_a_lasting_incident_does_not_swallow_its_sources_next_deed():
    lines = usual() + [flow(t, NEW, CLOCK, 123) for t in every(64)] + [flow(END - 60, NEW, PLC)]
    assert [i.traffic.destination for i in incidents_of(plant(), lines)] == [CLOCK, PLC]


@settings(max_examples=8)
@given(st.lists(st.integers(0, 900), max_size=6))
def test_neither_batches_nor_restarts_change_anything(cuts):
    quiet = [
        line for line in usual(end=EVENT + 900) if line["ts"] < EVENT or line["id.resp_h"] != PLC
    ]
    added = [
        line for lines, *_ in ADDED.values() for line in lines[:60] if line["ts"] < EVENT + 900
    ]
    records, reports = logged(quiet + added), []
    detector = open_detector(plant(), AssetConfig(name="net"))
    whole = detector.feed(records).incidents
    snapshot = open_detector(plant(), AssetConfig(name="net")).snapshot()
    for start, stop in pairwise([0, *sorted(cuts), len(records)]):
        detector.restore(snapshot)
        reports += detector.feed(records.take(slice(start, stop))).incidents
        snapshot = detector.snapshot()
    assert reports == whole


@pytest.mark.parametrize("targets", [1, 5000])
def test_spoofed_sources_give_few_and_small_incidents_in_flat_memory(targets):
    detector, sizes, reports = open_detector(plant(), AssetConfig(name="net")), [], {}
    for batch in range(3):
        hosts = [
            (f"2001:db8:{batch}::{n:04x}", f"2001:db8:f::{n % targets:04x}") for n in range(5000)
        ]
        detection = detector.feed(logged([flow(EVENT + batch, *pair) for pair in hosts]))
        reports |= {report.id: report for report in detection.incidents}
        sizes.append(len(detector.snapshot()))
    assert len(reports) <= (4 if targets == 1 else MAX_OPEN + 1)
    assert max(len(msgspec.json.encode(report)) for report in reports.values()) < 8000
    assert sizes[-1] < 1.1 * sizes[0]

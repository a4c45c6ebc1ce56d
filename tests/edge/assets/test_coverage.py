"""An asset that scores nothing says so, whatever the cause, and one that can score does."""

import random
from contextlib import closing

import pytest

from tests.support import mishaps
from tests.support.gateway import Gateway
from tests.support.mishaps import SIGNALS, START
from tests.support.payloads import message
from tests.support.traffic import as_lines, first, unlabelled_model
from wheeltap_edge.formats.decoder import Decoded
from wheeltap_edge.sources.source import Batch
from wheeltap_proto.times import SECOND, to_micros
from wheeltap_server.demo.flows import Network

LATENCY = 3000
KEEP_ALIVE = {"MessageType": "ua-data", "Messages": [{"MessageType": "ua-keepalive"}]}
VALUES = mishaps.measured(8000, seed=1).values.tolist()


def row(second, fault=0, dated=None, rename=""):
    flow, *rest = VALUES[second]
    time = START + (second if dated is None else dated) * SECOND
    names = [rename + name for name in SIGNALS]
    return dict(zip(names, [flow + fault, *rest], strict=True), time=time)


def live(gateway, seconds, **changes):
    for second in seconds:
        gateway.wait(max(0, START + second * SECOND + LATENCY - gateway.now) / SECOND)
        gateway.send(row(second, **changes))


def state(gateway):
    [described] = gateway.describe()
    return described


def spans(incidents):
    def second(moment):
        return moment and (to_micros(moment) - START) // SECOND

    return [(second(incident.start), second(incident.end)) for incident in incidents]


@pytest.fixture
def gateway(tmp_path):
    gateway = Gateway(tmp_path, START + LATENCY)
    with closing(gateway.state):
        gateway.assign([gateway.assigned(mishaps.model())])
        live(gateway, range(20))
        yield gateway


@pytest.mark.parametrize(
    ("payload", "told"),
    [
        (lambda second: None, "no reading has come for over 30s: check the sender"),
        (lambda second: row(second, rename="P7_"), "--rename"),
        (lambda second: row(19), "late or repeated"),
        (lambda second: b"\x00\x01", "not JSON"),
        (lambda second: row(second) | {"time": "the day after"}, "set payload.time_format"),
        (lambda second: row(second) | dict.fromkeys(SIGNALS), "bad quality: 'flow'"),
    ],
)
def test_an_asset_that_scores_nothing_is_silent_and_says_why(gateway, payload, told):
    for second in range(20, 60):
        gateway.wait(1)
        if payload(second):
            gateway.send(payload(second))
    assert (state(gateway).status, state(gateway).score) == ("silent", None)
    [incident] = gateway.incidents()
    assert (told in incident.summary, incident.state) == (True, "open")
    live(gateway, range(60, 80))
    assert state(gateway).status == "normal"
    assert {(each.kind, each.state) for each in gateway.incidents()} == {("data", "closed")}


def test_an_asset_that_never_got_anything_is_silent(gateway):
    gateway.assign([gateway.assigned(mishaps.model(), "plant/fan", "fan")])
    gateway.wait(31)
    assert state(gateway).status == "silent"
    assert [(each.asset, each.state) for each in gateway.incidents()] == [("fan", "open")]


def test_that_nothing_has_arrived_is_said_once_before_a_silence_and_once_in_it(gateway):
    gateway.assign([gateway.assigned(mishaps.model(), "plant/fan", "fan")])
    for seconds, start in ((25, "nothing has arrived"), (10, "no reading has come")):
        gateway.wait(seconds)
        [problem] = state(gateway).problems
        assert problem.startswith(start)
        assert problem.endswith("check the name plant/fan, and that this user may read it")


def test_a_silence_is_one_incident_through_a_restart(gateway):
    gateway.wait(40)
    gateway.restart()
    gateway.assign([gateway.assigned(mishaps.model())])
    assert state(gateway).status == "silent"
    live(gateway, [100])
    assert spans(gateway.incidents()) == [(19, 100)]


def test_the_pace_of_uploads_is_learned_and_a_missed_upload_is_still_told(gateway):
    for start in range(20, 2000, 200):
        gateway.wait(200)
        gateway.send(*map(row, range(start, start + 200)))
    assert len(gateway.incidents()) == 1
    gateway.wait(450)
    assert state(gateway).status == "silent"


def test_an_outage_does_not_teach_a_slower_pace(gateway):
    gateway.wait(600)
    gateway.send(*map(row, range(20, 620)))
    live(gateway, range(620, 700))
    gateway.wait(31)
    assert state(gateway).status == "silent"


def test_a_link_that_keeps_dropping_is_soon_held_in_one_incident(gateway):
    for start in range(60, 4000, 200):
        live(gateway, range(start, start + 150))
    assert len(gateway.incidents()) <= 4
    assert state(gateway).status == "degraded"


def test_a_slowed_device_is_scored_and_told_of_once(gateway):
    live(gateway, range(80, 3000, 60))
    assert [each.state for each in gateway.incidents()].count("open") == 1
    assert len(gateway.incidents("data")) == len(gateway.incidents()) <= 3
    live(gateway, range(3020, 3200, 60), fault=20)
    assert state(gateway).status == "anomaly"


def test_where_only_changes_are_sent_silence_goes_by_the_usual_pace(gateway):
    gateway.assign([gateway.assigned(mishaps.model(), hold=True)])
    live(gateway, range(300, 3000, 300))
    assert len(gateway.incidents()) == 2
    gateway.wait(700)
    assert state(gateway).status == "silent"


def test_keep_alives_hold_off_silence_only_while_the_readings_can_be_used(gateway, monkeypatch):
    def keep_alive(times):
        with monkeypatch.context() as patched:
            decoder = gateway.assets.pipelines["pump"]._decoder
            patched.setattr(decoder, "decode", lambda _: Decoded(keep_alives=1))
            for _ in range(times):
                gateway.wait(10)
                gateway.send(b"alive")

    gateway.assign([gateway.assigned(mishaps.model(), hold=True)])
    live(gateway, [20])
    keep_alive(30)
    assert (state(gateway).status, gateway.incidents()) == ("normal", [])
    gateway.send(row(320, rename="P7_"))
    keep_alive(4)
    assert state(gateway).status == "silent"


def test_a_silence_that_a_keep_alive_ends_is_closed_once_through_a_kill(gateway):
    assignment = [gateway.assigned(mishaps.model(), hold=True)]
    gateway.assign(assignment)
    live(gateway, [20])
    gateway.wait(40)
    for _ in range(2):  # at QoS 0, which by itself stores nothing
        gateway.assets.pipelines["pump"].take(Batch("pump", [message(KEEP_ALIVE)]), gateway.now)
        gateway.state.database.commit()
        gateway.restart()
        gateway.assign(assignment)
    assert [report.state for report in gateway.reports] == ["open", "closed"]


def test_the_pace_of_keep_alives_is_remembered_through_a_busy_spell(gateway):
    gateway.assign([gateway.assigned(mishaps.model(), hold=True)])
    for start in (20, 300):
        live(gateway, range(start, start + 100))
        for _ in range(3):
            gateway.wait(60)
            gateway.send(KEEP_ALIVE)
    assert all(start < 300 for start, _ in spans(gateway.incidents()))


@pytest.mark.parametrize(("since", "name", "is_told"), [(40, "PV7", True), (20, "flow_sp", False)])
def test_where_values_hold_only_a_new_name_shows_that_a_tag_is_gone(tmp_path, since, name, is_told):
    gateway = Gateway(tmp_path, START + LATENCY)
    with closing(gateway.state):
        gateway.assign([gateway.assigned(mishaps.model(), hold=True)])
        live(gateway, range(19, since))
        for second in range(since, since + 20):
            gateway.wait(1)
            gateway.send({name if key == "flow" else key: v for key, v in row(second).items()})
        told = [each.summary for each in gateway.incidents("data")]
        assert told == ["missing: 'flow'"] * is_told
        assert ("--rename" in str(state(gateway).problems)) == is_told


def test_where_values_hold_one_change_opens_an_incident(gateway):
    gateway.assign([gateway.assigned(mishaps.model(), hold=True)])
    gateway.wait(1)
    gateway.send({"flow": VALUES[19][0] + 20, "time": START + 20 * SECOND})
    gateway.wait(9)
    assert spans(gateway.incidents()) == [(20, None)]


def change(gateway, by, then_wait):
    gateway.send({"flow": VALUES[19][0] + by, "time": gateway.now - LATENCY})
    gateway.wait(then_wait)


def test_where_values_hold_one_change_closes_an_incident_however_long_its_off_delay(gateway):
    gateway.assign([gateway.assigned(mishaps.model(), hold=True)])
    gateway.wait(1)
    for returns in range(6):
        change(gateway, by=20, then_wait=20)
        change(gateway, by=0, then_wait=10 + (4 << returns))
    assert [each.state for each in gateway.incidents("process")] == ["closed"] * 6


def test_where_values_hold_lone_changes_are_no_silence(gateway):
    gateway.assign([gateway.assigned(mishaps.model(), hold=True)])
    gateway.wait(1)
    for number in range(4):
        change(gateway, by=number / 100, then_wait=15)
    assert gateway.incidents("data") == []


@pytest.mark.parametrize(("speed", "batch"), [(20, 1), (3000, 40), (1, 40)])
def test_a_first_tag_whose_clock_stands_stays_in_its_rows_in_a_burst(tmp_path, speed, batch):
    gateway = Gateway(tmp_path, START)
    with closing(gateway.state):
        device = mishaps.Device(
            gateway, random.Random(1), by_tag=True, dated=True, hold=False, speed=speed
        )
        device.restart_agent()
        device.run(30)
        device.batch = batch
        for second in range(1, 81):
            device.tag_offsets["flow"] = -second * SECOND
            device.run(1)
        assert (state(gateway).scored, gateway.incidents("process")) == (110, [])


def test_a_slowed_backlog_is_one_hole(gateway):
    gateway.now = gateway._ticked = START + 3000 * SECOND
    gateway.send(*map(row, range(80, 3000, 60)))
    assert [each.summary[:9] for each in gateway.incidents()] == ["there are", "sent too "]


def test_a_hole_in_a_backlog_is_told_with_its_span(gateway):
    gateway.now = gateway._ticked = START + 3000 * SECOND + LATENCY  # the agent was down
    gateway.send(*map(row, [*range(20, 1000), 2999, 3000]))
    assert spans(gateway.incidents()) == [(999, 2999)]


def test_after_a_lost_session_even_a_short_hole_is_told(gateway):
    gateway.wait(15)
    gateway.send(row(34), loss="the session was lost")
    [hole] = gateway.incidents()
    assert (spans([hole]), hole.summary.endswith("the session was lost")) == ([(19, 34)], True)


def test_flows_that_stop_are_a_silence(gateway):
    gateway.assign([gateway.assigned(unlabelled_model(), "plant/net", "net")])
    flows = first(200, Network(seed=1).normal(gateway.now / SECOND))
    gateway.send(as_lines(flows[:100]), topic="plant/net")
    gateway.wait(601)
    assert state(gateway).status == "silent"
    gateway.send(as_lines(flows[100:]), topic="plant/net")
    assert [(each.kind, each.state) for each in gateway.incidents()] == [("data", "closed")]


@pytest.mark.parametrize(("step", "told"), [(-3600, "went back"), (86_400, "went ahead")])
def test_a_step_in_the_times_of_flows_is_told_as_one(gateway, step, told):
    gateway.assign([gateway.assigned(unlabelled_model(), "plant/net", "net")])
    for start in (0, step):
        flows = first(200, Network(seed=1).normal(gateway.now / SECOND + start))
        gateway.send(as_lines(flows), topic="plant/net")
        gateway.wait(30)
    assert [told in each.summary for each in gateway.incidents("data")] == [True]


def test_flows_whose_clock_stands_are_no_flood(gateway):
    gateway.assign([gateway.assigned(unlabelled_model(), "plant/net", "net")])
    stopped = gateway.now / SECOND
    flows = first(3000, Network(seed=1).normal(stopped))
    for start in range(0, 3000, 50):
        gateway.wait(flows[start + 49]["ts"] - gateway.now / SECOND)
        frozen = [flow | {"ts": stopped} for flow in flows[start : start + 50]]
        gateway.send(as_lines(frozen), topic="plant/net")
    assert ["has stopped" in each.summary for each in gateway.incidents()] == [True]


def test_undated_tags_in_a_burst_lose_no_row_where_batches_cut_them(gateway):
    gateway.assign([gateway.assigned(mishaps.model(), "plant/fan/#", "fan")])
    cells = [cell for values in VALUES[:30] for cell in zip(SIGNALS, values, strict=True)]
    for start in range(0, len(cells), 7):
        gateway.wait(0.01)
        sent = cells[start : start + 7]
        gateway.take(*(message(v, f"plant/fan/{name}", gateway.now) for name, v in sent))
    assert state(gateway).scored == 30


def test_a_wrong_clock_is_told_once_and_a_fault_across_it_is_one_incident(gateway):
    for second in range(20, 200):
        gateway.wait(1)
        gateway.send(row(second, fault=20, dated=second - 3600 * (second // 30 % 2)))
    [fault], [clock] = gateway.incidents("process"), gateway.incidents("data")
    assert (fault.state, state(gateway).scored) == ("open", 200)
    assert clock.summary.startswith("the sender's clock is 1h behind")


@pytest.mark.parametrize("chunk", [1, 7, 100])
def test_backfill_is_scored_on_its_own_past_and_leaves_the_live_incident_alone(gateway, chunk):
    backlog = [row(second, fault=20 * (100 <= second < 130)) for second in range(20, 320)]
    live(gateway, range(320, 330))
    for number, second in enumerate(range(330, 700)):
        live(gateway, [second], fault=20)
        if part := backlog[number * chunk :][:chunk]:
            gateway.send(*part)
    found = sorted(spans(gateway.incidents("process")))
    assert [(start, end is None) for start, end in found] == [(101, False), (331, True)]
    assert state(gateway).scored == 700


def test_a_standing_incident_hides_no_other_fault_in_backfill(gateway):
    backlog = [row(second, fault=20) for second in range(60, 360)]
    for each in backlog[150:180]:
        each["heat"] += 20
    live(gateway, [*range(20, 60), *range(360, 370)], fault=20)
    gateway.send(*backlog)
    live(gateway, range(370, 380), fault=20)
    found = gateway.incidents("process")
    assert [[each.name for each in i.signals] for i in found] == [["flow"], ["heat"]]
    assert [start for start, _ in spans(found)] == [21, 211]


def test_two_faults_in_backfill_that_comes_newest_first_stay_two(gateway):
    backlog = [row(second, fault=20 * (200 <= second < 220)) for second in range(20, 320)]
    for each in backlog[120:140]:
        each["heat"] += 20
    live(gateway, range(320, 330))
    for number in range(10):
        gateway.send(*backlog[270 - 30 * number :][:30])
        live(gateway, [330 + number])
    found = gateway.incidents("process")
    starts = {i.signals[0].name: start for i, (start, _) in zip(found, spans(found), strict=True)}
    assert starts == {"flow": 201, "heat": 141}


def test_a_fault_in_backfill_that_comes_newest_first_is_one_incident(gateway):
    backlog = [row(second, fault=20 * (100 <= second < 200)) for second in range(20, 320)]
    live(gateway, range(320, 330))
    for number in range(10):
        gateway.send(*backlog[270 - 30 * number :][:30])
        live(gateway, [330 + number])
    assert spans(gateway.incidents("process")) == [(101, 199)]


@pytest.mark.parametrize(
    "seed", [*range(45), 181, 254, 274, 585, 658, 824]
)  # the last are hard ones
def test_a_fault_is_reported_after_any_mixture_of_mishaps(seed):
    assert mishaps.draw(seed) is None

"""How the networks' scores add up, on a known conversation and where there is no baseline."""

import numpy as np
import pytest

from wheeltap_edge.families.records.baseline import Baseline, Conversation
from wheeltap_edge.families.records.evidence import MAX_SCOPES
from wheeltap_edge.families.records.rows import Row
from wheeltap_edge.families.records.spec import RecordDetection
from wheeltap_edge.families.records.watch import Watch
from wheeltap_proto.times import MINUTE, SECOND


def known(*targets):
    talks = (
        Conversation(
            source="a",
            destination=target,
            protocol="tcp",
            port=80,
            first_seen=0,
            last_seen=0,
            flows=1000,
            most_flows=1000,
        )
        for target in targets
    )
    return Watch(Baseline(conversations=tuple(talks)), RecordDetection())


def judged(watch, flows, every=SECOND, duration=0):
    """Flows are (source, target, score), and perhaps a class. Gives each finding with its row."""
    rows = (
        Row(
            n,
            n * every,
            n * every,
            (source, target, "tcp", 80),
            0,
            "",
            "",
            duration,
            0,
            0,
            score=score,
            named="".join(named),
        )
        for n, (source, target, score, *named) in enumerate(flows)
    )
    return [(row.index, finding) for row in rows if (finding := watch.judge(row))]


@pytest.mark.parametrize("watch", [known("b"), Watch(None, RecordDetection())])
def test_a_whole_budget_of_stray_flags_is_no_finding(watch):
    chance = np.random.default_rng(0)
    scores = (chance.random(100_000) < 0.02) * (1 + chance.exponential(size=100_000))
    assert judged(watch, [("a", "b", score) for score in scores.tolist()]) == []


def test_one_flow_is_enough_if_it_is_extreme_or_plainly_a_known_attack():
    assert judged(known("b"), [("a", "b", 25)], duration=5000) == []
    assert judged(known("b"), [("a", "b", 100)]) == []
    assert len(judged(known("b"), [("a", "b", 100)], duration=5000)) == 1
    assert len(judged(known("b"), [("a", "b", 25, "exploit")])) == 1


def test_a_hosts_normal_traffic_does_not_hide_a_slow_odd_conversation():
    half_hour = [("a", "odd", 9)] + [("a", "busy", 0.5)] * 179
    [(row, first), *later] = judged(known("busy", "odd"), half_hour * 20, every=MINUTE // 6)
    assert (first.since, first.earlier) == (0, row // 180)
    assert [finding.earlier for _, finding in later] == [0] * (19 - row // 180)


def test_many_sources_add_up_against_their_target_in_bounded_memory():
    watch = Watch(None, RecordDetection())
    findings = judged(watch, [(f"h{n}", "b", 9) for n in range(2 * MAX_SCOPES)], every=1)
    assert {finding.subject for _, finding in findings} == {"b"}
    assert len(watch.evidence.scopes) <= MAX_SCOPES

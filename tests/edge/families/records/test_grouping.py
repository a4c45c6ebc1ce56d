import msgspec
import numpy as np

from wheeltap_edge.families.records.grouping import MANY, MAX_OPEN, Grouping
from wheeltap_proto.times import MINUTE, SECOND


def feed(grouping, flows, start=0, every=SECOND // 10):
    """Flows are (source, class, score). Returns the groups that were open, and those closed."""
    clock = range(start, start + len(flows) * every, every)
    events = list(grouping.feed(clock, *zip(*flows, strict=True)))
    opened = {id(group): group for group, row in events if row is not None}
    return list(opened.values()), [group for group, row in events if row is None]


def strays(count, sources=5):
    chance = np.random.default_rng(0)
    scores = (chance.random(count) < 0.02) * (1 + chance.exponential(size=count))
    hosts = chance.integers(sources, size=count)
    return [(f"h{host}", "unknown", score) for host, score in zip(hosts, scores, strict=True)]


def test_a_whole_budget_of_stray_flags_opens_nothing():
    assert feed(Grouping(), strays(300_000)) == ([], [])


def test_one_odd_flow_opens_nothing_but_one_plain_attack_does():
    [group], _ = feed(Grouping(), [("a", "unknown", 100), ("b", "exploit", 25)])
    assert (group.source, group.class_) == ("b", "exploit")


def test_a_slow_odd_beacon_opens_one_incident():
    [group], closed = feed(Grouping(), [("a", "unknown", 9)] * 60, every=MINUTE)
    assert (group.count, closed) == (60, [])


def test_sources_and_classes_are_kept_apart():
    flows = [("a", "scan", 9), ("b", "scan", 9), ("a", "flood", 9)] * 20
    groups, _ = feed(Grouping(), flows)
    assert {(g.source, g.class_, g.count) for g in groups} == {(*f[:2], 20) for f in flows}


def test_an_attack_that_is_first_only_odd_is_one_incident_with_its_name():
    flows = [("a", "unknown", 9)] * 10 + [("a", "scan", 9)] * 10 + [("a", "unknown", 9)] * 10
    [group], _ = feed(Grouping(), flows)
    assert (group.class_, group.count, group.start) == ("scan", 30, 0)


def test_a_named_attack_does_not_hide_a_new_one_from_the_same_source():
    flows = ([("a", "beacon", 30)] + [("a", "unknown", 9)] * 500) * 4
    groups, _ = feed(Grouping(), flows)
    assert [(group.class_, group.count) for group in groups] == [("beacon", 104), ("unknown", 1900)]


def test_stray_flags_do_not_keep_an_incident_open():
    grouping = Grouping()
    [group], _ = feed(grouping, [("h0", "unknown", 9)] * 100)
    _, closed = feed(grouping, strays(6000, sources=1), start=10 * SECOND)
    assert closed == [group]
    assert group.last < grouping.config.quiet / 5


def test_spoofed_sources_give_few_incidents_in_flat_memory():
    grouping, sizes = Grouping(), []
    for batch in range(4):
        flows = [(f"{batch}-{n:06}", "flood", 50) for n in range(20_000)]
        feed(grouping, flows, start=batch * 20_000, every=1)
        sizes.append(len(msgspec.msgpack.encode(grouping)))
    groups = grouping.open_groups()
    assert (len(groups), groups[-1].source) == (4, MANY)
    assert sum(group.count for group in groups) == 80_000
    assert sizes[-1] < 1.1 * sizes[0]


def test_open_incidents_are_bounded():
    flows = [(f"h{host}", "scan", 50) for host in range(3 * MAX_OPEN) for _ in range(5)]
    groups, _ = feed(Grouping(), flows)
    assert len(groups) == MAX_OPEN + 1

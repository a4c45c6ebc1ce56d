from itertools import product

from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from wheeltap_edge.mqtt.filters import widest

TOPICS = ["/".join(levels) for depth in (1, 2, 3, 4) for levels in product("abc", repeat=depth)]
filters = st.builds(
    lambda levels, last: "/".join([*levels, last]),
    st.lists(st.sampled_from("ab+"), max_size=2),
    st.sampled_from("ab+#"),
)


def matched(some):
    return {topic for topic in TOPICS if any(topic_matches_sub(each, topic) for each in some)}


@given(st.sets(filters, max_size=6))
def test_no_topic_is_lost(given_filters):
    assert matched(widest(given_filters)) == matched(given_filters)


def test_covered_filters_are_left_out():
    assert widest({"p/+/#", "p/1/data", "p/2/#", "p/+", "q/+", "q/#"}) == {"p/+/#", "q/#"}

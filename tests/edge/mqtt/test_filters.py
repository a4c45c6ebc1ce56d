from itertools import product

from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.mqtt.filters import Copies, widest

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


def test_only_the_copies_that_overlapping_filters_bring_are_dropped():
    copies = Copies({"plant/pump7/#", "plant/+/data"})

    def kept(topic, *sent):
        run = [Message(topic, payload, received) for payload, received in sent]
        return [message.payload for message in copies.sift(topic, run)]

    assert kept("plant/pump7/data", *[(b"1", 0)] * 4, (b"2", 0)) == [b"1", b"1", b"2"]
    assert kept("plant/pump7/data", (b"2", 1000), (b"3", 0), (b"3", 1_000_000)) == [b"3", b"3"]
    assert kept("plant/pump7/flow", (b"1", 0), (b"1", 0)) == [b"1", b"1"]

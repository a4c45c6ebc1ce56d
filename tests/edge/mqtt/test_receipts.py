from contextlib import closing

from wheeltap_edge.mqtt.client import Arrival
from wheeltap_edge.mqtt.receipts import Receipts
from wheeltap_edge.state.folder import State


def message(mid, payload, again=False):
    return Arrival("topic", payload, received=0, id=mid, qos=1, is_repeat=again)


def test_after_a_restart_only_what_was_taken_before_is_dropped(tmp_path):
    with closing(State(tmp_path, 1 << 20, now=0)) as state:
        Receipts(state.history).sift([message(mid, b"%d" % mid) for mid in range(1, 2000)])
    arrivals = [message(2, b"2", again=True), message(3, b"new", again=True), message(1, b"1")]
    with closing(State(tmp_path, 1 << 20, now=0)) as state:
        assert [m.payload for m in Receipts(state.history).sift(arrivals)] == [b"new", b"1"]

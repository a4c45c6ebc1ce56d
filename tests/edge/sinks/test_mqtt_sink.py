from contextlib import closing
from itertools import count
from unittest.mock import Mock

import pytest

from wheeltap_edge.context import Context
from wheeltap_edge.sinks.mqtt import MqttSink
from wheeltap_edge.state.folder import State
from wheeltap_edge.state.outbox import SCORES
from wheeltap_proto.topics import Topics


@pytest.mark.parametrize(("scores", "is_behind"), [(50, False), (500, True)])
def test_it_asks_for_more_turns_while_scores_pile_up(tmp_path, monkeypatch, scores, is_behind):
    clock = Mock(monotonic=lambda: 5)
    monkeypatch.setattr("wheeltap_edge.sinks.mqtt.time", clock)
    broker = Mock(publish=Mock(side_effect=count(1)), take_delivered=list)
    with closing(State(tmp_path, 1 << 20, now=0)) as state:
        sink = MqttSink(Context("gw", state, None, broker, Topics("wheeltap")), "")
        for _ in range(scores):
            state.outbox.put(SCORES, "pump", b"{}")
        state.database.commit()
        sink.deliver()
        assert sink.is_behind == is_behind
        clock.monotonic = lambda: 6
        sink.deliver()
        assert not sink.is_behind  # the broker does not answer, so more turns would not help

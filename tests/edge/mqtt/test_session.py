from contextlib import closing

import pytest

from wheeltap_edge.mqtt.session import Session
from wheeltap_edge.state.folder import State


@pytest.fixture
def start(tmp_path):
    with closing(State(tmp_path, 1 << 20, now=0)) as state:

        def session_of(agent):
            state.database.commit()
            return Session(state.history, tmp_path, agent)

        yield session_of


def test_a_folder_keeps_its_session_until_another_agent_uses_it(start):
    first, again, copy, copy_again = (start(agent).name for agent in ("a", "a", "b", "b"))
    assert first == again != copy == copy_again


def test_only_many_brief_connections_on_end_give_up_a_session(start):
    session = start("a")
    name = session.name
    for seconds in [1] * 7 + [60] + [1] * 7:
        session.note_loss(seconds)
    assert session.name == name
    session.note_loss(1)
    assert name != session.name == start("a").name

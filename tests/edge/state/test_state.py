import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheeltap_edge.readings import Samples, join, unpack
from wheeltap_edge.state import database
from wheeltap_edge.state.folder import State
from wheeltap_proto.errors import WheeltapError


def samples(start, rows, signals=2):
    times = np.arange(start, start + rows)
    return Samples(tuple(map(str, range(signals))), times, np.ones((rows, signals)))


def all_history(state, asset, start=0, end=2**60):
    pieces, after = [], 0
    while (page := state.history.page(asset, start, end, after))[0]:
        pieces, after = pieces + page[0], page[1]
    return pieces


@pytest.fixture
def state(tmp_path):
    with closing(State(tmp_path, limit=1 << 20, now=0)) as opened:
        yield opened


def test_only_what_was_committed_comes_back(tmp_path):
    with closing(State(tmp_path, 1 << 20, now=0)) as state:
        state.outbox.put("server", "pump", b"kept")
        state.database.commit()
        state.outbox.put("server", "pump", b"pending")
        assert [parcel.payload for parcel in state.outbox.peek("server", 0, 9)] == [b"kept"]


def test_with_the_receiver_down_scores_give_way_to_incidents_and_are_counted(state):
    state.history.archive("pump", [samples(0, 1000)])
    for number in range(100_000):
        lane = "incidents" if number % 1000 == 0 else "scores"
        state.outbox.put(lane, "pump", b"%050d" % number)
        if number % 5000 == 0:
            state.tidy()
    state.tidy()
    scores = state.outbox.peek("scores", 0, 100_000)
    assert len(state.outbox.peek("incidents", 0, 1000)) == 100
    assert 0 < len(scores) == 99_900 - state.outbox.dropped["pump"] < 20_000
    assert int(scores[-1].payload) == 99_999
    assert all_history(state, "pump") == []
    assert (state.folder / "state.db").stat().st_size < 2 << 20


def test_a_busy_asset_does_not_evict_a_calm_one(state):
    state.history.archive("calm", [samples(0, 10)])
    for start in range(0, 200_000, 1000):
        state.history.archive("busy", [samples(start, 1000)])
        state.tidy()
    assert len(all_history(state, "calm")) == 1
    times = join(list(map(unpack, all_history(state, "busy")))).times
    assert times[0] > 100_000
    assert times[-1] == 199_999


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=3), st.integers(1, 150))
def test_history_comes_back_whole_in_pieces_that_grpc_takes(tmp_path_factory, sizes, signals):
    starts = np.cumsum([0, *sizes])
    with closing(State(tmp_path_factory.mktemp("state"), 1 << 30, now=0)) as state:
        state.history.archive(
            "a", [samples(*part, signals) for part in zip(starts, sizes, strict=False)]
        )
        state.database.commit()
        pieces = all_history(state, "a")
    assert max(map(len, pieces)) <= 1 << 20
    assert join(list(map(unpack, pieces))).times.tolist() == list(range(sum(sizes)))


def test_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(WheeltapError, match=r"format 99.*upgrade"):
        State(tmp_path, 1 << 20, now=0)


def test_the_first_releases_state_goes_through_a_new_step_whole(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).parents[2] / "formats/1/agent/state.db", tmp_path)
    with closing(sqlite3.connect(tmp_path / "state.db")) as released:
        undelivered = released.execute("SELECT payload, 'new' FROM outbox").fetchall()
    step = "ALTER TABLE outbox ADD COLUMN added DEFAULT 'new'"
    monkeypatch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, step))
    with closing(State(tmp_path, 1 << 20, now=0)) as state:
        assert state.database.read("SELECT payload, added FROM outbox") == undelivered != []
        assert not state.problems


def test_checkpoints_past_the_limit_push_no_incident_out(state):
    state.history.save("pump", "detector", bytes(2 << 20))
    state.outbox.put("incidents", "pump", b"alarm")
    state.tidy()
    assert [message.payload for message in state.outbox.peek("incidents", 0, 9)] == [b"alarm"]

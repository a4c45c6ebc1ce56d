import sqlite3
from contextlib import closing

import pytest

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.migrations import migrate

FIRST = "CREATE TABLE readings (value); INSERT INTO readings VALUES (1);"
SECOND = "ALTER TABLE readings ADD COLUMN unit DEFAULT 'bar'"


def opened(path, *steps):
    with closing(sqlite3.connect(path)) as database:
        migrate(database, steps, path.name)
        return database.execute("SELECT * FROM readings").fetchall()


def test_each_step_runs_once(tmp_path):
    def double(database):
        database.execute("UPDATE readings SET value = 2 * value")

    assert opened(tmp_path / "db", FIRST) == [(1,)]
    for _ in range(2):
        assert opened(tmp_path / "db", FIRST, SECOND, double) == [(2, "bar")]
    with pytest.raises(WheeltapError, match="db has format 3, and this release reads up to 1"):
        opened(tmp_path / "db", FIRST)


def test_a_failed_step_undoes_those_before_it(tmp_path):
    opened(tmp_path / "db", FIRST)
    with pytest.raises(sqlite3.OperationalError):
        opened(tmp_path / "db", FIRST, SECOND, "DELETE FROM readings; DROP TABLE absent")
    assert opened(tmp_path / "db", FIRST) == [(1,)]

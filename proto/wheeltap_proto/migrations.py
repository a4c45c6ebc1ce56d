"""Bringing a database to today's format when it is opened."""

import sqlite3
from collections.abc import Callable, Sequence

from wheeltap_proto.errors import WheeltapError

# SQL statements or a function. The first makes format 1 from nothing, and each later one makes the
# next format. A released step is never changed: a new database goes through all of them too.
Migration = str | Callable[[sqlite3.Connection], None]


def migrate(database: sqlite3.Connection, steps: Sequence[Migration], name: object) -> None:
    """All or nothing, so a failure leaves the file as the release that wrote it can read it."""
    [(found,)] = database.execute("PRAGMA user_version")
    if found > len(steps):
        raise WheeltapError(
            f"{name} has format {found}, and this release reads up to {len(steps)}: "
            "upgrade wheeltap"
        )
    if found == len(steps):
        return  # without a write, so that it opens on a full disk
    with database:
        database.execute("BEGIN")
        for step in steps[found:]:
            if callable(step):
                step(database)
            else:
                for statement in step.split(";"):  # executescript would commit
                    database.execute(statement)
        database.execute(f"PRAGMA user_version = {len(steps)}")

"""A server's backup: one zip of its database and its certificate authority."""

import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

from wheeltap_proto.atomic import replacing
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.folders import claim_folder
from wheeltap_proto.migrations import migrate
from wheeltap_server.api.folder import DataFolder
from wheeltap_server.fleet.agents.registry import doubt_all
from wheeltap_server.fleet.storage.schema import MIGRATIONS
from wheeltap_server.fleet.storage.store import Store


def back_up(folder: DataFolder, target: Path) -> None:
    """Safe while the server runs: the copy is of one moment."""
    if not folder.database.exists():
        raise WheeltapError(f"{folder.root} holds no server: name its folder with --data")
    try:
        # Beside the target, since a full disk is a good reason to back up to another.
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            copy = Path(scratch, folder.database.name)
            with closing(sqlite3.connect(folder.database)) as live:
                live.execute("VACUUM INTO ?", (str(copy),))
            with (
                replacing(target, private=True) as file,
                zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            ):
                for path in (copy, folder.authority):
                    archive.write(path, path.name)
    except (OSError, sqlite3.DatabaseError) as error:
        raise WheeltapError(
            f"cannot copy {folder.root} to {target} ({error}): check both"
        ) from error


def restore(source: Path, folder: DataFolder) -> list[str]:
    """Return the agents that now await approval."""
    with (
        claim_folder(folder.root, "server", "--data"),
        tempfile.TemporaryDirectory(dir=folder.root) as scratch,
    ):
        if folder.database.exists():
            raise WheeltapError(
                f"{folder.root} holds a server already: move it, or give an empty --data folder"
            )
        unpacked = DataFolder(Path(scratch))
        try:
            with zipfile.ZipFile(source) as archive:
                for path in (unpacked.authority, unpacked.database):
                    path.touch(0o600)
                    with archive.open(path.name) as member, path.open("wb") as file:
                        shutil.copyfileobj(member, file)
            with closing(sqlite3.connect(unpacked.database)) as database:
                migrate(database, MIGRATIONS, source)
            with closing(Store(unpacked.database)) as store, store.transaction():
                doubted = doubt_all(store)
        except (OSError, KeyError, zipfile.BadZipFile, zlib.error, sqlite3.DatabaseError) as error:
            raise WheeltapError(
                f"cannot restore from {source} ({error}): give a file that `wheeltap backup` made"
            ) from error
        for leftover in folder.root.glob(f"{folder.database.name}-*"):
            leftover.unlink()  # SQLite would apply another database's log to this one
        unpacked.authority.replace(folder.authority)
        unpacked.database.replace(folder.database)
        return doubted

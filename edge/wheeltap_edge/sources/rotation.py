"""Where a log's earlier files are, as logrotate, Zeek and zeekctl leave them."""

import gzip
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, cast

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_MOST_DAYS = 31  # of zeekctl's archive, which may hold years


def rotated(log: Path) -> list[Path]:
    """Oldest first. One that is being compressed is listed twice."""
    stem, suffix, stamp = re.escape(log.stem), re.escape(log.suffix), r"[\d.:_T-]*"
    # Such as conn.log.1, conn.2026-01-02-08-00-00.log and conn.08:00:00-09:00:00.log.gz
    name = re.compile(rf"{stem}{stamp}{suffix}{stamp}(\.gz)?")
    days = sorted(path for path in _listed(_archive_of(log)) if _DAY.fullmatch(path.name))
    archived = (path for day in days[-_MOST_DAYS:] for path in _listed(day))
    beside = (path for path in _listed(log.parent) if path != log)
    return [
        *sorted(path for path in archived if name.fullmatch(path.name)),
        *sorted((path for path in beside if name.fullmatch(path.name)), key=modified),
    ]


def modified(path: Path) -> int:
    with suppress(OSError):  # it has just been compressed
        return path.stat().st_mtime_ns
    return 0


def open_log(path: Path) -> BinaryIO:
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait
        raise OSError("it is not a regular file")
    return cast(BinaryIO, gzip.open(path)) if path.suffix == ".gz" else path.open("rb", buffering=0)


def _archive_of(log: Path) -> Path:
    """zeekctl keeps a folder for each day in logs/, where `current` links to one in spool/."""
    above = log.absolute().parent.parent
    return above.with_name("logs") if above.name == "spool" else above


def _listed(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []

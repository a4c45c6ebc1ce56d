"""Following a log file through rotation, truncation and restarts."""

import os
import re
import stat
import zlib
from pathlib import Path
from typing import BinaryIO

import msgspec

from wheeltap_edge.formats.decoder import Message

MAX_READ = 1 << 20  # bytes a call, and so the longest line

_HEAD = 1024  # bytes that tell a file from another that was given its inode


class _Position(msgspec.Struct, frozen=True):
    inode: int
    offset: int = 0  # just past the last whole line that was handed out
    head: int = 0  # the checksum of the file's start, up to the offset


class FollowedLog:
    def __init__(self, path: Path | str, position: bytes = b"") -> None:
        """Goes on from a `position()`. With none, it reads the log from its start."""
        self._path = Path(path)
        self._position = msgspec.json.decode(position, type=_Position) if position else None
        self._file: BinaryIO | None = None
        self._trouble: str | None = None
        self.loss: str | None = None

    @property
    def problem(self) -> str | None:
        return self._trouble or self.loss

    def position(self) -> bytes:
        return b"" if self._position is None else msgspec.json.encode(self._position)

    def read(self, now: int) -> list[Message]:
        """The next whole lines, if there are any. It never waits."""
        try:
            lines = self._next_lines()
        except OSError as error:
            self.close()
            self._trouble = (
                f"cannot read {self._path}: {error.strerror or error}; "
                "check the path, and that the agent's user may read it"
            )
            return []
        return [Message(str(self._path), lines, now)] if lines else []

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def _next_lines(self) -> bytes:
        if self._file is None or not self._continues(self._file):
            self._find_place()
        # Asked before the last read of the old file, so that no line can slip in between.
        replaced = self._is_replaced()
        lines = self._take(to_the_end=replaced)
        if replaced and not lines:
            self._start(_open(self._successor()))
            lines = self._take(to_the_end=False)
        return lines

    def _is_replaced(self) -> bool:
        """Whether the writer has moved on. Until it writes the new file, it may use the old."""
        assert self._position is not None
        try:
            current = self._path.stat()
        except FileNotFoundError:
            self._trouble = f"{self._path} is gone: check that its writer is running"
            return False
        self._trouble = None
        return current.st_ino != self._position.inode and current.st_size > 0

    def _take(self, *, to_the_end: bool) -> bytes:
        assert self._file is not None
        assert self._position is not None
        inode, offset, head = msgspec.structs.astuple(self._position)
        chunk = os.pread(self._file.fileno(), MAX_READ, offset)
        # A line past the limit is handed out in parts, which the decoder rejects and counts.
        whole = chunk.rfind(b"\n") + 1
        if whole or not (to_the_end or len(chunk) == MAX_READ):
            chunk = chunk[:whole]
        if offset < _HEAD:
            head = zlib.crc32(chunk[: _HEAD - offset], head)
        self._position = _Position(inode, offset + len(chunk), head)
        return chunk

    def _continues(self, file: BinaryIO) -> bool:
        """Whether this file still holds what has been read."""
        assert self._position is not None
        offset = self._position.offset
        start = os.pread(file.fileno(), min(offset, _HEAD), 0)
        return (
            os.fstat(file.fileno()).st_size >= offset and zlib.crc32(start) == self._position.head
        )

    def _find_place(self) -> None:
        """Go on in the file that was being read, whether it has since been renamed or copied."""
        self.close()
        if self._position is None or not self._position.offset:
            self._start(_open(self._path))
            return
        for path in (self._path, *sorted(self._path.parent.iterdir())):
            try:
                file = _open(path)
            except OSError:
                continue
            if self._continues(file):
                self._file = file
                inode = os.fstat(file.fileno()).st_ino
                self._position = msgspec.structs.replace(self._position, inode=inode)
                return
            file.close()
        self._start(_open(self._path))
        self.loss = (
            f"{self._path} was rotated out of reach, and flows written just before may be "
            "unscored: keep the last rotated log beside it, uncompressed"
        )

    def _successor(self) -> Path:
        """The log itself, unless it has been rotated again since the file that is now read."""
        assert self._file is not None
        finished = os.fstat(self._file.fileno()).st_mtime_ns
        stem, suffix = re.escape(self._path.stem), re.escape(self._path.suffix)
        rotated = re.compile(rf"{stem}[\d.:_T-]*{suffix}[\d.:_T-]*")  # conn.log.1, conn.2026-01.log
        later = [
            (modified, path)
            for path in self._path.parent.iterdir()
            if path != self._path
            and rotated.fullmatch(path.name)
            and (modified := path.stat().st_mtime_ns) > finished
        ]
        return min(later)[1] if later else self._path

    def _start(self, file: BinaryIO) -> None:
        self.close()
        self._file, self.loss = file, None
        self._position = _Position(os.fstat(file.fileno()).st_ino)


def _open(path: Path) -> BinaryIO:
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait
        raise OSError("it is not a regular file")
    return path.open("rb", buffering=0)

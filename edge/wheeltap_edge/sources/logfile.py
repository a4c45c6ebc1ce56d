"""Following a log file through rotation, compression, truncation and restarts."""

import gzip
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.sources.rotation import modified, open_log, rotated
from wheeltap_proto.times import MINUTE

MAX_READ = 1 << 20  # bytes a call, and so the longest line

_HEAD = 1024  # bytes that tell a file from another that was given its inode
_COMPRESSED_WITHIN = MINUTE  # of its last write, or an archive that is cut short stays so
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile)


class _Position(msgspec.Struct, frozen=True):
    inode: int
    offset: int = 0  # just past the last whole line that was handed out
    head: int = 0  # the checksum of the file's start, up to the offset
    modified: int = 0  # the file's time then, to find the later ones by if it is lost


class FollowedLog:
    def __init__(self, path: Path | str, position: bytes = b"") -> None:
        """Goes on from a `position()`. With none, it reads the log from its start."""
        self._path = Path(path)
        self._position = msgspec.json.decode(position, type=_Position) if position else None
        self._file: BinaryIO | None = None
        self._is_new = False  # no line of the open file has been handed out
        self._unread = b""  # what has been fetched from it beyond the position
        self._is_waiting = False  # at the end of the newest file, with no log to follow it
        self._trouble: str | None = None
        self.has_backlog = False  # beyond the lines that `peek` last gave
        self.loss: str | None = None

    @property
    def problem(self) -> str | None:
        return self._trouble or self.loss

    def position(self) -> bytes:
        return b"" if self._position is None else msgspec.json.encode(self._position)

    def peek(self, now: int) -> bytes:
        """The next whole lines, if there are any. It never waits."""
        self.has_backlog = False
        try:
            return self._next_lines(now)
        except OSError as error:
            self.close()
            self._trouble = (
                f"cannot read {self._path}: {error.strerror or error}; "
                "check the path, and that the agent's user may read it"
            )
            return b""

    def take(self, lines: bytes, now: int) -> list[Message]:
        """Move past these, which begin what `peek` gave."""
        if not lines:
            return []
        assert self._file
        was = self._position
        offset, head = (0, 0) if self._is_new or not was else (was.offset, was.head)
        status, head = (
            os.fstat(self._file.fileno()),
            zlib.crc32(lines[: max(_HEAD - offset, 0)], head),
        )
        self._position = _Position(status.st_ino, offset + len(lines), head, status.st_mtime_ns)
        self._unread, self._is_new = self._unread[len(lines) :], False
        return [Message(str(self._path), lines, now)]

    def read(self, now: int) -> list[Message]:
        return self.take(self.peek(now), now)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file, self._unread = None, b""

    def _next_lines(self, now: int) -> bytes:
        if self._file is None or self._was_truncated(self._file):
            self._find_place()
        while True:
            # Asked before the last read of the old file, so that no line can slip in between.
            is_done = self._is_replaced()
            try:
                lines = self._fetch(to_the_end=is_done)
            except _DAMAGE:
                if self._is_being_written(now):
                    self.close()
                    return b""
                has_next = self._move_on()
                self._note_loss("has an archive that is damaged, and flows in it are unscored")
                if has_next:
                    continue
                return b""
            self.has_backlog = is_done or len(self._unread) >= MAX_READ
            if lines or not is_done or not self._move_on():
                return lines

    def _fetch(self, *, to_the_end: bool) -> bytes:
        assert self._file
        self._unread += self._file.read(MAX_READ - len(self._unread))
        # A line past the limit is handed out in parts, which the decoder rejects and counts.
        whole = self._unread.rfind(b"\n") + 1
        is_all = not whole and (to_the_end or len(self._unread) == MAX_READ)
        return self._unread if is_all else self._unread[:whole]

    def _is_replaced(self) -> bool:
        """Whether the writer has moved on. Until it writes the new file, it may use the old."""
        assert self._file
        try:
            current = self._path.stat()
        except FileNotFoundError:
            return not self._is_waiting
        self._trouble, self._is_waiting = None, False
        return current.st_ino != os.fstat(self._file.fileno()).st_ino and current.st_size > 0

    def _was_truncated(self, file: BinaryIO) -> bool:
        if isinstance(file, gzip.GzipFile):
            return False
        if os.fstat(file.fileno()).st_size < file.tell():
            return True
        return not self._is_new and not self._begins_alike(os.pread(file.fileno(), _HEAD, 0))

    def _begins_alike(self, start: bytes) -> bool:
        place = self._position
        return bool(place and place.offset and zlib.crc32(start[: place.offset]) == place.head)

    def _find_place(self) -> None:
        """Go on in the file that was being read, though it be renamed, copied or compressed."""
        self.close()
        if self._position is None or not self._position.offset:
            self._start(self._path)
            return
        earlier = rotated(self._path)
        for path in (self._path, *reversed(earlier), *sorted(self._path.parent.iterdir())):
            with suppress(OSError, *_DAMAGE):
                if self._is_the_one(path):
                    self._start(path, self._position.offset)
                    return
        since = self._position.modified
        self._start(next((path for path in earlier if 0 < since < modified(path)), self._path))
        self._note_loss("was rotated out of reach, and flows written just before may be unscored")

    def _is_the_one(self, path: Path) -> bool:
        assert self._position
        with open_log(path) as file:
            is_long_enough = path.suffix == ".gz" or path.stat().st_size >= self._position.offset
            return is_long_enough and self._begins_alike(file.read(_HEAD))

    def _move_on(self) -> bool:
        """To the next rotated file, or else the log itself. Says whether there was one."""
        assert self._file
        earlier, status = rotated(self._path), os.fstat(self._file.fileno())
        done = (
            at for at in reversed(range(len(earlier))) if self._is_done_with(earlier[at], status)
        )
        if (last := next(done, None)) is None:
            later = [path for path in earlier if modified(path) > status.st_mtime_ns]
        else:
            # One that Zeek left unarchived in a crash is listed after the archives, but is old.
            since, folder = status.st_mtime_ns - 1000 * _COMPRESSED_WITHIN, self._path.parent
            later = [p for p in earlier[last + 1 :] if p.parent != folder or modified(p) > since]
        if not later and not self._path.exists():
            # Zeek makes a new file only once it has a line for it.
            self._is_waiting = True
            if last is None:
                self._trouble = f"{self._path} is gone: check that its writer is running"
            return False
        self._start(later[0] if later else self._path)
        return True

    def _is_done_with(self, path: Path, current: os.stat_result) -> bool:
        with suppress(OSError, *_DAMAGE):
            is_same = os.path.samestat(path.stat(), current)
            return is_same or (not self._is_new and self._is_the_one(path))
        return False

    def _is_being_written(self, now: int) -> bool:
        assert self._file
        return abs(now - os.fstat(self._file.fileno()).st_mtime_ns // 1000) < _COMPRESSED_WITHIN

    def _start(self, path: Path, offset: int = 0) -> None:
        self.close()
        if not self._is_new:  # or a loss would go unseen, where the file after it is empty
            self.loss = None
        self._file, self._is_new, self._is_waiting = open_log(path), not offset, False
        self._file.seek(offset)

    def _note_loss(self, what: str) -> None:
        self.loss = (
            f"{self._path} {what}: keep rotated logs for as long as the agent may be stopped"
        )

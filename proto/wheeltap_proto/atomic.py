"""Replacing a file so that a crash leaves the old one or the new one, never a part."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from wheeltap_proto.errors import WheeltapError


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block ends without an error."""
    draft = path.parent / f".{secrets.token_hex(8)}.part"
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with os.fdopen(os.open(draft, flags, 0o600 if private else 0o666), "wb") as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
        _sync_folder(path.parent)
    except OSError as error:
        raise WheeltapError(
            f"cannot write {path}: {error.strerror or error}; "
            "check that its folder exists, is writable and has space"
        ) from error


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    with replacing(path, private=private) as file:
        file.write(content)


@contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """For reading a file and then replacing it, so that two who do so at once lose nothing."""
    import fcntl  # which Windows lacks: its users must get as far as being told so

    while True:
        try:
            file = path.open("rb")
        except OSError:  # there is nothing to lose yet, or writing it will say what is wrong
            break
        with file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield
                return
    yield


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""Taking sole charge of a folder of state, and keeping it from other users."""

import fcntl
import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from wheeltap_proto.errors import WheeltapError

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def claim_folder(folder: Path, holder: str, option: str) -> ExitStack:
    """Make the folder, for its owner's eyes only, and lock it until the result is closed."""
    claim = ExitStack()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        claim.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        _shut_others_out(folder)
        # Where the folder is not ours to close, such as a mounted volume, its files still are.
        claim.callback(os.umask, os.umask(_OTHERS))
    except BlockingIOError as error:
        claim.close()
        raise WheeltapError(
            f"another {holder} is using {folder}: stop it, or give another {option} folder"
        ) from error
    except OSError as error:
        claim.close()
        raise WheeltapError(
            f"cannot use the folder {folder}: {error.strerror}; give another with {option}"
        ) from error
    return claim


def read_private(path: Path) -> bytes:
    """Read a key, which a copy or a volume's mount may have opened to others."""
    _shut_others_out(path)
    return path.read_bytes()


def _shut_others_out(path: Path) -> None:
    status = path.stat()
    is_meant_to_be_shared = status.st_mode & stat.S_ISVTX  # as /tmp is
    if status.st_mode & _OTHERS and not is_meant_to_be_shared:
        with suppress(OSError):  # it is another user's, or on a read-only disk
            path.chmod(stat.S_IMODE(status.st_mode) & ~_OTHERS)

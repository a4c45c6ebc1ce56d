"""Taking sole charge of a folder of state."""

import fcntl
import os
from contextlib import ExitStack
from pathlib import Path

from wheeltap_proto.errors import WheeltapError


def claim_folder(folder: Path, holder: str, option: str) -> ExitStack:
    """Make the folder, for its owner's eyes only, and lock it until the result is closed."""
    claim = ExitStack()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        claim.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        claim.close()
        raise WheeltapError(
            f"another {holder} is using {folder}: stop it, or give another {option} folder"
        ) from error
    except OSError as error:
        raise WheeltapError(
            f"cannot use the folder {folder}: {error.strerror}; give another with {option}"
        ) from error
    return claim

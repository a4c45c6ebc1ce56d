"""The operating systems that wheeltap runs on."""

import platform

from wheeltap_proto.errors import WheeltapError


def refuse_windows() -> None:
    """Even the file commands rest on POSIX's locks, and on replacing a file that is open."""
    if platform.system() == "Windows":
        raise WheeltapError("wheeltap needs Linux: on Windows, install it in WSL 2")


def require_linux(part: str) -> None:
    if platform.system() != "Linux":
        raise WheeltapError(
            f"{part} needs Linux: here, use the file commands, such as `wheeltap train`"
        )

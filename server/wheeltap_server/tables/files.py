"""Opening a file, plain or gzipped, as bytes or as blocks of whole lines."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from wheeltap_proto.errors import WheeltapError

BLOCK_CHARACTERS = 8 << 20
MAX_LINE_CHARACTERS = 64 << 20

_GZIP = b"\x1f\x8b"
_QUOTED_LINES = 1000  # that one cell may span


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            is_gzip = file.peek(len(_GZIP)).startswith(_GZIP)
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if is_gzip else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise WheeltapError(f"it is damaged ({error}): copy or compress it again") from error
    except OSError as error:
        raise WheeltapError(f"{error.strerror or error}; check the path") from error


def blocks(path: Path, encoding: str) -> Iterator[str]:
    """The text in blocks that end with a line, outside quotes. Each line ends with \\n."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with opened(path) as file, io.TextIOWrapper(file, codec) as text:
            while block := text.read(BLOCK_CHARACTERS):
                yield _completed(block, text)
    except UnicodeError as error:
        raise WheeltapError(
            f"it is not {encoding} text: name its encoding with --encoding, such as "
            "cp1252 or utf-16"
        ) from error
    except LookupError as error:
        raise WheeltapError(
            f"{encoding!r} is not a text encoding: give --encoding one like cp1252 or utf-16"
        ) from error


def _completed(block: str, text: IO[str]) -> str:
    parts, quotes = [block], block.count('"')
    while line := text.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise WheeltapError(
                f"a line is over the limit of {MAX_LINE_CHARACTERS >> 20} MB: "
                "give a table with one row to a line"
            )
        parts.append(line)
        quotes += line.count('"')
        if quotes % 2 == 0 or len(parts) > _QUOTED_LINES:
            break
    return "".join(parts)

"""Having wheeltap_server.preview read uploaded files."""

import asyncio
import sys
from asyncio.subprocess import PIPE
from contextlib import suppress

import msgspec

from wheeltap_proto.errors import WheeltapError
from wheeltap_server.fleet.jobs.task import Preview, Reading

_PATIENCE_SECONDS = 600


async def read_apart(reading: Reading) -> Preview:
    command = sys.executable, "-P", "-m", "wheeltap_server.preview"
    reader = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            result, complaint = await reader.communicate(msgspec.msgpack.encode(reading))
    except TimeoutError as error:
        raise WheeltapError(f"reading took over {_PATIENCE_SECONDS} s: give fewer rows") from error
    finally:
        with suppress(ProcessLookupError):
            reader.kill()
    if reader.returncode:
        last_words = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise WheeltapError(last_words or "the server ran out of memory on that: give fewer rows")
    return msgspec.msgpack.decode(result, type=Preview)

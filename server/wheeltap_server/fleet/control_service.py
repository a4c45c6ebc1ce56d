"""The gRPC service that the `wheeltap` command calls."""

from collections.abc import AsyncIterator

import msgspec
from grpc import StatusCode

from wheeltap_proto.credentials import Credentials
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.v1 import CHUNK_BYTES
from wheeltap_proto.v1.control_pb2 import Chunk, Operation, Uploaded
from wheeltap_server.fleet.access.authority import Subject
from wheeltap_server.fleet.access.callers import Context, caller_of, certificate_of
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.handlers.dispatch import parse, perform


class ControlService:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    async def Perform(self, request: Operation, context: Context) -> AsyncIterator[Chunk]:
        caller = await self._operator(context)
        # Whoever can read the data folder is an operator, so the user's name is taken on trust.
        actor = f"{request.user or caller.name} (command line)"
        try:
            operation = parse(request.name, request.arguments_json)
            result = msgspec.json.encode(await perform(self._fleet, operation, actor))
        except UpdateRefusedError as error:
            await context.abort(StatusCode.ABORTED, str(error))
        except WheeltapError as error:
            await context.abort(StatusCode.FAILED_PRECONDITION, str(error))
        for offset in range(0, len(result), CHUNK_BYTES):
            yield Chunk(data=result[offset : offset + CHUNK_BYTES])

    async def Upload(self, chunks: AsyncIterator[Chunk], context: Context) -> Uploaded:
        await self._operator(context)
        try:
            return Uploaded(id=await self._fleet.uploads.receive(c.data async for c in chunks))
        except WheeltapError as error:
            await context.abort(StatusCode.FAILED_PRECONDITION, str(error))

    async def _operator(self, context: Context) -> Subject:
        """Each start writes a new certificate, so a restart shuts out any copy of the old one."""
        caller = await caller_of(context, "operator")
        current = Credentials.from_pem(self._fleet.settings.folder.operator.read_bytes())
        if certificate_of(context) != current.certificate:
            refusal = "the server has been restarted: run this command again"
            await context.abort(StatusCode.UNAUTHENTICATED, refusal)
        return caller

"""The gRPC service that agents call."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from cryptography.hazmat.primitives.serialization import Encoding
from grpc import StatusCode

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.v1.fleet_pb2 import (
    Certificate,
    CertificateRequest,
    FromAgent,
    IncidentsStored,
    ToAgent,
)
from wheeltap_server.fleet.allowance import Allowance
from wheeltap_server.fleet.authority import RefusedError, Subject
from wheeltap_server.fleet.callers import Context, caller_of
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.links import Link
from wheeltap_server.fleet.reports import Reports

log = logging.getLogger(__name__)


class AgentService:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._reports = Reports(fleet)
        self._allowances: defaultdict[str, Allowance] = defaultdict(Allowance)

    async def Join(self, request: CertificateRequest, context: Context) -> Certificate:
        caller = await self._caller(context, "join")
        async with _refusals(context):
            with self._fleet.store.transaction():
                certificate = self._fleet.agents.admit(caller, request.csr_pem)
                self._fleet.audit.note(f"agent {caller.name}", "join", f"from {context.peer()}")
        self._fleet.links.disconnect(caller.name)
        return Certificate(pem=certificate.public_bytes(Encoding.PEM))

    async def Renew(self, request: CertificateRequest, context: Context) -> Certificate:
        caller = await self._caller(context, "agent")
        async with _refusals(context):
            with self._fleet.store.transaction():
                certificate = self._fleet.agents.renew(caller, request.csr_pem)
        return Certificate(pem=certificate.public_bytes(Encoding.PEM))

    async def Connect(self, messages: AsyncIterator[FromAgent], context: Context) -> None:
        caller = await self._caller(context, "agent")
        messages = aiter(messages)
        first = await anext(messages, FromAgent())
        async with _refusals(context):
            self._fleet.agents.check(caller)
        link = Link(caller.name, context.write, set(first.hello.models))
        self._fleet.links.add(link)
        log.info("agent %s connected", link.agent)
        duties = self._push(link), self._read(link, messages, caller.grant), link.is_closed.wait()
        tasks = [asyncio.create_task(duty) for duty in duties]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            self._fleet.links.remove(link)
            log.info("agent %s disconnected", link.agent)
        trouble = [str(task.exception()) for task in done if task.exception()]
        await context.abort(StatusCode.UNAVAILABLE, "; ".join(trouble) or "the server hung up")

    async def _caller(self, context: Context, role: str) -> Subject:
        caller = await caller_of(context, role)
        await self._allowances[caller.grant].spend()
        return caller

    async def _push(self, link: Link) -> None:
        while await link.is_outdated.wait():
            link.is_outdated.clear()
            await link.push(
                self._fleet.assets.assignment(link.agent), self._fleet.lineages.for_agents
            )

    async def _read(self, link: Link, messages: AsyncIterator[FromAgent], grant: str) -> None:
        async for message in messages:
            self._fleet.links.note_sign_of_life(link.agent)
            if message.HasField("history") and link.take_page(message.history):
                continue  # the server asked for it, at its own pace
            if message.HasField("incidents"):
                await self._reports.take_incidents(link.agent, message.incidents.incident_json)
                await link.send(ToAgent(stored=IncidentsStored()))
            elif message.HasField("health_json"):
                self._reports.take_health(link.agent, message.health_json)
            await self._allowances[grant].spend(message.ByteSize())


@asynccontextmanager
async def _refusals(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except RefusedError as error:
        await context.abort(StatusCode.PERMISSION_DENIED, str(error))
    except WheeltapError as error:
        await context.abort(StatusCode.UNAVAILABLE, str(error))

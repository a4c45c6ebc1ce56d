"""The gRPC service that agents call."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from cryptography.hazmat.primitives.serialization import Encoding
from grpc import StatusCode

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.v1.fleet_pb2 import (
    Certificate,
    CertificateRequest,
    FromAgent,
    IncidentBatch,
    IncidentsStored,
    ToAgent,
)
from wheeltap_server.api.errors import StoreError
from wheeltap_server.fleet.access.authority import RefusedError, Subject
from wheeltap_server.fleet.access.callers import Context, caller_of, seconds_left
from wheeltap_server.fleet.agents.health_reports import take_health
from wheeltap_server.fleet.agents.holdings import settle, surplus_of
from wheeltap_server.fleet.agents.links import Link
from wheeltap_server.fleet.agents.rate_limiter import MOST_CALLS, RateLimiter
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.incidents.intake import IncidentIntake

_HELLO_SECONDS = 30
_RETRY_SECONDS = 1.0
_DISPLACED = "another machine connected with this agent's certificate: give each its own token"

log = logging.getLogger(__name__)


class AgentService:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._incidents = IncidentIntake(fleet)
        # Not by name, or a revoked certificate could use up what its successor is allowed.
        self._limiters: defaultdict[Subject, RateLimiter] = defaultdict(RateLimiter)

    async def Join(self, request: CertificateRequest, context: Context) -> Certificate:
        fleet = self._fleet
        async with self._call(context, "join") as caller:
            with fleet.store.transaction():
                if fleet.agents.admit(caller, request.csr_pem):
                    fleet.audit.note(f"agent {caller.name}", "join", {"address": context.peer()})
                certificate = fleet.agents.renew(caller, request.csr_pem)
        fleet.links.disconnect(caller.name)
        return Certificate(pem=certificate.public_bytes(Encoding.PEM))

    async def Renew(self, request: CertificateRequest, context: Context) -> Certificate:
        async with self._call(context, "agent") as caller:
            with self._fleet.store.transaction():
                certificate = self._fleet.agents.renew(caller, request.csr_pem)
        return Certificate(pem=certificate.public_bytes(Encoding.PEM))

    async def Connect(self, messages: AsyncIterator[FromAgent], context: Context) -> None:
        async with self._call(context, "agent") as caller:
            messages = aiter(messages)
            try:
                first = await asyncio.wait_for(anext(messages, FromAgent()), _HELLO_SECONDS)
            except TimeoutError as error:
                raise WheeltapError("the agent did not say hello") from error
            await self._limiters[caller].spend(first.ByteSize())
            self._fleet.agents.check(caller)
            link = Link(caller.name, context.write, first.hello)
            log.info("agent %s connected from %s", link.agent, context.peer())
            trouble = await self._hold(link, messages, caller, seconds_left(context))
            self._fleet.agents.check(caller)
        if link.agent in self._fleet.links.open:
            await context.abort(StatusCode.ABORTED, _DISPLACED)
        await context.abort(StatusCode.UNAVAILABLE, trouble or "the server hung up")

    @asynccontextmanager
    async def _call(self, context: Context, role: str) -> AsyncIterator[Subject]:
        """Let a caller in within its rate limit, and tell it of whatever the block refuses."""
        caller = await caller_of(context, role)
        limiter = self._limiters[caller]
        if limiter.calls >= MOST_CALLS:
            await context.abort(StatusCode.RESOURCE_EXHAUSTED, "this agent has too many calls open")
        limiter.calls += 1
        try:
            await limiter.spend_on_call()
            yield caller
        except RefusedError as error:
            log.warning("refused the agent %s at %s, as %s", caller.name, context.peer(), error)
            await context.abort(StatusCode.PERMISSION_DENIED, str(error))
        except WheeltapError as error:
            await context.abort(StatusCode.UNAVAILABLE, str(error))
        finally:
            limiter.calls -= 1

    async def _hold(
        self, link: Link, messages: AsyncIterator[FromAgent], caller: Subject, seconds: float
    ) -> str:
        """Serve a stream until it ends or the time is up, and say what went wrong, if anything."""
        fleet, unstored = self._fleet, asyncio.Queue[IncidentBatch](1)
        is_restored = fleet.agents.records[link.agent].is_restored
        knows_more = not all(map(fleet.lineages.has_had, link.models))
        link.is_held = is_restored or knows_more or bool(link.holdings)
        fleet.links.add(link)
        reading = self._read(link, messages, caller, unstored)
        duties = self._push(link), reading, self._store_later(link, unstored), link.is_closed.wait()
        tasks = [asyncio.create_task(duty) for duty in duties]
        try:
            done, _ = await asyncio.wait(tasks, timeout=seconds, return_when="FIRST_COMPLETED")
        finally:
            for task in tasks:
                task.cancel()
            self._fleet.links.remove(link)
            log.info("agent %s disconnected", link.agent)
        return "; ".join(str(task.exception()) for task in done if task.exception())

    async def _push(self, link: Link) -> None:
        fleet = self._fleet
        while await link.is_outdated.wait():
            link.is_outdated.clear()
            if link.is_held and link.holdings is not None:
                link.surplus = surplus_of(fleet, link)
                link.doubted.update(link.surplus)
                if not link.surplus:
                    with fleet.store.transaction():
                        settle(fleet, link)
            if link.is_held:
                await link.send(ToAgent())  # an agent reports once it has heard anything
            else:
                await link.push(fleet.assets, fleet.lineages)

    async def _read(
        self,
        link: Link,
        messages: AsyncIterator[FromAgent],
        caller: Subject,
        unstored: asyncio.Queue[IncidentBatch],
    ) -> None:
        async for message in messages:
            self._fleet.links.note_sign_of_life(link.agent)
            kind = message.WhichOneof("message")
            if kind in ("history", "model") and link.take_page(getattr(message, kind)):
                continue  # the server asked for it, at its own pace
            await self._limiters[caller].spend(message.ByteSize())
            if kind == "health_json":
                with suppress(StoreError):  # the next report says it all again
                    take_health(self._fleet, link.agent, message.health_json)
            elif kind == "still_open":
                with suppress(StoreError):  # later it would be stale; each assignment brings one
                    self._incidents.reconcile(link.agent, message.still_open.asset_by_id)
            elif kind == "incidents":
                try:
                    await self._store(link, message.incidents)
                except StoreError:  # the stream stays open, or the agent would seem to blame
                    await unstored.put(message.incidents)

    async def _store(self, link: Link, batch: IncidentBatch) -> None:
        await self._incidents.take(link.agent, batch.incident_json)
        await link.send(ToAgent(stored=IncidentsStored()))

    async def _store_later(self, link: Link, unstored: asyncio.Queue[IncidentBatch]) -> None:
        while True:
            batch = await unstored.get()
            await asyncio.sleep(_RETRY_SECONDS)
            try:
                await self._store(link, batch)
            except StoreError:
                await unstored.put(batch)

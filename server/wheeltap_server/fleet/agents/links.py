"""The agents that are connected now, and what each last said of its health."""

import asyncio
import hashlib
import itertools
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
import numpy as np

from wheeltap_edge.readings import Readings, Samples, join, unpack
from wheeltap_proto.assets import MAX_ASSETS, Assigned, Assignment, is_name, versions_in
from wheeltap_proto.compatibility import Capabilities, read_assignment
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.health import AgentHealth, AssetState
from wheeltap_proto.model import MAX_MODEL_BYTES
from wheeltap_proto.times import wall_time
from wheeltap_proto.v1 import CHUNK_BYTES
from wheeltap_proto.v1.fleet_pb2 import (
    Hello,
    HistoryPage,
    HistoryRequest,
    ModelChunk,
    ModelPart,
    ModelRequest,
    ToAgent,
)
from wheeltap_server.fleet.assets.registry import Assets
from wheeltap_server.fleet.models.lineages import Lineages

EARLIEST, LATEST = -(2**62), 2**62

_ANSWER_SECONDS = 60

T = TypeVar("T")

log = logging.getLogger(__name__)


def decoded(content: bytes, kind: type[T]) -> T | None:
    """Nothing that an agent sends is taken on trust."""
    try:
        report = msgspec.json.decode(content, type=kind)
        # This refuses integers past 64 bits, which JSON allows and SQLite and metrics do not.
        msgspec.msgpack.encode(report)
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError):
        return None
    return report


class AgentAwayError(WheeltapError):
    def __init__(self, agent: str) -> None:
        super().__init__(
            f"the agent {agent}, which keeps those rows, is not answering: try again once it is up"
        )


class Link:
    """One agent's open stream."""

    def __init__(self, agent: str, write: Callable[[ToAgent], Awaitable[None]], hello: Hello):
        self.agent = agent
        self.capabilities = decoded(hello.capabilities_json, Capabilities) or Capabilities()
        self.upgrade_notices: dict[str, list[str]] = {}  # by asset
        # What it ran when it came. An agent of the first release tells that only by its health.
        self.holdings: dict[str, Assigned] | None = None
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            running = read_assignment(hello.assignment_json)[0][:MAX_ASSETS]
            self.holdings = {e.config.name: e for e in running if is_name(e.config.name)}
        self.is_held = False  # then it is sent no assignment
        self.surplus: dict[str, str] = {}  # why, by asset
        self.doubted: set[str] = set()  # all the assets that have been among those
        self._write = write
        self._writing = asyncio.Lock()
        self.models = set(hello.models)
        self._assignment: Assignment | None = None
        self._request_ids = itertools.count(1)
        self._awaited: dict[int, asyncio.Future[Any]] = {}
        self.is_outdated = asyncio.Event()
        self.is_outdated.set()
        self.is_closed = asyncio.Event()

    async def send(self, message: ToAgent) -> None:
        async with self._writing:
            await self._write(message)

    async def push(self, assets: Assets, lineages: Lineages) -> None:
        """Send the models that the agent lacks, and then the assignment that names them."""
        fitted = [assets.fitted(each, self.capabilities) for each in assets.of_agent(self.agent)]
        self.upgrade_notices = {each.config.name: notices for each, notices in fitted if notices}
        assignment = [each for each, _ in fitted]
        if assignment == self._assignment:
            return
        for version in versions_in(assignment) - self.models:
            content = lineages.for_agents(version)
            digest = hashlib.sha256(content).digest()
            for offset in range(0, len(content), CHUNK_BYTES):
                data = content[offset : offset + CHUNK_BYTES]
                chunk = ModelChunk(
                    version=version, size=len(content), sha256=digest, offset=offset, data=data
                )
                await self.send(ToAgent(model=chunk))
        await self.send(ToAgent(assignment_json=msgspec.json.encode(assignment)))
        self._assignment, self.models = assignment, versions_in(assignment)

    async def history(self, asset: str, start: int, end: int, most_bytes: int) -> list[bytes]:
        pieces: list[bytes] = []
        size = last = 0
        while size < most_bytes:
            request = HistoryRequest(asset=asset, start=start, end=end, after=last)
            page: HistoryPage = await self._ask(request)
            if not page.readings:
                return pieces
            pieces += page.readings
            size, last = size + max(page.ByteSize(), CHUNK_BYTES // 100), page.last
        raise _too_many_rows(most_bytes)

    async def model(self, version: str) -> bytes:
        content = bytearray()
        while len(content) <= MAX_MODEL_BYTES:
            part: ModelPart = await self._ask(ModelRequest(version=version, offset=len(content)))
            if not part.data:
                break
            content += part.data
        return bytes(content)

    def take_page(self, page: HistoryPage | ModelPart) -> bool:
        """Say whether it was asked for."""
        answer = self._awaited.get(page.request)
        if answer is None or answer.done():
            return False
        answer.set_result(page)
        return True

    def close(self) -> None:
        self.is_closed.set()
        for answer in self._awaited.values():
            if not answer.done():
                answer.set_exception(AgentAwayError(self.agent))

    async def _ask(self, request: HistoryRequest | ModelRequest) -> Any:
        if self.is_closed.is_set():
            raise AgentAwayError(self.agent)
        request.id = next(self._request_ids)
        self._awaited[request.id] = answer = asyncio.Future[Any]()
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await self.send(
                    ToAgent(history=request)
                    if isinstance(request, HistoryRequest)
                    else ToAgent(wanted=request)
                )
                return await answer
        except Exception as error:  # a stream that has just broken raises many kinds of error
            raise AgentAwayError(self.agent) from error
        finally:
            del self._awaited[request.id]


class Links:
    def __init__(self, silent_after: int) -> None:
        self._silent_after = silent_after
        self._started = time.monotonic()
        self._heard: dict[str, float] = {}
        self.open: dict[str, Link] = {}
        self.health: dict[str, AgentHealth] = {}
        self.states: dict[str, AssetState] = {}
        self.refused: Counter[str] = Counter()  # incident reports, by agent

    def add(self, link: Link) -> None:
        self.disconnect(link.agent)
        self.open[link.agent] = link
        self.note_sign_of_life(link.agent)

    def remove(self, link: Link) -> None:
        link.close()
        if self.open.get(link.agent) is link:
            del self.open[link.agent]

    def disconnect(self, agent: str) -> None:
        if link := self.open.get(agent):
            self.remove(link)

    def refresh(self, agent: str) -> None:
        if link := self.open.get(agent):
            link.is_outdated.set()

    def note_refused(self, agent: str, count: int = 1) -> None:
        """The agent's problems show the count. The log hears of it once, so that it cannot fill."""
        if count and not self.refused[agent]:
            log.warning("refusing reports from %s that are malformed or not of its assets", agent)
        self.refused[agent] += count

    def note_sign_of_life(self, agent: str) -> None:
        self._heard[agent] = time.monotonic()

    def silent_for(self, agent: str) -> int:
        """In microseconds. An agent is not blamed for the time before this server started."""
        return round((time.monotonic() - self._heard.get(agent, self._started)) * 1e6)

    def is_answering(self, agent: str) -> bool:
        """An agent that hangs may keep its stream open."""
        return agent in self.open and self.silent_for(agent) < self._silent_after

    def last_seen(self, agent: str) -> int | None:
        return wall_time() - self.silent_for(agent) if agent in self._heard else None

    async def rows(
        self, agent: str, asset: str, start: int, end: int, most_bytes: int
    ) -> Readings | None:
        """What an agent has kept of an asset's readings from `start` to `end`, both included."""
        if agent not in self.open:
            raise AgentAwayError(agent)
        pieces = await self.open[agent].history(asset, start, end, most_bytes)
        try:
            return await asyncio.to_thread(_within, pieces, start, end, most_bytes)
        except (ValueError, IndexError, msgspec.DecodeError) as error:
            raise WheeltapError(f"the agent {agent} sent unreadable rows: {error}") from error


def _within(pieces: list[bytes], start: int, end: int, most_bytes: int) -> Readings | None:
    parts, size = list[Readings](), 0
    for part in map(unpack, pieces):
        size += part.values.nbytes if isinstance(part, Samples) else 0  # up to twice what came
        if size > most_bytes:
            raise _too_many_rows(most_bytes)
        if part.times is not None:
            parts.append(part.take(np.flatnonzero((part.times >= start) & (part.times <= end))))
    parts = [part for part in parts if len(part) and type(part) is type(parts[-1])]
    return join(parts) if parts else None


def _too_many_rows(most_bytes: int) -> WheeltapError:
    return WheeltapError(f"that is over {most_bytes >> 20} MB of rows: take a shorter span")

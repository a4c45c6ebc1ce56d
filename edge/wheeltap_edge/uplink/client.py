"""The agent's dealings with the server, done from the agent's own loop."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from wheeltap_edge.assets.outlet import all_open
from wheeltap_edge.context import Context
from wheeltap_edge.link import Wait
from wheeltap_edge.names import some_names
from wheeltap_edge.sinks.sink import Sink
from wheeltap_edge.state.outbox import SERVER
from wheeltap_edge.uplink.failures import NotAdmittedError
from wheeltap_edge.uplink.identity import Identity
from wheeltap_edge.uplink.session import Session
from wheeltap_edge.uplink.stream import Stream
from wheeltap_proto.assets import Assignment
from wheeltap_proto.compatibility import read_assignment
from wheeltap_proto.health import AgentHealth
from wheeltap_proto.model import Model
from wheeltap_proto.times import wall_time
from wheeltap_proto.v1 import CHUNK_BYTES
from wheeltap_proto.v1.fleet_pb2 import (
    FromAgent,
    HistoryPage,
    HistoryRequest,
    IncidentBatch,
    ModelPart,
    ModelRequest,
    StillOpen,
    ToAgent,
)

_INCIDENTS_AT_ONCE = 200


class ServerClient(Sink):
    heeds_maintenance = False  # the server keeps every incident, and knows the windows

    def __init__(
        self,
        context: Context,
        server: str,
        identity: Identity,
        assign: Callable[[Assignment], None],
    ) -> None:
        super().__init__(context.state.outbox, SERVER)
        self._identity, self._state, self._assets = identity, context.state, context.assets
        self._assign = assign
        self._stream = Stream(server, identity, self._state.models)
        self._session: Session | None = None
        self._unconfirmed: list[int] = []
        self._unreadable: str | None = None
        self._must_list_open = False

    @property
    def wait(self) -> Wait:
        return Wait(readers=[self._stream.wakeup])

    @property
    def problems(self) -> list[str]:
        return [str(problem) for problem in (self._stream.failure, self._unreadable) if problem]

    @property
    def is_busy(self) -> bool:
        return self._stream.is_up and bool(self._unconfirmed)

    def start(self) -> None:
        self._stream.start()

    def close(self) -> None:
        self._stream.close()

    def health(self, health: AgentHealth) -> None:
        self._state.models.write()  # here, so that a full disk is tried only every few seconds
        self._send(FromAgent(health_json=msgspec.json.encode(health)))

    def poll(self, now: int) -> None:
        """Act on what the server has sent."""
        if isinstance(self._stream.failure, NotAdmittedError) and not self._identity.has_joined:
            raise self._stream.failure  # it has nothing to score, and never will
        with suppress(BlockingIOError):
            self._stream.wakeup.recv(4096)
        while self._stream.events:
            event = self._stream.events.popleft()
            if isinstance(event, Model):
                self._state.models.add(event)
            elif not isinstance(event, ToAgent):
                self._session, self._unconfirmed = event, []
                self.outbox.look_again()
                self.connections += 1
            elif event.HasField("stored"):
                self.outbox.remove(self._unconfirmed)
                self._unconfirmed = []
            elif event.HasField("history"):
                self._answer(event.history)
            elif event.HasField("wanted"):
                self._hand_over(event.wanted)
            elif event.HasField("assignment_json"):
                self._take_assignment(event.assignment_json)

    def deliver(self) -> None:
        if self._unconfirmed or not (self._session and self._stream.is_up):
            return
        batch, size = IncidentBatch(), 0
        for message in self.outbox.peek(self.queue, 0, _INCIDENTS_AT_ONCE):
            if size < CHUNK_BYTES:
                size += len(message.payload)
                batch.incident_json.append(message.payload)
                self._unconfirmed.append(message.id)
        if self._unconfirmed:
            self._send(FromAgent(incidents=batch))
        elif self._must_list_open:
            self._must_list_open = False
            assets = {incident.id: incident.asset for incident in all_open(self._state.history)}
            self._send(FromAgent(still_open=StillOpen(asset_by_id=assets)))

    def _take_assignment(self, content: bytes) -> None:
        try:
            assignment, unknown = read_assignment(content)
        except msgspec.DecodeError as error:
            self._unreadable = f"cannot follow the server's settings ({error}): upgrade this agent"
            return
        ignored = f"this release ignores {some_names(sorted(unknown))}: upgrade this agent"
        self._unreadable = ignored if unknown else None
        # The server never takes a model away. So an asset that comes without its model was removed
        # and added again while the agent was away, and must leave first to start from nothing.
        modelled = {each.config.name for each in self._assets.running if each.model}
        kept = [each for each in assignment if each.model or each.config.name not in modelled]
        if len(kept) < len(assignment):
            self._assign(kept)
        self._assign(assignment)
        self._state.models.store(self._assets.running, also_hold=assignment)
        self._must_list_open = True

    def _answer(self, request: HistoryRequest) -> None:
        if not request.after and (pipeline := self._assets.pipelines.get(request.asset)):
            pipeline.checkpoint(wall_time())
            self._state.database.commit()
        readings, last = self._state.history.page(
            request.asset, request.start, request.end, request.after
        )
        self._send(FromAgent(history=HistoryPage(request=request.id, readings=readings, last=last)))

    def _hand_over(self, request: ModelRequest) -> None:
        models, data = self._state.models, b""
        if request.version in models.versions():
            data = models.get(request.version).to_bytes()[request.offset :][:CHUNK_BYTES]
        self._send(FromAgent(model=ModelPart(request=request.id, data=data)))

    def _send(self, message: FromAgent) -> None:
        if self._session and self._stream.is_up:
            self._session.put(message)

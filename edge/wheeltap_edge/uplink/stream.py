"""The thread that dials the server and holds the stream open."""

import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import grpc
import msgspec

from wheeltap_edge.backoff import Backoff
from wheeltap_edge.families.registry import FAMILIES
from wheeltap_edge.state.model_cache import ModelCache
from wheeltap_edge.uplink.download import Download
from wheeltap_edge.uplink.failures import explain
from wheeltap_edge.uplink.identity import Identity, channel_for
from wheeltap_edge.uplink.session import Session
from wheeltap_proto.compatibility import SETTINGS, Capabilities
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import FORMAT, PIPELINE
from wheeltap_proto.model import Model
from wheeltap_proto.v1.fleet_pb2 import FromAgent, Hello, ToAgent
from wheeltap_proto.v1.fleet_pb2_grpc import FleetStub

Event = Session | Model | ToAgent


class Stream:
    """The agent's loop takes `events` in order, when `wakeup` is readable."""

    def __init__(self, server: str, identity: Identity, models: ModelCache) -> None:
        self._server = server
        self._identity = identity
        self._models = models
        self._backoff = Backoff()
        self._closed = threading.Event()
        self._cancel: Callable[[], object] = lambda: None
        self._thread = threading.Thread(target=self._run, name="uplink", daemon=True)
        self.wakeup, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self.wakeup.setblocking(False)
        self.events: deque[Event] = deque()
        self.is_up = False
        self.failure: WheeltapError | None = None

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._cancel()
        self._thread.join(1)

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                self._hold_session()
            except grpc.RpcError as error:
                self.failure = explain(error, self._server)
            except WheeltapError as error:
                self.failure = error
            except (OSError, ValueError) as error:
                self.failure = WheeltapError(f"cannot use the agent's key: {error}")
            self.is_up = False
            self._closed.wait(self._backoff.next_wait())

    def _hold_session(self) -> None:
        credentials = self._identity.current(self._server)
        length = self._identity.seconds_of_use(credentials)
        session = Session()
        can_run = msgspec.json.encode(Capabilities(FORMAT, PIPELINE, frozenset(FAMILIES), SETTINGS))
        held, running = self._models.versions(), self._models.assignment_json()
        hello = Hello(models=held, capabilities_json=can_run, assignment_json=running)
        session.put(FromAgent(hello=hello))
        download = Download()
        with channel_for(self._server, credentials) as channel:
            call = FleetStub(channel).Connect(iter(session), timeout=length)
            self._cancel = call.cancel
            try:
                for message in call:
                    if not self.is_up:
                        self.is_up, self.failure = True, self._identity.trouble
                        self._post(session)
                    if message.HasField("assignment_json"):  # it follows its models
                        self.failure = download.take_refusal() or self._identity.trouble
                    if not message.HasField("model"):
                        self._backoff.reset()
                        self._post(message)
                    elif model := download.add(message.model):
                        self._post(model)
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
                    download.check_nothing_is_missing(error)
                    raise
            finally:
                session.close()

    def _post(self, event: Event) -> None:
        self.events.append(event)
        with suppress(BlockingIOError):  # then it is readable already
            self._waker.send(b"!")

"""The thread that dials the server, holds the stream open, and puts models together."""

import hashlib
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

import grpc

from wheeltap_edge.backoff import Backoff
from wheeltap_edge.uplink.identity import (
    Identity,
    NotAdmittedError,
    channel_for,
    seconds_until_renewal,
)
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import MAX_MODEL_BYTES, Model
from wheeltap_proto.v1.fleet_pb2 import FromAgent, Hello, ModelChunk, ToAgent
from wheeltap_proto.v1.fleet_pb2_grpc import FleetStub

Session = SimpleQueue[FromAgent | None]  # what is put in it goes to the server
Event = Session | Model | ToAgent

_REFUSALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)
_LONGEST_SESSION_SECONDS = 24 * 3600  # so that a clock that was set cannot delay renewal long


class Stream:
    """The agent's loop takes `events` in order, when `doorbell` is readable."""

    def __init__(self, server: str, identity: Identity, held: Callable[[], list[str]]) -> None:
        self._server = server
        self._identity = identity
        self._held = held
        self._backoff = Backoff()
        self._closed = threading.Event()
        self._cancel: Callable[[], object] = lambda: None
        self._thread = threading.Thread(target=self._run, name="uplink", daemon=True)
        self.doorbell, self._button = socket.socketpair()
        self._button.setblocking(False)
        self.doorbell.setblocking(False)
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
                self.failure = self._explain(error)
            except WheeltapError as error:
                self.failure = error
            except (OSError, ValueError) as error:
                self.failure = WheeltapError(f"cannot use the agent's key: {error}")
            self.is_up = False
            self._closed.wait(self._backoff.next_wait())

    def _hold_session(self) -> None:
        credentials = self._identity.current(self._server)
        length = min(_LONGEST_SESSION_SECONDS, max(1, seconds_until_renewal(credentials)))
        session: Session = SimpleQueue()
        session.put(FromAgent(hello=Hello(models=self._held())))
        download = Download()
        with channel_for(self._server, credentials) as channel:
            call = FleetStub(channel).Connect(iter(session.get, None), timeout=length)
            self._cancel = call.cancel
            try:
                for message in call:
                    if not self.is_up:
                        self.is_up, self.failure = True, None
                        self._post(session)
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
                session.put(None)

    def _post(self, event: Event) -> None:
        self.events.append(event)
        with suppress(BlockingIOError):  # then it is ringing already
            self._button.send(b"!")

    def _explain(self, error: grpc.RpcError) -> WheeltapError:
        details = error.details() or ""
        if error.code() in _REFUSALS:
            return NotAdmittedError(f"the server refused this agent, as {details}")
        if "CERTIFICATE_VERIFY_FAILED" in details:
            return WheeltapError(
                f"the server at {self._server} is not the one that made this agent's token: "
                "check --server; trying again"
            )
        return WheeltapError(
            f"no connection to the server at {self._server} ({details.rpartition(': ')[2]}): "
            "check that it runs, and --server; trying again"
        )


class Download:
    """Collects a model's chunks, and gives the model out only if it is whole and unchanged."""

    def __init__(self) -> None:
        self._version = ""
        self._content = bytearray()

    def add(self, chunk: ModelChunk) -> Model | None:
        self._version = chunk.version
        name = f"the model {chunk.version} from the server"
        if chunk.size > MAX_MODEL_BYTES or chunk.offset != len(self._content):
            raise WheeltapError(f"{name} is too large or lacks a part; trying again")
        self._content += chunk.data
        if len(self._content) < chunk.size:
            return None
        content, self._content = bytes(self._content), bytearray()
        if hashlib.sha256(content).digest() != chunk.sha256:
            raise WheeltapError(f"{name} does not match its digest; trying again")
        return Model.from_bytes(content, name)

    def check_nothing_is_missing(self, cause: Exception) -> None:
        if self._content:
            raise WheeltapError(
                f"the transfer of the model {self._version} was cut off; trying again"
            ) from cause

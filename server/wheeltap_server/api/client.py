"""Asking the server on this machine to do things."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import grpc
import msgspec
from msgspec.structs import replace

from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.transport import open_channel
from wheeltap_proto.v1 import CHUNK_BYTES, control_pb2
from wheeltap_proto.v1.control_pb2_grpc import ControlStub
from wheeltap_server.api.folder import DataFolder
from wheeltap_server.api.operations import (
    MAX_PAGE,
    Files,
    GetJob,
    ListIncidents,
    Operation,
    UploadedFile,
)
from wheeltap_server.api.views import IncidentView, JobView
from wheeltap_server.tables.options import TableOptions

R = TypeVar("R")

POLL_SECONDS = 0.2
_CALL_SECONDS = 900
_CERTIFICATE_MARK = b"-----BEGIN CERTIFICATE-----"


class Client:
    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        try:
            address = folder.address.read_text()
            own, mark, ca = folder.operator.read_bytes().rpartition(_CERTIFICATE_MARK)
        except PermissionError as error:
            raise WheeltapError(
                f"cannot read {error.filename}: run this command as the server's user"
            ) from error
        except OSError as error:
            raise self._no_server() from error
        self._control = ControlStub(open_channel(address, mark + ca, own))

    def perform(self, operation: Operation[R]) -> R:
        request = control_pb2.Operation(
            name=operation.name(), arguments_json=msgspec.json.encode(operation), user=_user()
        )
        with self._errors_explained():
            chunks = self._control.Perform(request, timeout=_CALL_SECONDS)
            content = b"".join(chunk.data for chunk in chunks)
        result: R = msgspec.json.decode(content, type=operation.result_type())
        return result

    def upload(self, path: Path) -> UploadedFile:
        try:
            with path.open("rb") as file, self._errors_explained():
                pieces = iter(lambda: file.read(CHUNK_BYTES), b"")
                answer = self._control.Upload(control_pb2.Chunk(data=piece) for piece in pieces)
        except OSError as error:
            raise WheeltapError(f"cannot read {path}: {error.strerror}; check the path") from error
        return UploadedFile(answer.id, path.name)

    def upload_all(self, paths: Sequence[Path] | None, options: TableOptions) -> Files | None:
        return Files(tuple(map(self.upload, paths)), options) if paths else None

    def incidents(self, query: ListIncidents, limit: int | None = None) -> Iterator[IncidentView]:
        """All that match, or the first `limit`, fetched a page at a time."""
        left = limit or sys.maxsize
        while left and (page := self.perform(replace(query, limit=min(left, MAX_PAGE)))):
            yield from page
            query, left = replace(query, before=page[-1].id), left - len(page)

    def follow(self, job: JobView, show: Callable[[JobView], None] = lambda job: None) -> JobView:
        """Wait until a job is over, however it ends."""
        while not job.is_over:
            time.sleep(POLL_SECONDS)
            show(job := self.perform(GetJob(job.id)))
        return job

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                raise self._no_server() from error
            was_refused = error.code() == grpc.StatusCode.ABORTED
            raise (UpdateRefusedError if was_refused else WheeltapError)(error.details()) from error

    def _no_server(self) -> WheeltapError:
        return WheeltapError(
            f"no server is running in {self._folder.root}: start one with `wheeltap serve`, "
            "or name its folder with --data or WHEELTAP_DATA"
        )


def _user() -> str:
    return os.environ.get("SUDO_USER") or os.environ.get("USER") or f"user {os.getuid()}"

"""Putting a model together from the chunks that the server sends."""

import hashlib

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import MAX_MODEL_BYTES, Model
from wheeltap_proto.v1.fleet_pb2 import ModelChunk


class Download:
    """Gives a model out only if it is whole, unchanged, and the version that was announced."""

    def __init__(self) -> None:
        self._version = ""
        self._content = bytearray()
        self._refusal: WheeltapError | None = None

    def add(self, chunk: ModelChunk) -> Model | None:
        """Raises only where another transfer might do better."""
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
        try:
            return _unpacked(content, chunk.version, name)
        except WheeltapError as error:  # ending the stream for it would hold incidents back too
            self._refusal = error
            return None

    def take_refusal(self) -> WheeltapError | None:
        refusal, self._refusal = self._refusal, None
        return refusal

    def check_nothing_is_missing(self, cause: Exception) -> None:
        if self._content:
            raise WheeltapError(
                f"the transfer of the model {self._version} was cut off; trying again"
            ) from cause


def _unpacked(content: bytes, version: str, name: str) -> Model:
    model = Model.from_bytes(content, name)
    if model.version != version:
        raise WheeltapError(
            f"{name} reads here as the version {model.version}: upgrade this agent to the "
            "server's release"
        )
    return model

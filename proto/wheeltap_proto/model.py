"""The model file: a zip of a manifest, an ONNX graph and the weights needed to go on learning."""

import hashlib
import io
import zipfile
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec

from wheeltap_proto.atomic import write_atomically
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.manifest import Manifest, format_of, read_manifest, write_manifest

MAX_MODEL_BYTES = 512 << 20

_MANIFEST, _GRAPH, _STATE = "manifest.json", "graph.onnx", "state.safetensors"
_NAMER, _MEMORIES = "namer.onnx", "faults.safetensors"  # only where faults have names
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Model:
    stored_manifest: bytes  # never written anew, so no release can change a model's version
    graph: bytes
    state: bytes = b""  # empty in the copy that agents get
    namer: bytes = b""  # the graph that names faults
    memories: bytes = b""  # of those faults, to teach it anew; also empty for agents

    @classmethod
    def build(cls, manifest: Manifest, graph: bytes, state: bytes = b"") -> Self:
        return cls(write_manifest(manifest), graph, state)

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.stored_manifest)

    @property
    def format(self) -> int:
        return format_of(self.stored_manifest)

    @property
    def faults(self) -> tuple[str, ...]:
        """The names that it was taught."""
        return self.manifest.naming.faults if self.manifest.naming else ()

    @cached_property
    def version(self) -> str:
        """Names what the model computes, so the server's copy and an agent's share it."""
        return hashlib.sha256(self.stored_manifest + self.graph + self.namer).hexdigest()[:12]

    def with_manifest(self, **changes: object) -> Self:
        manifest = msgspec.structs.replace(self.manifest, **changes)
        return replace(self, stored_manifest=write_manifest(manifest))

    def for_agent(self) -> Self:
        return replace(self, state=b"", memories=b"")

    def to_bytes(self) -> bytes:
        members = {_MANIFEST: self.stored_manifest, _GRAPH: self.graph, _STATE: self.state}
        if self.namer:
            members |= {_NAMER: self.namer, _MEMORIES: self.memories}
        if sum(map(len, members.values())) > MAX_MODEL_BYTES:
            raise WheeltapError(
                f"the model would be over the limit of {MAX_MODEL_BYTES >> 20} MB, so it is not "
                "saved: forget a regime, or split the signals between assets"
            )
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in members.items():
                # A bare ZipInfo carries a fixed date, which keeps the file reproducible.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "the model") -> Self:
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
                    raise _too_large(name)
                optional = (_NAMER, _MEMORIES) if _NAMER in archive.namelist() else ()
                model = cls(*map(archive.read, (_MANIFEST, _GRAPH, _STATE, *optional)))
            read_manifest(model.stored_manifest, name)  # so that damage shows here
            return model
        except (*_DAMAGE, msgspec.DecodeError) as error:
            raise WheeltapError(
                f"{name} is damaged or is not a wheeltap model ({error}): "
                "copy it again, or make a new one with `wheeltap train`"
            ) from error

    def save(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            if path.stat().st_size > MAX_MODEL_BYTES:
                raise _too_large(str(path))
            return cls.from_bytes(path.read_bytes(), str(path))
        except OSError as error:
            raise WheeltapError(
                f"cannot read the model {path}: {error.strerror}; "
                "check the path, or make a model with `wheeltap train`"
            ) from error


def _too_large(name: str) -> WheeltapError:
    return WheeltapError(
        f"{name} is over the limit of {MAX_MODEL_BYTES >> 20} MB for a model: check the path"
    )

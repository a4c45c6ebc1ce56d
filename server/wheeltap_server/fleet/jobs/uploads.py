"""Files on their way to a job. They are deleted when it ends."""

import asyncio
import re
import secrets
import time
from collections.abc import AsyncIterable, Collection, Iterable
from pathlib import Path

from wheeltap_proto.errors import WheeltapError
from wheeltap_server.api.operations import UploadedFile

MAX_UPLOAD_BYTES = 2 << 30
_UNCLAIMED_SECONDS = 3600


class Uploads:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)
        self._idle_since: dict[str, float] = {}  # by a clock that no wrong date can move

    async def receive(self, chunks: AsyncIterable[bytes]) -> str:
        path = self._folder / secrets.token_hex(16)
        try:
            with path.open("wb") as file:
                async for chunk in chunks:
                    if file.tell() + len(chunk) > MAX_UPLOAD_BYTES:
                        raise WheeltapError(
                            f"the file is over the limit of {MAX_UPLOAD_BYTES >> 30} GB: "
                            "gzip it, or train on it with `wheeltap train` and import the model"
                        )
                    await asyncio.to_thread(file.write, chunk)
                    self._idle_since.pop(path.name, None)
        except BaseException as error:
            path.unlink(missing_ok=True)
            if isinstance(error, OSError):
                raise WheeltapError(f"the server cannot store the file: {error}") from error
            raise
        return path.name

    def path(self, upload: UploadedFile) -> Path:
        if not re.fullmatch(r"[0-9a-f]{32}", upload.id) or not (self._folder / upload.id).exists():
            raise WheeltapError(f"{upload.name} is no longer on the server: upload it again")
        self._idle_since.pop(upload.id, None)
        return self._folder / upload.id

    def delete(self, uploads: Iterable[UploadedFile], *, sparing: Collection[str] = ()) -> None:
        unwanted = {upload.id for upload in uploads}.difference(sparing)
        for path in self._folder.iterdir():
            if path.name in unwanted:
                path.unlink()

    def delete_unclaimed(self, claimed: Collection[str]) -> None:
        now, names = time.monotonic(), {path.name for path in self._folder.iterdir()}
        self._idle_since = {n: self._idle_since.get(n, now) for n in names.difference(claimed)}
        for name, since in self._idle_since.items():
            if now - since > _UNCLAIMED_SECONDS:
                (self._folder / name).unlink()

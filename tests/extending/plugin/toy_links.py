"""A source that reads a folder's files in the order of their names, and a sink that writes one."""

from pathlib import Path

from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.sinks.sink import Sink
from wheeltap_edge.sources.source import Batch, Source


class FolderSource(Source):
    def __init__(self, context):
        self._last = {}

    def assign(self, inputs):
        self._last = {(asset, folder): position for asset, folder, position in inputs}

    def read(self, now):
        for (asset, folder), last in self._last.items():
            if new := sorted(path for path in Path(folder).glob("*.txt") if bytes(path) > last):
                self._last[asset, folder] = bytes(new[-1])
                messages = [Message(folder, path.read_bytes(), now) for path in new]
                yield Batch(asset, messages, {folder: bytes(new[-1])})


class FileSink(Sink):
    def __init__(self, context, address):
        super().__init__(context.state.outbox, f"file:{address}")
        self._path = Path(address)

    def deliver(self):
        if waiting := self.outbox.peek(self.queue, after=0, limit=100):
            with self._path.open("ab") as file:
                file.writelines(message.payload + b"\n" for message in waiting)
            self.outbox.remove(message.id for message in waiting)

"""What the agent expects of anything that turns messages into readings."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import Struct

from wheeltap_edge.blocks.recordings import Recording
from wheeltap_edge.readings import Readings
from wheeltap_proto.assets import AssetConfig


class Message(Struct, gc=False):
    topic: str  # or the path of a followed log
    payload: bytes
    received: int  # microseconds since 1970
    retained: bool = False


@dataclass(slots=True)
class Decoded:
    readings: Readings | None = None
    rejected: Counter[str] = field(default_factory=Counter)  # messages, by a short reason
    keep_alives: int = 0  # messages that say only that nothing has changed
    requests: list[tuple[str, bytes]] = field(default_factory=list)  # topic and payload to publish
    problems: list[str] = field(default_factory=list)  # that only the user can mend
    recordings: Sequence[Recording] = ()  # the raw samples behind the readings of waveforms


class Decoder(Protocol):
    """Reads one asset's messages. No bytes make it raise."""

    def decode(self, messages: Sequence[Message]) -> Decoded: ...

    def snapshot(self) -> bytes:
        """What earlier messages have taught it, such as aliases or a log's header."""

    def restore(self, snapshot: bytes) -> None: ...


@dataclass(frozen=True)
class Format:
    readings: type[Readings]  # what its decoder gives
    open: Callable[[AssetConfig, Sequence[str]], Decoder]  # given the names that the model reads
    claims: Callable[[AssetConfig, Message], bool] | None = None  # None: whatever no other claims
    fits: Callable[[Sequence[str]], bool] = lambda _names: True

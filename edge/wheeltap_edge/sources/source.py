"""A source brings messages, and says which asset each is for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.link import POLL_SECONDS, Link, Wait


class Input(NamedTuple):
    asset: str
    address: str  # such as a topic filter or a path
    position: bytes  # of the last batch whose effect was stored; empty at first


class Batch(NamedTuple):
    asset: str
    messages: Sequence[Message]
    # A source that can be read again gives its positions, by address, and gets them back after a
    # restart. One that forgets what is acknowledged has the batch stored before that.
    positions: Mapping[str, bytes] = {}
    needs_acknowledging: bool = False
    # Set after the source was out of reach: why messages were lost, or "" if it cannot tell.
    loss: str | None = None
    reply: Callable[[str, bytes], None] | None = None  # takes a decoder's requests to the sender


class Source(Link, ABC):
    is_awaited = False  # its sender may be holding messages back until it acknowledges the last

    @abstractmethod
    def assign(self, inputs: Sequence[Input]) -> None:
        """Read these from now on, and no others."""

    def gather(self, until: float) -> None:
        """Make way for what a sender holds back. It may block until this `time.monotonic`."""

    @abstractmethod
    def read(self, now: int) -> Iterable[Batch]:
        """What has arrived, in a bounded amount. The rest stays at the source."""

    def acknowledge(self) -> None:
        """The effect of all that was read has been committed."""

    def problems_of(self, asset: str) -> Sequence[str]:
        return ()

    @property
    def wait(self) -> Wait:
        return Wait(POLL_SECONDS)

    @property
    def outage(self) -> str | None:
        """Why messages may be waiting out of reach, if they are."""
        return None

    @property
    def lag_seconds(self) -> float:
        return 0.0

"""Reading what agents send, none of which is taken on trust."""

import logging
from typing import TypeVar

import msgspec

from wheeltap_server.fleet.agents.links import Links

T = TypeVar("T")

log = logging.getLogger(__name__)


def decoded(content: bytes, kind: type[T]) -> T | None:
    try:
        report = msgspec.json.decode(content, type=kind)
        # This refuses integers past 64 bits, which JSON allows and SQLite and metrics do not.
        msgspec.msgpack.encode(report)
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError):
        return None
    return report


def note_refused(links: Links, agent: str, count: int = 1) -> None:
    """The agent's problems show the count. The log hears of it once, so that it cannot fill."""
    if count and not links.refused[agent]:
        log.warning("refusing reports from %s that are malformed or not of its assets", agent)
    links.refused[agent] += count

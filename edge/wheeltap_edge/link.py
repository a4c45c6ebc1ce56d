"""What the agent's loop asks of its sources, its sinks and the connections behind them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

POLL_SECONDS = 0.02  # for what has no socket to wait on


class Wait(NamedTuple):
    """The loop sleeps until a socket is ready or the seconds are over. With 0 it does not pause."""

    seconds: float = math.inf
    readers: Sequence[Any] = ()
    writers: Sequence[Any] = ()


class Link:
    """All links share the agent's one thread, so none may block. Override only what applies."""

    @property
    def wait(self) -> Wait:
        return Wait()

    @property
    def problems(self) -> Sequence[str]:
        """What is wrong with it now, each as a sentence with the remedy."""
        return ()

    def poll(self, now: int) -> None:
        """Do its own input and output. Called at the start of each turn."""

    def close(self) -> None:
        """The agent has stopped, or has given up waiting for deliveries."""

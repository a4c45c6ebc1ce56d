"""Slowing down whoever guesses passwords."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from starlette.exceptions import HTTPException

_FAILURES_A_MINUTE = 10


class Throttle:
    """By the caller's address: counting by user would let anyone lock an operator out."""

    def __init__(self) -> None:
        self._attempts: list[tuple[str, float]] = []

    @contextmanager
    def attempt(self, caller: str) -> Iterator[None]:
        """It counts as a failure from its start, until the block ends without an error."""
        now = time.monotonic()
        self._attempts = [each for each in self._attempts if each[1] > now - 60]
        if sum(address == caller for address, _ in self._attempts) >= _FAILURES_A_MINUTE:
            raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, "too many attempts: wait a minute")
        self._attempts.append((caller, now))
        yield
        self._attempts = [each for each in self._attempts if each != (caller, now)]

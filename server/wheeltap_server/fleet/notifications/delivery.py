"""Delivering incidents through outages of either end.

Each receiver follows the incidents' changes by a stored cursor, so nothing is lost and there is no
queue to grow.
"""

import asyncio
import hashlib
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol

from wheeltap_edge.backoff import Backoff
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.api.views import IncidentView
from wheeltap_server.fleet.incidents.repository import Incidents
from wheeltap_server.fleet.storage.store import Store

POLL_SECONDS = 0.25

_BATCH = 100  # incidents between two writes of the cursor
_TRIES_WHEN_REFUSED = 3

log = logging.getLogger(__name__)

# Apart from the loop's own few, which receivers that hang would use up.
_threads = ThreadPoolExecutor(64, "delivery")


async def on_own_thread(send: Callable[..., None], *arguments: object) -> None:
    await asyncio.get_running_loop().run_in_executor(_threads, send, *arguments)


class RefusedByReceiverError(WheeltapError):
    """The receiver blames this one incident, which must not hold up all that follow it."""


class Receiver(Protocol):
    address: str  # the cursor is kept under its digest, as it may hold a secret
    name: str  # for people, such as "the webhook at example.org"

    def send(self, incident: IncidentView) -> None:
        """Runs on a thread. To be tried again later, it raises OSError or WheeltapError."""


class Outage:
    """What is wrong with one receiver, and how long to leave it alone."""

    def __init__(self, receiver: str) -> None:
        self._receiver = receiver
        self._backoff = Backoff()
        self.problem: str | None = None

    def note(self, trouble: object) -> float:
        """Return the seconds until the next try."""
        problem = f"{self._receiver} is failing: {trouble}"
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem
        return self._backoff.next_wait()

    def end(self) -> None:
        self._backoff.reset()
        self.problem = None


class Delivery:
    """Hands a receiver each change of an incident, in order and at least once."""

    def __init__(self, receiver: Receiver, store: Store, incidents: Incidents) -> None:
        self._receiver = receiver
        self._store = store
        self._incidents = incidents
        self._key = hashlib.sha256(receiver.address.encode()).hexdigest()
        self._cursors = store.documents("webhook", str, int)
        # A new receiver hears nothing of the past.
        latest = incidents.last_change
        self._cursor = min(self._cursors.get(self._key, latest), latest)
        self._save_cursor()
        self.outage = Outage(receiver.name)

    async def keep_delivering(self) -> None:
        while True:
            try:
                changes, last = self._incidents.news(self._cursor, _BATCH)
                for change, incident in changes:
                    await self._deliver(incident)
                    self._cursor = change
                self._cursor = last
            finally:
                self._save_cursor()
            await asyncio.sleep(0 if self._cursor < self._incidents.last_change else POLL_SECONDS)

    async def _deliver(self, incident: IncidentView) -> None:
        refusals = 0
        while True:
            try:
                await on_own_thread(self._receiver.send, incident)
                return self.outage.end()
            except OSError as error:
                trouble = f"it cannot be reached ({error})"
            except WheeltapError as error:
                trouble, refusals = str(error), refusals + isinstance(error, RefusedByReceiverError)
            if refusals == _TRIES_WHEN_REFUSED:
                self.outage.note(f"{trouble}, so incident {incident.id} is skipped")
                return None
            await asyncio.sleep(self.outage.note(f"{trouble}, so incidents wait"))

    def _save_cursor(self) -> None:
        # On a full disk, which the store reports, the cursor waits in memory.
        if self._cursors.get(self._key) != self._cursor:
            with suppress(WheeltapError), self._store.transaction():
                self._cursors[self._key] = self._cursor

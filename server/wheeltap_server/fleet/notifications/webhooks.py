"""Posting incidents to the addresses that the user configured.

Each webhook follows the incidents' changes by a stored cursor, so an outage of either end loses
nothing, and there is no queue to grow.
"""

import asyncio
import base64
import hashlib
import hmac
import http.client
import logging
import ssl
from contextlib import closing
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

import msgspec

from wheeltap_edge.backoff import Backoff
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.api.views import IncidentView
from wheeltap_server.fleet.incidents.repository import Incidents
from wheeltap_server.fleet.settings import WebhookSettings
from wheeltap_server.fleet.storage.store import Store

_POLL_SECONDS = 0.25
_ANSWER_SECONDS = 10
_BATCH = 100  # incidents between two writes of the cursor
# These answers blame the one incident, which must not hold up all that follow it.
_REFUSALS = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)
_TRIES_WHEN_REFUSED = 3

log = logging.getLogger(__name__)


class Receiver:
    """http.client follows no redirect and knows no proxy, so only this address is contacted."""

    def __init__(self, url: str, settings: WebhookSettings) -> None:
        try:
            parts = urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port
            is_sound = self._host and url.isascii() and url.isprintable() and " " not in url
        except ValueError:
            is_sound = False
        if not is_sound or parts.scheme not in ("http", "https"):
            raise WheeltapError("a --webhook is not a URL: write it like https://host/path")
        self.name = parts.netloc.rpartition("@")[2]  # the rest of a URL may be a secret
        self._target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._secret = settings.secret
        self._headers = {"Content-Type": "application/json", "User-Agent": "wheeltap"}
        if parts.username is not None:
            pair = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        try:
            is_tls = parts.scheme == "https"
            self._tls = ssl.create_default_context(cafile=settings.ca) if is_tls else None
        except OSError as error:
            raise WheeltapError(f"cannot use {settings.ca} ({error}): give a PEM file") from error

    def post(self, incident: IncidentView) -> int:
        body, headers = msgspec.json.encode(incident), dict(self._headers)
        if self._secret:
            signature = hmac.new(self._secret.encode(), body, "sha256").hexdigest()
            headers["X-Wheeltap-Signature"] = f"sha256={signature}"
        with closing(self._connection()) as connection:
            connection.request("POST", self._target, body, headers)
            return connection.getresponse().status

    def _connection(self) -> http.client.HTTPConnection:
        if self._tls is None:
            port = self._port or http.client.HTTP_PORT
            return http.client.HTTPConnection(self._host, port, timeout=_ANSWER_SECONDS)
        port = self._port or http.client.HTTPS_PORT
        return http.client.HTTPSConnection(
            self._host, port, timeout=_ANSWER_SECONDS, context=self._tls
        )


class Webhook:
    def __init__(
        self, url: str, settings: WebhookSettings, store: Store, incidents: Incidents
    ) -> None:
        self._receiver = Receiver(url, settings)
        self._store = store
        self._incidents = incidents
        self._key = hashlib.sha256(url.encode()).hexdigest()
        self._cursors = store.documents("webhook", str, int)
        # A new webhook hears nothing of the past.
        self._cursor = min(
            self._cursors.get(self._key, incidents.last_change), incidents.last_change
        )
        self._save_cursor()
        self.problem: str | None = None

    async def keep_delivering(self) -> None:
        while True:
            try:
                await self._deliver_batch()
            except WheeltapError as error:  # the disk is full, so the cursor waits in memory
                self._note(str(error))
            await asyncio.sleep(0 if self._cursor < self._incidents.last_change else _POLL_SECONDS)

    async def _deliver_batch(self) -> None:
        try:
            with self._store.transaction():
                self._incidents.wake()
            changes, last = self._incidents.news(self._cursor, _BATCH)
            for change, incident in changes:
                await self._deliver(incident)
                self._cursor = change
            self._cursor = last
        finally:
            self._save_cursor()

    async def _deliver(self, incident: IncidentView) -> None:
        backoff, refusals = Backoff(), 0
        while refusals < _TRIES_WHEN_REFUSED:
            try:
                status = await asyncio.to_thread(self._receiver.post, incident)
            except (OSError, UnicodeError, http.client.HTTPException) as error:
                self._note(f"it cannot be reached ({error}), so incidents wait")
            else:
                if HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
                    self.problem = None
                    return
                refusals += status in _REFUSALS
                self._note(f"it answers with HTTP status {status}, so incidents wait")
            await asyncio.sleep(backoff.next_wait())
        self._note(
            f"it refused incident {incident.id} with HTTP status {status}, so that is skipped"
        )

    def _save_cursor(self) -> None:
        if self._cursors.get(self._key) != self._cursor:
            with self._store.transaction():
                self._cursors[self._key] = self._cursor

    def _note(self, trouble: str) -> None:
        problem = f"the webhook at {self._receiver.name} is failing: {trouble}"
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem

"""Posting incidents to the addresses that the user configured."""

import base64
import hmac
import http.client
import ssl
from contextlib import closing
from http import HTTPStatus
from urllib.parse import unquote, urlsplit

import msgspec

from wheeltap_proto.errors import WheeltapError
from wheeltap_server.api.views import IncidentView
from wheeltap_server.fleet.notifications.delivery import RefusedByReceiverError
from wheeltap_server.fleet.settings import WebhookSettings

_ANSWER_SECONDS = 10
_REFUSALS = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)


class Webhook:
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
        self.address = url
        self.name = f"the webhook at {parts.netloc.rpartition('@')[2]}"  # the rest may be a secret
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

    def send(self, incident: IncidentView) -> None:
        body, headers = msgspec.json.encode(incident), dict(self._headers)
        if self._secret:
            signature = hmac.new(self._secret.encode(), body, "sha256").hexdigest()
            headers["X-Wheeltap-Signature"] = f"sha256={signature}"
        try:
            with closing(self._connection()) as connection:
                connection.request("POST", self._target, body, headers)
                status = connection.getresponse().status
        except (UnicodeError, http.client.HTTPException) as error:
            raise OSError(error) from error
        if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
            failure = RefusedByReceiverError if status in _REFUSALS else WheeltapError
            raise failure(f"it answers with HTTP status {status}")

    def _connection(self) -> http.client.HTTPConnection:
        if self._tls is None:
            port = self._port or http.client.HTTP_PORT
            return http.client.HTTPConnection(self._host, port, timeout=_ANSWER_SECONDS)
        port = self._port or http.client.HTTPS_PORT
        return http.client.HTTPSConnection(
            self._host, port, timeout=_ANSWER_SECONDS, context=self._tls
        )

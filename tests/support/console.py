"""A console in this process, with no Ray or gRPC, and a plain HTTP client for any console."""

import asyncio
import http.client
import json
import re
import threading
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from wheeltap_proto.address import Address
from wheeltap_proto.times import DAY, HOUR
from wheeltap_server.api.folder import DataFolder
from wheeltap_server.api.users import AddUser, CreateApiToken, CreateLink
from wheeltap_server.console.serving import serving_console
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.handlers.dispatch import perform
from wheeltap_server.fleet.settings import ConsoleSettings, Settings

LOOPBACK = Address("127.0.0.1", 0)


def open_fleet(folder, **settings):
    folder.mkdir(exist_ok=True)
    return Fleet(
        Settings(
            folder=DataFolder(folder),
            listen=Address("127.0.0.1", 7461),
            public_names=(),
            ray=None,
            gpu_share=1,
            job_timeout=HOUR,
            check_rows=0,
            certificate_life=DAY,
            silent_after=DAY,
            keep_for=DAY,
            incidents_per_agent=10**7,
            **settings,
        )
    )


class Console:
    """The fleet lives on a thread of its own, so tests reach it through `run` and `perform`."""

    def __init__(self, folder, settings=None):
        self.folder = folder
        self._settings = settings or ConsoleSettings(LOOPBACK)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        async def start():
            self.fleet = open_fleet(self.folder)
            self._serving = serving_console(self.fleet, self._settings.listen, self._settings)
            await self._serving.__aenter__()

        self._thread.start()
        self._await(start())
        self.url = self.fleet.console_url
        return self

    def __exit__(self, *_):
        async def stop():
            await self._serving.__aexit__(None, None, None)
            self.fleet.store.close()

        self._await(stop())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def run(self, work, *arguments, **keywords):
        async def in_transaction():
            with self.fleet.store.transaction():
                return work(self.fleet, *arguments, **keywords)

        return self._await(in_transaction())

    def perform(self, operation):
        return self._await(perform(self.fleet, operation, "test"))

    def wait_for(self, work, *arguments):
        """As `run`, for a coroutine function."""
        return self._await(work(self.fleet, *arguments))

    def link_for(self, role):
        """For the user who is named after the role."""
        if role not in self.fleet.users.records:
            self.perform(AddUser(role, role))
        return self.perform(CreateLink(role))

    def signed_in(self, role):
        visitor = Visitor(self.url)
        assert visitor.get(self.link_for(role).removeprefix(self.url)).status == 303
        return visitor

    def with_token(self, role):
        self.link_for(role)
        return Visitor(self.url, Authorization=f"Bearer {self.perform(CreateApiToken(role))}")

    def _await(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        return json.loads(self.text)


class Visitor:
    """Keeps its cookie, and follows no redirect."""

    def __init__(self, url, tls=None, **headers):
        self._address, self._tls = urlsplit(url).netloc, tls
        self.headers = headers

    def request(self, method, path, body=None, **headers):
        connection = (
            http.client.HTTPSConnection(self._address, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(self._address)
        )
        with closing(connection):
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, body, self.headers | named)
            response = connection.getresponse()
            if cookie := response.headers["Set-Cookie"]:
                self.headers["Cookie"] = cookie.partition(";")[0]
            return Answer(response.status, response.headers, response.read().decode())

    def get(self, path, **parameters):
        return self.request("GET", f"{path}?{urlencode(parameters)}" if parameters else path)

    def post(self, path, fields, **headers):
        form = "application/x-www-form-urlencoded"
        return self.request("POST", path, urlencode(fields), Content_Type=form, **headers)

    def submit(self, path, fields, **headers):
        """As one of the console's own forms would."""
        return self.post(path, {"csrf": self.csrf, "back": "/"} | fields, **headers)

    def call(self, operation, **arguments):
        return self.request("POST", f"/api/v1/{operation}", json.dumps(arguments))

    @property
    def csrf(self):
        return re.search(r'name="csrf" value="(\w+)"', self.get("/account").text)[1]


def ask(fleet, operation, actor="test"):
    return asyncio.run(perform(fleet, operation, actor))

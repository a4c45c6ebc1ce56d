"""One request from a browser: who makes it, what they may do, and how they are answered."""

import hmac
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urlencode
from zoneinfo import ZoneInfo

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import DAY, HOUR, find_zone, to_datetime, wall_time
from wheeltap_server.api.operations import GetServer, Operation, PreviewFiles, UploadedFile
from wheeltap_server.console.fields import read_fields
from wheeltap_server.console.forms import blamed
from wheeltap_server.console.rendering import render
from wheeltap_server.console.throttle import Throttle
from wheeltap_server.console.trends import Trends
from wheeltap_server.fleet.assets.registry import readers_zone
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.handlers.agents import get_server
from wheeltap_server.fleet.handlers.dispatch import perform

T = TypeVar("T")
Endpoint = Callable[[Request], Awaitable[Response]]

IDLE_SESSION = 12 * HOUR  # an open page keeps its session alive, up to the longest
LONGEST_SESSION = 30 * DAY


class Notice(NamedTuple):
    """What came of an action, shown once on the next page."""

    text: str
    is_error: bool = False
    agent: str | None = None
    token: str | None = None  # with which that agent joins
    by_force: tuple[str, dict[str, Any]] | None = None  # the operation that would insist


@dataclass
class Draft:
    """A form that was sent and is not done yet."""

    texts: dict[str, str] = field(default_factory=dict)
    uploads: tuple[UploadedFile, ...] = ()
    previewed: PreviewFiles | None = None
    preview: str | None = None
    error: str | None = None

    @property
    def blamed(self) -> set[str]:
        return blamed(self.error, self.texts) if self.error else set()


class Site:
    def __init__(self, fleet: Fleet, cookie: str) -> None:
        self.fleet = fleet
        self.cookie = cookie
        self.trends = Trends(fleet)
        self.throttle = Throttle()
        self.notices: dict[str, Notice] = {}  # by session
        self.drafts: dict[tuple[str, str], Draft] = {}  # by session and key


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.site: Site = request.app.state.site
        self.fleet = self.site.fleet
        self.secret = request.cookies.get(self.site.cookie, "")
        self.session = self.fleet.users.find("session", self.secret)
        self.user = self.fleet.users.records[self.session.user] if self.session else None
        self.zone = ZoneInfo("UTC")
        with suppress(WheeltapError):
            self.zone = find_zone(unquote(request.cookies.get("wheeltap-zone", "UTC")))

    @property
    def may_operate(self) -> bool:
        return self.user is not None and self.user.role == "operator"

    @property
    def csrf(self) -> str:
        """Only a page of this session can know it."""
        return hmac.new(self.secret.encode(), b"forms", "sha256").hexdigest()

    @property
    def here(self) -> str:
        return self.link()

    def link(self, **changes: object) -> str:
        """To this page, with some of its parameters changed, or dropped by None."""
        parameters = {**self.request.query_params, **changes}
        query = urlencode({name: value for name, value in parameters.items() if value})
        return quote(self.request.scope["path"]) + (f"?{query}" if query else "")

    def draft(self, texts: dict[str, str] | None = None) -> Draft:
        """The one that this page's address names, or else a new one with these texts."""
        key = self.request.query_params.get("draft", "")
        return self.site.drafts.get((self.secret, key)) or Draft(texts or {})

    def query(self, kind: type[T]) -> T:
        return read_fields(self.request.query_params.multi_items(), kind, self.zone)

    async def form(self, *, files: int = 0) -> FormData:
        """The posted form, if it is from one of this session's own pages."""
        require_same_origin(self.request)
        form = await self.request.form(max_files=files)
        if not hmac.compare_digest(
            str(form.get("csrf")).encode(errors="replace"), self.csrf.encode()
        ):
            await form.close()
            raise HTTPException(HTTPStatus.FORBIDDEN, "that page is out of date: reload it")
        return form

    async def ask(self, operation: Operation[T]) -> T:
        assert self.user
        usual = readers_zone.set(self.zone)
        try:
            return await perform(self.fleet, operation, f"{self.user.name} (console)")
        finally:
            readers_zone.reset(usual)

    def show(self, template: str, status: int = HTTPStatus.OK, /, **values: object) -> Response:
        frame: dict[str, object] = {"visit": self, "now": to_datetime(wall_time())}
        if self.user:
            is_refresh = "x-refresh" in self.request.headers
            frame["notice"] = None if is_refresh else self.site.notices.pop(self.secret, None)
            frame["server"] = get_server(self.fleet, GetServer(), self.user.name)
            frame["open_count"] = self.fleet.incidents.open_by_asset()[0].total()
        return HTMLResponse(render(template, zone=self.zone, **frame, **values), status)

    def go(self, target: object, notice: Notice | None = None) -> Response:
        """To a page of this console, and never elsewhere."""
        if notice:
            self.site.notices[self.secret] = notice
        path = str(target)
        is_ours = path.startswith("/") and not path.startswith("//")
        return RedirectResponse(path if is_ours else "/", HTTPStatus.SEE_OTHER)

    def keep_session_alive(self) -> None:
        assert self.session
        expires = min(wall_time() + IDLE_SESSION, self.session.issued + LONGEST_SESSION)
        if expires - self.session.expires > HOUR:
            # A full disk must not hide the pages that would show it.
            with suppress(WheeltapError), self.fleet.store.transaction():
                self.fleet.users.extend(self.secret, expires)


def page(answer: Callable[[Visit], Awaitable[Response]]) -> Endpoint:
    """For anyone who is signed in."""

    async def endpoint(request: Request) -> Response:
        visit = Visit(request)
        if not visit.user:
            wanted = visit.here if request.method == "GET" else "/"
            return visit.go(f"/sign-in?{urlencode({'back': wanted})}")
        visit.keep_session_alive()
        return await answer(visit)

    return endpoint


def action(answer: Callable[[Visit], Awaitable[Response]]) -> Endpoint:
    """For operators."""

    async def checked(visit: Visit) -> Response:
        if not visit.may_operate:
            raise HTTPException(
                HTTPStatus.FORBIDDEN, "a viewer can change nothing: ask an operator"
            )
        return await answer(visit)

    return page(checked)


def require_same_origin(request: Request) -> None:
    """Browsers say where a request comes from. Other callers cannot be tricked into making one."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is not None:
        is_own = site == "same-origin"
    else:
        is_own = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not is_own:
        raise HTTPException(HTTPStatus.FORBIDDEN, "that form was sent by another site")

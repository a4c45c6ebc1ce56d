"""Signing in and out, and choosing a password."""

from http import HTTPStatus
from ipaddress import ip_address

from starlette.requests import Request
from starlette.responses import Response

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import SECOND
from wheeltap_server.api.users import ChangeUser
from wheeltap_server.console.visit import (
    IDLE_SESSION,
    LONGEST_SESSION,
    Notice,
    Visit,
    page,
    require_same_origin,
)
from wheeltap_server.fleet.access.users import SHORTEST_PASSWORD


async def sign_in_page(request: Request) -> Response:
    visit, code = Visit(request), request.query_params.get("code")
    link = visit.fleet.users.find("link", code or "")
    if code and link and request.method == "GET":  # a HEAD request would waste the link
        with visit.fleet.store.transaction():
            visit.fleet.users.end(code)
        return _admit(visit, link.user, "/", by_link=True)
    if visit.user:
        return visit.go("/")
    error = "that link was used or has expired: get another with `wheeltap user link NAME`"
    return _show_form(visit, request.query_params.get("back", "/"), error if code else None)


async def sign_in(request: Request) -> Response:
    require_same_origin(request)
    visit, form = Visit(request), await request.form(max_files=0)
    name, back = str(form.get("user", "")).strip(), str(form.get("back", "/"))
    try:
        await _require_password(visit, name, str(form.get("password", "")))
    except WheeltapError as error:
        return _show_form(visit, back, str(error))
    return _admit(visit, name, back)


@page
async def sign_out(visit: Visit) -> Response:
    await visit.form()
    with visit.fleet.store.transaction():
        visit.fleet.users.end(visit.secret)
    response = visit.go("/sign-in")
    response.delete_cookie(visit.site.cookie)
    return response


@page
async def account_page(visit: Visit) -> Response:
    return visit.show("account", shortest=SHORTEST_PASSWORD)


@page
async def change_password(visit: Visit) -> Response:
    assert visit.session
    form, name = await visit.form(), visit.session.user
    try:
        if not visit.session.by_link:
            await _require_password(visit, name, str(form.get("current", "")))
        if form.get("password") != form.get("again"):
            raise WheeltapError("the two new passwords differ: type them again")
        await visit.ask(ChangeUser(name, password=str(form.get("password", ""))))
    except WheeltapError as error:
        return visit.go("/account", Notice(str(error), is_error=True))
    return _admit(visit, name, "/", notice=Notice("Your password is saved"))


async def _require_password(visit: Visit, name: str, password: str) -> None:
    with visit.site.throttle.attempt(_caller(visit)):
        if not await visit.fleet.users.has_password(name, password):
            if name in visit.fleet.users.records:  # any other name may be a mistyped password
                with visit.fleet.store.transaction():
                    _note_sign_in(visit, name, "wrong password")
            raise WheeltapError("the name or the password is wrong")


def _admit(
    visit: Visit, name: str, target: str, *, by_link: bool = False, notice: Notice | None = None
) -> Response:
    with visit.fleet.store.transaction():
        visit.fleet.users.end(visit.secret)
        visit.secret = visit.fleet.users.issue("session", name, IDLE_SESSION, by_link=by_link)
        _note_sign_in(visit, name)
    schemes = visit.request.scope["scheme"], visit.request.headers.get("x-forwarded-proto")
    response = visit.go(target, notice)
    response.set_cookie(
        visit.site.cookie,
        visit.secret,
        max_age=LONGEST_SESSION // SECOND,
        secure="https" in schemes,
        httponly=True,
        samesite="lax",
    )
    return response


def _show_form(visit: Visit, back: str, error: str | None) -> Response:
    status = HTTPStatus.FORBIDDEN if error else HTTPStatus.OK
    return visit.show("sign-in", status, back=back, error=error)


def _note_sign_in(visit: Visit, name: str, refusal: str | None = None) -> None:
    visit.fleet.audit.note(f"{name} (console)", "sign-in", {"address": _caller(visit)}, refusal)


def _caller(visit: Visit) -> str:
    """Any program on this machine can call from millions of loopback addresses."""
    client = visit.request.client
    return client.host if client and not ip_address(client.host).is_loopback else "this machine"

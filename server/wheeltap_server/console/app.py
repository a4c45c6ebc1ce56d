"""The console's addresses, and what all its answers have in common."""

from http import HTTPStatus

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wheeltap_proto.errors import NotFoundError, UpdateRefusedError, WheeltapError
from wheeltap_server.api.errors import ChangedError, StoreError
from wheeltap_server.console import actions, drafts, json_api, monitoring, signin
from wheeltap_server.console.pages import (
    asset,
    audit,
    backtest,
    fleet,
    incidents,
    inventory,
    jobs,
    notifications,
    timeline,
)
from wheeltap_server.console.visit import Site, Visit, page
from wheeltap_server.fleet.jobs.uploads import MAX_UPLOAD_BYTES

_MAX_FORM_BYTES = 64 << 10
_MAX_OPERATION_BYTES = 8 << 20
_FOR_PROGRAMS = ("/api/", "/metrics")
_STATUS_OF: dict[type[Exception], int] = {
    NotFoundError: HTTPStatus.NOT_FOUND,
    UpdateRefusedError: HTTPStatus.CONFLICT,
    ChangedError: HTTPStatus.CONFLICT,
    StoreError: HTTPStatus.INSUFFICIENT_STORAGE,
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def build_app(site: Site) -> ASGIApp:
    post = ["POST"]
    routes = [
        Route("/", fleet.fleet_page),
        Route("/setup", page(fleet.setup_page)),
        Route("/assets/{asset}", asset.asset_page),
        Route("/assets/{asset}/backtest", backtest.backtest_page),
        Route("/assets/{asset}/chart", asset.asset_chart),
        Route("/assets/{asset}/inventory", inventory.inventory_page),
        Route("/assets/{asset}/settings", asset.settings_page),
        Route("/assets/{asset}/upload", asset.upload_page),
        Route("/assets/{asset}/{version:int}.wtm", asset.download_model),
        Route("/incidents", incidents.list_page),
        Route("/incidents.{format}", incidents.download),
        Route("/incidents/{incident}", incidents.incident_page),
        Route("/incidents/{incident}/chart", incidents.incident_chart),
        Route("/incidents/{incident}/waveform.wav", incidents.download_waveform),
        Route("/timeline", timeline.timeline_page),
        Route("/jobs", jobs.list_page),
        Route("/jobs/{job:int}", jobs.job_page),
        Route("/audit", audit.audit_page),
        Route("/notifications", notifications.notifications_page),
        Route("/do/add-recipient", drafts.add_recipient, methods=post),
        Route("/do/change-asset", drafts.change_asset, methods=post),
        Route("/do/add-asset", drafts.add_asset, methods=post, max_body_size=MAX_UPLOAD_BYTES),
        Route("/do/upload", drafts.upload, methods=post, max_body_size=MAX_UPLOAD_BYTES),
        Route("/do/{operation}", actions.act, methods=post),
        Route("/sign-in", signin.sign_in_page),
        Route("/sign-in", signin.sign_in, methods=post),
        Route("/sign-out", signin.sign_out, methods=post),
        Route("/account", signin.account_page),
        Route("/account", signin.change_password, methods=post),
        Route("/api/v1/openapi.json", json_api.describe),
        Route("/api/v1/incidents.{format}", json_api.export),
        Route("/api/v1/upload", json_api.upload, methods=post, max_body_size=MAX_UPLOAD_BYTES),
        Route(
            "/api/v1/{operation}",
            json_api.call,
            methods=["GET", "POST"],
            max_body_size=_MAX_OPERATION_BYTES,
        ),
        Route("/metrics", monitoring.metrics),
        Route("/healthz", monitoring.is_alive),
        Route("/readyz", monitoring.is_ready),
        Mount("/static", StaticFiles(packages=[("wheeltap_server.console", "static")])),
    ]
    app = Starlette(
        routes=routes,
        exception_handlers=dict.fromkeys(
            [WheeltapError, HTTPException, ClientDisconnect], _explain
        ),
        max_body_size=_MAX_FORM_BYTES,
    )
    app.state.site = site
    return _with_headers(app)


async def _explain(request: Request, error: Exception) -> Response:
    status = _STATUS_OF.get(type(error), HTTPStatus.BAD_REQUEST)
    message, headers = str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    if request.scope["path"].startswith(_FOR_PROGRAMS):
        return JSONResponse({"error": message}, status, headers)
    title = "That cannot be done" if status == HTTPStatus.BAD_REQUEST else HTTPStatus(status).phrase
    return Visit(request).show("error", status, title=title, message=message)


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-cache" if scope["path"].startswith("/static/") else "no-store"
                MutableHeaders(scope=message).update({**_HEADERS, "Cache-Control": caching})
            await send(message)

        await app(scope, receive, send_with_headers)

    return guarded

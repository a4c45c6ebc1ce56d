"""The JSON API: the command line's operations over HTTP, for callers with a token."""

import asyncio
import inspect
from collections.abc import AsyncIterator
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from wheeltap_proto.errors import NotFoundError
from wheeltap_server.api import operations as ops
from wheeltap_server.api.export import EXPORTERS
from wheeltap_server.console.fields import read_fields
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.handlers.dispatch import FOR_ALL, operation_named, parse, perform
from wheeltap_server.fleet.handlers.incidents import list_incidents

_EXPORTED_AT_ONCE = 500  # so that the event loop is never held for long


def admit(request: Request, *, to_change: bool = False) -> tuple[Fleet, str]:
    """Only a token counts. A browser sends none by itself, so no other site can forge a call."""
    fleet: Fleet = request.app.state.site.fleet
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    token = fleet.users.find("token", secret.strip())
    if scheme.lower() != "bearer" or token is None:
        raise HTTPException(
            HTTPStatus.UNAUTHORIZED,
            "no valid token: send one from `wheeltap user token` as Authorization: Bearer",
            {"WWW-Authenticate": "Bearer"},
        )
    if to_change and fleet.users.records[token.user].role != "operator":
        raise HTTPException(
            HTTPStatus.FORBIDDEN, "a viewer can change nothing: use an operator's token"
        )
    return fleet, f"{token.user} (API)"


async def call(request: Request) -> Response:
    kind = operation_named(request.path_params["operation"])
    is_query = issubclass(kind, ops.Query)
    fleet, actor = admit(request, to_change=not is_query)
    if request.method == "POST":
        operation = parse(kind.name(), await request.body())
    elif is_query:
        operation = read_fields(request.query_params.multi_items(), kind, None)
    else:
        raise HTTPException(
            HTTPStatus.METHOD_NOT_ALLOWED,
            f"{kind.name()} changes things: POST it",
            {"Allow": "POST"},
        )
    return _json(await perform(fleet, operation, actor))


async def upload(request: Request) -> Response:
    fleet, _ = admit(request, to_change=True)
    name = request.query_params.get("name", "upload")
    return _json(ops.UploadedFile(await fleet.uploads.receive(request.stream()), name))


async def export(request: Request) -> Response:
    fleet, _ = admit(request)
    query = read_fields(request.query_params.multi_items(), ops.ListIncidents, None)
    return export_incidents(fleet, query, request.path_params["format"])


def export_incidents(fleet: Fleet, query: ops.ListIncidents, suffix: str) -> Response:
    """All that match, however many they are."""
    if (exporter := EXPORTERS.get(suffix)) is None:
        raise NotFoundError(f"there is no format {suffix!r}: ask for csv or jsonl")

    async def content(query: ops.ListIncidents) -> AsyncIterator[bytes]:
        yield exporter.head
        while page := list_incidents(fleet, query, "export"):
            yield exporter.lines(page)
            query = replace(query, before=page[-1].id)
            await asyncio.sleep(0)

    return StreamingResponse(
        content(replace(query, limit=_EXPORTED_AT_ONCE)),
        media_type=exporter.media_type,
        headers={"Content-Disposition": f'attachment; filename="incidents.{suffix}"'},
    )


async def describe(request: Request) -> Response:
    """OpenAPI, made from the operations' own types. It says nothing of the plant."""
    types = [each for kind in FOR_ALL for each in (kind, kind.result_type())]
    schemas, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    paths = {
        f"/api/v1/{kind.name()}": {"post": _described(kind, arguments, result)}
        for kind, arguments, result in zip(FOR_ALL, schemas[::2], schemas[1::2], strict=True)
    }
    tokens = {"token": {"type": "http", "scheme": "bearer"}}
    return JSONResponse(
        {
            "openapi": "3.1.0",
            "info": {"title": "wheeltap", "version": version("wheeltap")},
            "paths": paths,
            "components": {"schemas": components, "securitySchemes": tokens},
            "security": [{"token": []}],
        }
    )


def _described(kind: type[ops.Operation[Any]], arguments: object, result: object) -> object:
    return {
        "operationId": kind.name(),
        "description": inspect.getdoc(kind),
        "tags": ["viewer" if issubclass(kind, ops.Query) else "operator"],
        "requestBody": {"content": {"application/json": {"schema": arguments}}},
        "responses": {
            "200": {"description": "Done.", "content": {"application/json": {"schema": result}}},
            "4XX": {"description": 'Refused: {"error": "the cause: the remedy"}.'},
        },
    }


def _json(result: object) -> Response:
    return Response(msgspec.json.encode(result), media_type="application/json")

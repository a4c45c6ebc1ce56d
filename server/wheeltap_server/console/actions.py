"""What the console's forms do. A form's fields are the arguments of one operation."""

from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlencode

from msgspec.structs import replace
from starlette.datastructures import FormData, UploadFile
from starlette.responses import Response

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.v1 import CHUNK_BYTES
from wheeltap_server.api import operations as ops
from wheeltap_server.api.views import FaultView, JobView
from wheeltap_server.console.fields import read_fields
from wheeltap_server.console.rendering import asset_url
from wheeltap_server.console.visit import Notice, Visit, action
from wheeltap_server.fleet.handlers.dispatch import operation_named
from wheeltap_server.tables.options import TableOptions

_MOST_FILES = 100
_NO_ARGUMENTS = ("csrf", "back", "purpose")
_DONE: dict[type[ops.Operation[Any]], str] = {
    ops.Acknowledge: "The incident is acknowledged",
    ops.Shelve: "The incident is shelved",
    ops.CloseIncident: "The incident is closed",
    ops.RemoveAsset: "The asset is removed",
    ops.RevokeAgent: "The agent is revoked",
    ops.PlanMaintenance: "Maintenance has begun: incidents are recorded, and raise no alarm",
    ops.EndMaintenance: "Maintenance has ended",
    ops.Promote: "That version is now the live one",
    ops.RollBack: "The earlier version is live again",
    ops.SetShadow: "The shadow is changed",
    ops.WithdrawFault: "The fault is withdrawn",
}


@action
async def act(visit: Visit) -> Response:
    form, kind = await visit.form(), operation_named(visit.request.path_params["operation"])
    try:
        operation = read_fields(_arguments(form), kind, visit.zone)
        notice = _notice(operation, await visit.ask(operation))
    except WheeltapError as error:
        notice = Notice(str(error), is_error=True)
    return visit.go(form.get("back"), notice)


@action
async def add_asset(visit: Visit) -> Response:
    form = await visit.form(files=_MOST_FILES)
    try:
        entry = read_fields(_arguments(form, but="options."), ops.AssetEntry, visit.zone)
        entry = replace(entry, history=await _receive(visit, form))
        await visit.ask(ops.ApplyAssets((entry,), only_new=True))
    except WheeltapError as error:  # what was typed stays in the form
        return visit.go(f"/setup?{_typed(form)}", Notice(str(error), is_error=True))
    finally:
        await form.close()
    return visit.go(asset_url(entry.config.name), Notice(f"Added {entry.config.name}"))


@action
async def upload(visit: Visit) -> Response:
    """Files for an asset that exists: to train on afresh, or to learn as normal too."""
    form = await visit.form(files=_MOST_FILES)
    try:
        asset = await visit.ask(ops.GetAsset(str(form.get("asset"))))
        if (files := await _receive(visit, form)) is None:
            raise WheeltapError("no file was chosen: choose one, and send it again")
        kind = ops.AcceptRows if form.get("purpose") == "learn" else ops.Train
        operation = kind(asset.name, files, force="force" in form)
        notice = _notice(operation, await visit.ask(operation))
    except WheeltapError as error:
        notice = Notice(str(error), is_error=True)
    finally:
        await form.close()
    return visit.go(form.get("back"), notice)


def _arguments(form: FormData, but: str | None = None) -> list[tuple[str, Any]]:
    return [
        (name, value)
        for name, value in form.multi_items()
        if name not in _NO_ARGUMENTS and not (but and name.startswith(but))
    ]


def _typed(form: FormData) -> str:
    return urlencode([(name, text) for name, text in _arguments(form) if isinstance(text, str)])


async def _receive(visit: Visit, form: FormData) -> ops.Files | None:
    chosen = [f for f in form.getlist("files") if isinstance(f, UploadFile) and f.filename]
    fields = [(n.removeprefix("options."), v) for n, v in form.items() if n.startswith("options.")]
    options = read_fields(fields, TableOptions, None)
    uploads = [
        ops.UploadedFile(await visit.fleet.uploads.receive(_chunks(file)), str(file.filename))
        for file in chosen
    ]
    return ops.Files(tuple(uploads), options) if uploads else None


async def _chunks(file: UploadFile) -> AsyncIterator[bytes]:
    while chunk := await file.read(CHUNK_BYTES):
        yield chunk


def _notice(operation: ops.Operation[Any], result: object) -> Notice:
    if isinstance(operation, ops.CreateToken):
        text = f"The token for {operation.agent} is below, and is shown once"
        return Notice(text, agent=operation.agent, token=str(result))
    if isinstance(result, JobView):
        return Notice(f"Job {result.id} is {'cancelled' if result.is_over else 'under way'}")
    if isinstance(result, FaultView):
        return Notice(f"Kept {result.rows:,} rows as a fault that later models must catch")
    return Notice(_DONE.get(type(operation), "Done"))

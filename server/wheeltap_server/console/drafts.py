"""The longer forms. Their texts and files are kept until what they ask for is done."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from urllib.parse import urlencode

from msgspec.structs import replace
from starlette.datastructures import UploadFile
from starlette.responses import Response

from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.v1 import CHUNK_BYTES
from wheeltap_server.api import operations as ops
from wheeltap_server.api.recipients import AddRecipient
from wheeltap_server.console.forms import read_form
from wheeltap_server.console.rendering import asset_url
from wheeltap_server.console.visit import Draft, Endpoint, Notice, Visit, action
from wheeltap_server.tables.options import TableOptions

_MOST_FILES = 100
_MOST_DRAFTS = 200


def drafted(finish: Callable[[Visit, Draft], Awaitable[Response | None]]) -> Endpoint:
    """Back to the form, as it was sent, if `finish` refuses it or has only a preview to show."""

    async def endpoint(visit: Visit) -> Response:
        form = await visit.form(files=_MOST_FILES)
        key, drafts = str(form.get("draft") or secrets.token_hex(8)), visit.site.drafts
        draft = drafts.pop((visit.secret, key), None) or Draft()
        draft.texts = {name: text for name, text in form.items() if isinstance(text, str)}
        draft.error = None
        try:
            chosen = [f for f in form.getlist("files") if isinstance(f, UploadFile) and f.filename]
            if chosen or "drop-files" in form:
                await _replace_files(visit, draft, chosen)
            elif "kept-files" in form and not draft.uploads:  # as after a restart
                raise WheeltapError("the files are no longer on the server: choose them again")
            if done := await finish(visit, draft):
                return done
        except WheeltapError as error:
            draft.error = str(error)
        finally:
            await form.close()
        drafts[visit.secret, key] = draft
        if len(drafts) > _MOST_DRAFTS:
            del drafts[next(iter(drafts))]
        page = draft.texts.get("back", "/").partition("?")[0]
        return visit.go(f"{page}?{urlencode({'draft': key})}#outcome")

    return action(endpoint)


@drafted
async def add_asset(visit: Visit, draft: Draft) -> Response | None:
    config = read_form(AssetConfig, draft.texts)
    config.check()
    files = _files(draft)
    if files and not await _was_previewed(visit, draft, ops.PreviewFiles(files)):
        return None
    entry = ops.AssetEntry(config, draft.texts.get("agent", ""), files)
    await visit.ask(ops.ApplyAssets((entry,), only_new=True))
    return visit.go(asset_url(config.name), Notice(f"Added {config.name}"))


@drafted
async def change_asset(visit: Visit, draft: Draft) -> Response:
    texts = draft.texts
    asset = visit.fleet.assets.named(texts.get("name", ""))
    config = read_form(AssetConfig, texts, asset.config)
    await visit.ask(
        ops.ChangeAsset(asset.name, config, texts.get("agent", ""), texts.get("revision"))
    )
    return visit.go(asset_url(asset.name), Notice("The settings are saved"))


@drafted
async def upload(visit: Visit, draft: Draft) -> Response | None:
    """For an asset that exists: files to learn as normal too, to train on afresh, or a model."""
    purpose, revision = draft.texts.get("purpose"), draft.texts.get("revision")
    if (files := _files(draft)) is None:
        raise WheeltapError("no file was chosen: choose one, and send it again")
    lesson = replace(read_form(ops.AcceptRows, draft.texts), files=files, revision=revision)
    asset, shadow, force = lesson.asset, lesson.shadow, lesson.force
    if purpose == "import":
        draft.uploads = ()  # the server deletes it, whatever comes of this
        number = await visit.ask(ops.ImportModel(asset, files.uploads[0], shadow, force, revision))
        return visit.go(asset_url(asset), Notice(f"The model is version {number}"))
    preview = ops.PreviewFiles(files, asset, purpose == "learn", must_fit=not (force or shadow))
    if not await _was_previewed(visit, draft, preview):
        return None
    training = ops.Train(asset, files, shadow=shadow, force=force, revision=revision)
    await visit.ask(lesson if purpose == "learn" else training)
    return visit.go(asset_url(asset))


@drafted
async def add_recipient(visit: Visit, draft: Draft) -> Response:
    command = read_form(AddRecipient, draft.texts)
    await visit.ask(command)
    return visit.go("/notifications", Notice(f"Saved {command.recipient}: send them a test"))


def _files(draft: Draft) -> ops.Files | None:
    return ops.Files(draft.uploads, read_form(TableOptions, draft.texts)) if draft.uploads else None


async def _was_previewed(visit: Visit, draft: Draft, query: ops.PreviewFiles) -> bool:
    """Nothing is trained before its sender has seen how it is read."""
    if draft.previewed == query:
        return True
    draft.previewed = draft.preview = None
    draft.preview, draft.previewed = await visit.ask(query), query
    return False


async def _replace_files(visit: Visit, draft: Draft, chosen: list[UploadFile]) -> None:
    uploads = visit.fleet.uploads
    uploads.delete(draft.uploads, sparing=visit.fleet.jobs.claimed_uploads())
    draft.uploads, draft.preview = (), None
    for file in chosen:
        draft.uploads += (
            ops.UploadedFile(await uploads.receive(_chunks(file)), str(file.filename)),
        )


async def _chunks(file: UploadFile) -> AsyncIterator[bytes]:
    while chunk := await file.read(CHUNK_BYTES):
        yield chunk

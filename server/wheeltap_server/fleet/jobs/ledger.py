"""The record of jobs: what each is to do, and how far it has come."""

import asyncio
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from wheeltap_proto.naming import EarlierCase
from wheeltap_proto.times import to_datetime, wall_time
from wheeltap_proto.traffic import Involved
from wheeltap_proto.training import Tuning
from wheeltap_server.api.operations import Files, UploadedFile
from wheeltap_server.api.views import JobAction, JobView
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.jobs.task import News
from wheeltap_server.fleet.jobs.uploads import Uploads
from wheeltap_server.fleet.storage.store import Store

_KEPT_JOBS = 5000
_KEPT_LOSSES = 200


class Plan(Struct, frozen=True, kw_only=True):
    action: JobAction
    files: Files | None = None
    span: tuple[int, int] | None = None  # of the agent's history
    source: str | None = None  # of the flows in the span, where only one's are meant
    conversations: tuple[Involved, ...] = ()  # or only these
    incident: str | None = None
    covers: tuple[str, ...] = ()  # the incidents within a span that was marked normal
    name: str = "baseline"  # for the span's rows, and so for a regime that is not named
    regime: str | None = None
    fault: str | None = None  # the name to teach or forget,
    case: EarlierCase | None = None  # and the one example of it that is meant
    shadow: bool = False
    force: bool = False
    tuning: Tuning | None = None

    @property
    def accepts(self) -> tuple[str, ...]:
        return (self.incident,) if self.incident else self.covers

    @property
    def uploads(self) -> tuple[UploadedFile, ...]:
        return self.files.uploads if self.files else ()


class JobRecord(Struct, frozen=True):
    view: JobView
    plan: Plan
    lineage: str
    identity: str = ""  # of its asset


class Ledger:
    def __init__(self, store: Store, uploads: Uploads) -> None:
        self._uploads = uploads
        self.has_changed = asyncio.Event()
        self.records = store.documents("job", int, JobRecord)
        self._progress: dict[int, JobView] = {}  # changes too often to be stored

    def add(self, asset: AssetRecord, plan: Plan, actor: str) -> JobView:
        view = JobView(
            id=max(self.records, default=0) + 1,
            asset=asset.name,
            action=plan.action,
            actor=actor,
            created=to_datetime(wall_time()),
        )
        self.records[view.id] = JobRecord(view, plan, asset.lineage, asset.identity)
        self.has_changed.set()
        return view

    def view(self, job: int) -> JobView:
        return self._progress.get(job) or self.records.named(job).view

    def unfinished(self) -> list[JobRecord]:
        return [record for record in self.records.values() if not record.view.is_over]

    def is_busy_with(self, lineage: str) -> bool:
        return any(record.lineage == lineage for record in self.unfinished())

    def claimed_uploads(self) -> set[str]:
        return {upload.id for record in self.unfinished() for upload in record.plan.uploads}

    def latest_failures(self) -> dict[tuple[str, str], JobView]:
        """By an asset's name and identity, where its last job failed."""
        latest = {(job.view.asset, job.identity): job.view for job in self.records.values()}
        return {asset: job for asset, job in latest.items() if job.state == "failed"}

    def note(self, job: int, **facts: Any) -> None:
        if not (view := self.view(job)).is_over:
            self._progress[job] = replace(view, **facts)

    def note_progress(self, job: int, news: News) -> None:
        view, stage = self.view(job), news.stage or ""
        if view.is_over:
            return
        losses = view.losses
        if finite := {name: loss for name, loss in news.losses.items() if loss is not None}:
            losses = (*losses, (stage, finite))[-_KEPT_LOSSES:]
        self._progress[job] = replace(
            view, state="running", stage=stage, done=news.done, losses=losses
        )

    def finish(self, job: int, **outcome: Any) -> None:
        view = replace(self.view(job), finished=to_datetime(wall_time()), stage="", **outcome)
        self.records[job] = replace(self.records[job], view=view)
        self._progress.pop(job, None)
        self._uploads.delete(self.records[job].plan.uploads, sparing=self.claimed_uploads())
        self.has_changed.set()

    def prune(self) -> None:
        for job in list(self.records)[:-_KEPT_JOBS]:
            if self.records[job].view.is_over:
                del self.records[job]

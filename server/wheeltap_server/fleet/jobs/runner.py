"""Taking each job from the ledger to a deployed model. Those of one lineage go one at a time."""

import asyncio
import logging
from collections import defaultdict
from functools import partial

from msgspec.structs import replace

from wheeltap_edge.readings import pack
from wheeltap_proto.errors import UpdateRefusedError, WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.times import SECOND, format_duration
from wheeltap_server.api.errors import StoreError
from wheeltap_server.fleet.agents.links import AgentAwayError
from wheeltap_server.fleet.assets.history import machine_of, rows_of
from wheeltap_server.fleet.assets.patterns import with_members
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.incidents.judgements import review
from wheeltap_server.fleet.jobs.ledger import JobRecord
from wheeltap_server.fleet.jobs.spool import Spool
from wheeltap_server.fleet.jobs.task import Excerpt, Failed, File, Task, Trained
from wheeltap_server.fleet.models.gate import require_fit
from wheeltap_server.fleet.models.lineages import Packaged
from wheeltap_server.learn.signals.tuning import tune
from wheeltap_server.tables.options import TableOptions

_RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._spools: defaultdict[str, Spool] = defaultdict(Spool)  # by agent
        self._tasks: dict[int, asyncio.Task[None]] = {}

    async def keep_running(self) -> None:
        """Follow the ledger, so that a job left by a server that was killed is like any other."""
        async with asyncio.TaskGroup() as group:
            while True:
                self._fleet.jobs.has_changed.clear()
                unfinished = {record.view.id: record for record in self._fleet.jobs.unfinished()}
                for job in self._tasks.keys() - unfinished.keys():
                    self._tasks.pop(job).cancel()
                for job in sorted(unfinished.keys() - self._tasks.keys()):
                    self._tasks[job] = group.create_task(self._run(unfinished[job]))
                await self._fleet.jobs.has_changed.wait()

    async def _run(self, record: JobRecord) -> None:
        job, limit = record.view.id, self._fleet.settings.job_timeout
        self._fleet.jobs.note(job, stage="waiting for earlier updates")
        try:
            async with self._turns[record.lineage], asyncio.timeout(limit / SECOND):
                await self._train_and_deploy(record)
        except TimeoutError:
            stage = self._fleet.ray.problem or self._fleet.jobs.view(job).stage
            why = f"it was not done within {format_duration(limit)} ({stage}): see --job-timeout"
            await self._fail(record, WheeltapError(why))
        except WheeltapError as error:
            await self._fail(record, error)
        except OSError as error:
            await self._fail(record, WheeltapError(f"{error}: check the server's disk"))
        except Exception as error:  # one job's trouble must stay its own
            log.exception("job %d failed", job)
            await self._fail(record, WheeltapError(f"it met {error!r}: see the server's log"))

    async def _fail(self, record: JobRecord, error: WheeltapError) -> None:
        log.warning("job %d for %s failed: %s", record.view.id, record.view.asset, error)
        refused = isinstance(error, UpdateRefusedError)
        while True:
            try:
                with self._fleet.store.transaction():
                    self._fleet.jobs.finish(
                        record.view.id, state="failed", error=str(error), was_refused=refused
                    )
                return
            except StoreError:  # the disk is full, which may be why the job failed
                await asyncio.sleep(_RETRY_SECONDS)

    async def _train_and_deploy(self, record: JobRecord) -> None:
        fleet, job = self._fleet, record.view.id
        while True:
            head = fleet.lineages.records[record.lineage].head
            make_task = partial(self._task, record, head)
            spool = self._spools[fleet.assets.records.named(record.view.asset).agent]
            try:
                outcome = await self._tuned(record, head) or await fleet.ray.run(
                    job, make_task, spool, partial(fleet.jobs.note_progress, job)
                )
            except AgentAwayError:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            fleet.jobs.note(job, base=head, notes=outcome.notes, stage="checking the new model")
            if isinstance(outcome, Failed):
                raise (UpdateRefusedError if outcome.was_refused else WheeltapError)(outcome.error)
            self._explain_device(job, outcome)
            packaged = await asyncio.to_thread(Packaged.from_bytes, outcome.model)
            await self._pass_gate(record, head, packaged)
            if fleet.jobs.view(job).is_over:  # cancelled at the last moment
                return
            # After a rollback or promotion meanwhile, this result would undo it. So start again.
            if head == fleet.lineages.records[record.lineage].head:
                with fleet.store.transaction():
                    self._deploy(record, head, packaged, outcome)
                return

    def _explain_device(self, job: int, outcome: Trained) -> None:
        if why := outcome.why_cpu:
            self._fleet.jobs.note(job, notes=(*outcome.notes, why))
            if why != self._fleet.ray.why_cpu:
                log.warning("%s", why)
        self._fleet.ray.why_cpu = why

    async def _pass_gate(self, record: JobRecord, parent: int | None, packaged: Packaged) -> None:
        fleet, asset = self._fleet, self._fleet.assets.named(record.view.asset)
        if not (record.plan.force or self._is_candidate(record, parent)):
            await require_fit(fleet, [asset], Model.from_bytes(packaged.for_agents))

    async def _tuned(self, record: JobRecord, head: int | None) -> Trained | None:
        """Nothing is trained for that, so a limit is set even while Ray is down or busy."""
        if not (head and (tuning := record.plan.tuning)):
            return None
        base = self._fleet.lineages.whole(record.lineage, head)
        content = await asyncio.to_thread(lambda: tune(Model.from_bytes(base), tuning).to_bytes())
        return Trained(content, (), "cpu", 0)

    def _is_candidate(self, record: JobRecord, parent: int | None) -> bool:
        """One that builds on a candidate is a candidate too."""
        assets, plan = self._fleet.assets, record.plan
        asset = assets.named(record.view.asset)
        is_on_candidate = asset.shadow == parent != asset.live or (
            plan.action != "train" and assets.is_candidate(asset, parent)
        )
        return asset.live is not None and (plan.shadow or is_on_candidate)

    def _deploy(
        self, record: JobRecord, parent: int | None, packaged: Packaged, outcome: Trained
    ) -> None:
        fleet, job, plan = self._fleet, record.view, record.plan
        asset = fleet.assets.named(job.asset)
        number = fleet.lineages.add(asset.lineage, packaged, parent=parent, job=job.id)
        # Rows that were taught twice leave the model as it was, and so its check rows too.
        if not parent or fleet.lineages.version(record.lineage, parent).model != packaged.model:
            # Check rows of an earlier regime of the same name say nothing about a new one.
            if plan.action == "train" or plan.regime not in self._regimes(record, parent):
                for regime in packaged.manifest.lineage[-1].regimes:
                    fleet.excerpts.drop_checks(asset.lineage, regime)
            for sample in outcome.checks:
                fleet.excerpts.add_check(asset.lineage, sample)
        # A budget and limits are settings, and a pattern's settings are its members' too.
        takers = with_members(fleet.assets, asset)[asset.lineage] if plan.tuning else [asset]
        fleet.assets.deploy(takers, number, shadow=self._is_candidate(record, parent))
        fleet.jobs.finish(
            job.id, state="done", done=1.0, version=number, device=outcome.device, gpus=outcome.gpus
        )
        review(fleet, {each.name for each in takers})
        fleet.audit.note(
            job.actor, "deploy", {"asset": asset.name, "version": number, "job": job.id}
        )
        log.info("job %d made version %d of %s", job.id, number, asset.name)

    def _regimes(self, record: JobRecord, number: int | None) -> tuple[str, ...]:
        return self._fleet.lineages.version(record.lineage, number).regimes if number else ()

    async def _task(self, record: JobRecord, head: int | None) -> Task:
        fleet, plan = self._fleet, record.plan
        base = fleet.lineages.whole(record.lineage, head) if head else None
        files = [File(upload.name, str(fleet.uploads.path(upload))) for upload in plan.uploads]
        rows = (await self._fetch(record, plan.span),) if plan.span else ()
        fleet.jobs.note(record.view.id, stage="waiting for Ray")
        asset = fleet.assets.records.named(record.view.asset)
        config = asset.config
        table = (plan.files.options if plan.files else TableOptions()).for_asset(config)
        if table.label and not table.kind and asset.live:  # or labels would mean records
            table = replace(
                table, kind=fleet.lineages.requirements(asset.lineage, asset.live).family
            )
        return Task(
            action=plan.action,
            options=config.training,
            base=base,
            files=tuple(files),
            table=table,
            machine=machine_of(fleet, asset),
            rows=rows,
            checks=fleet.excerpts.check_rows(record.lineage, self._regimes(record, head)),
            faults=fleet.excerpts.fault_rows(record.lineage),
            regime=plan.regime,
            force=plan.force,
            check_rows=fleet.settings.check_rows,
            named=fleet.excerpts.named_faults(record.lineage),
            fault=plan.fault,
            case=plan.case,
        )

    async def _fetch(self, record: JobRecord, span: tuple[int, int]) -> Excerpt:
        asset = self._fleet.assets.records.named(record.view.asset)
        self._fleet.jobs.note(record.view.id, stage=f"waiting for rows from {asset.agent}")
        rows = await rows_of(
            self._fleet,
            asset,
            *span,
            source=record.plan.source,
            conversations=record.plan.conversations,
        )
        return Excerpt(record.plan.name, pack(rows))

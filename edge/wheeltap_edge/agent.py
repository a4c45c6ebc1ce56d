"""The agent's loop: gather, read, score, commit, acknowledge, deliver.

One thread does all of it, in that order. Nothing is acknowledged or published before the commit
that would bring it back after a kill.
"""

import gc
import select
import time
from collections.abc import Collection
from importlib.metadata import version

from msgspec.structs import replace

from wheeltap_edge.context import SOURCES, Context
from wheeltap_edge.link import POLL_SECONDS, Link
from wheeltap_edge.monitoring.health_log import HealthLog
from wheeltap_edge.pace import Pace
from wheeltap_edge.sinks.sink import Sink
from wheeltap_edge.sources.source import Batch, Source
from wheeltap_proto.assets import Assignment
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.health import AgentHealth
from wheeltap_proto.manifest import PIPELINE
from wheeltap_proto.times import SECOND, wall_time

_TICK_SECONDS = 1.0
_REPORT_SECONDS = 5.0
_DRAIN_SECONDS = 3.0
_CLOCK_STEP = SECOND  # less may be a pause between the readings of two clocks


class Agent:
    def __init__(self, context: Context, gather: float, lasting_sources: Collection[str]) -> None:
        """`gather` is the seconds for which messages wait for others, to be scored together.

        `lasting_sources` are opened even if no asset reads from them.
        """
        self._context, self._state, self._assets = context, context.state, context.assets
        self._sinks = context.assets.outputs.sinks
        self._sources: dict[str, Source] = {}
        self._lasting_sources = lasting_sources
        self._unknown_sources: list[str] = []
        self._links: list[Link] = [context.broker]
        self._health_log = HealthLog()
        self._pace = Pace(gather)
        self._on_edge: set[str] = set()
        self._next_tick = self._next_report = 0.0
        self._reported_audience: object = None
        self._reported_condition: object = None
        self._boot = _boot_time(wall_time())
        self._is_stopping = False
        self.health = AgentHealth(release=version("wheeltap"), pipeline=PIPELINE)

    def add_sink(self, sink: Sink) -> None:
        self._sinks.append(sink)
        self._links.append(sink)

    def assign(self, assignment: Assignment) -> None:
        for name in self._assets.assign(assignment, wall_time()):
            for sink in self._sinks:
                sink.withdraw(name)
        self._open_sources()
        self._state.database.commit()
        self._next_report = 0.0

    def run(self) -> None:
        """Score until `stop` is called, then deliver what can be delivered soon."""
        gc.freeze()  # what was imported stays, and searching it for garbage would stall a batch
        while not self._is_stopping:
            self._wait(self._next_tick)
            self._poll(self._now())
            self._gather()
            self._turn(self._now())
        self._drain()

    def stop(self) -> None:
        self._is_stopping = True

    def _open_sources(self) -> None:
        inputs, self._unknown_sources = self._assets.inputs, []
        for name in {*self._lasting_sources, *inputs} - self._sources.keys():
            try:
                self._sources[name] = SOURCES[name](self._context)
                self._links.append(self._sources[name])
            except WheeltapError as error:
                self._unknown_sources.append(str(error))
        for name, source in self._sources.items():
            source.assign(inputs.get(name, ()))

    def _wait(self, until: float) -> None:
        waits = [link.wait for link in self._links]
        longest = min(wait.seconds for wait in waits)
        if not longest or any(sink.is_behind for sink in self._sinks):
            self._pace.next_batch = 0.0  # a pause would only lengthen the backlog
        is_awaited = any(source.is_awaited for source in self._sources.values())
        if not is_awaited and (pause := self._pace.next_batch - time.monotonic()) > 0:
            time.sleep(pause)
        readers = [socket for wait in waits for socket in wait.readers]
        writers = [socket for wait in waits for socket in wait.writers]
        select.select(readers, writers, [], max(0, min(longest, until - time.monotonic())))

    def _turn(self, now: int) -> None:
        started = time.monotonic()
        if batches := [batch for source in self._sources.values() for batch in source.read(now)]:
            self._score(batches, now, started)
        if started >= self._next_tick:
            self._next_tick = started + _TICK_SECONDS
            self._tick(now)
        # The server must hear of an asset that a pattern found before it hears of its incidents.
        audience = [sink.connections for sink in self._sinks], len(self._assets.pipelines)
        if started >= self._next_report or audience != self._reported_audience:
            self._next_report, self._reported_audience = started + _REPORT_SECONDS, audience
            self._report(now)
        self._state.database.commit()
        for source in self._sources.values():
            source.acknowledge()
        self._deliver()

    def _now(self) -> int:
        """The wall clock's time. If that clock has been set, the assets are told first."""
        now = wall_time()
        boot = _boot_time(now)
        if abs(step := boot - self._boot) > _CLOCK_STEP:
            for pipeline in self._assets.pipelines.values():
                pipeline.note_clock_step(step)
        self._boot = boot
        return now

    def _poll(self, now: int) -> None:
        for link in self._links:
            link.poll(now)

    def _gather(self) -> None:
        for source in self._sources.values():
            source.gather(until=self._pace.next_batch)

    def _score(self, batches: list[Batch], now: int, started: float) -> None:
        samples = 0
        for batch in batches:
            pipeline = self._assets.pipelines[batch.asset]
            samples += max(pipeline.take(batch, now), len(batch.messages))
            (self._on_edge.add if pipeline.is_on_edge else self._on_edge.discard)(batch.asset)
        is_queued = any(batch.needs_acknowledging for batch in batches)
        self._pace.note_batch(started, samples, is_queued=is_queued, hurry=bool(self._on_edge))

    def _tick(self, now: int) -> None:
        pipelines = self._assets.pipelines.values()
        outages = {name: each.outage for name, each in self._sources.items() if each.outage}
        for pipeline in pipelines:
            pipeline.tick(now, outages)
        self._on_edge &= self._assets.pipelines.keys()
        self._state.tidy()
        condition = self._problems(), [pipeline.status for pipeline in pipelines]
        if condition != self._reported_condition:
            self._next_report, self._reported_condition = 0.0, condition

    def _problems(self) -> tuple[str, ...]:
        return (
            *(problem for link in self._links for problem in link.problems),
            *self._unknown_sources,
            *self._state.problems,
            *self._assets.problems,
        )

    def _report(self, now: int) -> None:
        if self._state.database.return_to_disk():
            self._state.outbox.rewind()  # older messages have waited there
        states = self._assets.describe(self._context.agent, now, self._sources.values())
        if self._is_stopping:
            states = tuple(replace(state, status="stopped") for state in states)
        self.health = replace(
            self.health,
            problems=self._problems(),
            undelivered=len(self._state.outbox),
            assets=states,
        )
        self._health_log.tell_changes(self.health)
        for sink in self._sinks:
            sink.health(self.health)

    def _deliver(self) -> None:
        for sink in self._sinks:
            sink.deliver()

    def _drain(self) -> None:
        """Input that arrives from here on is not acknowledged, so its source keeps it."""
        now = wall_time()
        for pipeline in self._assets.pipelines.values():
            pipeline.checkpoint(now)
        self._state.database.commit()
        self._report(now)
        for sink in self._sinks:
            sink.stop()
        deadline = time.monotonic() + _DRAIN_SECONDS
        self._deliver()
        while time.monotonic() < deadline and any(sink.is_busy for sink in self._sinks):
            self._wait(time.monotonic() + POLL_SECONDS)
            self._poll(now)
            self._state.database.commit()
            self._deliver()
        for link in self._links:
            link.close()


def _boot_time(now: int) -> int:
    """It changes only when the wall clock is set. Unlike the monotonic clock, this counts sleep."""
    return now - time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000

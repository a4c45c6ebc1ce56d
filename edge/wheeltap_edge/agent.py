"""The agent's loop: read, score, commit, acknowledge, deliver.

One thread does all of it, in that order. Nothing is acknowledged or published before the commit
that would bring it back after a kill.
"""

import gc
import time
from collections import defaultdict
from dataclasses import dataclass
from importlib.metadata import version
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from wheeltap_edge.assets.pipeline import AssetPipeline
from wheeltap_edge.assets.registry import AssetRegistry
from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.monitoring.health_log import HealthLog
from wheeltap_edge.mqtt.broker import BrokerOptions
from wheeltap_edge.mqtt.connection import Arrival, MqttConnection
from wheeltap_edge.mqtt.receipts import Receipts
from wheeltap_edge.mqtt.subscriptions import Subscriptions
from wheeltap_edge.pace import Pace
from wheeltap_edge.sinks.mqtt import MqttSink
from wheeltap_edge.state.folder import State
from wheeltap_proto.assets import Assigned, Assignment
from wheeltap_proto.health import AgentHealth
from wheeltap_proto.manifest import PIPELINE
from wheeltap_proto.times import wall_time
from wheeltap_proto.topics import Topics

if TYPE_CHECKING:
    from wheeltap_edge.uplink.client import ServerClient

_POLL_SECONDS = 0.02  # while a log is followed or the broker is being dialled
_TICK_SECONDS = 1.0
_REPORT_SECONDS = 5.0
_DRAIN_SECONDS = 3.0


@dataclass(frozen=True)
class Settings:
    broker: BrokerOptions
    folder: Path
    limit: int  # bytes of history and outbox
    topics: Topics
    publish_scores: bool  # for every asset, whatever its own configuration says
    gather: float  # seconds for which messages wait for others, to be scored together


class Agent:
    def __init__(
        self, name: str, state: State, settings: Settings, server: "ServerClient | None" = None
    ) -> None:
        self._name = name
        self._state = state
        self._server = server
        topics = settings.topics
        self._link = MqttConnection(
            settings.broker,
            state.session_name(),
            Subscriptions(state.history),
            topics.agent_status(name),
        )
        self._publisher = MqttSink(self._link, state.outbox, topics, settings.publish_scores)
        self._assets = AssetRegistry(state.history, topics, self._new_watch)
        self._receipts = Receipts(state.history)
        self._health_log = HealthLog()
        self._pace = Pace(settings.gather)
        self._on_edge: set[AssetPipeline] = set()
        self._next_tick = self._next_report = 0.0
        self._reported_audience: object = None
        self._reported_condition: object = None
        self._logs_have_more = False
        self._is_stopping = False
        self.health = AgentHealth(release=version("wheeltap"), pipeline=PIPELINE)

    def assign(self, assignment: Assignment) -> None:
        for name in self._assets.assign(assignment, wall_time()):
            self._publisher.withdraw_state(name)
        self._subscribe()
        self._state.database.commit()
        self._next_report = 0.0

    def run(self) -> None:
        """Score until `stop` is called, then deliver what can be delivered soon."""
        gc.freeze()  # what was imported stays, and searching it for garbage would stall a batch
        while not self._is_stopping:
            self._link.maintain()
            self._wait()
            self._turn(wall_time())
        self._drain()

    def stop(self) -> None:
        self._is_stopping = True

    def _new_watch(self, assigned: Assigned, now: int) -> AssetPipeline:
        tell_server = self._server.queue if self._server else None
        return AssetPipeline(assigned, self._state, self._publisher, tell_server, now)

    def _wait(self) -> None:
        if self._logs_have_more or self._link.has_more:
            return
        if (pause := self._pace.next_batch - time.monotonic()) > 0:
            time.sleep(pause)
        must_poll = self._assets.following or self._link.is_dialling
        self._wait_for_input(_POLL_SECONDS if must_poll else self._next_tick - time.monotonic())

    def _wait_for_input(self, seconds: float) -> None:
        self._link.wait(max(0, seconds), self._server.wakeup if self._server else None)

    def _turn(self, now: int) -> None:
        started = time.monotonic()
        messages = self._link.read(now)
        unacknowledged = [message for message in messages if message.qos]
        if messages:
            rows = self._score(messages, now, durably=bool(unacknowledged))
            samples, hurry = max(rows, len(messages)), bool(self._on_edge)
            self._pace.note_batch(started, samples, len(unacknowledged), hurry=hurry)
        self._logs_have_more = sum(watch.read_logs(now) for watch in self._assets.following) > 0
        if self._server:
            self._server.attend(self._assets, self.assign)
        if started >= self._next_tick:
            self._next_tick = started + _TICK_SECONDS
            self._tick(now)
        # The server must hear of an asset that a pattern found before it hears of its incidents.
        sessions = self._server.sessions if self._server else 0
        audience = self._link.connections, sessions, len(self._assets.pipelines)
        if started >= self._next_report or audience != self._reported_audience:
            self._next_report, self._reported_audience = started + _REPORT_SECONDS, audience
            self._report(now)
        self._state.database.commit()
        self._link.acknowledge(unacknowledged)
        self._deliver()

    def _score(self, messages: list[Arrival], now: int, *, durably: bool) -> int:
        """Say how many rows were scored."""
        if durably:
            messages = self._receipts.sift(messages)
        batches: defaultdict[AssetPipeline, list[Message]] = defaultdict(list)
        for topic, alike in groupby(messages, attrgetter("topic")):
            run = list(alike)
            for watch in self._assets.route(topic, now):
                batches[watch] += run
            if topic == self._publisher.echo_topic:
                for message in run:
                    self._publisher.echo.heard(message.payload, time.monotonic())
        rows = sum(watch.take(batch, now, durably=durably) for watch, batch in batches.items())
        self._on_edge = {watch for watch in self._on_edge | batches.keys() if watch.is_on_edge}
        return rows

    def _tick(self, now: int) -> None:
        watches = self._assets.pipelines.values()
        for watch in watches:
            watch.tick(now, broker_is_lost=self._link.failure is not None)
        self._on_edge &= set(watches)
        self._state.tidy()
        condition = self._problems(), [watch.status for watch in watches]
        if condition != self._reported_condition:
            self._next_report, self._reported_condition = 0.0, condition

    def _problems(self) -> tuple[str, ...]:
        return (
            *self._link.problems,
            *self._publisher.echo.problems(time.monotonic()),
            *self._state.problems,
            *self._assets.problems,
            *(self._server.problems if self._server else ()),
        )

    def _report(self, now: int) -> None:
        if self._state.database.return_to_disk():
            self._publisher.start_over()  # older parcels have waited there
        if self._publisher.echo_topic is None:
            self._subscribe()
        lag = round(self._publisher.echo.lag(time.monotonic()), 3)
        self.health = replace(
            self.health,
            problems=self._problems(),
            undelivered=len(self._state.outbox),
            assets=self._assets.describe(self._name, now, lag),
        )
        self._health_log.tell_changes(self.health)
        self._publisher.states(self.health)
        if self._server:
            self._server.report(self.health)

    def _subscribe(self) -> None:
        self._publisher.echo_state_of(next(iter(self._assets.pipelines), None))
        self._link.subscribe_to(self._assets.filters, self._publisher.echo_topic)

    def _deliver(self) -> None:
        self._publisher.deliver()
        if self._server:
            self._server.deliver()

    def _drain(self) -> None:
        """Input that arrives from here on is not acknowledged, so the broker keeps it."""
        now = wall_time()
        for watch in self._assets.pipelines.values():
            watch.checkpoint(now)
        self._state.database.commit()
        states = self._assets.describe(self._name, now, 0.0)
        stopped = tuple(replace(state, status="stopped") for state in states)
        self._publisher.states(replace(self.health, assets=stopped))
        self._publisher.say_goodbye()
        deadline = time.monotonic() + _DRAIN_SECONDS
        while time.monotonic() < deadline:
            self._deliver()
            if not (self._publisher.is_busy or (self._server and self._server.is_busy)):
                break
            self._wait_for_input(_POLL_SECONDS)
            self._link.read(now)
            if self._server:
                self._server.attend(self._assets, self.assign)
            self._state.database.commit()
        self._link.close()

"""An agent's assets without its links, on a wall clock that the test moves."""

from unittest.mock import Mock

from tests.support.payloads import NOW, message
from wheeltap_edge.assets.outputs import Outputs
from wheeltap_edge.assets.registry import AssetRegistry
from wheeltap_edge.sources.source import Batch
from wheeltap_edge.state.folder import State
from wheeltap_proto.assets import AssetConfig, Assigned
from wheeltap_proto.payloads import PayloadOptions
from wheeltap_proto.times import SECOND
from wheeltap_proto.topics import Topics


class Gateway:
    def __init__(self, folder, now=NOW):
        self.state = State(folder, 1 << 30, now)
        self.now = self._ticked = now
        self.reports = []
        self._outputs = Outputs([Mock(incident=self.reports.append)])
        self.restart()

    def restart(self):
        self.assets = AssetRegistry(self.state, Topics("wheeltap"), self._outputs)

    def assigned(self, model=None, topic="plant/pump", name="pump", **payload):
        if model:
            self.state.models.add(model)
        config = AssetConfig(name=name, topics=(topic,), payload=PayloadOptions(**payload))
        return Assigned(config=config, model=model and model.version)

    def assign(self, assignment):
        self.assets.assign(assignment, self.now)
        self.state.database.commit()

    def take(self, *messages, loss=None):
        for name in self.assets.route(messages[0].topic, self.now):
            batch = Batch(name, messages, needs_acknowledging=True, loss=loss)
            self.assets.pipelines[name].take(batch, self.now)
        self.state.database.commit()

    def send(self, *payloads, topic="plant/pump", loss=None):
        self.take(*(message(payload, topic, self.now) for payload in payloads), loss=loss)

    def wait(self, seconds):
        self.now += round(seconds * SECOND)
        while self._ticked + SECOND <= self.now:
            self._ticked += SECOND
            for pipeline in self.assets.pipelines.values():
                pipeline.tick(self._ticked, {})
        self.state.database.commit()

    def set_clock(self, by):
        self.now += by
        self._ticked += by
        for pipeline in self.assets.pipelines.values():
            pipeline.note_clock_step(by)

    def describe(self):
        return self.assets.describe("gateway", self.now, ())

    def incidents(self, kind=None):
        """Each as it last stood."""
        latest = {report.id: report for report in self.reports}
        return [report for report in latest.values() if kind in (None, report.kind)]

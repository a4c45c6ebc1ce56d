"""All the assets on an agent, and which of them each topic belongs to."""

from collections.abc import Collection, Iterable

import msgspec

from wheeltap_edge.assets.outputs import Outputs
from wheeltap_edge.assets.pipeline import AssetPipeline
from wheeltap_edge.mqtt.filters import FilterIndex
from wheeltap_edge.sources.source import Input, Source
from wheeltap_edge.state.folder import State
from wheeltap_edge.state.history import AGENT
from wheeltap_proto.assets import (
    MAX_ASSETS,
    PLACEHOLDER,
    AssetConfig,
    Assigned,
    Assignment,
    is_name,
)
from wheeltap_proto.health import AssetState
from wheeltap_proto.topics import Topics

_REMEMBERED_TOPICS = 100_000


class AssetRegistry:
    def __init__(self, state: State, topics: Topics, outputs: Outputs) -> None:
        self._state, self._history = state, state.history
        self._topics = topics
        self.outputs = outputs
        self._patterns: dict[str, Assigned] = {}
        self._routes: dict[str, list[str]] = {}
        self._by_filter = FilterIndex[str]()
        self._by_pattern = FilterIndex[tuple[Assigned, int]]()
        self.pipelines: dict[str, AssetPipeline] = {}
        # The assets that patterns have found and that are not assigned by name.
        self.members = msgspec.json.decode(
            self._history.load(AGENT, "members") or b"{}", type=dict[str, tuple[str, str]]
        )
        self.problems: list[str] = []

    @property
    def running(self) -> Assignment:
        named = (pipeline for name, pipeline in self.pipelines.items() if name not in self.members)
        return [*self._patterns.values(), *(pipeline.running for pipeline in named)]

    @property
    def inputs(self) -> dict[str, list[Input]]:
        """By the name of their source."""
        inputs: dict[str, list[Input]] = {}
        for config in (assigned.config for assigned in self.running):
            pipeline = self.pipelines.get(config.name)  # a pattern has none
            for source, address in config.inputs:
                position = pipeline.position(address) if pipeline else b""
                inputs.setdefault(source, []).append(Input(config.name, address, position))
        return inputs

    def assign(self, assignment: Assignment, now: int) -> list[str]:
        """Run these assets, and return the names of those that are gone."""
        # What still holds is found again. An earlier release let such names through.
        unfit = [each.config.name for each in assignment if not is_name(each.config.name)]
        self.problems = [f"ignoring {name!r}, which cannot name an asset" for name in unfit]
        assignment = [each for each in assignment if each.config.name not in unfit]
        self._patterns = {each.config.name: each for each in assignment if each.config.is_pattern}
        wanted = {each.config.name: each for each in assignment if not each.config.is_pattern}
        self.members = {
            name: (pattern, level)
            for name, (pattern, level) in self.members.items()
            if pattern in self._patterns
            and name not in wanted
            and level not in self._patterns[pattern].removed
        }
        wanted |= {name: self._member(*origin) for name, origin in self.members.items()}
        for name in self._history.assets() - wanted.keys() - self.pipelines.keys():
            # It left while the agent was down, and only a pipeline can end what it had open.
            self.pipelines[name] = self._open(Assigned(config=AssetConfig(name=name)), now)
        gone = [name for name in self.pipelines if name not in wanted]
        for name in gone:
            self.pipelines.pop(name).retire(now)
            self._history.forget(name)
        for name, assigned in wanted.items():
            if name in self.pipelines:
                self.pipelines[name].assign(assigned, now)
            else:
                self.pipelines[name] = self._open(assigned, now)
        self._index()
        return gone

    def describe(self, agent: str, now: int, sources: Collection[Source]) -> tuple[AssetState, ...]:
        lag = round(max((source.lag_seconds for source in sources), default=0.0), 3)
        return tuple(
            msgspec.structs.replace(
                pipeline.describe(agent, now, [p for s in sources for p in s.problems_of(name)]),
                lag_seconds=lag,
                member_of=self.members.get(name),
            )
            for name, pipeline in self.pipelines.items()
        )

    def route(self, topic: str, now: int) -> list[str]:
        """The names of the assets that a topic belongs to."""
        names = self._routes.get(topic)
        if names is None:
            if len(self._routes) >= _REMEMBERED_TOPICS:
                self._routes.clear()
            names = self._routes[topic] = self._find(topic, now)
        return names

    def _open(self, assigned: Assigned, now: int) -> AssetPipeline:
        return AssetPipeline(assigned, self._state, self.outputs, now)

    def _find(self, topic: str, now: int) -> list[str]:
        if self._topics.is_ours(topic):
            return []
        for pattern, position in self._by_pattern.matching(topic):
            self._enlist(pattern.config.name, topic, position, now)
        return list(dict.fromkeys(self._by_filter.matching(topic)))

    def _enlist(self, pattern: str, topic: str, position: int, now: int) -> None:
        level = topic.split("/")[position]
        if level in self._patterns[pattern].removed:
            return
        assigned = self._member(pattern, level)
        name = assigned.config.name
        if name in self.pipelines:
            if not self._by_filter.matching(topic):
                self.problems = [
                    f"ignoring {topic[:100]!r}, as another asset is named {name} already: "
                    f"give the pattern a name like fan-{PLACEHOLDER}"
                ]
        elif not is_name(name) or assigned.config.is_pattern:
            self.problems = [f"ignoring topics of {name[:100]!r}, which cannot name an asset"]
        elif len(self.pipelines) >= MAX_ASSETS:
            self.problems = [f"ignoring {name!r}: an agent watches up to {MAX_ASSETS} assets"]
        else:
            self.members[name] = (pattern, level)
            self.pipelines[name] = self._open(assigned, now)
            self._add_routes([self.pipelines[name]])

    def _member(self, pattern: str, level: str) -> Assigned:
        assigned = self._patterns[pattern]
        return msgspec.structs.replace(assigned, config=assigned.config.member(level), removed=())

    def _index(self) -> None:
        self._by_filter, self._by_pattern = FilterIndex(), FilterIndex()
        self._add_routes(self.pipelines.values())
        for pattern in self._patterns.values():
            for topic in pattern.config.topics:
                position = topic.split("/").index(PLACEHOLDER)
                self._by_pattern.add(topic.replace(PLACEHOLDER, "+"), (pattern, position))

    def _add_routes(self, pipelines: Iterable[AssetPipeline]) -> None:
        for pipeline in pipelines:
            for topic in pipeline.config.topics:
                self._by_filter.add(topic, pipeline.config.name)
        self._routes.clear()
        self._history.save(AGENT, "members", msgspec.json.encode(self.members))

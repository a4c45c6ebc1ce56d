"""All the assets on an agent, and which of them each topic belongs to."""

from collections.abc import Callable, Iterable

import msgspec

from wheeltap_edge.assets.pipeline import AssetPipeline
from wheeltap_edge.mqtt.filters import FilterIndex
from wheeltap_edge.state.history import AGENT, History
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
    def __init__(
        self, history: History, topics: Topics, new_watch: Callable[[Assigned, int], AssetPipeline]
    ) -> None:
        self._history = history
        self._topics = topics
        self._new_watch = new_watch
        self._patterns: dict[str, Assigned] = {}
        self._routes: dict[str, list[AssetPipeline]] = {}
        self._by_filter = FilterIndex[AssetPipeline]()
        self._by_pattern = FilterIndex[tuple[Assigned, int]]()
        self.pipelines: dict[str, AssetPipeline] = {}
        self.following: list[AssetPipeline] = []
        # The assets that patterns have found and that are not assigned by name.
        self.members = msgspec.json.decode(
            history.load(AGENT, "members") or b"{}", type=dict[str, tuple[str, str]]
        )
        self.problems: list[str] = []

    @property
    def running(self) -> Assignment:
        named = (watch for name, watch in self.pipelines.items() if name not in self.members)
        return [*self._patterns.values(), *(watch.running for watch in named)]

    @property
    def filters(self) -> set[str]:
        topics = (topic for assigned in self.running for topic in assigned.config.topics)
        return {topic.replace(PLACEHOLDER, "+") for topic in topics}

    def assign(self, assignment: Assignment, now: int) -> list[str]:
        """Run these assets, and return the names of those that are gone."""
        self.problems = []  # what still holds is found again
        self._patterns = {each.config.name: each for each in assignment if each.config.is_pattern}
        wanted = {each.config.name: each for each in assignment if not each.config.is_pattern}
        self.members = {
            name: (pattern, level)
            for name, (pattern, level) in self.members.items()
            if pattern in self._patterns and name not in wanted
        }
        wanted |= {name: self._member(*origin) for name, origin in self.members.items()}
        for name in self._history.assets() - wanted.keys() - self.pipelines.keys():
            # It left while the agent was down, and only a watch can end what it had open.
            self.pipelines[name] = self._new_watch(Assigned(config=AssetConfig(name=name)), now)
        gone = [name for name in self.pipelines if name not in wanted]
        for name in gone:
            self.pipelines.pop(name).retire(now)
            self._history.forget(name)
        for name, assigned in wanted.items():
            if name in self.pipelines:
                self.pipelines[name].assign(assigned, now)
            else:
                self.pipelines[name] = self._new_watch(assigned, now)
        self._index()
        return gone

    def describe(self, agent: str, now: int, lag_seconds: float) -> tuple[AssetState, ...]:
        return tuple(
            watch.describe(agent, now, lag_seconds, self.members.get(name))
            for name, watch in self.pipelines.items()
        )

    def route(self, topic: str, now: int) -> list[AssetPipeline]:
        watches = self._routes.get(topic)
        if watches is None:
            if len(self._routes) >= _REMEMBERED_TOPICS:
                self._routes.clear()
            watches = self._routes[topic] = self._find(topic, now)
        return watches

    def _find(self, topic: str, now: int) -> list[AssetPipeline]:
        if self._topics.is_ours(topic):
            return []
        for pattern, position in self._by_pattern.matching(topic):
            self._enlist(pattern.config.name, topic, position, now)
        return list(dict.fromkeys(self._by_filter.matching(topic)))

    def _enlist(self, pattern: str, topic: str, position: int, now: int) -> None:
        level = topic.split("/")[position]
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
            self.pipelines[name] = self._new_watch(assigned, now)
            self._add_routes([self.pipelines[name]])

    def _member(self, pattern: str, level: str) -> Assigned:
        assigned = self._patterns[pattern]
        return msgspec.structs.replace(assigned, config=assigned.config.member(level))

    def _index(self) -> None:
        self._by_filter, self._by_pattern = FilterIndex(), FilterIndex()
        self._add_routes(self.pipelines.values())
        for pattern in self._patterns.values():
            for topic in pattern.config.topics:
                position = topic.split("/").index(PLACEHOLDER)
                self._by_pattern.add(topic.replace(PLACEHOLDER, "+"), (pattern, position))
        self.following = [watch for watch in self.pipelines.values() if watch.config.follow]

    def _add_routes(self, watches: Iterable[AssetPipeline]) -> None:
        for watch in watches:
            for topic in watch.config.topics:
                self._by_filter.add(topic, watch)
        self._routes.clear()
        self._history.save(AGENT, "members", msgspec.json.encode(self.members))

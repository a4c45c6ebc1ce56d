"""Model versions. A lineage holds those of one asset, or of several that share their models."""

import functools
import secrets
from collections.abc import Collection, Mapping
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from wheeltap_proto.compatibility import Requirements
from wheeltap_proto.errors import NotFoundError
from wheeltap_proto.manifest import Manifest
from wheeltap_proto.model import Model
from wheeltap_proto.times import to_datetime, wall_time
from wheeltap_server.api.views import Version
from wheeltap_server.fleet.storage.store import Store
from wheeltap_server.learn.signals.tuning import limits_in

KEPT_VERSIONS = 50  # besides those that an asset runs


class Lineage(Struct, frozen=True):
    versions: dict[int, Version] = {}
    head: int | None = None  # what the next update starts from


class Packaged(Struct, frozen=True):
    """A model made ready to store. Compressing takes a while, so it is done off the event loop."""

    model: str
    manifest: Manifest
    requirements: Requirements
    for_agents: bytes
    whole: bytes
    can_learn: bool

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "the model") -> Self:
        model = Model.from_bytes(content, name)
        for_agents = model.for_agent().to_bytes()
        return cls(
            model.version,
            model.manifest,
            Requirements.of(model),
            for_agents,
            content,
            bool(model.state),
        )


class Lineages:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.records = store.documents("lineage", str, Lineage)
        self._requirements = store.documents("requirements", str, Requirements)
        self.for_agents = functools.lru_cache(8)(self._for_agents)  # a rollout asks many times

    def create(self) -> str:
        lineage = secrets.token_hex(8)
        self.records[lineage] = Lineage()
        return lineage

    def version(self, lineage: str, number: int) -> Version:
        if number not in self.records[lineage].versions:
            raise NotFoundError(f"there is no version {number}: `wheeltap model list` shows them")
        return self.records[lineage].versions[number]

    def model_name(self, lineage: str, number: int | None) -> str | None:
        return None if number is None else self.version(lineage, number).model

    def requirements(self, lineage: str, number: int) -> Requirements:
        return self._requirements[self.version(lineage, number).model]

    def has_had(self, model: str) -> bool:
        """Also if it was deleted since."""
        return model in self._requirements

    def holds_lesson(self, lineage: str, number: int, taught_in: int) -> bool:
        """False only where its ancestry shows that it never had that lesson, or forgot it."""
        versions = self.records[lineage].versions
        regimes = versions[taught_in].step.regimes if taught_in in versions else ()
        while number > taught_in:
            if (version := versions.get(number)) is None or version.parent is None:
                return True
            if regimes and version.step.action == "forget" and version.step.regimes == regimes:
                return False
            number = version.parent
        return number == taught_in

    def scoring_model(self, lineage: str, number: int | None) -> Model | None:
        """The agents' copy, which can score but not learn."""
        name = self.model_name(lineage, number)
        return Model.from_bytes(self.for_agents(name)) if name else None

    def whole(self, lineage: str, number: int) -> bytes:
        query = "SELECT whole FROM models WHERE model = ?"
        return bytes(self._store.execute(query, self.model_name(lineage, number)).fetchone()[0])

    def add(self, lineage: str, packaged: Packaged, *, parent: int | None, job: int | None) -> int:
        versions = self.records[lineage].versions
        version = Version(
            number=max(versions, default=0) + 1,
            model=packaged.model,
            parent=parent,
            created=to_datetime(wall_time()),
            job=job,
            regimes=tuple(regime.name for regime in packaged.manifest.regimes),
            faults=packaged.manifest.naming.faults if packaged.manifest.naming else (),
            step=packaged.manifest.lineage[-1],
            findings=packaged.manifest.findings,
            limits=tuple(limit.condition for limit in limits_in(packaged.manifest)),
        )
        row = packaged.model, packaged.for_agents, packaged.whole
        self._store.execute("INSERT OR IGNORE INTO models VALUES (?, ?, ?)", *row)
        if packaged.can_learn:  # an agent's copy, which has the same name, may have come first
            statement = "UPDATE models SET whole = ? WHERE model = ?"
            self._store.execute(statement, packaged.whole, packaged.model)
        self._requirements[packaged.model] = packaged.requirements
        self.records[lineage] = Lineage(versions | {version.number: version}, version.number)
        return version.number

    def move_head(self, lineage: str, number: int | None) -> None:
        self.records[lineage] = replace(self.records[lineage], head=number)

    def prune(self, in_use: Mapping[str, Collection[int | None]]) -> None:
        """Delete old versions, and the lineages that no asset has any more."""
        for name, lineage in list(self.records.items()):
            if name not in in_use:
                del self.records[name]
            elif len(lineage.versions) > KEPT_VERSIONS:
                kept = {*sorted(lineage.versions)[-KEPT_VERSIONS:], *in_use[name], lineage.head}
                versions = {n: version for n, version in lineage.versions.items() if n in kept}
                self.records[name] = replace(lineage, versions=versions)
        named = {v.model for lineage in self.records.values() for v in lineage.versions.values()}
        for (model,) in self._store.execute("SELECT model FROM models").fetchall():
            if model not in named:
                self._store.execute("DELETE FROM models WHERE model = ?", model)

    def _for_agents(self, model: str) -> bytes:
        query = "SELECT for_agents FROM models WHERE model = ?"
        return bytes(self._store.execute(query, model).fetchone()[0])

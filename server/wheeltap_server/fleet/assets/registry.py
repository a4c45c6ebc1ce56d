"""The assets, and which model each is to run."""

from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from wheeltap_proto.assets import AssetConfig, Assigned
from wheeltap_proto.compatibility import Capabilities
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import to_micros
from wheeltap_server.fleet.models.lineages import KEPT_VERSIONS, Lineages
from wheeltap_server.fleet.storage.store import Store


class AssetRecord(Struct, frozen=True, kw_only=True):
    config: AssetConfig
    agent: str
    lineage: str
    live: int | None = None
    shadow: int | None = None
    earlier: tuple[int, ...] = ()  # what was live before, the latest last
    # For gateways that cannot run the live version: the last one that was live with each set of
    # requirements, the latest last.
    fallbacks: tuple[int, ...] = ()
    maintenance: tuple[tuple[int, int], ...] = ()
    awaits_baseline: bool = False

    @property
    def name(self) -> str:
        return self.config.name

    def require_live(self) -> int:
        if self.live is None:
            raise WheeltapError(
                f"{self.name} has no model yet: train one with `wheeltap model train`"
            )
        return self.live

    def maintenance_until(self, now: int) -> int | None:
        return max((end for start, end in self.maintenance if start <= now < end), default=None)

    def micros(self, moment: datetime) -> int:
        """A time that a user gave for this asset."""
        zone = moment.tzinfo or ZoneInfo(self.config.payload.timezone)
        return to_micros(moment.replace(tzinfo=zone))


class Assets:
    def __init__(self, store: Store, lineages: Lineages, tell: Callable[[str], None]) -> None:
        """`tell` is called with each agent whose assignment may have changed."""
        self._lineages = lineages
        self._tell = tell
        self.records = store.documents("asset", str, AssetRecord)
        # An agent may still hold incidents of an asset that has since left it.
        self._owners = store.documents("owners", str, frozenset[str])
        self._index_owners()
        store.after_rollback.append(self._index_owners)

    def _index_owners(self) -> None:
        self._ever_owned: defaultdict[str, set[str]] = defaultdict(set)
        for asset, agents in self._owners.items():
            for agent in agents:
                self._ever_owned[agent].add(asset)

    def save(self, record: AssetRecord) -> None:
        if before := self.records.get(record.name):
            self._tell(before.agent)
            if before.live and before.live != record.live:
                record = replace(record, fallbacks=self._fallbacks(before, before.live))
        self.records[record.name] = record
        if record.agent not in (owners := self._owners.get(record.name, frozenset())):
            self._owners[record.name] = owners | {record.agent}
            self._ever_owned[record.agent].add(record.name)
        self._tell(record.agent)

    def _fallbacks(self, record: AssetRecord, replaced: int) -> tuple[int, ...]:
        needs = partial(self._lineages.requirements, record.lineage)
        return (*(each for each in record.fallbacks if needs(each) != needs(replaced)), replaced)

    def remove(self, name: str) -> None:
        self._tell(self.records.named(name).agent)
        del self.records[name]

    def of_agent(self, agent: str) -> list[AssetRecord]:
        records = map(self.records.get, sorted(self._ever_owned[agent]))
        return [record for record in records if record and record.agent == agent]

    def ever_on(self, agent: str) -> Collection[str]:
        """Former assets count towards its limit too, or it could grow the records without end."""
        return self._ever_owned[agent]

    def sharing(self, lineage: str) -> list[AssetRecord]:
        return [record for record in self.records.values() if record.lineage == lineage]

    def assigned(self, record: AssetRecord) -> Assigned:
        return Assigned(
            config=record.config,
            model=self._lineages.model_name(record.lineage, record.live),
            shadow=self._lineages.model_name(record.lineage, record.shadow),
            maintenance=record.maintenance,
        )

    def fitted(self, record: AssetRecord, agent: Capabilities) -> tuple[Assigned, list[str]]:
        """As much of the asset as its agent can run, and what the operator is told of the rest."""

        def runnable(*numbers: int | None) -> int | None:
            needs = partial(self._lineages.requirements, record.lineage)
            return next((each for each in numbers if each and agent.can_run(needs(each))), None)

        live, shadow = runnable(record.live, *reversed(record.fallbacks)), runnable(record.shadow)
        assigned, missed = agent.fit(self.assigned(replace(record, live=live, shadow=shadow)))
        gaps = [f"use the setting {name}, which has no effect until then" for name in missed]
        if shadow != record.shadow:
            gaps.insert(0, f"run version {record.shadow} in shadow")
        if live != record.live:
            meanwhile = f"it keeps version {live}" if live else "nothing scores this asset"
            gaps.insert(0, f"run version {record.live}; until then {meanwhile}")
        return assigned, [f"the gateway {record.agent} needs an upgrade to {gap}" for gap in gaps]

    def make_live(self, record: AssetRecord, number: int) -> None:
        earlier = record.earlier
        if record.live is not None and record.live != number:
            earlier = (*earlier, record.live)[-KEPT_VERSIONS:]
        self.save(replace(record, live=number, shadow=None, earlier=earlier, awaits_baseline=False))

    def is_candidate(self, record: AssetRecord, number: int | None) -> bool:
        """Whether a version of the asset's lineage is in shadow somewhere, and live nowhere."""
        sharing = self.sharing(record.lineage)
        return number in {each.shadow for each in sharing} - {each.live for each in sharing}

    def deploy(self, record: AssetRecord, number: int, *, shadow: bool) -> None:
        """Put a new version to work. One that builds on a candidate is a candidate too."""
        if record.live is not None and (shadow or record.shadow is not None):
            self.save(replace(record, shadow=number))
        else:
            self.make_live(record, number)
        for other in self.sharing(record.lineage):
            if other.live is None:
                self.make_live(other, number)

    def versions_in_use(self) -> dict[str, set[int | None]]:
        in_use: defaultdict[str, set[int | None]] = defaultdict(set)
        for record in self.records.values():
            in_use[record.lineage].update(
                (record.live, record.shadow), record.earlier, record.fallbacks
            )
        return dict(in_use)

"""The assets, and which model each is to run."""

import hashlib
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from datetime import datetime, tzinfo
from functools import partial
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from wheeltap_proto.assets import AssetConfig, Assigned
from wheeltap_proto.compatibility import Capabilities
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.times import to_datetime, to_micros
from wheeltap_server.api.errors import ChangedError
from wheeltap_server.fleet.models.lineages import KEPT_VERSIONS, Lineages
from wheeltap_server.fleet.storage.store import Store

NO_ASSET = "-"  # the identity of none

# Where a page asks, times are written in its browser's zone; elsewhere, in the asset's own.
readers_zone: ContextVar[tzinfo | None] = ContextVar("readers_zone", default=None)


def new_identity() -> str:
    return secrets.token_hex(8)


class AssetRecord(Struct, frozen=True, kw_only=True):
    config: AssetConfig
    agent: str
    lineage: str
    identity: str = ""  # tells it from a removed asset of the same name
    live: int | None = None
    shadow: int | None = None
    earlier: tuple[int, ...] = ()  # what was live before, the latest last
    # For gateways that cannot run the live version: the last one that was live with each set of
    # requirements, the latest last.
    fallbacks: tuple[int, ...] = ()
    maintenance: tuple[tuple[int, int], ...] = ()
    awaits_baseline: bool = False
    removed: tuple[str, ...] = ()  # the topic levels at which a pattern is to find nothing

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def revision(self) -> str:
        """Changes with all that an order for this asset may have been given in view of."""
        state = self.identity, self.agent, self.config, self.live, self.shadow
        return hashlib.sha256(msgspec.json.encode(state)).hexdigest()[:12]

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

    def local(self, micros: int, pattern: str = "%F %T %Z") -> str:
        zone = readers_zone.get() or ZoneInfo(self.config.payload.timezone)
        try:
            return to_datetime(micros).astimezone(zone).strftime(pattern)
        except OverflowError:  # a sender's clock may say anything
            return to_datetime(micros).strftime(pattern)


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
        self._counts = Counter(record.agent for record in self.records.values())

    def named(self, name: str, revision: str | None = None) -> AssetRecord:
        """With the `revision` that an order was given for, refuse if that is no longer so."""
        record = self.records.named(name)
        if revision not in (None, record.revision):
            live = f"version {record.live} is live" if record.live else "it has no model"
            raise ChangedError(
                f"{name} has changed meanwhile, so nothing was done ({live}): look at it again"
            )
        return record

    def spelled(self, name: str) -> str:
        """As a present or former asset is, whatever the case and the spaces around it."""
        typed = name.strip()
        alike = (each for each in self._owners if each.casefold() == typed.casefold())
        return typed if typed in self._owners else next(alike, typed)

    def was_removed(self, name: str) -> bool:
        return name in self._owners and name not in self.records

    def save(self, record: AssetRecord) -> None:
        if before := self.records.get(record.name):
            self._tell(before.agent)
            if before.live and before.live != record.live:
                record = replace(record, fallbacks=self._fallbacks(before, before.live))
        self.records[record.name] = record
        self._counts.subtract([before.agent] if before else [])
        self._counts[record.agent] += 1
        self.note_owner(record.name, record.agent)
        self._tell(record.agent)

    def note_owner(self, asset: str, agent: str) -> None:
        if agent not in (owners := self._owners.get(asset, frozenset())):
            self._owners[asset] = owners | {agent}
            self._ever_owned[agent].add(asset)

    def _fallbacks(self, record: AssetRecord, replaced: int) -> tuple[int, ...]:
        needs = partial(self._lineages.requirements, record.lineage)
        return (*(each for each in record.fallbacks if needs(each) != needs(replaced)), replaced)

    def remove(self, name: str) -> None:
        agent = self.records.named(name).agent
        del self.records[name]
        self._counts[agent] -= 1
        self._tell(agent)

    def count_on(self, agent: str) -> int:
        return self._counts[agent]

    def of_agent(self, agent: str) -> list[AssetRecord]:
        records = map(self.records.get, sorted(self._ever_owned[agent]))
        return [record for record in records if record and record.agent == agent]

    def ever_on(self, agent: str) -> Collection[str]:
        return self._ever_owned[agent]

    def sharing(self, lineage: str) -> list[AssetRecord]:
        return [record for record in self.records.values() if record.lineage == lineage]

    def live_model(self, record: AssetRecord) -> Model:
        return self._model(record, record.require_live())

    def base_model(self, record: AssetRecord) -> Model:
        """The one that its next update builds on."""
        live = record.require_live()
        return self._model(record, self._lineages.records[record.lineage].head or live)

    def _model(self, record: AssetRecord, number: int) -> Model:
        model = self._lineages.scoring_model(record.lineage, number)
        assert model
        return model

    def assigned(self, record: AssetRecord) -> Assigned:
        return Assigned(
            config=record.config,
            model=self._lineages.model_name(record.lineage, record.live),
            shadow=self._lineages.model_name(record.lineage, record.shadow),
            maintenance=record.maintenance,
            removed=record.removed,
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

    def deploy(self, records: Sequence[AssetRecord], number: int, *, shadow: bool) -> None:
        """Put a new version of their lineage to work. An asset's first is never a candidate."""
        for record in records:
            if record.live is not None and shadow:
                self.save(replace(record, shadow=number))
            else:
                self.make_live(record, number)
        for other in self.sharing(records[0].lineage):
            if other.live is None:
                self.make_live(other, number)

    def versions_in_use(self) -> dict[str, set[int | None]]:
        in_use: defaultdict[str, set[int | None]] = defaultdict(set)
        for record in self.records.values():
            in_use[record.lineage].update(
                (record.live, record.shadow), record.earlier, record.fallbacks
            )
        return dict(in_use)

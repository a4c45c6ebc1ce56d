"""Evidence from the networks' scores, which adds up until stray flags cannot explain it.

Each flagged record adds its score's excess over 1, each other record of the same scope takes a
little away, and it fades. A scope is a conversation, a source or a target.
"""

from collections.abc import Mapping

from msgspec import Struct, field

from wheeltap_edge.families.records.baseline import Key
from wheeltap_edge.families.records.rows import Row
from wheeltap_edge.families.records.spec import RecordDetection

MAX_SCOPES = 5000  # the one that was flagged longest ago makes room


class Level(Struct, array_like=True, gc=False):
    since: int
    updated: int
    position: int  # among its scope's unflagged records, at that update
    level: float = 0.0
    count: int = 0  # of the records since then, which no incident has counted yet
    is_high: bool = False


class Scope(Struct, array_like=True):
    unflagged: int = 0
    levels: dict[str, Level] = field(default_factory=dict)  # by labelled class, or ""


class Evidence:
    def __init__(
        self, config: RecordDetection, half_life: int, scopes: Mapping[Key, Scope] = {}
    ) -> None:
        self._config, self._half_life = config, half_life
        self.scopes = dict(scopes)

    def clear(self, key: Key) -> None:
        """A record of this scope was not flagged."""
        if scope := self.scopes.get(key):
            scope.unflagged += 1

    def add(self, key: Key, row: Row, share: float = 1.0) -> Level:
        config, scope = self._config, self.scopes.pop(key, None) or Scope()
        if len(self.scopes) >= MAX_SCOPES:
            self.scopes = dict(list(self.scopes.items())[MAX_SCOPES // 10 :])
        self.scopes[key] = scope
        left = 0.0
        if state := scope.levels.get(row.named):
            fading = 0.5 ** (abs(row.now - state.updated) / self._half_life)
            left = state.level * fading - config.drain * (scope.unflagged - state.position)
        if state is None or left < config.drain:
            state = scope.levels[row.named] = Level(row.start, row.now, 0)
        if not state.count:
            state.since = row.start
        weight = row.score - 1
        if not row.named or share < 1:
            weight = share * min(weight, config.most_for_unknown)
        # The ceiling lets an incident end as soon after a long attack as after a short one.
        state.level = min(max(left, 0.0) + weight, 2 * config.opening_level)
        state.updated, state.position, state.count = row.now, scope.unflagged, state.count + 1
        state.is_high = state.level >= config.opening_level * (config.still_high**state.is_high)
        return state

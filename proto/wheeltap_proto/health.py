"""How agents and their assets are doing, as told on MQTT and to the server."""

from datetime import datetime

from msgspec import Struct


class ShadowComparison(Struct, kw_only=True):
    """A candidate beside the live model, on the same rows since the agent started it."""

    model: str
    rows: int = 0
    scored_by_shadow: int | None = None  # the first release does not say
    flagged_by_live: int = 0
    flagged_by_shadow: int = 0
    live_incidents: int = 0
    shadow_incidents: int = 0


class AssetState(Struct, frozen=True, kw_only=True):
    """The counts are since the agent started."""

    asset: str
    agent: str
    time: datetime
    status: str  # waiting or collecting without a model, stopped, or else the detector's
    model: str | None = None
    latest: datetime | None = None  # the event time of the last row
    score: float | None = None
    regime: str | None = None
    received: int = 0  # messages
    scored: int = 0  # rows
    rejected: int = 0  # messages or rows that could not be used
    dropped: int = 0  # outputs that there was no room to keep
    reasons: dict[str, int] = {}  # for those rejected
    lag_seconds: float = 0.0  # how long a message waits at the broker
    collected_seconds: float = 0.0  # of baseline, while there is no model
    problems: tuple[str, ...] = ()
    drift: str | None = None
    offsets: dict[str, float] = {}  # of its signals, from the like machines that share its model
    shadow: ShadowComparison | None = None
    member_of: tuple[str, str] | None = None  # the pattern that found it, and its topic level


class AgentHealth(Struct, frozen=True, kw_only=True):
    release: str
    pipeline: int  # the newest feature pipeline that it runs
    problems: tuple[str, ...] = ()
    undelivered: int = 0
    assets: tuple[AssetState, ...] = ()

    def all_problems(self) -> list[str]:
        of_assets = (f"{a.asset}: {problem}" for a in self.assets for problem in a.problems)
        return [*self.problems, *of_assets]

"""Agents' and assets' health as Prometheus metrics, alike from an agent and from the server."""

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from wheeltap_proto.health import AssetState

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# Each shows the field of an asset's state that has its name.
_OF_STATE = {
    "score": "The latest score; 1 is the alarm threshold.",
    "lag_seconds": "How long a message waits at the broker.",
    "received_total": "Messages received.",
    "scored_total": "Rows scored.",
    "rejected_total": "Messages or rows that could not be used.",
    "dropped_total": "Outputs that there was no room to keep.",
}


class Metrics:
    """The answer to one scrape."""

    def __init__(self) -> None:
        self._families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}

    def add(self, name: str, meaning: str, value: float | None, /, **labels: str) -> None:
        if name not in self._families:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            self._families[name] = kind(f"wheeltap_{name}", meaning, labels=list(labels))
        if value is not None:
            self._families[name].add_metric(list(labels.values()), value)

    def add_agent(self, agent: str, problems: int, undelivered: int) -> None:
        troubles = "Troubles of the agent itself, such as with its broker or disk."
        self.add("agent_problems", troubles, problems, agent=agent)
        waiting = "Outputs that wait in the agent's outbox."
        self.add("agent_undelivered", waiting, undelivered, agent=agent)

    def add_asset(
        self, status: str, problems: int, state: AssetState | None, **labels: str
    ) -> None:
        """`state` is None unless it is current."""
        self.add("asset_status", "1 for the status that the asset has.", 1, **labels, status=status)
        reasons = "Reasons why the asset is partly or wholly unwatched."
        self.add("asset_problems", reasons, problems, **labels)
        for name, meaning in _OF_STATE.items():
            value = getattr(state, name.removesuffix("_total")) if state else None
            self.add(f"asset_{name}", meaning, value, **labels)

    def collect(self) -> list[Metric]:
        return list(self._families.values())

    def to_bytes(self) -> bytes:
        return generate_latest(self)

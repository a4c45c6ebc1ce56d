"""Agents' and assets' health as Prometheus metrics, alike from an agent and from the server."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from wheeltap_proto.health import AssetState

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Labels = tuple[str, ...]

_OF_STATE: dict[str, tuple[str, Callable[[AssetState], float | None]]] = {
    "score": ("The latest score; 1 is the alarm threshold.", lambda state: state.score),
    "lag_seconds": ("How long a message waits at the broker.", lambda state: state.lag_seconds),
    "received_total": ("Messages received.", lambda state: state.received),
    "scored_total": ("Rows scored.", lambda state: state.scored),
    "rejected_total": ("Messages or rows that could not be used.", lambda state: state.rejected),
    "dropped_total": ("Outputs that there was no room to keep.", lambda state: state.dropped),
}


class AssetFigures(NamedTuple):
    asset: str
    agent: str
    status: str
    problems: int
    state: AssetState | None  # None unless it is current


class AgentFigures(NamedTuple):
    agent: str
    problems: int
    undelivered: int


class Exposition(NamedTuple):
    metrics: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics

    def to_bytes(self) -> bytes:
        return generate_latest(self)


def metric(
    name: str, meaning: str, labels: Labels, values: Mapping[Labels, float | None]
) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"wheeltap_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        if value is not None:
            family.add_metric(label_values, value)
    return family


def asset_metrics(assets: Sequence[AssetFigures]) -> Iterator[Metric]:
    labels = "asset", "agent"
    yield metric(
        "asset_status",
        "1 for the status that the asset has.",
        (*labels, "status"),
        {(each.asset, each.agent, each.status): 1 for each in assets},
    )
    yield metric(
        "asset_problems",
        "Reasons why the asset is partly or wholly unwatched.",
        labels,
        {(each.asset, each.agent): each.problems for each in assets},
    )
    for name, (meaning, read) in _OF_STATE.items():
        values: dict[Labels, float | None] = {
            (each.asset, each.agent): read(each.state) for each in assets if each.state
        }
        yield metric(f"asset_{name}", meaning, labels, values)


def agent_metrics(agents: Sequence[AgentFigures]) -> Iterator[Metric]:
    yield metric(
        "agent_problems",
        "Troubles of the agent itself, such as with its broker or disk.",
        ("agent",),
        {(each.agent,): each.problems for each in agents},
    )
    yield metric(
        "agent_undelivered",
        "Outputs that wait in the agent's outbox.",
        ("agent",),
        {(each.agent,): each.undelivered for each in agents},
    )

"""How an agent is set up, whether it runs alone or for a server."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from wheeltap_edge.mqtt.broker import BrokerOptions
from wheeltap_proto.address import Address
from wheeltap_proto.options import Option


def _metrics_address(text: str | None) -> Address | None:
    return Address.parse(text, 7462) if text else None


@dataclass(frozen=True)
class Settings:
    state: Annotated[Path, Option("The agent's own folder.", "DIR")]
    broker: BrokerOptions
    publish_scores: Annotated[bool, Option("Publish every row's score.")] = False
    sinks: Annotated[
        tuple[str, ...], Option("Also send incidents to this plug-in.", "NAME:ADDRESS", flag="sink")
    ] = ()
    prefix: Annotated[str, Option("Of the topics that the agent publishes on.")] = "wheeltap"
    state_limit: Annotated[int, Option("For history and outbox.", "MB", min=1)] = 1000
    gather: Annotated[
        int, Option("How long messages wait, to save CPU.", "MS", min=0, max=1000)
    ] = 25
    metrics: Annotated[
        Address | None,
        Option("Serve /metrics, /healthz and /readyz here.", "HOST:PORT", parse=_metrics_address),
    ] = None

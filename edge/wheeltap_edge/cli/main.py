"""The `wheeltap-edge` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from wheeltap_edge.cli import broker_options, payload_options
from wheeltap_edge.cli.command import Config, new_app, read_secret, run_app, with_groups
from wheeltap_edge.cli.logs import LogFormat, start_logging
from wheeltap_edge.discovery.command import discover
from wheeltap_proto.address import Address
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.payloads import PayloadOptions

if TYPE_CHECKING:
    from wheeltap_edge.mqtt.broker import BrokerOptions

_METRICS_PORT = 7462

app = new_app("Score a plant's MQTT streams and flow logs, and report incidents.")


@app.command()
@with_groups(mqtt=broker_options.gather, payload=payload_options.gather)
def run(
    mqtt: "BrokerOptions",
    payload: PayloadOptions,
    state: Annotated[Path, Option(metavar="DIR", help="The agent's own folder.")],
    server: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Take assets and models from this server.")
    ] = None,
    token: Annotated[str | None, Option(help="From `wheeltap agent token`; needed once.")] = None,
    token_file: Annotated[Path | None, Option(help="Holds the token.")] = None,
    model: Annotated[Path | None, Option(help="Run alone, with this model.")] = None,
    topic: Annotated[list[str] | None, Option(help="Alone: a topic filter to score.")] = None,
    follow: Annotated[list[str] | None, Option(help="Alone: a flow log to follow.")] = None,
    asset: Annotated[str | None, Option(help="Alone: the asset's name.")] = None,
    name: Annotated[str | None, Option(help="Alone: the agent's name.")] = None,
    publish_scores: Annotated[
        bool, Option("--publish-scores", help="Publish every row's score.")
    ] = False,
    sink: Annotated[
        list[str] | None,
        Option(metavar="NAME:ADDRESS", help="Also send incidents to this plug-in."),
    ] = None,
    prefix: Annotated[str, Option(help="Of the topics that the agent publishes on.")] = "wheeltap",
    state_limit: Annotated[int, Option(min=1, metavar="MB", help="For history and outbox.")] = 1000,
    gather: Annotated[
        int, Option(min=0, max=1000, metavar="MS", help="How long messages wait, to save CPU.")
    ] = 25,
    metrics: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve /metrics, /healthz and /readyz here.")
    ] = None,
    log_format: LogFormat = "text",
    config: Config = None,
) -> None:
    """Run an agent, for a server or alone from a model file."""
    from wheeltap_edge.cli import launch
    from wheeltap_proto.topics import Topics

    start_logging(log_format)
    settings = launch.Settings(
        broker=mqtt,
        folder=state,
        limit=state_limit << 20,
        topics=Topics(prefix),
        publish_scores=publish_scores,
        gather=gather / 1000,
        sinks=tuple(sink or ()),
    )
    monitor = Address.parse(metrics, _METRICS_PORT) if metrics else None
    tables = launch.asset_tables(config) if config else []
    if topic or follow:
        inputs = {"topics": topic or [], "follow": follow or []}
        tables.append({"name": asset or launch.default_name(topic or [], model), **inputs})
    tables = [{"payload": payload} | table for table in tables]
    if server and (model or tables or payload != PayloadOptions()):
        raise WheeltapError(
            "a server gives an agent its assets and models: leave out --server, or else --model, "
            "--topic, --follow and payload options such as --timezone"
        )
    if (topic or follow) and not model:
        raise WheeltapError(f"{tables[-1]['name']} has no model: give one with --model")
    if server:
        launch.run_for_server(settings, server, token or read_secret(token_file), monitor)
    else:
        launch.run_alone(settings, name, tables, model, monitor)


app.command()(discover)


def main() -> None:
    run_app(app)

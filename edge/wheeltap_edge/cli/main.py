"""The `wheeltap-edge` command."""

from pathlib import Path
from typing import Annotated

from wheeltap_edge.cli.command import App, run_app
from wheeltap_edge.cli.logs import LogFormat, start_logging
from wheeltap_edge.cli.settings import Settings
from wheeltap_edge.discovery.command import discover
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.options import Option, read_secret
from wheeltap_proto.payloads import PayloadOptions
from wheeltap_proto.systems import require_linux
from wheeltap_proto.times import find_zone


def run(
    settings: Settings,
    payload: PayloadOptions,
    server: Annotated[str | None, Option("Take assets and models from it.", "HOST:PORT")] = None,
    token: Annotated[str | None, Option("From `wheeltap agent token`; needed once.")] = None,
    token_file: Annotated[str | None, Option("Holds the token.", "PATH")] = None,
    model: Annotated[Path | None, Option("Run alone, with this model.")] = None,
    topic: Annotated[tuple[str, ...], Option("Alone: a topic filter to score.")] = (),
    follow: Annotated[tuple[str, ...], Option("Alone: a flow log to follow.")] = (),
    asset: Annotated[str | None, Option("Alone: the asset's name.")] = None,
    name: Annotated[str | None, Option("Alone: the agent's name.")] = None,
    log_format: LogFormat = "text",
    config: Annotated[Path | None, Option()] = None,
) -> None:
    """Run an agent, for a server or alone from a model file."""
    require_linux("an agent")
    from wheeltap_edge.cli import launch

    start_logging(log_format)
    find_zone(payload.timezone)
    tables = launch.asset_tables(config) if config else []
    if topic or follow:
        asset = asset or launch.default_name(topic, model)
        tables.append({"name": asset, "topics": topic, "follow": follow})
    tables = [{"payload": payload} | table for table in tables]
    if server and (model or tables or payload != PayloadOptions()):
        raise WheeltapError(
            "a server gives an agent its assets and models: leave out --server, or else --model, "
            "--topic, --follow and payload options such as --timezone"
        )
    if (topic or follow) and not model:
        raise WheeltapError(f"{tables[-1]['name']} has no model: give one with --model")
    if server:
        launch.run_for_server(settings, server, token or read_secret(token_file))
    else:
        launch.run_alone(settings, name, tables, model)


app = App("Score a plant's MQTT streams and flow logs, and report incidents.")
app.add(run, configurable=True)
app.add(discover)


def main() -> None:
    run_app(app)

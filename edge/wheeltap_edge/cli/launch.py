"""Putting an agent together from its settings, and running it until it is told to stop."""

import signal
import socket
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from wheeltap_edge.agent import Agent
from wheeltap_edge.assets.outputs import Outputs
from wheeltap_edge.assets.registry import AssetRegistry
from wheeltap_edge.cli.command import read_asset_tables
from wheeltap_edge.cli.settings import Settings
from wheeltap_edge.context import SINKS, Context
from wheeltap_edge.families.trial import try_model
from wheeltap_edge.mqtt.connection import MqttConnection
from wheeltap_edge.mqtt.session import Session
from wheeltap_edge.mqtt.subscriptions import Subscriptions
from wheeltap_edge.state.folder import State
from wheeltap_proto.address import DEFAULT_PORT, Address
from wheeltap_proto.assets import MAX_ASSETS, PLACEHOLDER, AssetConfig, Assigned, check_name
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.model import Model
from wheeltap_proto.times import wall_time
from wheeltap_proto.topics import Topics


def asset_tables(config: Path) -> list[dict[str, Any]]:
    """The [[assets]] of a configuration file, whose models lie relative to it."""
    return [
        table | {"model": config.parent / str(table["model"])} if "model" in table else table
        for table in read_asset_tables(config)
    ]


def default_name(topics: tuple[str, ...], model: Path | None) -> str:
    return model.stem if model and not any(PLACEHOLDER in t for t in topics) else PLACEHOLDER


def run_alone(
    settings: Settings, name: str | None, tables: list[dict[str, Any]], default_model: Path | None
) -> None:
    if not 0 < len(tables) <= MAX_ASSETS:
        raise WheeltapError(
            f"an agent watches 1 to {MAX_ASSETS} assets: give it --server, or --model and --topic"
        )
    models: dict[Path, Model] = {}
    assignment: dict[str, Assigned] = {}
    for table in tables:
        path = table.pop("model", default_model)
        config = AssetConfig.from_table(table, "the settings")
        if config.name in assignment:
            raise WheeltapError(f"two assets are named {config.name}: rename one")
        if path and path not in models:
            models[path] = Model.load(path).for_agent()
            # Fail before the state is touched; a pattern would try it only at its first match.
            try_model(models[path], config)
        assignment[config.name] = Assigned(config=config, model=path and models[path].version)
    given_name, name = name, name or socket.gethostname()
    check_name("an agent", name)
    with closing(State(settings.state, settings.state_limit << 20, wall_time())) as state:
        for model in models.values():
            state.models.add(model)
        agent, _ = _assemble(name, given_name, state, settings, has_server=False)
        agent.assign(list(assignment.values()))
        _run(agent, name, settings.metrics)


def run_for_server(settings: Settings, server: str, token: str | None) -> None:
    # An agent that runs alone is spared gRPC's memory and start-up time.
    from wheeltap_edge.uplink.client import ServerClient
    from wheeltap_edge.uplink.identity import Identity

    with closing(State(settings.state, settings.state_limit << 20, wall_time())) as state:
        identity = Identity(settings.state, token)
        agent, context = _assemble(identity.name, identity.name, state, settings, has_server=True)
        address = str(Address.parse(server, DEFAULT_PORT))
        client = ServerClient(context, address, identity, agent.assign)
        agent.add_sink(client)
        if stored := state.models.stored_assignment():  # a lost file must not retire assets
            agent.assign(stored)
        client.start()
        _run(agent, identity.name, settings.metrics)


def _assemble(
    name: str, given_name: str | None, state: State, settings: Settings, *, has_server: bool
) -> tuple[Agent, Context]:
    topics, subscriptions = Topics(settings.prefix), Subscriptions(state.history)
    session = Session(state.history, state.folder, given_name)
    broker = MqttConnection(settings.broker, session, subscriptions, topics.agent_status(name))
    assets = AssetRegistry(state, topics, Outputs([], settings.publish_scores, has_server))
    context = Context(name, state, assets, broker, topics)
    # Without its source, the broker's session would keep the topics of assets that have left.
    agent = Agent(context, settings.gather / 1000, lasting_sources=["mqtt"])
    for sink in dict.fromkeys(("mqtt", *settings.sinks)):
        kind, _, address = sink.partition(":")
        agent.add_sink(SINKS[kind](context, address))
    return agent, context


def _run(agent: Agent, name: str, monitor: Address | None) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: agent.stop())
    with ExitStack() as services:
        if monitor:  # otherwise not even imported
            from wheeltap_edge.monitoring.endpoint import Monitor, serving

            services.enter_context(serving(monitor, Monitor(name, lambda: agent.health)))
        agent.run()

"""Starting the server's services, and stopping them."""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack, closing

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from wheeltap_proto.atomic import write_atomically
from wheeltap_proto.credentials import Credentials
from wheeltap_proto.folders import claim_folder
from wheeltap_proto.transport import SERVER_OPTIONS
from wheeltap_proto.v1.control_pb2_grpc import add_ControlServicer_to_server
from wheeltap_proto.v1.fleet_pb2_grpc import add_FleetServicer_to_server
from wheeltap_server.console.serving import serving_console
from wheeltap_server.fleet.access.authority import Subject
from wheeltap_server.fleet.agents.service import AgentService
from wheeltap_server.fleet.control_service import ControlService
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.housekeeping import keep_house
from wheeltap_server.fleet.jobs.runner import Runner
from wheeltap_server.fleet.settings import Settings

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    """Run until SIGINT or SIGTERM."""
    with claim_folder(settings.folder.root, "server", "--data"):
        asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    settings.listen.listen("--listen").close()  # gRPC would fail without saying why
    fleet = Fleet(settings)
    with closing(fleet.store):
        hosts = settings.listen.from_this_machine().host, "localhost", *settings.public_names
        own = fleet.authority.issue(Subject("server", "server"), hosts=hosts)
        async with AsyncExitStack() as services:
            if address := settings.console.listen:
                await services.enter_async_context(
                    serving_console(fleet, address, settings.console)
                )
            server = await _start_grpc(fleet, own)
            services.push_async_callback(server.stop, grace=None)
            services.callback(settings.folder.address.unlink, missing_ok=True)
            async with asyncio.TaskGroup() as group:
                duties = fleet.ray.keep_running(), Runner(fleet).keep_running(), keep_house(fleet)
                deliveries = (each.keep_delivering() for each in fleet.deliveries)
                tasks = [
                    group.create_task(duty)
                    for duty in (*duties, *deliveries, fleet.people.keep_notifying())
                ]
                await stopping.wait()
                for task in tasks:
                    task.cancel()


async def _start_grpc(fleet: Fleet, own: Credentials) -> grpc.aio.Server:
    listen, folder = fleet.settings.listen, fleet.settings.folder
    server = grpc.aio.server(options=SERVER_OPTIONS)
    add_FleetServicer_to_server(AgentService(fleet), server)  # type: ignore[arg-type]
    add_ControlServicer_to_server(ControlService(fleet), server)  # type: ignore[arg-type]
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    credentials = grpc.ssl_server_credentials(
        [(own.own_pem, own.own_pem)], own.ca_pem, require_client_auth=True
    )
    fleet.listening = listen._replace(port=server.add_secure_port(str(listen), credentials))
    await server.start()
    operator = fleet.authority.issue(Subject("operator", "operator"))
    write_atomically(folder.ca, own.ca_pem)
    write_atomically(folder.operator, operator.to_pem(), private=True)
    write_atomically(folder.address, str(fleet.listening.from_this_machine()).encode())
    log.info("listening for agents on %s, with data in %s", fleet.listening, folder.root)
    return server

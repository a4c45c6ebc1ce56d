"""One server under a thousand simulated agents, and how quickly its commands answer."""

import asyncio
import time

import grpc
import msgspec
import numpy as np

from tests.support.processes import WHEELTAP, WHEELTAP_EDGE, Server, run
from tests.support.stand_in import hello
from wheeltap_edge.uplink.download import Download
from wheeltap_edge.uplink.identity import Identity
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.incident import Evidence, Incident, incident_id
from wheeltap_proto.times import to_datetime
from wheeltap_proto.transport import CLIENT_OPTIONS
from wheeltap_proto.v1.fleet_pb2 import FromAgent, IncidentBatch
from wheeltap_proto.v1.fleet_pb2_grpc import FleetStub
from wheeltap_server.api import operations as ops


class SimulatedAgent:
    """A real certificate and stream. It checks models' digests and reports, but scores nothing."""

    def __init__(self, server, folder, number):
        self.name = f"a{number}"
        (folder / self.name).mkdir(parents=True)
        self._address = f"127.0.0.1:{server.port}"
        token = server.perform(ops.CreateToken(self.name))
        self._own = Identity(folder / self.name, token).current(self._address)

    async def connect(self):
        own = self._own
        credentials = grpc.ssl_channel_credentials(own.ca_pem, own.own_pem, own.own_pem)
        self.channel = grpc.aio.secure_channel(self._address, credentials, CLIENT_OPTIONS)
        self._call = FleetStub(self.channel).Connect()
        await self._call.write(FromAgent(hello=hello()))
        await self._call.read()

    async def take_model(self):
        download = Download()
        while not download.add((await self._call.read()).model):
            pass
        await self._call.read()

    async def report(self, count):
        """One at a time, the dearest way."""
        for start in range(count):
            incident = Incident(
                id=incident_id(self.name, "process", start),
                revision=1,
                asset=self.name,
                state="closed",
                kind="process",
                start=to_datetime(start),
                signals=(Evidence("flow", 31.8, 28.4, 0.9),) * 3,
            )
            batch = IncidentBatch(incident_json=[msgspec.json.encode(incident)])
            await self._call.write(FromAgent(incidents=batch))
            await self._call.read()


def many_agents(rig):
    for count in (100, 1000):
        with Server(rig.folder / f"server-{count}") as server:
            agents = [SimulatedAgent(server, rig.folder / f"{count}", n) for n in range(count)]
            entries = tuple(
                ops.AssetEntry(
                    AssetConfig(name=a.name, topics=("t",)),
                    a.name,
                    model_of=None if n == 0 else "a0",
                )
                for n, a in enumerate(agents)
            )
            server.perform(ops.ApplyAssets(entries))
            asyncio.run(_exercise(server, agents, rig.model(42)))
            _time_commands(server)


async def _exercise(server, agents, model):
    for agent in agents:
        await agent.connect()
    upload = server.client.upload(model)
    started = time.monotonic()
    await asyncio.to_thread(server.perform, ops.ImportModel("a0", upload))
    await asyncio.gather(*(agent.take_model() for agent in agents))
    rollout, started = time.monotonic() - started, time.monotonic()
    each = 20_000 // len(agents)
    await asyncio.gather(*(agent.report(each) for agent in agents))
    rate = 20_000 / (time.monotonic() - started)
    await asyncio.gather(*(agent.channel.close() for agent in agents))
    assert sum(1 for _ in server.client.incidents(ops.ListIncidents(kind="process"))) == 20_000
    print(
        f"{len(agents)} agents: a model at all of them in {rollout:.1f} s, "
        f"{rate:,.0f} incidents stored a second"
    )


def _time_commands(server):
    commands = {
        "wheeltap --help": (*WHEELTAP, "--help"),
        "wheeltap-edge --help": (*WHEELTAP_EDGE, "--help"),
        "asset list": (*WHEELTAP, "asset", "list"),
        "incident list --limit 100": (*WHEELTAP, "incident", "list", "--limit", "100"),
    }
    for title, command in commands.items():
        seconds = []
        for _ in range(5):
            started = time.monotonic()
            assert run(*command, WHEELTAP_DATA=str(server.data.root)).returncode == 0
            seconds.append(time.monotonic() - started)
        print(f"  {title}: {np.median(seconds):.2f} s")

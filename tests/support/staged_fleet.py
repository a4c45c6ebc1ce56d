"""Filling a fleet with assets and incidents, as if agents had reported them."""

from unittest.mock import AsyncMock

from msgspec.structs import replace

from tests.support.stand_in import TODAY, hello
from wheeltap_edge.readings import pack
from wheeltap_proto.assets import AssetConfig
from wheeltap_proto.health import AgentHealth, AssetState
from wheeltap_proto.incident import Evidence, Incident, incident_id
from wheeltap_proto.manifest import PIPELINE, Regime, Step
from wheeltap_proto.times import DAY, MINUTE, to_datetime, wall_time
from wheeltap_proto.v1.fleet_pb2 import HistoryPage
from wheeltap_server.fleet.agents.links import Link
from wheeltap_server.fleet.assets.registry import AssetRecord
from wheeltap_server.fleet.jobs.runner import Runner
from wheeltap_server.fleet.jobs.task import Failed, Trained
from wheeltap_server.fleet.models.lineages import Packaged


def connect_agent(fleet, name, rows=None, problems=(), capabilities=TODAY):
    """It answers every request for history with `rows`."""

    async def answer(message):
        readings = [] if rows is None or message.history.after else [pack(rows, compact=True)]
        link.take_page(HistoryPage(request=message.history.id, readings=readings, last=1))

    expires = to_datetime(wall_time() + 300 * DAY)
    fleet.agents.records[name] = replace(fleet.agents.ensure(name), certificate_expires=expires)
    link = Link(name, answer, hello(capabilities))
    fleet.links.add(link)
    fleet.links.health[name] = AgentHealth(release="0.1.0", pipeline=PIPELINE, problems=problems)


def add_asset(fleet, name, agent, model=None, *, topic="plant/x", lineage=None, **state):
    record = AssetRecord(
        config=AssetConfig(name=name, topics=(topic,)),
        agent=fleet.agents.ensure(agent).name,
        lineage=lineage or fleet.lineages.create(),
        live=1 if lineage else None,
    )
    fleet.assets.save(record)
    if model:
        fleet.assets.make_live(record, add_version(fleet, name, model))
    running = fleet.assets.assigned(fleet.assets.records[name]).model
    usual = {"status": "normal", "score": 0.3, "model": running, "time": to_datetime(wall_time())}
    fleet.links.states[name] = AssetState(asset=name, agent=agent, **usual | state)
    return record.lineage


def add_version(fleet, asset, model):
    record = fleet.assets.records[asset]
    packaged = Packaged.from_bytes(model.to_bytes())
    return fleet.lineages.add(record.lineage, packaged, parent=record.live, job=None)


def incident(asset, start=None, *, kind="process", lasted=None, **fields):
    start = wall_time() - MINUTE if start is None else start
    usual = {
        "revision": 1,
        "summary": "amps is above what is expected",
        "peak_score": 4.2,
        "signals": (Evidence("amps", 17.2, 12.1, 0.9), Evidence("flow", 30.4, 31.0, 0.1)),
    }
    return Incident(
        id=incident_id(asset, kind, start),
        asset=asset,
        kind=kind,
        state="open" if lasted is None else "closed",
        start=to_datetime(start),
        end=None if lasted is None else to_datetime(start + lasted),
        **usual | fields,
    )


def report(fleet, *incidents, quiet_until=None):
    for each in incidents:
        asset = fleet.assets.records.get(each.asset)
        fleet.incidents.record("gateway", each, quiet_until, asset.identity if asset else "")


def renamed(model, *names):
    """It reads other signals, and so scores nothing of the pump's."""
    return model.with_manifest(spec=model.manifest.spec | {"names": names})


def taught(model, regime):
    """As if it had learned one more regime."""
    manifest = model.manifest
    return model.with_manifest(
        regimes=(*manifest.regimes, Regime(regime, 1)),
        lineage=(*manifest.lineage, Step(action="learn", regimes=(regime,))),
    )


async def finish_job(fleet, job, model=None, notes=()):
    """Take a job to its end, with Ray played: it brings this model, or else fails."""
    trained = model and Trained(model.to_bytes(), (), "cpu", 0, notes)
    fleet.ray.run = AsyncMock(return_value=trained or Failed("it is no table", notes=notes))
    await Runner(fleet)._run(fleet.jobs.records[job])
    return fleet.jobs.view(job)


def report_running(fleet, asset, **changes):
    """Its agent has taken up the version that it was sent."""
    model = fleet.assets.assigned(fleet.assets.records[asset]).model
    fleet.links.states[asset] = replace(fleet.links.states[asset], model=model, **changes)

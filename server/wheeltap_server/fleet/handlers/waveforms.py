"""The raw samples that an agent has kept with an incident."""

from wheeltap_edge.blocks.recordings import is_whole_wav
from wheeltap_edge.state.history import files_of
from wheeltap_proto.errors import NotFoundError
from wheeltap_proto.times import to_micros
from wheeltap_server.api import operations as ops
from wheeltap_server.fleet.agents.links import AgentAwayError
from wheeltap_server.fleet.fleet import Fleet

_MOST_BYTES = 16 << 20  # twice what an agent keeps


async def get_waveform(fleet: Fleet, query: ops.GetWaveform, actor: str) -> bytes:
    incident = fleet.incidents.get(query.incident)
    agent, start = fleet.assets.records.named(incident.asset).agent, to_micros(incident.start)
    if not fleet.links.is_answering(agent):
        raise AgentAwayError(agent)
    link = fleet.links.open[agent]
    content = b"".join(await link.history(files_of(incident.asset), start, start, _MOST_BYTES))
    if not is_whole_wav(content):
        raise NotFoundError(
            f"the agent {agent} keeps no waveform of that incident: there was none, or newer "
            "history has taken its place"
        )
    return content

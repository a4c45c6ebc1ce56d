"""What an agent runs and its server lacks, as after a restore.

An agent deletes whatever its assignment leaves out. So it gets none until a person has decided.
"""

from wheeltap_proto.assets import Assigned
from wheeltap_server.fleet.agents.links import Link
from wheeltap_server.fleet.assets.registry import NO_ASSET
from wheeltap_server.fleet.fleet import Fleet


def surplus_of(fleet: Fleet, link: Link) -> dict[str, str]:
    """A phrase for each asset that the next assignment would take something from."""
    found = {name: _loss(fleet, link, held) for name, held in (link.holdings or {}).items()}
    return {name: phrase for name, phrase in found.items() if phrase}


def settle(fleet: Fleet, link: Link) -> None:
    """From now on, the agent follows the server again."""
    for name in link.doubted:
        fleet.assets.note_owner(name, link.agent)  # the ends of its incidents are still to come
        if asset := fleet.assets.records.get(name):
            fleet.incidents.adopt(name, NO_ASSET, asset.identity)
    fleet.agents.note_settled(link.agent)
    link.holdings, link.surplus, link.is_held = None, {}, False
    link.is_outdated.set()


def _loss(fleet: Fleet, link: Link, held: Assigned) -> str | None:
    name, is_restored = held.config.name, fleet.agents.records[link.agent].is_restored
    record = fleet.assets.records.get(name)
    if record is None or record.agent != link.agent:
        if name in fleet.assets.ever_on(link.agent) and not is_restored:
            return None  # this server removed or moved it
        if record and record.agent in fleet.links.open and not is_restored:
            return None  # this state folder is a copy, and the original runs the asset
        return f"the asset {name}" + (f", which the server has on {record.agent}" if record else "")
    if held.model and not fleet.lineages.has_had(held.model):
        return f"a model of {name} that the server lacks"
    if is_restored:
        assigned, _ = fleet.assets.fitted(record, link.capabilities)
        if held.model and held.model != assigned.model:
            return f"another version of {name}"
        if held.config.inputs and held.config != assigned.config:
            return f"other settings of {name}"
    return None

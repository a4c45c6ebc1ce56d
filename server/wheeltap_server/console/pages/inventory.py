"""A network's hosts, and who talks to whom, as its live model knows them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct
from starlette.responses import Response

from wheeltap_edge.families.records.findings import amount
from wheeltap_proto.times import format_duration
from wheeltap_proto.traffic import CHANGES
from wheeltap_server.api import operations as ops
from wheeltap_server.api.inventory import Talk
from wheeltap_server.console.visit import Visit, page
from wheeltap_server.inventory import operation_text

_MATRIX_HOSTS = 24  # each way
_MOST_ROWS = 500


class _Choice(Struct):
    host: str = ""


@page
async def inventory_page(visit: Visit) -> Response:
    asset, host = visit.request.path_params["asset"], visit.query(_Choice).host.strip()
    inventory = await visit.ask(ops.GetInventory(asset))
    talks = [t for t in inventory.conversations if not host or host in (t.source, t.destination)]
    pairs: defaultdict[tuple[str, str], list[Talk]] = defaultdict(list)
    for talk in talks:
        pairs[talk.source, talk.destination].append(talk)
    named = {end for pair in pairs for end in pair}
    return visit.show(
        "inventory",
        asset=asset,
        host=host,
        hosts=[each for each in inventory.hosts if each.address in named],
        talks=talks,
        pairs=dict(pairs),
        sources=_best_connected([source for source, _ in pairs]),
        destinations=_best_connected([destination for _, destination in pairs]),
        most_rows=_MOST_ROWS,
        amount=amount,
        duration=format_duration,
        operation_text=operation_text,
        changes=_changes,
    )


def _best_connected(hosts: Sequence[str]) -> list[str]:
    kept = dict(Counter(hosts).most_common(_MATRIX_HOSTS))
    return [host for host in dict.fromkeys(hosts) if host in kept]


def _changes(talks: Iterable[Talk]) -> list[str]:
    """The effects that change a device."""
    effects = {operation.effect for talk in talks for operation in talk.operations}
    return [effect for effect in CHANGES if effect in effects]

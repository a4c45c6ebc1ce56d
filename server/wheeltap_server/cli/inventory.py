"""What `wheeltap inventory` shows, and `inspect` of a log or a capture."""

from collections.abc import Sequence
from datetime import datetime

from wheeltap_edge.cli.printing import say, show_table
from wheeltap_edge.families.records.findings import amount
from wheeltap_edge.families.records.spec import Endpoints
from wheeltap_edge.names import counted
from wheeltap_edge.readings import Records
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import format_duration
from wheeltap_server.api.inventory import Inventory, Talk
from wheeltap_server.inventory import inventory_of, operation_text
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.learn.records.baseline_config import BaselineConfig
from wheeltap_server.learn.records.conversations import learn_baseline

_MOST_INSPECTED = 50


def seen_in(datasets: Sequence[Dataset], ends: Endpoints) -> Inventory:
    logs = []
    for dataset in datasets:
        log = dataset.readings
        if not isinstance(log, Records) or log.times is None or ends.source not in log.names:
            raise WheeltapError(
                f"{dataset.name} has no times or no {ends.source!r}: give logs like those that "
                "the model was trained on"
            )
        logs.append(log)
    return inventory_of([learn_baseline(logs, ends, BaselineConfig())])


def show_inventory(inventory: Inventory, *, is_news: bool) -> None:
    hosts, talks, new = inventory.hosts, inventory.conversations, "new " * is_news
    say(f"{counted(len(hosts), f'{new}host')}{':' if hosts else '.'}")
    rows = [
        (
            h.address,
            h.role,
            f"{h.peers:,}",
            *map(_day, (h.first_seen, h.last_seen)),
            ", ".join(h.services),
        )
        for h in hosts
    ]
    if rows:
        show_table([("host", "role", "peers", "first seen (UTC)", "last seen", "serves"), *rows])
    news = f" that {'is' if len(talks) == 1 else 'are'} new, or with new requests" * is_news
    say(f"{counted(len(talks), 'conversation')}{news}{':' if talks else '.'}")
    _show_talks(talks)


def show_conversations(dataset: Dataset) -> None:
    """Of a flow log or a capture; nothing for other records."""
    ends = Endpoints(source="source", destination="destination", port="port")
    readings = dataset.readings
    if readings.times is None or not {"source", "destination", "port"} <= {*readings.names}:
        return
    talks = seen_in([dataset], ends).conversations
    busiest = sorted(talks, key=lambda talk: -talk.flows - talk.requests)[:_MOST_INSPECTED]
    cut = f", of which the busiest {len(busiest)}" * (len(busiest) < len(talks))
    say(f"{counted(len(talks), 'conversation')}{cut}:")
    _show_talks(busiest)


def _show_talks(talks: Sequence[Talk]) -> None:
    heads = "from", "to", "service", "every", "flows", "requests", "size", "first seen (UTC)"
    rows = [
        (
            *(
                talk.source,
                talk.destination,
                talk.service + ", unanswered" * (not talk.is_answered),
            ),
            format_duration(talk.period) if talk.period else "-",
            *(f"{talk.flows:,}", f"{talk.requests:,}", amount(talk.bytes)),
            *(_day(talk.first_seen), _day(talk.last_seen)),
        )
        for talk in talks
    ]
    if rows:
        show_table([(*heads, "last seen"), *rows])
    asked = [
        (talk.source, talk.destination, each.effect, operation_text(each))
        for talk in talks
        for each in talk.operations
    ]
    if asked:
        say("Requests:")
        show_table([("from", "to", "effect", "request"), *asked])


def _day(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"

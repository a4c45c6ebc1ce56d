"""Choosing who is told of incidents."""

import asyncio

from wheeltap_edge.names import matches
from wheeltap_proto.assets import check_name
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import parse_duration
from wheeltap_server.api import recipients as ops
from wheeltap_server.fleet.fleet import Fleet
from wheeltap_server.fleet.notifications import messages
from wheeltap_server.fleet.notifications.delivery import on_own_thread
from wheeltap_server.fleet.notifications.people import Inbox, Recipient


def list_recipients(fleet: Fleet, query: ops.ListRecipients, actor: str) -> list[ops.RecipientView]:
    people = fleet.people
    return [
        ops.RecipientView(
            name=name,
            service=each.service,
            severity=each.rule.severity,
            assets=each.rule.assets,
            after=each.rule.after if parse_duration(each.rule.after) else None,
            hold_back=each.rule.hold_back,
            waiting=len(people.inboxes[name].waiting),
            problem=people.notifiers[name].outage.problem if name in people.notifiers else None,
        )
        for name, each in sorted(people.records.items())
    ]


async def add_recipient(fleet: Fleet, command: ops.AddRecipient, actor: str) -> None:
    check_name("a recipient", command.recipient)
    for duration in (command.after, command.hold_back):
        parse_duration(duration)
    for pattern in command.assets:  # or a misspelt name would mean silence
        if "*" not in pattern and not any(matches(n, [pattern]) for n in fleet.assets.records):
            raise WheeltapError(f"there is no asset {pattern!r}: check --asset")
    service = await asyncio.to_thread(messages.service_of, command.url)
    with fleet.store.transaction():
        fleet.people.records[command.recipient] = Recipient(command, service)
        if command.recipient not in fleet.people.inboxes:  # a mended URL gets what has waited
            fleet.people.inboxes[command.recipient] = Inbox(fleet.incidents.last_change)


async def try_recipient(fleet: Fleet, command: ops.TryRecipient, actor: str) -> None:
    rule = fleet.people.records.named(command.recipient).rule
    body = f"{actor} asked for this test. Incidents for {rule.recipient} will come the same way."
    message = messages.Message("A test from wheeltap", f"{body}\n{fleet.console_url or ''}")
    try:
        await on_own_thread(messages.send, rule.url, message)
    except WheeltapError as error:
        raise WheeltapError(f"the test did not reach {rule.recipient}: {error}") from error


def remove_recipient(fleet: Fleet, command: ops.RemoveRecipient, actor: str) -> None:
    fleet.people.records.named(command.recipient)
    del fleet.people.records[command.recipient], fleet.people.inboxes[command.recipient]

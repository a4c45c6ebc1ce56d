"""Telling people of incidents. What each has yet to hear is stored, so it outlasts any outage."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from wheeltap_edge.names import matches
from wheeltap_proto.errors import NotFoundError, WheeltapError
from wheeltap_proto.incident import SEVERITIES
from wheeltap_proto.times import SECOND, parse_duration, to_iso, to_micros, wall_time
from wheeltap_server.api.errors import StoreError
from wheeltap_server.api.recipients import AddRecipient
from wheeltap_server.fleet.notifications import delivery, messages
from wheeltap_server.fleet.notifications.messages import Item, Message

if TYPE_CHECKING:
    from wheeltap_server.fleet.fleet import Fleet

# A service may take a message for one address and refuse it for another, so tries grow rare.
_LONGEST_PAUSE_SECONDS = 600


class Waiting(Struct, frozen=True, array_like=True):
    asset: str
    rank: int  # of its severity
    due: int  # by the server's uptime
    is_end: bool = False


class Inbox(Struct, frozen=True):
    cursor: int
    waiting: dict[str, Waiting] = {}  # by incident
    told: frozenset[str] = frozenset()  # open incidents, whose end is to be told too


class Recipient(Struct, frozen=True):
    rule: AddRecipient
    service: str


class People:
    def __init__(self, fleet: "Fleet") -> None:
        self._fleet = fleet
        self.records = fleet.store.documents("recipient", str, Recipient)
        self.inboxes = fleet.store.documents("inbox", str, Inbox)
        self.notifiers: dict[str, Notifier] = {}

    async def keep_notifying(self) -> None:
        tasks: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                for name, notifier in list(self.notifiers.items()):
                    if self.records.get(name) != notifier.recipient:
                        del self.notifiers[name]
                        tasks.pop(name).cancel()
                for name in self.records.keys() - tasks.keys():
                    self.notifiers[name] = Notifier(self._fleet, self.records[name])
                    tasks[name] = group.create_task(self.notifiers[name].keep_notifying())
                await asyncio.sleep(delivery.POLL_SECONDS)


class Notifier:
    def __init__(self, fleet: "Fleet", recipient: Recipient) -> None:
        self._fleet = fleet
        self._rule = rule = recipient.rule
        self._after, self._hold = parse_duration(rule.after), parse_duration(rule.hold_back)
        self._inbox = fleet.people.inboxes[rule.recipient]
        self._inbox = replace(
            self._inbox, cursor=min(self._inbox.cursor, fleet.incidents.last_change)
        )
        self._latest: dict[str, tuple[int, int]] = {}  # by asset: when it was told, and the rank
        self._knows_of_disk = False
        self.recipient = recipient
        self.outage = delivery.Outage(f"the notification of {rule.recipient}")

    async def keep_notifying(self) -> None:
        sound_at = self._fleet.uptime.now()
        while True:
            try:
                await self._tell_of_disk()
                await self._tell_of_incidents()
            except WheeltapError as error:
                lasted = (self._fleet.uptime.now() - sound_at) / SECOND
                pause = self.outage.note(f"{error}, so messages wait")
                await asyncio.sleep(max(pause, min(lasted / 10, _LONGEST_PAUSE_SECONDS)))
            else:
                self.outage.end()
                sound_at = self._fleet.uptime.now()
                await asyncio.sleep(delivery.POLL_SECONDS)

    async def _tell_of_disk(self) -> None:
        """No incident can be stored then, so silence would pass for peace."""
        failure = self._fleet.store.failure
        if failure and not self._knows_of_disk:
            await self._send(Message("The server stores no incidents", failure, "failure"))
        self._knows_of_disk = bool(failure)

    async def _tell_of_incidents(self) -> None:
        self._collect()
        due = {id_: each for id_, each in self._inbox.waiting.items() if self._is_due(each)}
        if items := [item for id_, each in due.items() if (item := self._item(id_, each))]:
            url, is_escalated = self._fleet.console_url, self._after > 0
            await self._send(messages.about(items, url, is_escalated=is_escalated))
        for each in sorted((due[i.incident.id] for i in items), key=lambda each: each.rank):
            if not each.is_end:
                self._latest[each.asset] = self._fleet.uptime.now(), each.rank
        if due:
            waiting = {id_: each for id_, each in self._inbox.waiting.items() if id_ not in due}
            opened = {item.incident.id for item in items if item.incident.state == "open"}
            ended = {id_ for id_, each in due.items() if each.is_end}
            ended |= {item.incident.id for item in items} - opened
            self._keep(
                replace(self._inbox, waiting=waiting, told=self._inbox.told - ended | opened)
            )

    def _collect(self) -> None:
        incidents, inbox, now = self._fleet.incidents, self._inbox, self._fleet.uptime.now()
        if inbox.cursor == incidents.last_change:
            return
        waiting = dict(inbox.waiting)
        for id_, asset, severity, is_open, needs_attention in incidents.changes(inbox.cursor):
            rank, known = SEVERITIES.index(severity), waiting.get(id_)
            if needs_attention and self._wants(asset, rank):
                waiting[id_] = Waiting(asset, rank, known.due if known else now + self._after)
            elif id_ in inbox.told and not is_open:
                waiting[id_] = Waiting(asset, rank, now, is_end=True)
        self._keep(replace(inbox, cursor=incidents.last_change, waiting=waiting))

    def _wants(self, asset: str, rank: int) -> bool:
        is_grave_enough = rank >= SEVERITIES.index(self._rule.severity)
        return is_grave_enough and matches(asset, self._rule.assets or ["*"])

    def _is_due(self, waiting: Waiting) -> bool:
        if waiting.is_end:
            return True
        now, asset = self._fleet.uptime.now(), self._fleet.assets.records.get(waiting.asset)
        if now < waiting.due or (asset and asset.maintenance_until(wall_time())):
            return False
        told_at, rank = self._latest.get(waiting.asset, (0, -1))
        return waiting.rank > rank or now - told_at >= self._hold

    def _item(self, id_: str, waiting: Waiting) -> Item | None:
        """None if it is gone, or someone has dealt with it meanwhile."""
        try:
            incident = self._fleet.incidents.get(id_)
        except NotFoundError:
            return None
        is_handled = incident.acknowledged_by or incident.judgement or incident.is_quiet
        if is_handled and not waiting.is_end:
            return None
        asset, start = self._fleet.assets.records.get(incident.asset), to_micros(incident.start)
        return Item(incident, asset.local(start) if asset else to_iso(start), waiting.is_end)

    async def _send(self, message: Message) -> None:
        await delivery.on_own_thread(messages.send, self._rule.url, message)

    def _keep(self, inbox: Inbox) -> None:
        self._inbox, people = inbox, self._fleet.people
        if self._rule.recipient in people.records:
            with suppress(StoreError), self._fleet.store.transaction():  # or it waits in memory
                people.inboxes[self._rule.recipient] = inbox

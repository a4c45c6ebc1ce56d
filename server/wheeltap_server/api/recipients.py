"""Operations on the people who are told of incidents."""

from typing import Annotated

from msgspec import Struct

from wheeltap_proto.incident import Severity
from wheeltap_proto.options import Argument, Option
from wheeltap_server.api.operations import Command, Query

RecipientName = Annotated[str, Argument("A name, such as night-shift.", "RECIPIENT")]

_URL = Option("An Apprise URL: e-mail, Teams, Slack, SMS.", "URL", envvar="WHEELTAP_NOTIFY_URL")
_ASSETS = Option("Only these assets; * is any text.", "ASSET", flag="asset")
_AFTER = Option("Only if nobody has acknowledged it by then, like 15m.", "DURATION")
_HOLD_BACK = Option("An asset's further incidents wait so long, unless graver.", "DURATION")


class RecipientView(Struct, frozen=True, kw_only=True):
    """Without the URL, which holds a password or a token."""

    name: str
    service: str
    severity: Severity
    assets: tuple[str, ...]
    after: str | None  # none if it is told at once
    hold_back: str
    waiting: int  # incidents
    problem: str | None


class ListRecipients(Query[list[RecipientView]], frozen=True):
    """List who is told of incidents."""


class AddRecipient(Command[None], frozen=True):
    """Tell someone of incidents from now on. It replaces a recipient of the same name."""

    recipient: RecipientName
    url: Annotated[str, _URL]
    severity: Annotated[Severity, Option("The least that is worth a message.")] = "medium"
    assets: Annotated[tuple[str, ...], _ASSETS] = ()
    after: Annotated[str, _AFTER] = "0m"
    hold_back: Annotated[str, _HOLD_BACK] = "15m"


class TryRecipient(Command[None], frozen=True):
    """Send a test message now, and say whether the service took it."""

    recipient: RecipientName


class RemoveRecipient(Command[None], frozen=True):
    """Tell a recipient nothing more."""

    recipient: RecipientName

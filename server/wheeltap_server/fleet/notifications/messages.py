"""What a notification says, and sending it through Apprise."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from wheeltap_edge.names import counted, some_names
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.incident import SEVERITIES
from wheeltap_server.api.views import IncidentView

if TYPE_CHECKING:
    import apprise

_LISTED = 5
_ANSWER_SECONDS = 60


class Message(NamedTuple):
    title: str
    body: str
    tone: Literal["info", "success", "warning", "failure"] = "info"


class Item(NamedTuple):
    incident: IncidentView
    began: str  # in its asset's zone
    is_end: bool  # of one that the recipient was told of


def about(items: Sequence[Item], console: str | None, *, is_escalated: bool) -> Message:
    """One message for all that is due, the gravest first, so that a storm is not a thousand."""
    items = sorted(items, key=lambda i: (i.is_end, -SEVERITIES.index(i.incident.severity)))
    first, fresh = items[0].incident, [item for item in items if not item.is_end]
    assets = some_names(list(dict.fromkeys(item.incident.asset for item in fresh or items)), str)
    lines = [_line(item, console) for item in items[:_LISTED]]
    if len(items) > _LISTED:
        link = f": {console}/incidents" if console else ""
        lines.append(f"And {len(items) - _LISTED:,} more{link}")
    if not fresh:
        return Message(f"Ended on {assets}", "\n\n".join(lines), "success")
    title = f"{first.severity.capitalize()}: {counted(len(fresh), 'incident')} on {assets}"
    return Message(
        f"{title}, not acknowledged" if is_escalated else title,
        "\n\n".join(lines),
        "failure" if first.severity == "high" else "warning",
    )


def _line(item: Item, console: str | None) -> str:
    incident = item.incident
    state = "since" if incident.state == "open" else "ended; began"
    where = f"{console}/incidents/{incident.id}" if console else f"Incident {incident.id}"
    return (
        f"{incident.asset}: {incident.summary} ({incident.severity}, {state} {item.began})\n{where}"
    )


def service_of(url: str) -> str:
    """Its name for people, such as E-Mail. The URL itself is a secret."""
    return str(next(iter(_opened(url))).service_name)


def send(url: str, message: Message) -> None:
    """Blocks until the service has taken it."""
    try:
        result = _opened(url).notify(
            message.body, message.title, message.tone, "text", timeout=_ANSWER_SECONDS
        )
    except Exception as error:  # no fault in one of a hundred services may end the server
        raise WheeltapError(f"Apprise failed with {type(error).__name__}") from error
    with result:
        if not result:
            reasons = (entry.message for entry in result.logs())
            raise WheeltapError(next(reasons, "its service does not answer").rstrip("."))


def _opened(url: str) -> "apprise.Apprise":
    import apprise  # a third of a second, which a server without recipients is spared

    logging.getLogger("apprise").propagate = False  # it would log each retry
    # No file of the server's is read for a URL, and no picture is fetched from Apprise's site.
    asset = apprise.AppriseAsset(
        app_id="wheeltap",
        app_desc="wheeltap",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        image_path_mask=False,
        allow_path="",
        allow_url="",
        http_redirects=False,
    )
    opened = apprise.Apprise(asset=asset)
    if not opened.add(url) or len(opened) != 1:
        raise WheeltapError(
            "--url is not one address of a service: write it like "
            "mailto://mail.example.org?from=wheeltap@example.org&to=kim@example.org"
        )
    return opened

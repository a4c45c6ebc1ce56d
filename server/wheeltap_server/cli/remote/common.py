"""The options and the ways of showing results that these commands share."""

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import msgspec
from typer import Argument, BadParameter, Option

from wheeltap_edge.cli.command import printable
from wheeltap_edge.cli.printing import show_table
from wheeltap_server.api.folder import DataFolder

if TYPE_CHECKING:
    from wheeltap_server.api.client import Client

T = TypeVar("T")


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise BadParameter(f"write {text!r} like 2026-01-02T08:00") from None


Data = Annotated[
    Path | None,
    Option(
        "--data", metavar="DIR", help="The server's folder; by default ~/.local/share/wheeltap."
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Asset = Annotated[str, Argument(metavar="ASSET")]
From = Annotated[datetime | None, Option("--from", parser=_moment, metavar="TIME", help="Start.")]
To = Annotated[datetime | None, Option("--to", parser=_moment, metavar="TIME", help="End, or now.")]
Regime = Annotated[str | None, Option("--regime", help="The regime to add or extend.")]
Shadow = Annotated[bool, Option("--shadow", help="Run the result beside the live model.")]
Force = Annotated[bool, Option("--force", help="Deploy it whatever its verdict.")]
Wait = Annotated[bool, Option("--wait", help="Return once the agent runs the model.")]


def connect(data: Path | None) -> "Client":
    from wheeltap_server.api.client import Client

    return Client(DataFolder.at(data))


def tell(result: object, as_json: bool, *lines: str) -> None:
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(result)).decode())
    else:
        print(*map(printable, lines), sep="\n")


def tabulate(items: Sequence[T], as_json: bool, columns: dict[str, Callable[[T], object]]) -> None:
    if as_json:
        tell(items, as_json)
    else:
        rows = ([_cell(read(item)) for read in columns.values()] for item in items)
        show_table([list(columns), *rows])


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%S}Z"
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, tuple):
        return "; ".join(value) or "-"
    return "-" if value is None else str(value)

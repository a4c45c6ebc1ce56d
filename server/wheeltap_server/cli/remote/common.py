"""The options and the ways of showing results that these commands share."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import msgspec
from typer import Argument, BadParameter, Option, Typer

from wheeltap_edge.cli.command import Command, printable, with_groups
from wheeltap_edge.cli.printing import show_table
from wheeltap_server.api.folder import DataFolder
from wheeltap_server.api.operations import Operation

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
Files = Annotated[list[Path] | None, Argument(metavar="[FILE]...")]
Regime = Annotated[str | None, Option("--regime", help="The regime to add or extend.")]
Shadow = Annotated[bool, Option("--shadow", help="Run the result beside the live model.")]
Force = Annotated[bool, Option("--force", help="Deploy it whatever its verdict.")]
Wait = Annotated[bool, Option("--wait", help="Return once the agent runs the model.")]


class Remote:
    """The server that a command asks, and the way in which the answer is shown."""

    def __init__(self, data: Data = None, json: Json = False) -> None:
        self._folder = DataFolder.at(data)
        self._as_json = json

    @cached_property
    def client(self) -> "Client":
        from wheeltap_server.api.client import Client

        return Client(self._folder)

    def perform(self, operation: Operation[T]) -> T:
        return self.client.perform(operation)

    def tell(self, result: object, *lines: str) -> None:
        if self._as_json:
            print(msgspec.json.format(msgspec.json.encode(result)).decode())
        else:
            print(*map(printable, lines), sep="\n")

    def tabulate(self, items: Sequence[T], columns: dict[str, Callable[[T], object]]) -> None:
        if self._as_json:
            self.tell(items)
        else:
            rows = ([_cell(read(item)) for read in columns.values()] for item in items)
            show_table([list(columns), *rows])


def remote_command(app: Typer, name: str | None = None) -> Callable[[Command], object]:
    """Add a command whose parameter `server` is made from --data and --json."""
    return lambda command: app.command(name)(with_groups(server=Remote)(command))


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%S}Z"
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, tuple):
        return "; ".join(value) or "-"
    return "-" if value is None else str(value)

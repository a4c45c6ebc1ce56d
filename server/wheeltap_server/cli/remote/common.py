"""The options and the ways of showing results that these commands share."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from wheeltap_edge.cli.command import App, printable
from wheeltap_edge.cli.printing import show_table
from wheeltap_proto.options import Argument, Option
from wheeltap_server.api.folder import Data
from wheeltap_server.api.operations import Operation

if TYPE_CHECKING:
    from wheeltap_server.api.client import Client

T = TypeVar("T")
Columns = dict[str, Callable[[T], object]]

Files = Annotated[tuple[Path, ...], Argument(metavar="[FILE]...")]
Wait = Annotated[bool, Option("Return once the agent runs the model.")]


class Remote(Struct, dict=True):
    """The server that a command asks, and the way in which the answer is shown."""

    folder: Data
    json: Annotated[bool, Option("Print the result as JSON.")] = False

    @cached_property
    def client(self) -> "Client":
        from wheeltap_server.api.client import Client

        return Client(self.folder)

    def perform(self, operation: Operation[T]) -> T:
        return self.client.perform(operation)

    def tell(self, result: object, *lines: str) -> None:
        if self.json:
            print(msgspec.json.format(msgspec.json.encode(result)).decode())
        else:
            print(*map(printable, lines), sep="\n")

    def tabulate(self, items: Sequence[T], columns: Columns[T]) -> None:
        if self.json:
            self.tell(items)
        else:
            rows = ([_cell(read(item)) for read in columns.values()] for item in items)
            show_table([list(columns), *rows])


def relay(app: App, name: str, kind: type[Operation[Any]], shown: str | Columns[Any]) -> None:
    """Add a command that only performs an operation, whose fields are its options.

    It prints a table, or a text in which {} is the result and {field} a field of the operation.
    """

    def command(server: Remote, operation: Operation[Any]) -> None:
        result = server.perform(operation)
        if isinstance(shown, str):
            server.tell(
                result,
                shown.format(
                    _cell(tuple(result)) if isinstance(result, list) else result,
                    **asdict(operation),
                ),
            )
        else:
            server.tabulate(result, shown)

    command.__annotations__["operation"], command.__doc__ = kind, kind.__doc__
    app.add(command, name)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%S}Z"
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, tuple):
        return "; ".join(value) or "-"
    return "-" if value is None else str(value)

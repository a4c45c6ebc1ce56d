"""What the `wheeltap` and `wheeltap-edge` commands share."""

import sys
import tomllib
from collections.abc import Callable
from inspect import Parameter, Signature, getdoc
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import typer

from wheeltap_edge.cli.parameters import expand
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.options import read_text
from wheeltap_proto.systems import refuse_windows

Command = TypeVar("Command", bound=Callable[..., None])


class App(typer.Typer):
    """Commands mark their parameters with wheeltap_proto.options, or take structs that do."""

    def __init__(self, summary: str) -> None:
        super().__init__(
            help=summary,
            no_args_is_help=True,
            add_completion=False,
            pretty_exceptions_enable=False,
            rich_markup_mode=None,
        )

    def add(
        self, command: Command, name: str | None = None, *, configurable: bool = False
    ) -> Command:
        shown: dict[str, Parameter] = {}
        call = expand(command, shown)
        if configurable:
            shown["config"] = _CONFIG

        def run(**given: Any) -> None:
            call(given)

        run.__signature__ = Signature(list(shown.values()))  # type: ignore[attr-defined]
        run.__annotations__ = {key: parameter.annotation for key, parameter in shown.items()}
        self.command(name or command.__name__.rstrip("_"), help=getdoc(command))(run)
        return command


def run_app(app: typer.Typer) -> None:
    """Run a command, and end with one clear line if the user has something to mend."""
    try:
        refuse_windows()
        app()
    except WheeltapError as error:
        _fail(str(error), error.exit_code)
    except MemoryError:
        _fail("there is not enough memory: give fewer rows or signals, or use a larger machine")
    except ModuleNotFoundError as error:
        _fail(
            f"this command needs {error.name}, which a gateway's install leaves out: "
            'add it with pip install ".[server]" in wheeltap\'s folder'
        )


def _fail(message: str, exit_code: int = 1) -> NoReturn:
    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(exit_code)


def printable(text: str) -> str:
    """Users' text, made unable to start a new line or steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def read_asset_tables(path: Path) -> list[dict[str, Any]]:
    tables = _read_toml(path).get("assets", [])
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise WheeltapError(f"{path}: write each asset under its own [[assets]] heading")
    return tables


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise WheeltapError(f"{path} is not valid TOML: {error}") from error


def _key(option: str) -> str:
    return option.lstrip("-").replace("-", "_")


def _take_defaults(context: typer.Context, path: Path | None) -> Path | None:
    if path is None:
        return None
    parameters = {_key(parameter.opts[0]): parameter for parameter in context.command.params}
    context.default_map = {}
    for key, value in _read_toml(path).items():
        if parameter := parameters.get(_key(key)):
            lone = parameter.multiple and not isinstance(value, list)
            context.default_map[str(parameter.name)] = [value] if lone else value
        elif key != "assets":
            raise WheeltapError(f"{path} sets {key!r}, which is not an option: see --help")
    return path


_CONFIG = Parameter(
    "config",
    Parameter.KEYWORD_ONLY,
    default=typer.Option(
        None,
        envvar="WHEELTAP_CONFIG",
        show_envvar=False,
        is_eager=True,
        callback=_take_defaults,
        help="A TOML file of these options.",
    ),
    annotation=Path | None,
)

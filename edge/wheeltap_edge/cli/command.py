"""What the `wheeltap` and `wheeltap-edge` commands share."""

import inspect
import sys
import tomllib
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperOption

from wheeltap_proto.errors import WheeltapError

Command = Callable[..., None]


class _Command(TyperCommand):
    """Reads each option from WHEELTAP_<OPTION> too, whichever group the command is in."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for parameter in self.params:
            if isinstance(parameter, TyperOption):
                parameter.envvar = parameter.envvar or f"WHEELTAP_{_key(parameter.opts[0]).upper()}"
                parameter.show_envvar = False


class App(typer.Typer):
    def command(self, name: str | None = None, **settings: Any) -> Callable[[Any], Any]:
        return super().command(name, cls=_Command, **settings)


def new_app(summary: str) -> App:
    return App(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def with_groups(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Show a function's parameters as options, and hand its result to the parameter so named."""

    def decorate(command: Command) -> Command:
        members = {name: inspect.signature(make).parameters for name, make in groups.items()}

        @wraps(command)
        def run(**given: Any) -> None:
            for name, make in groups.items():
                given[name] = make(**{member: given.pop(member) for member in members[name]})
            command(**given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name not in groups]
        shown = [*own, *(member for group in members.values() for member in group.values())]
        run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in shown])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
        return run

    return decorate


def run_app(app: typer.Typer) -> None:
    """Run a command, and end with one clear line if the user has something to mend."""
    try:
        app()
    except WheeltapError as error:
        _fail(str(error), error.exit_code)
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


def read_secret(path: Path | None) -> str | None:
    return None if path is None else _read_text(path).strip("\r\n")


def read_asset_tables(path: Path) -> list[dict[str, Any]]:
    tables = _read_toml(path).get("assets", [])
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise WheeltapError(f"{path}: write each asset under its own [[assets]] heading")
    return tables


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise WheeltapError(f"{path} is not valid TOML: {error}") from error


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise WheeltapError(f"cannot read {path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise WheeltapError(f"{path} is not UTF-8 text: save it as UTF-8") from error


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


Config = Annotated[
    Path | None,
    typer.Option(
        "--config", is_eager=True, callback=_take_defaults, help="A TOML file of these options."
    ),
]

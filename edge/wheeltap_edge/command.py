"""What the `wheeltap` and `wheeltap-edge` commands share."""

import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from wheeltap_proto.errors import WheeltapError


class _Command(TyperCommand):
    """Reads each option from WHEELTAP_<OPTION> too, whichever group the command is in."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for parameter in self.params:
            if parameter.param_type_name == "option":
                parameter.envvar = "WHEELTAP_" + _key(parameter.opts[0]).upper()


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


def run_app(app: typer.Typer) -> None:
    """Run a command, and end with one clear line if the user has something to mend."""
    try:
        app()
    except WheeltapError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)


def printable(text: str) -> str:
    """Users' text, made unable to start a new line or steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def read_secret(path: Path | None) -> str | None:
    return None if path is None else _read_text(path).strip("\r\n")


def read_toml(path: Path) -> dict[str, Any]:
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
    for key, value in read_toml(path).items():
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

"""A command's options, made from its parameters and from the fields of those that are structs."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from inspect import Parameter
from keyword import iskeyword
from typing import Annotated, Any, get_args, get_origin

import typer

from wheeltap_proto.options import Argument, Option, members, pairs

Reader = Callable[[dict[str, Any]], Any]


def expand(make: Callable[..., Any], shown: dict[str, Parameter]) -> Reader:
    """Add what `make` needs to `shown`, and return what calls it with the values given for those.

    Fields that have the same flag share one option.
    """
    readers: dict[str, Reader] = {}
    for name, flag, kind, default, option in members(make):
        if option:
            shown.setdefault(flag, _parameter(flag, kind, option, default))
        readers[name] = partial(_read, flag, kind, option) if option else expand(kind, shown)

    def call(given: dict[str, Any]) -> Any:
        values = {name: read(given) for name, read in readers.items()}
        return make(**{name: value for name, value in values.items() if value is not None})

    return call


def _parameter(flag: str, kind: Any, option: Option, default: Any) -> Parameter:
    settings: dict[str, Any] = {"help": option.help or None, "metavar": option.metavar}
    settings |= {"min": option.min, "max": option.max, "envvar": option.envvar}
    if option.parse or option.default:
        kind, default = str | None, option.default
    elif get_origin(kind) in (tuple, dict):
        kind, default = list[get_args(kind)[0]] | None, None  # type: ignore[misc]
    elif datetime in get_args(kind):
        settings["parser"] = _moment
    if isinstance(option, Argument):
        info = typer.Argument(**settings)
    else:
        info = typer.Option(f"--{flag}", show_envvar=False, **settings)
        info.envvar = option.envvar or f"WHEELTAP_{flag.replace('-', '_').upper()}"
    return Parameter(
        _name(flag), Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info]
    )


def _read(flag: str, kind: Any, option: Option, given: dict[str, Any]) -> Any:
    value = given[_name(flag)]
    if option.parse:
        return option.parse(value)
    if get_origin(kind) is dict:
        return pairs(value or [], f"--{flag}")
    return tuple(map(_trimmed, value or ())) if get_origin(kind) is tuple else _trimmed(value)


def _trimmed(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


def _name(flag: str) -> str:
    return flag.replace("-", "_") + "_" * iskeyword(flag)


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"write {text!r} like 2026-01-02T08:00") from None

"""Marking a field as one that users set. Commands and the console's forms are made from these."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, is_dataclass
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

from msgspec import Struct

from wheeltap_proto.errors import WheeltapError


@dataclass(frozen=True)
class Option:
    """Used as in `Annotated[int, Option("How many.")]`. A tuple or a dict may be given often."""

    help: str = ""
    metavar: str | None = None
    _: KW_ONLY
    flag: str | None = None  # without its dashes, if it is not the field's name
    min: float | None = None
    max: float | None = None
    parse: Callable[[Any], Any] | None = None  # from the text, or None, to the field's value
    default: str | None = None  # as text, where the field has no default of its own
    envvar: str | None = None


class Argument(Option):
    """On a command line, it is given by its place."""


class Member(NamedTuple):
    """A field or parameter that users set. Without an option, it is a group of further ones."""

    name: str
    flag: str
    kind: Any
    default: Any
    option: Option | None


def members(make: Callable[..., Any]) -> Iterator[Member]:
    kinds = get_type_hints(make)
    for name, parameter in signature(make).parameters.items():
        kind, notes = kinds[name], getattr(parameter.annotation, "__metadata__", ())
        option = next((note for note in notes if isinstance(note, Option)), None)
        if option or (isinstance(kind, type) and (issubclass(kind, Struct) or is_dataclass(kind))):
            flag = (option and option.flag) or name.replace("_", "-")
            yield Member(name, flag, kind, parameter.default, option)


def pairs(entries: list[str], option: str) -> dict[str, str]:
    """The last = parts the two, since an OPC UA name such as ns=2;s=Flow has others."""
    found = {}
    for entry in entries:
        left, _, right = (part.strip() for part in entry.rpartition("="))
        if not left or not right:
            raise WheeltapError(f"{option} {entry!r} is not a pair: write it like one=other")
        found[left] = right
    return found


def read_secret(path: str | None) -> str | None:
    """Secrets come in files, as any user can read a command line."""
    return None if path is None else read_text(Path(path)).strip("\r\n")


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise WheeltapError(f"cannot read {path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise WheeltapError(f"{path} is not UTF-8 text: save it as UTF-8") from error

"""Forms that are made from the same definitions as the commands' options, so none can be missing.

As on the command line, fields that have the same flag share one input.
"""

import csv
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.options import Member, Option, members, pairs

T = TypeVar("T", bound=Struct)

FLAG = re.compile(r"(?<![\w-])--([a-z][a-z-]*)")  # an option, as an error names it


class Field(NamedTuple):
    flag: str
    help: str
    choices: tuple[str, ...]
    default: str
    example: str  # of its syntax
    is_switch: bool
    is_list: bool

    @property
    def label(self) -> str:
        return "URL" if self.flag == "url" else self.flag.replace("-", " ").capitalize()


@cache
def fields_of(kind: type) -> dict[str, Field]:
    fields: dict[str, Field] = {}
    for member in members(kind):
        if member.option is None:
            fields |= fields_of(member.kind)
        else:
            fields[member.flag] = Field(
                member.flag,
                member.option.help,
                _choices(member.kind),
                str(member.default) if type(member.default) in (str, int, float) else "",
                shape if re.search("[=|]", shape := member.option.metavar or "") else "",
                is_switch=member.kind is bool,
                is_list=get_origin(member.kind) in (tuple, dict),
            )
    return fields


def read_form(kind: type[T], texts: Mapping[str, str], base: T | None = None) -> T:
    """A blank field takes its default. What no field sets is as in `base`."""
    values = asdict(base) if base else {}
    for member in members(kind):
        before = values.pop(member.name, None)
        if member.option is None:
            values[member.name] = read_form(member.kind, texts, before)
        elif text := texts.get(member.flag, "").strip():
            values[member.name] = _value(member, member.option, text)
    for field in msgspec.structs.fields(kind):
        if field.required and field.name not in values:
            raise WheeltapError(f"--{field.name} is blank: fill it in")
    return kind(**values)


def texts_of(struct: Struct) -> dict[str, str]:
    """What a form shows for it, such that `read_form` gives it back."""
    texts: dict[str, str] = {}
    for member in members(type(struct)):
        value = getattr(struct, member.name)
        if member.option is None:
            texts |= texts_of(value)
        elif isinstance(value, dict):
            texts[member.flag] = _joined([f"{left}={right}" for left, right in value.items()])
        elif isinstance(value, tuple):
            texts[member.flag] = _joined(list(map(str, value)))
        elif value is not None and value is not False:
            texts[member.flag] = str(value)
    return texts


def blamed(error: str, texts: Mapping[str, str]) -> set[str]:
    """The flags that an error names, or else those whose value it quotes."""
    quoting = (flag for flag, text in texts.items() if any(repr(v) in error for v in _split(text)))
    return set(FLAG.findall(error)) or set(quoting)


def _value(member: Member, option: Option, text: str) -> Any:
    if option.parse:
        return option.parse(text)
    given: object = text
    if get_origin(member.kind) is tuple:
        given = list(_split(text))
    elif get_origin(member.kind) is dict:
        given = pairs(list(_split(text)), f"--{member.flag}")
    try:
        value = msgspec.convert(given, member.kind, strict=False)
    except msgspec.ValidationError as error:
        raise WheeltapError(f"--{member.flag} cannot be {text!r}: {error}") from error
    if (option.min is not None and value < option.min) or (
        option.max is not None and value > option.max
    ):
        raise WheeltapError(f"--{member.flag} cannot be {text!r}: that is out of its range")
    return value


def _choices(kind: Any) -> tuple[str, ...]:
    literals = (each for each in (kind, *get_args(kind)) if get_origin(each) is Literal)
    return get_args(next(literals, None))


def _split(text: str) -> Iterator[str]:
    """At commas. An entry that holds one is put in double quotes."""
    [entries] = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
    return filter(None, map(str.strip, entries))


def _joined(entries: list[str]) -> str:
    return ", ".join(
        '"{}"'.format(each.replace('"', '""')) if re.search('[,"]', each) else each
        for each in entries
    )

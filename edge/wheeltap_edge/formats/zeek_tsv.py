"""Zeek's tab-separated lines to the structs that its JSON is decoded into, a column at a time."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from itertools import repeat
from typing import Any, TypeVar

import msgspec

from wheeltap_edge.formats.zeek import protocol_of

_ID = ("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p")
_WAY = (*_ID, "is_orig", "source_h", "source_p", "destination_h", "destination_p")
# What each log has by default. That serves until a header says otherwise, as when lines come by
# MQTT. No two have the same number of columns.
_CONN = (
    *(*_ID, "proto", "service", "duration", "orig_bytes", "resp_bytes", "conn_state"),
    *("local_orig", "local_resp", "missed_bytes", "history", "orig_pkts", "orig_ip_bytes"),
    *("resp_pkts", "resp_ip_bytes", "tunnel_parents"),
)
_REQUESTS = (
    (*_ID, "func", "exception"),
    (*_ID, "tid", "unit", "func", "pdu_type", "exception"),
    (*_ID, "fc_request", "fc_reply", "iin"),
    (
        *(*_WAY, "rosctr_code", "rosctr_name", "pdu_reference", "function_code", "function_name"),
        *("subfunction_code", "subfunction_name", "error_class", "error_code"),
    ),
    (
        *(*_WAY, "enip_command_code", "enip_command", "length", "session_handle", "enip_status"),
        *("sender_context", "options"),
    ),
    (
        *(*_WAY, "cip_sequence_count", "direction", "cip_service_code", "cip_service"),
        *("cip_status_code", "cip_status", "cip_extended_status_code", "cip_extended_status"),
        *("class_id", "class_name", "instance_id", "attribute_id"),
    ),
)
_BY_WIDTH = {len(columns): columns for columns in _REQUESTS}
_UNSET = ("-", "(empty)", "")
_SPACES = re.compile(r" {2,}")

S = TypeVar("S", bound=msgspec.Struct)


def split_cells(line: str) -> list[str]:
    """Tools that label a log append their columns with runs of spaces instead of tabs."""
    cells = line.split("\t")
    if "  " in cells[-1]:
        cells[-1:] = _SPACES.split(cells[-1].rstrip())
    return cells


def split_table(lines: Sequence[str]) -> list[list[str]]:
    """The columns of lines that are all as wide. No list is made for a line, as that is slow."""
    if "  " in (text := "\t".join(lines)):
        lines = ["\t".join(split_cells(line)) for line in lines]
        text = "\t".join(lines)
    [tabs] = set(map(str.count, lines, repeat("\t")))
    cells = text.split("\t")
    return [cells[column :: tabs + 1] for column in range(tabs + 1)]


def default_names(table: Sequence[Sequence[str]]) -> Sequence[str]:
    """Of the columns of lines that are all from one log."""
    after_id = table[len(_ID)] if len(table) > len(_ID) else [""]
    # A number is a Modbus transaction's here, and no protocol's.
    [is_conn] = {bool(protocol_of(cell)) and not cell.isdigit() for cell in set(after_id)}
    return _CONN if is_conn else _BY_WIDTH.get(len(table), _CONN)


def convert(
    table: Sequence[Sequence[str]], names: Sequence[str], kind: type[S], verbatim: Collection[str]
) -> list[S]:
    """One bad line fails them all. In the `verbatim` columns, "-" is a value like any other."""
    if len(table) < len(names):
        raise ValueError("the lines are cut short")
    found = dict(zip(names, table, strict=False))
    arguments: list[Any] = []
    for field, list_type in _fields(kind):
        default = None if field.required else field.default
        cells = found.get(field.encode_name)
        if cells is None and not field.required:
            arguments.append(repeat(default))
            continue
        values: Sequence[object] = [None] if cells is None else cells
        if field.encode_name not in verbatim and any(mark in values for mark in _UNSET):
            values = [default if cell in _UNSET else cell for cell in values]
        arguments.append(msgspec.convert(values, list_type, strict=False))
    return list(map(kind, *arguments))


@cache
def _fields(kind: type[msgspec.Struct]) -> list[tuple[msgspec.structs.FieldInfo, Any]]:
    return [(each, list[each.type]) for each in msgspec.structs.fields(kind)]  # type: ignore[name-defined]

"""Zeek's tab-separated lines to the structs that its JSON is decoded into, a column at a time."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from itertools import repeat
from typing import Any, TypeVar

import msgspec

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
_PROTOCOLS = ("tcp", "udp", "icmp", "unknown_transport")
_UNSET = ("-", "(empty)", "")
_SPACES = re.compile(r" {2,}")

S = TypeVar("S", bound=msgspec.Struct)


def split_cells(line: str) -> list[str]:
    """Tools that label a log append their columns with runs of spaces instead of tabs."""
    cells = line.split("\t")
    if "  " in cells[-1]:
        cells[-1:] = _SPACES.split(cells[-1].rstrip())
    return cells


def default_columns(cells: Sequence[str]) -> Sequence[str]:
    is_conn = len(cells) > len(_ID) and cells[len(_ID)] in _PROTOCOLS
    return _CONN if is_conn else _BY_WIDTH.get(len(cells), _CONN)


def convert(
    lines: Sequence[Sequence[str]], columns: Sequence[str], kind: type[S], verbatim: Collection[str]
) -> list[S]:
    """One bad line fails them all. In the `verbatim` columns, "-" is a value like any other."""
    if min(map(len, lines)) < len(columns):
        raise ValueError("a line is cut short")
    found = dict(zip(columns, zip(*lines, strict=False), strict=False))
    arguments: list[Any] = []
    for field, list_type in _fields(kind):
        default = None if field.required else field.default
        cells = found.get(field.encode_name)
        if cells is None and not field.required:
            arguments.append(repeat(default))
            continue
        unset = {} if field.encode_name in verbatim else dict.fromkeys(_UNSET, default)
        values = [None] if cells is None else list(map(unset.get, cells, cells))
        arguments.append(msgspec.convert(values, list_type, strict=False))
    return list(map(kind, *arguments))


@cache
def _fields(kind: type[msgspec.Struct]) -> list[tuple[msgspec.structs.FieldInfo, Any]]:
    return [(each, list[each.type]) for each in msgspec.structs.fields(kind)]  # type: ignore[name-defined]

"""Captures, and Zeek's and Suricata's logs as files, which the agents' decoder reads."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import polars as pl

from wheeltap_edge.formats.decoder import Message
from wheeltap_edge.formats.flows import FlowDecoder
from wheeltap_edge.names import counted
from wheeltap_edge.readings import Records, Texts, join_records
from wheeltap_proto.errors import WheeltapError
from wheeltap_server.tables.captures import read_capture
from wheeltap_server.tables.cells import LabelColumn
from wheeltap_server.tables.files import opened, share_read
from wheeltap_server.tables.layout import Naming
from wheeltap_server.tables.options import TableOptions
from wheeltap_server.tables.scan import Scan

_BLOCK_BYTES = 1 << 20


def read_flow_log(path: Path, options: TableOptions, scan: Scan) -> tuple[Records, Texts | None]:
    return _chosen(_decoded(path, options, scan), options, scan.notes)


def read_captured(
    path: Path, options: TableOptions, notes: list[str]
) -> tuple[Records, Texts | None]:
    return _chosen(read_capture(path, notes), options, notes)


def _decoded(path: Path, options: TableOptions, scan: Scan) -> Records:
    decoder = FlowDecoder(carry=[options.label] if options.label else [])
    parts, rejected = [], Counter[str]()
    with opened(path) as file:
        while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
            decoded = decoder.decode([Message(str(path), block, received=0)])
            rejected += decoded.rejected
            if isinstance(decoded.readings, Records):
                parts.append(decoded.readings)
                scan.share_read = share_read(file)
                scan.count(len(decoded.readings), len(decoded.readings.names))
    left_out = [f"Left out {counted(count, 'line')}: {why}." for why, count in rejected.items()]
    if not parts:
        advice = (
            "it holds no flows or requests: give Zeek's conn, modbus, dnp3, s7comm, enip or cip "
            "log, or Suricata's EVE"
        )
        raise WheeltapError(f"{advice}. {' '.join(left_out)}" if left_out else advice)
    scan.notes += left_out
    return join_records(parts)


def _chosen(
    flows: Records, options: TableOptions, notes: list[str]
) -> tuple[Records, Texts | None]:
    naming, labels = Naming(options, ()), None
    if column := LabelColumn.find(flows.texts, options):
        column.add(pl.DataFrame({column.name: flows.texts.pop(column.name).tolist()}))
        labels = column.settle(notes)
    numbers = {name: cells for name, cells in flows.numbers.items() if not naming.is_ignored(name)}
    texts = {name: cells for name, cells in flows.texts.items() if not naming.is_ignored(name)}
    return replace(flows, numbers=numbers, texts=texts), labels

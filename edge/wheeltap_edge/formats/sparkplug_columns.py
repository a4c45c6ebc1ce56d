"""A short cut for Sparkplug B: protobuf reads a run of plain changes as one list for each field.

A list does not say which metric an entry came from. So this takes only runs in which each metric
has a value in the field that it used before, and gives just what reading them one by one would.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from wheeltap_edge.formats.limits import MAX_BATCH_CELLS
from wheeltap_edge.readings import ABSENT, BAD, Floats
from wheeltap_proto.sparkplug.payload_pb2 import MetricColumns, PayloadColumns

WHOLE_FIELDS = ("int_value", "long_value")

_FIELDS = (*WHOLE_FIELDS, "float_value", "double_value", "boolean_value")
_BITS = {1: 8, 2: 16, 3: 32, 4: 64, 5: 8, 6: 16, 7: 32, 8: 64}  # by datatype
_SIGNED = range(1, 5)
_SMALLEST_EPOCH = 1 << 32  # in milliseconds; a metric's time under this needs a closer look

Places = NDArray[np.intp]


class Known(NamedTuple):
    """A metric, as its device last sent it."""

    name: str
    datatype: int
    field: str | None
    value: float


class Changes(NamedTuple):
    """One entry for each message."""

    sequence: list[int]
    sent: list[int]
    newest: list[int]  # of its metrics' times
    values: Floats  # (messages, the known metrics), changed or not


def read_changes(
    payloads: Sequence[bytes], known: Sequence[Known], aliases: Mapping[int, str]
) -> Changes | None:
    """None unless each payload holds nothing but new numbers for known metrics."""
    if not known or len(payloads) * len(known) > MAX_BATCH_CELLS:
        return None
    columns, ends = PayloadColumns(), []
    metrics, merge = columns.metrics, columns.MergeFromString
    try:
        for payload in payloads:
            merge(payload)
            ends.append(len(metrics.name) or len(metrics.alias))
    except DecodeError:
        return None
    counts = np.diff(ends, prepend=0)
    if counts.min() < 1 or not _is_plain(columns, len(payloads), ends[-1]):
        return None
    places = _places(metrics, known, aliases)
    if places is None or (numbers := _numbers(metrics, known, places)) is None:
        return None
    if (values := _filled(counts, places, numbers, known)) is None:
        return None
    newest = sent = list(columns.timestamp)
    if len(stamps := np.asarray(metrics.timestamp)):
        if stamps.min() < _SMALLEST_EPOCH:
            return None
        newest = np.maximum.reduceat(stamps, [0, *ends[:-1]]).tolist()
    return Changes(list(columns.seq), sent, newest, values)


def whole(wire: int, datatype: int) -> int:
    """Senders differ on sign extension, so only the declared width counts."""
    bits = _BITS.get(datatype, 64)
    value = wire & ((1 << bits) - 1)
    return value - (1 << bits) if datatype in _SIGNED and value >> (bits - 1) else value


def _is_plain(columns: PayloadColumns, messages: int, total: int) -> bool:
    metrics = columns.metrics
    all_or_none = metrics.name, metrics.alias, metrics.timestamp, metrics.datatype
    return (
        len(columns.timestamp) == len(columns.seq) == messages
        and all(len(column) in (0, total) for column in all_or_none)
        and not (metrics.properties or metrics.string_value)
        and not (metrics.bytes_value or metrics.template_value)
        and not (np.asarray(metrics.is_null).any() or np.asarray(metrics.is_historical).any())
    )


def _places(
    metrics: MetricColumns, known: Sequence[Known], aliases: Mapping[int, str]
) -> Places | None:
    """Where each metric that was sent stands among the known ones."""
    place_of = {each.name: place for place, each in enumerate(known)}
    if metrics.name:
        by_name = {name.encode(): place for name, place in place_of.items() if name}
        places = np.array([by_name.get(name, -1) for name in metrics.name])
    else:
        sent, order = np.unique(np.asarray(metrics.alias), return_inverse=True)
        names = map(aliases.get, sent.tolist())
        places = np.array([-1 if name is None else place_of.get(name, -1) for name in names])[order]
    return places if places.min() >= 0 else None


def _numbers(metrics: MetricColumns, known: Sequence[Known], places: Places) -> Floats | None:
    datatypes = np.array([each.datatype for each in known])[places]
    if metrics.datatype and (np.asarray(metrics.datatype) != datatypes).any():
        return None
    numbers, total = np.empty(len(places)), 0
    for field in _FIELDS:
        if not len(sent := np.asarray(getattr(metrics, field))):
            continue
        uses = np.flatnonzero(np.array([each.field == field for each in known])[places])
        if len(uses) != len(sent):
            return None
        numbers[uses], total = sent, total + len(sent)
        if field in WHOLE_FIELDS:
            signs = np.array([2.0 ** (_BITS.get(each.datatype, 64) - 1) for each in known])
            for at in np.flatnonzero(sent >= signs[places[uses]]).tolist():
                numbers[uses[at]] = whole(sent.item(at), datatypes.item(uses[at]))
    numbers[~np.isfinite(numbers)] = BAD
    return numbers if total == len(places) else None


def _filled(
    counts: Places, places: Places, numbers: Floats, known: Sequence[Known]
) -> Floats | None:
    """None if a message has a metric twice, since that makes several rows."""
    values = np.full((1 + len(counts), len(known)), ABSENT)
    values[0] = [each.value for each in known]
    values[np.repeat(np.arange(1, len(values)), counts), places] = numbers
    is_sent = ~np.isnan(values)
    if np.count_nonzero(is_sent[1:]) != len(numbers):
        return None
    last_sent = np.maximum.accumulate(is_sent * np.arange(len(values))[:, None])
    return np.take_along_axis(values, last_sent[1:], axis=0)

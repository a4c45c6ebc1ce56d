"""WAV files, as a row for each sample."""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import IO

import numpy as np

from wheeltap_edge.blocks.analysis import RATES
from wheeltap_edge.formats.tickets import as_shares
from wheeltap_edge.names import Renamer, matches
from wheeltap_edge.readings import BAD, Floats, Samples
from wheeltap_proto.errors import WheeltapError
from wheeltap_proto.times import SECOND, find_zone, to_micros
from wheeltap_server.learn.dataset import Dataset
from wheeltap_server.tables.files import opened
from wheeltap_server.tables.options import TableOptions

MAX_SAMPLES = 50_000_000  # of all its channels; half an hour at 25.6 kHz

_CHANNEL = "vibration"
_CHUNK, _FORMAT = struct.Struct("<4sI"), struct.Struct("<HHIIHH")
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_SUBFORMAT = slice(24, 26)
_KINDS = {(_PCM, 1): "i1", (_PCM, 2): "<i2", (_PCM, 3): "<i4", (_PCM, 4): "<i4"}
_KINDS |= {(_FLOAT, 4): "<f4", (_FLOAT, 8): "<f8"}
_UNKNOWN_SIZES = 0, 0xFFFFFFFF  # as a recorder leaves it that was not stopped
_STARTED = re.compile(r"(?<!\d)((?:19|20)\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)(?!\d)")


def is_wav(start: bytes) -> bool:
    return start.startswith(b"RIFF") and start[8:12] == b"WAVE"


def read_wav(path: Path, options: TableOptions, notes: list[str]) -> Samples:
    """It is dated if its name says when it began. Otherwise its times count from zero."""
    with opened(path) as file:
        rate, values = _samples(file, notes)
    count = values.shape[1]
    names = [_CHANNEL] if count == 1 else [f"{_CHANNEL} {n + 1}" for n in range(count)]
    if not (kept := [at for at, name in enumerate(names) if not matches(name, options.ignore)]):
        raise WheeltapError("all its channels are left out: check --ignore")
    start = _start(path.name, options.timezone)
    times = (start or 0) + np.arange(len(values)) * SECOND // rate
    values = values if len(kept) == count else values[:, kept]
    values[np.isnan(values)] = BAD
    renamed = Renamer(options.rename).all(names[at] for at in kept)
    return Samples(tuple(renamed), times, values, dated=start is not None)


def in_turn(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Recordings that have no date follow one another, a second apart."""
    placed, start = [], 0
    for dataset in datasets:
        if isinstance(samples := dataset.readings, Samples) and not (
            samples.dated or samples.times[0]
        ):
            dataset = replace(dataset, readings=replace(samples, times=samples.times + start))
            start += (samples.times.item(-1) // SECOND + 2) * SECOND
        placed.append(dataset)
    return placed


def _samples(file: IO[bytes], notes: list[str]) -> tuple[int, Floats]:
    file.seek(12)
    form = b""
    while len(head := file.read(_CHUNK.size)) == _CHUNK.size:
        name, size = _CHUNK.unpack(head)
        if name == b"data" and len(form) >= _FORMAT.size:
            return _data(file, form, size, notes)
        read = file.read(min(size, _SUBFORMAT.stop))
        form = read if name == b"fmt " else form
        file.seek(size + size % 2 - len(read), 1)
    raise WheeltapError("it is a damaged WAV file: copy or export it again")


def _data(file: IO[bytes], form: bytes, size: int, notes: list[str]) -> tuple[int, Floats]:
    code, channels, rate, _, frame, _ = _FORMAT.unpack_from(form)
    code = int.from_bytes(form[_SUBFORMAT], "little") if code == _EXTENSIBLE else code
    width = frame // max(channels, 1)
    kind = _KINDS.get((code, width))
    if kind is None or width * channels != frame or not RATES[0] <= rate <= RATES[1]:
        raise WheeltapError(
            "its samples are compressed, or their rate is not between 100 Hz and 1 MHz: "
            "export it as PCM or floating point"
        )
    most, is_sized = MAX_SAMPLES * width, size not in _UNKNOWN_SIZES
    # A recorder that writes to a pipe states a huge size, so only what is there counts.
    if len(content := file.read(min(size, most + 1) if is_sized else most + 1)) > most:
        raise WheeltapError(f"it has more samples than the limit of {MAX_SAMPLES:,}: split it")
    if len(content) < frame:
        raise WheeltapError("it holds no samples: check the recording")
    if is_sized and len(content) < size:
        notes.append("It ends before its header says; what is there was read.")
    octets = np.frombuffer(content, np.uint8, len(content) // frame * frame)
    if width == 1:
        octets = octets ^ np.uint8(0x80)  # only these are unsigned, with silence at 128
    elif width == 3:
        octets = np.pad(octets.reshape(-1, 3), ((0, 0), (1, 0)))
    return rate, as_shares(octets.view(kind)).reshape(-1, channels)


def _start(name: str, timezone: str | None) -> int | None:
    with suppress(ValueError):
        if found := _STARTED.search(name):
            year, month, day, hour, minute, second = map(int, found.groups())
            zone = find_zone(timezone or "UTC")
            return to_micros(datetime(year, month, day, hour, minute, second, tzinfo=zone))
    return None

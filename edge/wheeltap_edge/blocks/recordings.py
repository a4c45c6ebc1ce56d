"""The last seconds of an asset's raw waveforms, as a WAV file to keep with an incident."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wheeltap_edge.blocks.joining import block_ends
from wheeltap_edge.readings import Floats, Samples

_SECONDS = 4  # an incident opens at its second bad block, so this shows how the fault began
_MOST_SAMPLES = 1 << 21  # of all channels together, which is 8 MB
_FLOAT = 3  # WAV's code for its samples


class Recording(NamedTuple):
    """The samples of one waveform in one message."""

    channel: str
    time: int  # by the sender's clock; after its earlier messages, and before its blocks end
    rate: float
    samples: Floats


class RecentRecordings:
    def __init__(self, channels: Sequence[str]) -> None:
        self._by_channel: dict[str, list[Recording]] = {channel: [] for channel in channels}

    def add(self, recordings: Iterable[Recording]) -> None:
        """All of the latest batch stay, since an incident may open anywhere in it."""
        for known in self._by_channel.values():
            known[:] = _last_seconds(known)
        for recording in recordings:
            self._by_channel.get(recording.channel, []).append(recording)

    def wav_until(self, time: int, rows: Samples) -> bytes:
        """Up to the block at that time, among the latest `rows`. Empty if nothing was sent.

        It has the model's channels in order, and one that sent nothing is silent.
        """
        ends = block_ends(rows, [*self._by_channel])[rows.times <= time]
        end = np.append(time, ends[np.isfinite(ends)])[-1]  # the asset's clock may be another
        channels = [
            _last_seconds([each for each in known if each.time < end])
            for known in self._by_channel.values()
        ]
        if not (rate := next((round(parts[0].rate) for parts in channels if parts), 0)):
            return b""
        waves = [np.concatenate([[], *(part.samples for part in parts)]) for parts in channels]
        length = min(max(map(len, waves)), _MOST_SAMPLES // len(waves))
        frames = np.zeros((length, len(waves)), "<f4")
        with np.errstate(over="ignore", invalid="ignore"):  # a bad sample stays one
            for column, wave in enumerate(waves):
                frames[max(0, length - len(wave)) :, column] = wave[-length:]
        width = frames[0].nbytes
        form = struct.pack("<HHIIHH", _FLOAT, len(waves), rate, rate * width, width, 32)
        return _chunk(b"RIFF", b"WAVE" + _chunk(b"fmt ", form) + _chunk(b"data", frames.tobytes()))


def is_whole_wav(content: bytes) -> bool:
    return content[:8] == b"RIFF" + struct.pack("<I", max(0, len(content) - 8))


def _chunk(name: bytes, content: bytes) -> bytes:
    return name + struct.pack("<I", len(content)) + content


def _last_seconds(recordings: list[Recording]) -> list[Recording]:
    """Those at the latest rate."""
    first, seconds = len(recordings), 0.0
    while first and seconds < _SECONDS and recordings[first - 1].rate == recordings[-1].rate:
        first -= 1
        seconds += len(recordings[first].samples) / recordings[first].rate
    return recordings[first:]

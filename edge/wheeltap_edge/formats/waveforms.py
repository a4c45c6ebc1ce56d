"""Messages that hold a block of samples, read as rows of its features. See tickets.py."""

import re
from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from wheeltap_edge.blocks.analysis import RATES, Analysis, columns_of
from wheeltap_edge.blocks.recordings import Recording
from wheeltap_edge.blocks.streams import Stream
from wheeltap_edge.formats.decoder import Decoded, Decoder, Message
from wheeltap_edge.formats.limits import UnreadableError
from wheeltap_edge.formats.tickets import TICKET, Tickets, TicketState
from wheeltap_edge.names import match_names, words
from wheeltap_edge.readings import ABSENT, Floats, Samples, join_samples
from wheeltap_proto.payloads import PayloadOptions
from wheeltap_proto.times import SECOND

NO_RATE = "a waveform without its rate: send a sample_rate beside it, or give --sample-rate"
TOO_SHORT = "a waveform too short to fill a block: send longer ones, or train on these"

_STATE = "waveforms"  # in the snapshot, beside the formats' own
_MAX_CHANNELS = 64
_RATE = re.compile(r"(^| )(sampl(e|ing) ?(rate|freq(uency)?)|fs|odr)( hz)?$")


class _State(msgspec.Struct):
    tickets: TicketState
    rate: float | None = None  # the latest that a message has stated,
    rpm: float = ABSENT  # and the latest speed
    streams: dict[str, Stream] = {}
    stand_in: str | None = None  # the waveform that is taken for the model's only one


class WaveformDecoder:
    def __init__(self, inner: Decoder, analysis: Analysis, options: PayloadOptions) -> None:
        self._inner, self._analysis, self._options = inner, analysis, options
        is_expected = bool(analysis.channels or analysis.rpm or options.sample_rate)
        self._tickets = Tickets(options.samples, is_expected=is_expected)
        self._state = _State(self._tickets.state)
        self._recordings: list[Recording] = []

    def decode(self, messages: Sequence[Message]) -> Decoded:
        rejected, swapped = Counter[str](), []
        for message in messages:
            try:
                swapped.append(self._tickets.swap(message))
            except UnreadableError as reason:
                rejected[str(reason)] += 1
        decoded = self._inner.decode(swapped)
        decoded.rejected += rejected
        if self._tickets.state.issued and isinstance(decoded.readings, Samples):
            decoded.readings = self._with_features(decoded.readings, decoded.rejected)
        elif isinstance(decoded.readings, Samples):
            self._note_speeds(decoded.readings)
        decoded.recordings, self._recordings = self._recordings, []
        self._tickets.blocks.clear()
        return decoded

    def snapshot(self) -> bytes:
        saved = msgspec.msgpack.decode(self._inner.snapshot())
        return msgspec.msgpack.encode(saved | {_STATE: msgspec.msgpack.encode(self._state)})

    def restore(self, snapshot: bytes) -> None:
        self._inner.restore(snapshot)
        if saved := msgspec.msgpack.decode(snapshot).get(_STATE):
            self._state = msgspec.msgpack.decode(saved, type=_State)
            self._tickets.state = self._state.tickets

    def _with_features(self, samples: Samples, rejected: Counter[str]) -> Samples | None:
        """The other readings of a message go with each of its blocks."""
        state, values = self._state, samples.values
        is_ticket = (values >= TICKET) & np.isfinite(values)
        rates = [at for at, name in enumerate(samples.names) if _RATE.search(words(name))]
        others = np.flatnonzero(~is_ticket.any(0) & ~np.isin(np.arange(values.shape[1]), rates))
        names, parts = tuple(samples.names[at] for at in others), []
        speeds = self._note_speeds(samples)
        for row, time in enumerate(samples.times.tolist()):
            state.rate = next(
                (r for r in values[row, rates].tolist() if 0 < r < np.inf), state.rate
            )
            columns = np.flatnonzero(is_ticket[row]).tolist()
            by_times: dict[bytes, tuple[tuple[str, ...], list[Floats]]] = {}
            for column in columns:
                # Sparkplug repeats a device's last values, and so tickets that are spent.
                if (block := self._tickets.blocks.pop(values.item(row, column), None)) is None:
                    continue
                try:
                    channel = self._channel(samples.names[column], is_alone=len(columns) == 1)
                    times, rows = self._analysed(channel, block, time, speeds[row], samples.dated)
                except UnreadableError as reason:
                    rejected[str(reason)] += 1
                    continue
                plain = names, [values[row, others][None].repeat(len(times), 0)]
                known, tables = by_times.get(times.tobytes(), plain)
                by_times[times.tobytes()] = known + columns_of(channel), [*tables, rows]
            by_times.pop(b"", None)
            if not by_times and not np.isnan(values[row, others]).all():
                by_times[samples.times[row].tobytes()] = names, [values[row, others][None]]
            parts += [
                Samples(known, np.frombuffer(times, np.int64), np.hstack(tables), samples.dated)
                for times, (known, tables) in by_times.items()
            ]
        if not parts:
            return None
        whole = join_samples(parts)
        return Samples(whole.names, whole.times, whole.values, samples.dated, samples.held)

    def _note_speeds(self, samples: Samples) -> list[float]:
        """The latest that was known at each row."""
        rpm, state = self._analysis.rpm, self._state
        if not isinstance(rpm, str):
            return [rpm or ABSENT] * len(samples)
        if (name := match_names([rpm], samples.names).get(rpm)) is None:
            return [state.rpm] * len(samples)
        speeds = []
        for value in samples.values[:, samples.names.index(name)].tolist():
            if value == value:
                state.rpm = abs(value) if abs(value) < TICKET else ABSENT
            speeds.append(state.rpm)
        return speeds

    def _channel(self, name: str, *, is_alone: bool) -> str:
        """A WAV file names no channel, so a model's only one is the first that comes alone."""
        channels, state = self._analysis.channels, self._state
        if name in channels or not channels:
            state.stand_in = name if channels else None
            return name
        if found := match_names(channels, [name]):
            state.stand_in = name
            return next(iter(found))
        if len(channels) == 1 and is_alone and state.stand_in in (None, name):
            state.stand_in = name
            return channels[0]
        raise UnreadableError("a waveform that the model lacks: name it with --rename LIVE=MODEL")

    def _analysed(
        self, channel: str, samples: Floats, time: int, rpm: float, is_dated: bool
    ) -> tuple[NDArray[np.int64], Floats]:
        streams = self._state.streams
        rate = self._state.rate or self._options.sample_rate or self._analysis.rate
        if rate is None or not RATES[0] <= rate <= RATES[1]:
            raise UnreadableError(NO_RATE)
        if channel not in streams and len(streams) >= _MAX_CHANNELS:
            raise UnreadableError(f"more waveforms than the limit of {_MAX_CHANNELS}")
        stream = streams.setdefault(channel, Stream())
        is_lost = stream.waiting and not stream.follows(time, rate, is_dated=is_dated)
        before = stream.time
        if not is_dated and 0 <= before - time < SECOND:  # read together, and yet two
            time = before + 1
        times, rows = stream.feed(self._analysis, samples, time, rate, rpm, is_dated)
        start = time if is_dated else max(time - stream.lasted, min(before, time - 1))
        self._recordings.append(Recording(channel, start, rate, samples))
        if is_lost and not len(times):
            raise UnreadableError(TOO_SHORT)
        return times, rows

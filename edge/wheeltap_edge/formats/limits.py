"""The limits on what is read, all far above real use, and the refusal of a message."""

from collections.abc import Sized

MAX_PAYLOAD_BYTES = 4 << 20
MAX_DEPTH = 16
MAX_SIGNALS = 5000  # in one sample
MAX_SAMPLES = 50_000  # in one message
MAX_ARRAY = 1000  # numbers in a list, each of which is a signal
MAX_NAME_LENGTH = 500
MAX_BATCH_CELLS = 1 << 24  # rows times signals, of the messages that are decoded together
MAX_REMEMBERED = 10_000  # topics or Sparkplug devices of one asset


class UnreadableError(Exception):
    """A message gives no readings. The text is a short reason, with nothing of the payload."""


TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
TOO_WIDE = f"more signals than the limit of {MAX_SIGNALS}"
RETAINED = "retained by the broker, so not a new reading"
NO_READINGS = "holds no readings"


def check_width(signals: Sized) -> None:
    if len(signals) > MAX_SIGNALS:
        raise UnreadableError(TOO_WIDE)


def check_samples(samples: Sized) -> None:
    if len(samples) > MAX_SAMPLES:
        raise UnreadableError(f"more samples than the limit of {MAX_SAMPLES:,}")


def check_cells(rows: int, signals: int) -> None:
    if rows * signals > MAX_BATCH_CELLS:
        raise UnreadableError(f"over the limit of {MAX_BATCH_CELLS:,} values at one time")


def deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise UnreadableError(TOO_DEEP)
    return depth + 1


def screen(payload: bytes) -> None:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise UnreadableError(f"larger than the limit of {MAX_PAYLOAD_BYTES >> 20} MB")
    if not payload:
        raise UnreadableError("empty")

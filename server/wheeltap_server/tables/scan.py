"""What reading a file finds besides its cells, and how large a file may be."""

from dataclasses import dataclass, field

from wheeltap_proto.errors import WheeltapError

MAX_ROWS = 100_000_000  # three years at one a second
MAX_VALUES = 1_000_000_000
MAX_WHOLE_BYTES = 1 << 30  # of what cannot be read in blocks, once it is unpacked

_SURELY = 2  # times a limit; a file's start may pack more rows into a byte than the rest does


@dataclass
class Scan:
    notes: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)  # by column
    share_read: float = 1.0  # of the file, so far
    rows: int = 0

    def count(self, rows: int, columns: int, *, is_typical: bool = True) -> None:
        """Refuses a file as soon as it is sure to pass a limit, if its rows so far are typical."""
        self.rows += rows
        expected = expected_rows(self.rows, self.share_read if is_typical else 1)
        if expected > MAX_ROWS or expected * columns > MAX_VALUES:
            raise WheeltapError(
                f"it is over the limit of {MAX_ROWS:,} rows or {MAX_VALUES:,} values: "
                "split it by time, or export it at a lower rate"
            )


def expected_rows(rows: int, share_read: float) -> float:
    """In the whole file, at the least."""
    return max(rows, rows / (_SURELY * share_read))


def check_whole(size: int, what: str, limit: int = MAX_WHOLE_BYTES) -> None:
    if size > limit:
        raise WheeltapError(
            f"it is over the limit of {limit >> 20:,} MB for {what}: save it as CSV, or split it"
        )

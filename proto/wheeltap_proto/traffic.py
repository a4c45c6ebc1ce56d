"""What is particular to incidents in network traffic."""

from msgspec import Struct


class Traffic(Struct, frozen=True, kw_only=True):
    """The records that one traffic incident groups."""

    source: str | None
    count: int
    samples: tuple[dict[str, float | str | None], ...] = ()

"""How training tells a progress bar, or a job's record, where it stands."""

from collections.abc import Callable
from typing import NamedTuple


class Advance(NamedTuple):
    stage: str
    done: float  # of this stage, from 0 to 1
    losses: dict[str, float]


Progress = Callable[[Advance], None]


def unreported(advance: Advance) -> None:
    """The progress of work that nobody watches."""

"""Printing results. Users' text is never taken for markup or terminal codes."""

import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from wheeltap_edge.cli.command import printable


def say(text: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def show_table(rows: Iterable[Sequence[str]]) -> None:
    """Plain columns, which are never cut short, so that they can be searched and piped."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        say("  " + "  ".join(padded).rstrip())

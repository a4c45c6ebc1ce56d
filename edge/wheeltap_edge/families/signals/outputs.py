"""The contract of a graph of signals, which the trainer exports and the scorer runs.

Each signal has these residuals, its value less what was expected of it:

level     by its usual range
relation  by what the VAE makes of all the other signals
change    by its own recent past
spread    the size of its steps from row to row, by their usual size
rhythm    by its usual value at this time of day, or at this place in the machine's cycle

A graph has at least the first three. A column is one residual of one signal. Normalised by its
limit, it alarms over 1.
"""

from typing import Generic, NamedTuple

from wheeltap_edge.families.graph import Array

RESIDUALS = LEVEL, RELATION, CHANGE, SPREAD, RHYTHM = range(5)

# The names in the ONNX graph, which stored models fix: one for each field of Outputs.
OUTPUT_NAMES = RAW_SCORE, TOP_COLUMN, *_ = (
    "strength", "top_column", "by_column", "evidence", "deviation", "rebuilt"
)  # fmt: skip
# With several experts, also each row's raw score without its past, and (rows, experts): how far
# the router puts each ahead of the one in charge. Over 1, it proposes a change.
ROUTING_NAMES = ALONE, *_ = "alone", "leads"


class Outputs(NamedTuple, Generic[Array]):
    raw_score: Array  # (rows,): the largest of `by_column`, plus the other signals' support
    top_column: Array  # (rows,): one of the signal that is furthest astray
    by_column: Array  # (rows, columns): the normalised residual, of this row or a recent average
    normalised: Array  # (rows, columns): that of this row alone, with its sign
    residuals: Array  # (rows, columns): in the expert's units
    rebuilt: Array  # (rows, signals): the VAE's reconstruction, in those units

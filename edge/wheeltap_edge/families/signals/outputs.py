"""The contract of a graph of signals, which the trainer exports and the scorer runs.

Each signal has three residuals, its value less what was expected of it:

level     by its usual range, or its usual value at this time of day
relation  by what the VAE makes of all the other signals
change    by its own recent past

A column is one residual of one signal. Normalised by its tolerance, it alarms over 1.
"""

from typing import Generic, NamedTuple

from wheeltap_edge.families.graph import Array

RESIDUALS = LEVEL, RELATION, CHANGE = range(3)

# The names in the ONNX graph, which stored models fix: one for each field of Outputs.
OUTPUT_NAMES = RAW_SCORE, TOP_COLUMN, *_ = (
    "strength", "top_column", "by_column", "evidence", "deviation", "rebuilt"
)  # fmt: skip
# With several experts, also each row's raw score without its past, and (rows, experts): how far
# the router puts each ahead of the one in charge. Over 1, it proposes a change.
ROUTING_NAMES = ALONE, LEADS = "alone", "leads"


class Outputs(NamedTuple, Generic[Array]):
    raw_score: Array  # (rows,): the largest of `by_column`, plus the other signals' support
    top_column: Array  # (rows,)
    by_column: Array  # (rows, columns): the normalised residual, of this row or a recent average
    normalised: Array  # (rows, columns): that of this row alone, with its sign
    residuals: Array  # (rows, columns): in the expert's units
    rebuilt: Array  # (rows, signals): the VAE's reconstruction, in those units

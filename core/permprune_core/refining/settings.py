"""What a caller can ask of `refine`, beyond the options of the test."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from permprune_core.trees.arrays import Floats
from permprune_core.trees.tree import Batch

Fit = Literal["auto", "data", "model", "none"]
Choose = Literal["accepted", "suggested"] | int

# They bound the time and memory for one tree. The sizes are those after pruning.
LARGEST_REWRITTEN = 2000  # nodes
LARGEST_SEARCHED = 1000
FITTED_ROWS = 2**15
ROWS_TO_FIT_AND_TEST = 40
POINTS_IN_A_SEARCH, POINTS_AT_THE_END = 192, 2048  # on which poles are looked for


def search_rows(effort: float) -> int:
    return int(512 * min(max(1, effort), 4))


@dataclass(frozen=True)
class Settings:
    fit: Fit = "auto"
    choose: Choose = "accepted"
    strict: bool = False
    effort: float = 1.0
    # If the user's tool computes in float32: trees' outputs on some rows, as it would get them.
    in_float32: Callable[[Batch, Floats], Floats] | None = None
    is_from_table: bool = False  # the one tree is then a straight line, which formulas may outgrow

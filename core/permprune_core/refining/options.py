"""What a caller can ask of `refine`, and the limits that bound the time and memory for a tree."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from permprune_core.laws.catalogue import Law, catalogue
from permprune_core.trees.arrays import Floats
from permprune_core.trees.options import Options
from permprune_core.trees.tree import Batch

FitTarget = Literal["auto", "data", "model", "none"]
Choose = Literal["accepted", "suggested"] | int

LARGEST_CHECKED, LARGEST_REWRITTEN, LARGEST_SEARCHED = 5000, 2000, 1000  # nodes, after pruning
FITTED_ROWS = 2**15
ROWS_TO_FIT_AND_TEST = 40
POINTS_IN_A_SEARCH, POINTS_AT_THE_END = 192, 2048  # on which poles are looked for


@dataclass(frozen=True)
class RefineOptions(Options):
    fit: FitTarget = "auto"
    choose: Choose = "accepted"
    strict: bool = False
    effort: float = 1.0
    # If the user's tool computes in float32: trees' outputs on some rows, as it would get them.
    in_float32: Callable[[Batch, Floats], Floats] | None = None
    laws: tuple[Law, ...] = field(default_factory=catalogue)
    learns_noise: bool = False  # as a table alone does, unless its user has said what the noise is

"""Estimates what a call costs, so that `auto` can tell whether it would gain from a GPU.

The figures are seconds on one core. `python -m benchmarks device` prints them beside real times.
"""

import math
from typing import NamedTuple

from permprune_core.fitting.solving import RACED_ROWS
from permprune_core.pruning.formulas.probes import PROBE_ROWS
from permprune_core.refining.options import FITTED_ROWS
from permprune_core.trees.options import Options

_LEAST_SECONDS = 0.1  # a GPU's launches and transfers would eat up any smaller gain

# In the kernels, for each node and row, except where it says otherwise.
_EVALUATING, _SCREENING, _TESTING = 3e-10, 1e-8, 3e-8
_FLIPPING = 5e-11  # for each difference and flip
_FITTING = 2e-9  # for each node, row and step of `evaluate`
_REFITTING = 1e-5  # for each tree and row of `refine`
_BUILDING, _BUILDING_ROWS = 2e-3, 1000  # for each of so many rows of `refine`
_STEPPING, _RACING, _POLISHING = 2e-9, 5000, 50  # for each step of `fit`, and how many it takes
# On the host.
_STEERING, _DECOMPOSING = 0.03, 5e-6  # for each formula of `fit`, and for each of its rows
_READING, _REPORTING = 2e-7, 2e-6  # for each node
_LISTING, _COPYING = 3e-8, 3e-9  # for each number
_TRIMMING, _LISTING_MOVES = 0.05, 0.3  # for each tree of `refine`, and for its building up


class Cost(NamedTuple):
    in_kernels: float
    on_host: float

    def gains_from_a_gpu(self, threads: int) -> bool:
        """Returns whether the kernels' time, which is all that a GPU saves, outweighs the rest."""
        return self.in_kernels / threads > max(_LEAST_SECONDS, self.on_host)


class Size(NamedTuple):
    """How large a job is. Its methods return the cost of each call."""

    trees: int
    nodes: int  # in all the trees
    rows: int

    def to_compare(self, permutations: int = Options.permutations) -> Cost:
        cells = self.trees * self.rows
        return Cost(_FLIPPING * cells * permutations, _COPYING * cells)

    def to_evaluate(
        self, fit_steps: int = 0, predictions: bool = False, prunes: bool = False
    ) -> Cost:
        listing = _LISTING * self.trees * self.rows * predictions
        in_kernels = self.nodes * self.rows * (_EVALUATING + _FITTING * fit_steps)
        in_kernels += prunes * self.to_prune(0).in_kernels
        return Cost(in_kernels, _READING * self.nodes + listing)

    def to_prune(self, permutations: int = Options.permutations) -> Cost:
        each = _SCREENING + _TESTING * permutations / Options.permutations
        return Cost(self.nodes * (self.rows + PROBE_ROWS) * each, _REPORTING * self.nodes)

    def to_refine(self, permutations: int = Options.permutations, effort: float = 1) -> Cost:
        refitting = _REFITTING * self.trees * min(self.rows, FITTED_ROWS)
        building = _BUILDING * min(self.rows, _BUILDING_ROWS) * effort * bool(self.trees)
        on_host = (_TRIMMING * self.trees + _LISTING_MOVES) * math.sqrt(effort)
        return Cost(self.to_prune(permutations).in_kernels + refitting + building, on_host)

    def to_fit(self, effort: float = 1) -> Cost:
        visits = _RACING * effort * min(self.rows, RACED_ROWS) + _POLISHING * self.rows
        on_host = self.trees * (_STEERING + _DECOMPOSING * self.rows)
        return Cost(_STEPPING * self.nodes * visits, on_host)

"""Whether a request has enough work for the kernels to be worth a GPU.

The figures are seconds on one core, from the benchmarks of the compiled kernels.
"""

import math

from permprune._data import Data
from permprune._requests import CompareRequest, EvaluateRequest, FitRequest, RefineRequest, Request
from permprune_core.fitting.solving import RACED_ROWS
from permprune_core.pruning.formulas.probes import PROBE_ROWS
from permprune_core.refining.settings import FITTED_ROWS
from permprune_core.trees.options import Options
from permprune_core.trees.tree import Tree

_LEAST_SECONDS = 0.1  # a GPU's launches and transfers would eat up any smaller gain
_CHARACTERS_PER_NODE = 6

# In the kernels, for each node and row, except where it says otherwise.
_EVALUATING, _SCREENING, _TESTING = 3e-10, 1e-8, 3e-8
_FLIPPING = 5e-11  # for each difference and flip
_FITTING = 2e-8  # for each node, row and step of `evaluate`
_REFITTING = 1e-5  # for each tree and row of `refine`
_BUILDING, _BUILDING_ROWS = 2e-3, 1000  # for each of so many rows of `refine`
_STEPPING, _RACING, _POLISHING = 2e-9, 5000, 50  # for each step of `fit`, and how many it takes
# On the host.
_STEERING, _DECOMPOSING = 0.03, 5e-6  # for each formula of `fit`, and for each of its rows
_READING, _REPORTING = 2e-7, 2e-6  # for each node
_LISTING, _COPYING = 3e-8, 3e-9  # for each number
_TRIMMING, _LISTING_MOVES = 0.05, 0.3  # for each tree of `refine`, and for its building up


def gains_from_a_gpu(request: Request, threads: int) -> bool:
    """A GPU can save only the kernels' time, so that must outweigh the host's."""
    in_kernels, on_host = _seconds(request)
    return in_kernels / threads > max(_LEAST_SECONDS, on_host)


def _seconds(request: Request) -> tuple[float, float]:
    """In the kernels, and on the host."""
    if isinstance(request, CompareRequest):
        cells = request.candidates.size
        return _FLIPPING * cells * request.permutations, _COPYING * cells
    sources = [""] if request.trees is None else request.trees
    trees, nodes = len(sources), sum(map(_rough_nodes, sources))
    rows = len(request.data.X)
    if isinstance(request, EvaluateRequest):
        steps = request.fit_steps + request.linear_scaling
        listing = _LISTING * trees * rows * request.predictions
        return nodes * rows * (_EVALUATING + _FITTING * steps), _READING * nodes + listing

    if isinstance(training := getattr(request, "training", None), Data):
        rows += len(training.X)
    if isinstance(request, FitRequest):
        visits = _RACING * request.effort * min(rows, RACED_ROWS) + _POLISHING * rows
        return _STEPPING * nodes * visits, trees * (_STEERING + _DECOMPOSING * rows)
    tests = (
        0 if request.options().rule == "identical" else request.permutations / Options.permutations
    )
    pruning = nodes * (rows + PROBE_ROWS) * (_SCREENING + _TESTING * tests)
    if not isinstance(request, RefineRequest) or request.fit == "none":
        return pruning, _REPORTING * nodes
    refitting = _REFITTING * trees * min(rows, FITTED_ROWS)
    building = _BUILDING * min(rows, _BUILDING_ROWS) * request.effort * bool(trees)
    on_host = (_TRIMMING * trees + _LISTING_MOVES) * math.sqrt(request.effort)
    return pruning + refitting + building, on_host


def _rough_nodes(source: object) -> int:
    if isinstance(source, str):
        return len(source) // _CHARACTERS_PER_NODE + 1
    if isinstance(source, dict):
        source = source.get("codes") or source.get("nodes") or source.get("feature")
    return len(source) if isinstance(source, list | Tree) else 1

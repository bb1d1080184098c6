"""Each call from end to end. Results are plain dicts in the shape of the HTTP responses."""

from permprune_core.calls.evaluating import compare, evaluate, predictions, scores
from permprune_core.calls.fitting import Fitting, fit
from permprune_core.calls.job import Job
from permprune_core.calls.pruning import Pruning, prune
from permprune_core.calls.refining import Refining, refine

__all__ = [
    "Fitting",
    "Job",
    "Pruning",
    "Refining",
    "compare",
    "evaluate",
    "fit",
    "predictions",
    "prune",
    "refine",
    "scores",
]

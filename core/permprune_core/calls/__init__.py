"""Each call from end to end. Results are plain dicts in the shape of the HTTP responses."""

from permprune_core.calls.discovering import discover
from permprune_core.calls.evaluating import compare, evaluate
from permprune_core.calls.fitting import fit
from permprune_core.calls.job import Job
from permprune_core.calls.pruning import prune
from permprune_core.calls.refining import refine

__all__ = ["Job", "compare", "discover", "evaluate", "fit", "prune", "refine"]

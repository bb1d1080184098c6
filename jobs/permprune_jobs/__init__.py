"""Evolution loops that score and prune through permprune, in process or over HTTP."""

from permprune_jobs._gp.evolution import run_gp
from permprune_jobs._gp.problems import sample_function
from permprune_jobs._results import JobResult

__all__ = ["JobResult", "run_gp", "sample_function"]

"""Evolution loops that score and prune through permprune, in process or over HTTP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from permprune_jobs._gp.job import GPResult, run_gp
from permprune_jobs._gp.problems import sample_function
from permprune_jobs._gpdt.job import GPDTResult, run_gpdt
from permprune_jobs._results import JobResult

if TYPE_CHECKING:
    from permprune_jobs._estimators import GPDTClassifier, GPRegressor

__all__ = [
    "GPDTClassifier",
    "GPDTResult",
    "GPRegressor",
    "GPResult",
    "JobResult",
    "run_gp",
    "run_gpdt",
    "sample_function",
]


def __getattr__(name: str) -> Any:
    """Imports the estimators only when they are asked for, as they need scikit-learn."""
    if name not in ("GPDTClassifier", "GPRegressor"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("permprune_jobs._estimators"), name)

"""Evolution loops that score and prune through permprune, in process or over HTTP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from permprune_jobs._gp.job import GPResult, run_gp
from permprune_jobs._gp.problems import sample_function
from permprune_jobs._gpdt.job import GPDTResult, run_gpdt
from permprune_jobs._results import JobResult

if TYPE_CHECKING:
    from permprune_jobs._gp.regressor import GPRegressor
    from permprune_jobs._gpdt.classifier import GPDTClassifier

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
    """Only the estimators need scikit-learn."""
    homes = {"GPDTClassifier": "_gpdt.classifier", "GPRegressor": "_gp.regressor"}
    if name not in homes:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{homes[name]}"), name)

"""Evolution loops that score and prune through permprune, in process or over HTTP."""

from typing import TYPE_CHECKING, Any

from permprune_jobs._gp.evolution import run_gp
from permprune_jobs._gp.problems import sample_function
from permprune_jobs._gpdt.job import GPDTResult, run_gpdt
from permprune_jobs._results import JobResult

if TYPE_CHECKING:
    from permprune_jobs._gpdt.classifier import GPDTClassifier

__all__ = ["GPDTClassifier", "GPDTResult", "JobResult", "run_gp", "run_gpdt", "sample_function"]


def __getattr__(name: str) -> Any:
    """Only the classifier needs scikit-learn."""
    if name != "GPDTClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from permprune_jobs._gpdt.classifier import GPDTClassifier

    return GPDTClassifier

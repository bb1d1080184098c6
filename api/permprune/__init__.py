"""Prune genetic programming trees, with a permutation test as the evidence for each edit."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from permprune._adapters import prune_model, refine_model
from permprune._client import Client
from permprune._errors import BackendError, ModelError, PermpruneError, RequestError, ServiceError
from permprune._functions import compare, evaluate, prune, refine
from permprune._info import __version__
from permprune._report import html_report
from permprune._results import (
    CompareResult,
    Edit,
    EvaluateResult,
    FittedConstant,
    FrontPoint,
    HoldoutResult,
    Notice,
    Proposal,
    PruneResult,
    RefineResult,
    VariableImportance,
)

if TYPE_CHECKING:
    from permprune._estimators import PrunedClassifier, PrunedRegressor

__all__ = [
    "BackendError",
    "Client",
    "CompareResult",
    "Edit",
    "EvaluateResult",
    "FittedConstant",
    "FrontPoint",
    "HoldoutResult",
    "ModelError",
    "Notice",
    "PermpruneError",
    "Proposal",
    "PruneResult",
    "PrunedClassifier",
    "PrunedRegressor",
    "RefineResult",
    "RequestError",
    "ServiceError",
    "VariableImportance",
    "__version__",
    "compare",
    "evaluate",
    "html_report",
    "prune",
    "prune_model",
    "refine",
    "refine_model",
]


def __getattr__(name: str) -> Any:
    """Only the estimators need scikit-learn."""
    if name not in ("PrunedClassifier", "PrunedRegressor"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from permprune import _estimators

    return getattr(_estimators, name)


if not find_spec("sklearn"):  # so that `import *` still works
    __all__ = [name for name in __all__ if not name.startswith("Pruned")]

"""Prune genetic programming trees, with a permutation test as the evidence for each edit."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from permprune._version import __version__

if TYPE_CHECKING:
    from permprune._adapters import evaluate_model, prune_model, refine_model
    from permprune._calls import compare, evaluate, fit, prune, refine
    from permprune._client import Client
    from permprune._errors import (
        BackendError,
        ModelError,
        PermpruneError,
        RequestError,
        ServiceError,
    )
    from permprune._estimators import PrunedClassifier, PrunedRegressor
    from permprune._report import html_report
    from permprune._results import (
        CompareResult,
        Edit,
        EvaluateResult,
        FitResult,
        FittedConstant,
        FrontPoint,
        HoldoutResult,
        Notice,
        Parameter,
        Proposal,
        PruneResult,
        RefineResult,
        Scaling,
        VariableImportance,
    )

__all__ = [
    "BackendError",
    "Client",
    "CompareResult",
    "Edit",
    "EvaluateResult",
    "FitResult",
    "FittedConstant",
    "FrontPoint",
    "HoldoutResult",
    "ModelError",
    "Notice",
    "Parameter",
    "PermpruneError",
    "Proposal",
    "PruneResult",
    "PrunedClassifier",
    "PrunedRegressor",
    "RefineResult",
    "RequestError",
    "Scaling",
    "ServiceError",
    "VariableImportance",
    "__version__",
    "compare",
    "evaluate",
    "evaluate_model",
    "fit",
    "html_report",
    "prune",
    "prune_model",
    "refine",
    "refine_model",
]


# Each module is loaded on first use. The other public names are the results' classes.
_HOMES = {
    "_adapters": ("evaluate_model", "prune_model", "refine_model"),
    "_client": ("Client",),
    "_errors": ("BackendError", "ModelError", "PermpruneError", "RequestError", "ServiceError"),
    "_estimators": ("PrunedClassifier", "PrunedRegressor"),
    "_calls": ("compare", "evaluate", "fit", "prune", "refine"),
    "_report": ("html_report",),
    "_storing": ("Origin", "drawn"),  # only stored pickles ask for these
}
# Stored pickles look up some of those names in modules that are gone.
for _module in ("_answers", "_fit_results", "_origin"):
    sys.modules[f"{__name__}.{_module}"] = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    home = next((module for module, names in _HOMES.items() if name in names), None)
    if home is None and name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{home or '_results'}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not find_spec("sklearn"):  # so that `import *` still works
    __all__ = [name for name in __all__ if not name.startswith("Pruned")]

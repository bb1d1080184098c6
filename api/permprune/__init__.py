"""Prune genetic programming trees, with a permutation test as the evidence for each edit."""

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

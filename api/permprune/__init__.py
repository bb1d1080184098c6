"""Prune genetic programming trees, with a permutation test as the evidence for each edit."""

from permprune._adapters import prune_model
from permprune._client import Client
from permprune._errors import BackendError, ModelError, PermpruneError, RequestError, ServiceError
from permprune._functions import compare, evaluate, prune
from permprune._info import __version__
from permprune._report import html_report
from permprune._results import (
    CompareResult,
    Edit,
    EvaluateResult,
    HoldoutResult,
    Notice,
    Proposal,
    PruneResult,
)

__all__ = [
    "BackendError",
    "Client",
    "CompareResult",
    "Edit",
    "EvaluateResult",
    "HoldoutResult",
    "ModelError",
    "Notice",
    "PermpruneError",
    "Proposal",
    "PruneResult",
    "RequestError",
    "ServiceError",
    "__version__",
    "compare",
    "evaluate",
    "html_report",
    "prune",
    "prune_model",
]

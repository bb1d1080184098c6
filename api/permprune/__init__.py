"""Prune genetic programming trees, with a permutation test as the evidence for each edit."""

from permprune._client import Client
from permprune._errors import BackendError, PermpruneError, RequestError, ServiceError
from permprune._functions import compare, evaluate, prune
from permprune._info import __version__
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
    "Notice",
    "PermpruneError",
    "Proposal",
    "PruneResult",
    "RequestError",
    "ServiceError",
    "__version__",
    "compare",
    "evaluate",
    "prune",
]

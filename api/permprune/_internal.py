"""All that the service, the command and the jobs may use of this package beyond its public names.

It is no promise to users, and may change in any release.
"""

from permprune._adapters.refitting import refit_constants
from permprune._adapters.rewriting import rewrite
from permprune._answers import (
    Answering,
    answer_compare,
    answer_evaluate,
    answer_fit,
    answer_prune,
    answer_refine,
    answered,
    within_memory,
)
from permprune._backends import BackendName, Choice, choose_backend
from permprune._client import json_values, tree_count
from permprune._data import BY_ROW, Data, LabelledData, Strict
from permprune._errors import Fault, Refusal, checked
from permprune._fit_results import FitResponse
from permprune._info import Info, describe
from permprune._lineage import Account
from permprune._predicting import band_of
from permprune._recommending import recommendation
from permprune._report import asset, rendered
from permprune._requests import (
    MOST_EFFORT,
    MOST_FIT_STEPS,
    MOST_PERMUTATIONS,
    CompareRequest,
    EvaluateRequest,
    FitRequest,
    JudgedRequest,
    PruneRequest,
    RefineRequest,
    Request,
    Rows,
    as_array,
    parse_table,
)
from permprune._results import (
    CompareResponse,
    EvaluateResponse,
    PruneResponse,
    RefineResponse,
    Uncertainty,
)
from permprune_core.backend.steps import Backend
from permprune_core.text.dialects import DialectName
from permprune_core.trees.errors import quoted
from permprune_core.trees.progress import Meter, at_checkpoints, checkpoint

__all__ = [
    "BY_ROW",
    "MOST_EFFORT",
    "MOST_FIT_STEPS",
    "MOST_PERMUTATIONS",
    "Account",
    "Answering",
    "Backend",
    "BackendName",
    "Choice",
    "CompareRequest",
    "CompareResponse",
    "Data",
    "DialectName",
    "EvaluateRequest",
    "EvaluateResponse",
    "Fault",
    "FitRequest",
    "FitResponse",
    "Info",
    "JudgedRequest",
    "LabelledData",
    "Meter",
    "PruneRequest",
    "PruneResponse",
    "RefineRequest",
    "RefineResponse",
    "Refusal",
    "Request",
    "Rows",
    "Strict",
    "Uncertainty",
    "answer_compare",
    "answer_evaluate",
    "answer_fit",
    "answer_prune",
    "answer_refine",
    "answered",
    "as_array",
    "asset",
    "at_checkpoints",
    "band_of",
    "checked",
    "checkpoint",
    "choose_backend",
    "describe",
    "json_values",
    "parse_table",
    "quoted",
    "recommendation",
    "refit_constants",
    "rendered",
    "rewrite",
    "tree_count",
    "within_memory",
]

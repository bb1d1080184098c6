"""From a request's bytes to a checked request, or a refusal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from permprune._internal import (
    Backend,
    CompareRequest,
    CompareResponse,
    EvaluateRequest,
    EvaluateResponse,
    Meter,
    PruneRequest,
    PruneResponse,
    RefineRequest,
    RefineResponse,
    Refusal,
    Request,
    Work,
    answer_compare,
    answer_evaluate,
    answer_prune,
    answer_refine,
    json_values,
)
from permprune_service.refusals import RefusedError, check_limit, refused
from permprune_service.sizes import estimated_work

_BODY_NODES_PER_NODE = 4  # of an operator that is defined by a formula, in the estimate of work


@dataclass(frozen=True)
class Route:
    request: type[Request]
    response: type[BaseModel]
    answer: Callable[[Backend, Any, Meter], Work[Any]]
    description: str


ROUTES = {
    "prune": Route(
        PruneRequest,
        PruneResponse,
        answer_prune,
        "Return smaller trees, with the evidence for each edit. One bad tree fails alone.",
    ),
    "refine": Route(
        RefineRequest,
        RefineResponse,
        answer_refine,
        "Rewrite, refit and round each formula, and return a tested front of size against loss.",
    ),
    "evaluate": Route(
        EvaluateRequest,
        EvaluateResponse,
        answer_evaluate,
        "Return each tree's size, loss and predictions.",
    ),
    "compare": Route(
        CompareRequest,
        CompareResponse,
        answer_compare,
        "Run the non-inferiority test alone, on losses from any kind of model.",
    ),
}


def admit(route: str, body: bytes, limits: dict[str, int]) -> tuple[Request, int]:
    """The request, and its estimated work."""
    check_limit(limits, "json_values", json_values(body))
    try:
        # Unlike Python's parser, this one bounds nesting and refuses text that is not Unicode.
        fields = from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise refused(422, "json_invalid", f"Invalid JSON: {error}", "body") from None
    if not isinstance(fields, dict):
        raise refused(422, "dict_type", "Expected a JSON object.", "body")
    work = estimated_work(route, fields, limits)
    try:
        request = ROUTES[route].request.model_validate(fields)
    except ValidationError as error:
        faults = error.errors(include_input=False, include_url=False)
        refusal = Refusal.of({**fault, "loc": ("body", *fault["loc"])} for fault in faults)
        raise RefusedError(422, refusal) from None
    if not isinstance(request, CompareRequest):
        work *= max(1, request.largest_definition() // _BODY_NODES_PER_NODE)
        check_limit(limits, "work", work)
    return request, work

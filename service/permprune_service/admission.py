"""From a request's bytes to a checked request, or a refusal."""

import os
import pickle
import signal
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from permprune._internal import (
    Backend,
    CompareRequest,
    CompareResponse,
    EvaluateRequest,
    EvaluateResponse,
    FitRequest,
    FitResponse,
    Meter,
    PruneRequest,
    PruneResponse,
    RefineRequest,
    RefineResponse,
    Refusal,
    Request,
    answer_compare,
    answer_evaluate,
    answer_fit,
    answer_prune,
    answer_refine,
    json_values,
)
from permprune_service.refusals import RefusedError, Reply, check_limit, refused, slow_to_read
from permprune_service.sizes import estimated_work

_Model = TypeVar("_Model", bound=BaseModel)
_BODY_NODES_PER_NODE = 4  # of an operator that is defined by a formula, in the estimate of work


@dataclass(frozen=True)
class Route:
    request: type[Request]
    response: type[BaseModel]
    answer: Callable[[Backend, Any, Meter], Any]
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
    "fit": Route(
        FitRequest,
        FitResponse,
        answer_fit,
        "Fit each formula's parameters, with their errors, and say which one the rows support.",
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


Writer = Callable[[Any], bytes]  # from a response to the body of a reply


@dataclass(frozen=True)
class Admitted:
    route: str
    request: Request
    work: int  # as estimated from the request's fields
    write: Writer | None = None  # if the reply is not the response as JSON


def admit(route: str, body: bytes, limits: dict[str, int]) -> Admitted:
    return admit_fields(route, parsed(body, limits), limits)


def parsed(body: bytes, limits: dict[str, int]) -> dict[str, Any]:
    check_limit(limits, "json_values", json_values(body))
    try:
        # Unlike Python's parser, this one bounds nesting and refuses text that is not Unicode.
        fields = from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise refused(422, "json_invalid", f"Invalid JSON: {error}", "body") from None
    if not isinstance(fields, dict):
        raise refused(422, "dict_type", "Expected a JSON object.", "body")
    return fields


def validated(model: type[_Model], fields: dict[str, Any]) -> _Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        faults = error.errors(include_input=False, include_url=False)
        refusal = Refusal.of({**fault, "loc": ("body", *fault["loc"])} for fault in faults)
        raise RefusedError(422, refusal) from None


def admit_fields(route: str, fields: dict[str, Any], limits: dict[str, int]) -> Admitted:
    work = estimated_work(route, fields, limits)
    request: Any = validated(ROUTES[route].request, fields)
    if not isinstance(request, CompareRequest):
        work *= max(1, request.largest_definition() // _BODY_NODES_PER_NODE)
        check_limit(limits, "work", work)
    return Admitted(route, request, work)


Admitting = Callable[[], Admitted | Reply]


def in_a_child(admitting: Admitting, seconds: int = 0) -> Admitted | Reply:
    """Gives what `admitting` does, or its refusal. With `seconds`, it may take only so long."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.close(reading)
        signal.alarm(seconds)
        _admit_into(writing, admitting)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            outcome = pickle.load(pipe)  # noqa: S301  # the child's own objects, not the user's text
    except (EOFError, pickle.UnpicklingError):
        outcome = MemoryError()  # the system has killed it
    finally:
        _, status = os.waitpid(child, 0)
    if os.waitstatus_to_exitcode(status) == -signal.SIGALRM:
        raise slow_to_read(seconds)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _admit_into(descriptor: int, admitting: Admitting) -> NoReturn:
    """It touches neither the device nor a lock that another thread might have held."""
    outcome: object
    try:
        try:
            outcome = admitting()
            if isinstance(outcome, Admitted):
                request = outcome.request
                for cached in vars(request).keys() - type(request).model_fields.keys():
                    del vars(request)[cached]
        except RefusedError as refusal:
            outcome = refusal.reply
        except Exception as error:
            outcome = error
        with os.fdopen(descriptor, "wb") as pipe:
            pickle.dump(outcome, pipe, pickle.HIGHEST_PROTOCOL)
    finally:
        os._exit(0)

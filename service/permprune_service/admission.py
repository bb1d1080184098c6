"""From a request's bytes to a checked request, or a refusal."""

import os
import pickle
import signal
from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from permprune._errors import Refusal
from permprune._requests import (
    CompareRequest,
    EvaluateRequest,
    FitRequest,
    PruneRequest,
    RefineRequest,
    Request,
    json_values,
)
from permprune_core.trees.progress import checkpoint
from permprune_service.refusals import RefusedError, Reply, check_limit, refused
from permprune_service.settings import Limits
from permprune_service.sizes import check_sizes

_Model = TypeVar("_Model", bound=BaseModel)
_BODY_NODES_PER_NODE = 4  # of an operator that is defined by a formula, in the estimate of work
_forking = Lock()  # a child that inherited another's end of a pipe would hide that one's death

ROUTES: dict[str, type[Request]] = {
    request.CALL: request
    for request in (PruneRequest, RefineRequest, FitRequest, EvaluateRequest, CompareRequest)
}


def _write_json(response: Any) -> bytes:
    """Writes a response result by result, as no other thread can run while pydantic writes."""
    empty = response.model_copy(update={"results": []}).model_dump_json().encode()
    parts = [empty.removesuffix(b"]}")]
    for number, result in enumerate(response.results):
        parts += (b"," if number else b"", result.__pydantic_serializer__.to_json(result))
        checkpoint()
    return b"".join([*parts, b"]}"])


@dataclass(frozen=True)
class Admitted:
    """A request that is valid, and within the limits."""

    request: Request
    work: int  # as estimated from the request's fields
    write: Callable[[Any], bytes] = _write_json  # makes the reply's body from the response


def admit(route: str, body: bytes, limits: Limits) -> Admitted:
    return admit_fields(route, parse_body(body, limits), limits)


def parse_body(body: bytes, limits: Limits) -> dict[str, Any]:
    if body.startswith(b"\x1f\x8b"):
        message = "The body is gzipped. Send it with the header Content-Encoding: gzip"
        raise refused(422, "content_encoding", message, "body")
    check_limit(limits, "json_values", json_values(body))
    try:
        # Unlike Python's parser, this one bounds nesting and refuses text that is not Unicode.
        fields = from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise refused(422, "json_invalid", f"Invalid JSON: {error}", "body") from None
    if not isinstance(fields, dict):
        raise refused(422, "dict_type", "Expected a JSON object.", "body")
    return fields


def validate(model: type[_Model], fields: dict[str, Any]) -> _Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        faults = error.errors(include_input=False, include_url=False)
        refusal = Refusal.of({**fault, "loc": ("body", *fault["loc"])} for fault in faults)
        raise RefusedError(422, refusal) from None


def admit_fields(route: str, fields: dict[str, Any], limits: Limits) -> Admitted:
    work = check_sizes(ROUTES[route], fields, limits)
    request = validate(ROUTES[route], fields)
    if not isinstance(request, CompareRequest):
        work *= max(1, request.largest_definition() // _BODY_NODES_PER_NODE)
        check_limit(limits, "work", work)
    return Admitted(request, work)


def run_in_a_child(admitting: Callable[[], Admitted | Reply], seconds: int = 0) -> Admitted | Reply:
    """Admits a request in a forked process, as a long parse would hold up every thread of this one.

    With `seconds`, the request is refused if it takes longer.
    """
    with _forking:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            os.close(reading)
            signal.alarm(seconds)
            _admit_into_pipe(writing, admitting)
        os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            outcome = pickle.load(pipe)  # noqa: S301  # the child's own objects, not the user's text
    except (EOFError, pickle.UnpicklingError):
        outcome = MemoryError()  # the system has killed it
    finally:
        _, status = os.waitpid(child, 0)
    if os.waitstatus_to_exitcode(status) == -signal.SIGALRM:
        why = f"Reading the files took over {seconds} s. Use the command line for files this large."
        raise refused(413, "slow_to_read", why, "body")
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _admit_into_pipe(descriptor: int, admitting: Callable[[], Admitted | Reply]) -> NoReturn:
    """Runs in the child, which must touch neither the device nor a lock of another thread."""
    outcome: object
    try:
        try:
            outcome = admitting()
            if isinstance(outcome, Admitted):
                request = outcome.request
                for cached in vars(request).keys() - type(request).model_fields.keys():
                    del vars(request)[cached]
        except Exception as error:
            outcome = error
        with os.fdopen(descriptor, "wb") as pipe:
            pickle.dump(outcome, pipe, pickle.HIGHEST_PROTOCOL)
    finally:
        os._exit(0)

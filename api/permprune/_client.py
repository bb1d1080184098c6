"""The same calls over HTTP."""

import math
import os
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from itertools import pairwise
from random import SystemRandom
from typing import Any, Self, TypeVar, Unpack

import httpx
import numpy as np
from pydantic import BaseModel, ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception, retry_if_result

from permprune._answers import with_origins
from permprune._errors import Fault, Refusal, RequestError, ServiceError
from permprune._fit_results import FitResponse, FitResult
from permprune._requests import (
    CompareOptions,
    CompareRequest,
    EvaluateOptions,
    FitOptions,
    FitRequest,
    PruneOptions,
    PruneRequest,
    RefineOptions,
    RefineRequest,
    Request,
    Trees,
    compare_request,
    evaluate_request,
    fit_request,
    prune_request,
    refine_request,
)
from permprune._results import (
    CompareResponse,
    CompareResult,
    EvaluateResponse,
    EvaluateResult,
    PruneResponse,
    PruneResult,
    RefineResponse,
    RefineResult,
)
from permprune_core.stats.corrections import q_values

_CONNECT_SECONDS = 10.0
_FIRST_CONTACT_SECONDS = 3.0  # a service that has never answered is most likely a wrong URL
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5.0
_TRANSIENT = (429, 502, 503)  # a proxy says 502 for a lost connection
_LOST = (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ConnectTimeout)
_jitter = SystemRandom()  # the caller's own `random` stays as it was
# Limits on sums over a request's trees. The others would refuse every part alike.
_ON_TOTALS = ("trees", "nodes", "predictions", "work")
_Response = TypeVar(
    "_Response", PruneResponse, RefineResponse, FitResponse, EvaluateResponse, CompareResponse
)
_Model = TypeVar("_Model", bound=BaseModel)
_PARALLEL_PARTS = 8


class Transport:
    def __init__(
        self, url: str, timeout: float | None, api_key: str | None, retry_seconds: float
    ) -> None:
        self._url, self._retry_seconds, self._has_answered = url, retry_seconds, False
        headers = {b"Content-Type": b"application/json"}
        if key := (api_key or os.environ.get("PERMPRUNE_API_KEY", "")).strip():
            if not key.isprintable():
                raise ServiceError("The API key holds a control character.")
            headers[b"Authorization"] = f"Bearer {key}".encode()
        try:
            waits = httpx.Timeout(timeout, connect=_CONNECT_SECONDS)
            self._http = httpx.Client(base_url=url, timeout=waits, headers=headers)
        except httpx.InvalidURL as error:
            raise ServiceError(f"{url!r} is not a URL: {error}") from error

    def close(self) -> None:
        self._http.close()

    def post(self, route: str, body: bytes) -> httpx.Response:
        """The service keeps no state, so sending a request twice is safe."""
        attempts = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, _LOST))
            | retry_if_result(lambda reply: reply.status_code in _TRANSIENT),
            wait=_backoff,
            stop=self._out_of_time,
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        try:
            return attempts(self._post_once, route, body)
        except httpx.HTTPError as error:
            raise ServiceError(f"No answer from {self._url}: {error}") from error

    def _post_once(self, route: str, body: bytes) -> httpx.Response:
        reply = self._http.post(route, content=body)
        self._has_answered = True
        return reply

    def _out_of_time(self, state: RetryCallState) -> bool:
        """Only waiting counts, so a long request that fails late is still tried again."""
        assert state.outcome is not None
        unreached = isinstance(state.outcome.exception(), httpx.ConnectError | httpx.ConnectTimeout)
        budget = self._retry_seconds
        if unreached and not self._has_answered:
            return (state.seconds_since_start or 0) >= min(budget, _FIRST_CONTACT_SECONDS)
        return state.idle_for + state.upcoming_sleep > budget


def _backoff(state: RetryCallState) -> float:
    assert state.outcome is not None
    asked = "" if state.outcome.failed else state.outcome.result().headers.get("Retry-After", "")
    least = min(float(asked), _LONGEST_WAIT) if asked.isdecimal() else 0.0
    doubled = min(_FIRST_WAIT * 2 ** min(state.attempt_number - 1, 16), _LONGEST_WAIT)
    return least + doubled * _jitter.uniform(0.5, 1)


def json_values(body: bytes) -> int:
    """At least the number of values in a JSON text, found without parsing it."""
    return body.count(b",") + body.count(b"[") + body.count(b"{")


_ON_THE_BODY: dict[str, Any] = {"body_bytes": len, "json_values": json_values}


def body_of(request: Request) -> bytes:
    try:
        return request.model_dump_json(exclude_unset=True, context={"binary": True}).encode()
    except ValueError as error:
        raise RequestError(f"trees: cannot be sent as JSON: {error}") from error


def batch_size(request: Request) -> int:
    return len(request.candidates) if isinstance(request, CompareRequest) else tree_count(request)


def tree_count(request: Request) -> int:
    """A table alone gets one tree, its straight line."""
    trees = getattr(request, "trees", ())
    return 1 if trees is None else len(trees)


def part_of(request: Request, part: range) -> Request:
    lists = ("candidates", "trees", "expected")
    return request.model_copy(
        update={
            name: value[part.start : part.stop]
            for name, value in request
            if name in lists and value is not None
        }
    )


def smaller_parts(request: Request, part: range, fault: Fault) -> list[range]:
    """Parts that should each pass, or none if no division would help."""
    if len(part) < 2 or fault.limit not in (*_ON_TOTALS, *_ON_THE_BODY):
        return []
    if isinstance(request, FitRequest):  # its formulas are ranked against each other
        return []
    count = 2
    if fault.allowed and fault.found:
        measure = _ON_THE_BODY.get(fault.limit)
        shared = measure(body_of(part_of(request, range(0)))) if measure else 0
        if shared >= fault.allowed:
            return []
        count = min(max(2, math.ceil((fault.found - shared) / (fault.allowed - shared))), len(part))
    ends = (part.start + len(part) * number // count for number in range(count + 1))
    return [range(start, stop) for start, stop in pairwise(ends)]


def as_one_family(request: CompareRequest, results: list[CompareResult]) -> list[CompareResult]:
    """A p-value depends on its candidate alone, but a q-value on them all."""
    p = np.array([result.p for result in results])
    q = q_values(p, np.zeros(len(p), dtype=np.int64), np.array([len(p)]), request.options())
    pairs = zip(p.tolist(), q.tolist(), strict=True)
    return [CompareResult(p=p, q=q, accepted=q <= request.alpha) for p, q in pairs]


class Client:
    """Calls a running service. Each method takes and gives what the function of its name does.

    `api_key` is PERMPRUNE_API_KEY by default. A busy or lost service is tried again until the
    waits add up to `retry_seconds`. A batch over the service's limits is sent in parts.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        timeout: float | None = 660.0,
        api_key: str | None = None,
        retry_seconds: float = 60.0,
    ) -> None:
        self._transport = Transport(url, timeout, api_key, retry_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def prune(
        self, trees: Trees, X: Any, y: Any, *, dialect: str, **options: Unpack[PruneOptions]
    ) -> list[PruneResult]:
        request = prune_request(trees, X, y, dialect, options)
        return self._prune(request).results

    def refine(
        self,
        trees: Trees | None,
        X: Any,
        y: Any,
        *,
        dialect: str | None = None,
        **options: Unpack[RefineOptions],
    ) -> list[RefineResult]:
        return self._refine(refine_request(trees, X, y, dialect, options)).results

    def fit(
        self, trees: Trees, X: Any, y: Any, *, dialect: str = "infix", **options: Unpack[FitOptions]
    ) -> list[FitResult]:
        return self._fit(fit_request(trees, X, y, dialect, options)).results

    def evaluate(
        self,
        trees: Trees,
        X: Any,
        y: Any = None,
        *,
        dialect: str,
        **options: Unpack[EvaluateOptions],
    ) -> list[EvaluateResult]:
        request = evaluate_request(trees, X, y, dialect, options)
        return self._post("/evaluate", request, EvaluateResponse).results

    def compare(
        self, reference: Any, candidates: Any, **options: Unpack[CompareOptions]
    ) -> list[CompareResult]:
        request = compare_request(reference, candidates, options)
        return as_one_family(request, self._post("/compare", request, CompareResponse).results)

    def _prune(self, request: PruneRequest) -> PruneResponse:
        response = self._post("/prune", request, PruneResponse)
        with_origins(response.results, request)
        return response

    def _refine(self, request: RefineRequest) -> RefineResponse:
        response = self._post("/refine", request, RefineResponse)
        with_origins(response.results, request.with_trees)
        return response

    def _fit(self, request: FitRequest) -> FitResponse:
        response = self._post("/fit", request, FitResponse)
        with_origins(response.results, request)
        return response

    def _post(self, route: str, request: Request, model: type[_Response]) -> _Response:
        def answer_or_parts(part: range) -> _Response | list[range]:
            reply = self._transport.post(route, body_of(part_of(request, part)))
            if reply.is_success:
                return _parsed(reply, model)
            refusal = _parsed(reply, Refusal)
            if parts := smaller_parts(request, part, refusal.detail[0]):
                return parts
            raise refusal.from_tree(part.start).as_error(reply.status_code)

        whole = answer_or_parts(range(batch_size(request)))
        if not isinstance(whole, list):
            return whole
        answers: dict[int, _Response] = {}
        pool = ThreadPoolExecutor(_PARALLEL_PARTS, "permprune-client")
        try:
            sent = {pool.submit(answer_or_parts, part): part for part in whole}
            while sent:
                for done in wait(sent, return_when=FIRST_COMPLETED).done:
                    first, outcome = sent.pop(done).start, done.result()
                    if isinstance(outcome, list):
                        sent |= {pool.submit(answer_or_parts, part): part for part in outcome}
                    else:
                        answers[first] = outcome
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        results = [result for first in sorted(answers) for result in answers[first].results]
        return answers[0].model_copy(update={"results": results})


def _parsed(reply: httpx.Response, model: type[_Model]) -> _Model:
    try:
        return model.model_validate_json(reply.content)
    except ValidationError:
        problem = f"{reply.status_code} {reply.reason_phrase}: {reply.text[:200]}"
        raise ServiceError(f"{reply.url} answered {problem}", reply.status_code) from None

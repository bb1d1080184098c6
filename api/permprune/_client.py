"""The same calls over HTTP, tried again while the service is busy, and divided if too large."""

import math
import os
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from itertools import pairwise
from random import SystemRandom
from typing import Any, Self

import httpx
import numpy as np
from pydantic import ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception, retry_if_result

from permprune._calls import give_models
from permprune._errors import Fault, Refusal, RequestError, ServiceError
from permprune._requests import (
    CompareRequest,
    EvaluateRequest,
    FitRequest,
    PruneRequest,
    RefineRequest,
    Request,
    Sources,
    json_values,
    tree_count,
)
from permprune._results import (
    RESPONSES,
    CompareResult,
    EvaluateResult,
    FitResult,
    PruneResult,
    RefineResult,
)
from permprune_core.stats.permutation import q_values

_CONNECT_SECONDS = 10.0
_FIRST_CONTACT_SECONDS = 3.0  # a service that has never answered is most likely a wrong URL
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5.0
_TRANSIENT = (429, 502, 503)  # a proxy says 502 for a lost connection
_LOST = (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ConnectTimeout)
_jitter = SystemRandom()  # the caller's own `random` stays as it was
_PARALLEL_PARTS = 8
# Limits on sums over a request's trees. The others would refuse every part alike.
_ON_TOTALS = ("trees", "nodes", "predictions", "work")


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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def prune(
        self, trees: Sources, X: Any, y: Any = None, *, dialect: str, **options: Any
    ) -> list[PruneResult]:
        return self._send(PruneRequest.from_arguments(trees, X, y, dialect, options)).results

    def refine(
        self, trees: Sources | None, X: Any, y: Any, *, dialect: str | None = None, **options: Any
    ) -> list[RefineResult]:
        return self._send(RefineRequest.from_arguments(trees, X, y, dialect, options)).results

    def fit(
        self, trees: Sources, X: Any, y: Any, *, dialect: str = "infix", **options: Any
    ) -> list[FitResult]:
        return self._send(FitRequest.from_arguments(trees, X, y, dialect, options)).results

    def evaluate(
        self, trees: Sources, X: Any, y: Any = None, *, dialect: str, **options: Any
    ) -> list[EvaluateResult]:
        return self._send(EvaluateRequest.from_arguments(trees, X, y, dialect, options)).results

    def compare(self, reference: Any, candidates: Any, **options: Any) -> list[CompareResult]:
        request = CompareRequest.from_arguments(reference, candidates, options)
        # A p-value depends on its candidate alone, but a q-value on those of all the parts.
        p = np.array([result.p for result in self._send(request).results])
        q = q_values(p, np.zeros(len(p), dtype=np.int64), np.array([len(p)]), request.options())
        pairs = zip(p.tolist(), q.tolist(), strict=True)
        return [CompareResult(p=p, q=q, accepted=q <= request.alpha) for p, q in pairs]

    def _send(self, request: Request) -> Any:
        """Returns the service's response to a request, whose results have their models."""
        response = self._exchange(request)
        give_models(request, response.results)
        return response

    def _exchange(self, request: Request) -> Any:
        count = len(getattr(request, "candidates", ())) or tree_count(request)
        response = self._send_part(request, range(count))
        return self._send_parts(request, response) if isinstance(response, list) else response

    def _send_parts(self, request: Request, parts: list[range]) -> Any:
        answers = {}
        pool = ThreadPoolExecutor(_PARALLEL_PARTS, "permprune-client")
        try:
            sent = {pool.submit(self._send_part, request, part): part for part in parts}
            while sent:
                for done in wait(sent, return_when=FIRST_COMPLETED).done:
                    first, outcome = sent.pop(done).start, done.result()
                    if isinstance(outcome, list):
                        sent |= {pool.submit(self._send_part, request, own): own for own in outcome}
                    else:
                        answers[first] = outcome
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        results = [result for first in sorted(answers) for result in answers[first].results]
        return answers[0].model_copy(update={"results": results})

    def _send_part(self, request: Request, part: range) -> Any:
        """Returns the response for a part of the batch, or smaller parts if it is over a limit."""
        reply = self._post(f"/{request.CALL}", body_of(request, part))
        kind = RESPONSES[request.CALL][0] if reply.is_success else Refusal
        try:
            answer = kind.model_validate_json(reply.content)
        except ValidationError:
            problem = f"{reply.status_code} {reply.reason_phrase}: {reply.text[:200]}"
            raise ServiceError(f"{reply.url} answered {problem}", reply.status_code) from None
        if not isinstance(answer, Refusal):
            return answer
        if parts := _divide(request, part, answer.detail[0]):
            return parts
        raise answer.renumbered(part.start).as_error(reply.status_code)

    def _post(self, route: str, body: bytes) -> httpx.Response:
        # The service keeps no state, so sending a request twice is safe.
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
        # Only waiting counts, so a long request that fails late is still tried again.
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


def body_of(request: Request, part: range) -> bytes:
    """Returns the JSON of the request with only a part of its batch."""
    lists = {name: getattr(request, name, None) for name in ("candidates", "trees", "expected")}
    sliced = {name: own[part.start : part.stop] for name, own in lists.items() if own is not None}
    request = request.model_copy(update=sliced)
    try:
        return request.model_dump_json(exclude_unset=True, context={"binary": True}).encode()
    except ValueError as error:
        raise RequestError(f"trees: cannot be sent as JSON: {error}") from error


def _divide(request: Request, part: range, fault: Fault) -> list[range]:
    """Returns parts that should each pass, or none if no division would help."""
    measure = {"body_bytes": len, "json_values": json_values}.get(fault.limit or "")
    if len(part) < 2 or not (measure or fault.limit in _ON_TOTALS):
        return []
    if isinstance(request, FitRequest):  # its formulas are ranked against each other
        return []
    count = 2
    if fault.allowed and fault.found:
        shared = measure(body_of(request, range(0))) if measure else 0
        if shared >= fault.allowed:
            return []
        count = min(max(2, math.ceil((fault.found - shared) / (fault.allowed - shared))), len(part))
    ends = (part.start + len(part) * number // count for number in range(count + 1))
    return [range(start, stop) for start, stop in pairwise(ends)]

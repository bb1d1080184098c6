"""The same calls over HTTP."""

from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar, Unpack

import httpx
from pydantic import BaseModel, ValidationError

from permprune._answers import with_origins
from permprune._arguments import (
    CompareOptions,
    EvaluateOptions,
    FitOptions,
    PruneOptions,
    RefineOptions,
    Trees,
    compare_request,
    evaluate_request,
    fit_request,
    prune_request,
    refine_request,
)
from permprune._errors import Refusal, ServiceError
from permprune._fit_request import FitRequest
from permprune._fit_results import FitResponse, FitResult
from permprune._parts import as_one_family, batch_size, body_of, part_of, smaller_parts
from permprune._refine_request import RefineRequest
from permprune._requests import PruneRequest, Request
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
from permprune._transport import Transport

_Response = TypeVar(
    "_Response", PruneResponse, RefineResponse, FitResponse, EvaluateResponse, CompareResponse
)
_Model = TypeVar("_Model", bound=BaseModel)
_PARALLEL_PARTS = 8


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

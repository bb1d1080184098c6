"""The same calls over HTTP."""

from typing import Any, Self, TypeVar, Unpack

import httpx
from pydantic import BaseModel, ValidationError

from permprune._arguments import (
    CompareOptions,
    EvaluateOptions,
    PruneOptions,
    Trees,
    compare_request,
    evaluate_request,
    prune_request,
)
from permprune._errors import Refusal, RequestError, ServiceError
from permprune._requests import PruneRequest, Request
from permprune._results import (
    CompareResponse,
    CompareResult,
    EvaluateResponse,
    EvaluateResult,
    PruneResponse,
    PruneResult,
)

_Response = TypeVar("_Response", bound=BaseModel)
_CONNECT_SECONDS = 10.0


class Client:
    """Calls a running service. Each method takes and gives what the function of its name does."""

    def __init__(
        self, url: str = "http://127.0.0.1:8000", *, timeout: float | None = 600.0
    ) -> None:
        self._url = url
        try:
            waits = httpx.Timeout(timeout, connect=_CONNECT_SECONDS)
            self._http = httpx.Client(base_url=url, timeout=waits)
        except httpx.InvalidURL as error:
            raise ServiceError(f"{url!r} is not a URL: {error}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def prune(
        self, trees: Trees, X: Any, y: Any, *, dialect: str, **options: Unpack[PruneOptions]
    ) -> list[PruneResult]:
        request = prune_request(trees, X, y, dialect, options)
        return self._prune(request).answering(request)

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
        return self._post("/compare", request, CompareResponse).results

    def _prune(self, request: PruneRequest) -> PruneResponse:
        return self._post("/prune", request, PruneResponse)

    def _post(self, route: str, request: Request, model: type[_Response]) -> _Response:
        try:
            body = request.model_dump_json(exclude_unset=True)
        except ValueError as error:
            raise RequestError(f"trees: cannot be sent as JSON: {error}") from error
        try:
            reply = self._http.post(
                route, content=body, headers={"Content-Type": "application/json"}
            )
        except httpx.HTTPError as error:
            raise ServiceError(f"No answer from {self._url}: {error}") from error
        try:
            if reply.status_code == httpx.codes.UNPROCESSABLE_ENTITY:
                raise Refusal.model_validate_json(reply.content).as_error()
            return model.model_validate_json(reply.content)
        except ValidationError:
            problem = f"{reply.status_code} {reply.reason_phrase}: {reply.text[:200]}"
            raise ServiceError(f"{reply.url} answered {problem}") from None

"""The routes."""

import json
from collections.abc import Callable, Coroutine
from threading import Lock
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel
from pydantic_core import from_json

from permprune import __version__
from permprune._answers import answer_compare, answer_evaluate, answer_prune, finish
from permprune._backends import Choice
from permprune._errors import Refusal
from permprune._info import Info, describe
from permprune._requests import CompareRequest, EvaluateRequest, PruneRequest
from permprune._results import CompareResponse, EvaluateResponse, PruneResponse


class Health(BaseModel):
    status: str = "ok"


class _Request(Request):
    async def json(self) -> Any:
        # Unlike Python's parser, this one bounds nesting and refuses text that is not Unicode.
        try:
            return from_json((await self.body()).removeprefix(b"\xef\xbb\xbf"))
        except ValueError as error:
            raise json.JSONDecodeError(str(error), "", 0) from None


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_refuse(request: Request) -> Response:
            try:
                return await handle(_Request(request.scope, request.receive))
            except RequestValidationError as error:
                return _json(Refusal.of(map(_explained, error.errors())), 422)

        return handle_or_refuse


def _explained(error: dict[str, Any]) -> dict[str, Any]:
    if error["type"] == "json_invalid":
        return error | {"loc": ["body"], "msg": f"Invalid JSON: {error['ctx']['error']}"}
    if isinstance(error.get("input"), bytes):
        return error | {"msg": "Send JSON, with the header Content-Type: application/json"}
    return error


def _json(model: BaseModel, status: int = 200) -> Response:
    return Response(model.model_dump_json(), status, media_type="application/json")


def create_app(choice: Choice) -> FastAPI:
    backend, one_at_a_time = choice.backend, Lock()
    refusal = {"model": Refusal, "description": "A fault in the request as a whole"}
    work = APIRouter(route_class=_Route, responses={422: refusal})

    @work.post("/prune", response_model=PruneResponse)
    def prune(request: PruneRequest) -> Response:
        """Return smaller trees, with the evidence for each edit. One bad tree fails alone."""
        with one_at_a_time:
            return _json(finish(answer_prune(backend, request)))

    @work.post("/evaluate", response_model=EvaluateResponse)
    def evaluate(request: EvaluateRequest) -> Response:
        """Return each tree's size, loss and predictions."""
        with one_at_a_time:
            return _json(finish(answer_evaluate(backend, request)))

    @work.post("/compare", response_model=CompareResponse)
    def compare(request: CompareRequest) -> Response:
        """Run the non-inferiority test alone, on losses from any kind of model."""
        with one_at_a_time:
            return _json(finish(answer_compare(backend, request)))

    app = FastAPI(
        title="permprune",
        version=__version__,
        summary="Prunes genetic programming trees by permutation tests.",
        generate_unique_id_function=lambda route: route.name,
    )
    app.include_router(work)

    @app.get("/health")
    async def health() -> Health:
        """Answers while the service is alive."""
        return Health()

    @app.get("/info")
    async def info() -> Info:
        """The version, back end, dialects, operators and limits."""
        return describe(choice)

    return app

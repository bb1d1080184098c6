"""The routes, and their OpenAPI document."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.responses import PlainTextResponse

from permprune import __version__
from permprune._errors import Refusal
from permprune._results import RESPONSES, Info
from permprune_service.admission import ROUTES
from permprune_service.intake import Queue, RequestMiddleware, respond
from permprune_service.monitoring import REGISTRY
from permprune_service.page import PAGE_ROUTE
from permprune_service.page.files import add_pages
from permprune_service.pool import Pool
from permprune_service.refusals import no_worker
from permprune_service.settings import Settings

_REFERENCE = "#/components/schemas/{model}"
_DESCRIPTIONS = {
    "prune": "Return smaller trees, with the evidence for each edit. One bad tree fails alone.",
    "refine": "Rewrite, refit and round each formula, and return a tested front of size against "
    "loss.",
    "fit": "Fit each formula's parameters, with their errors, and say which one the rows support.",
    "evaluate": "Return each tree's size, loss and predictions.",
    "compare": "Run the non-inferiority test alone, on losses from any kind of model.",
}
_REFUSALS = {
    401: "The service has a key, and the request lacks it",
    408: "The body stopped arriving",
    413: "The body is over a limit",
    422: "A fault in the request as a whole, or a limit passed",
    429: "The queue is full. See Retry-After",
    503: "The worker has stopped, and another is starting",
    504: "The deadline passed, and the work was stopped",
}
_OPTIONAL_KEY: dict[str, Any] = {"security": [{}, {"key": []}]}


class Health(BaseModel):
    status: str = "ok"


def create_app(settings: Settings, pool: Pool) -> FastAPI:
    queue = Queue(settings, pool)
    app = FastAPI(
        title="permprune",
        version=__version__,
        summary="Prunes genetic programming trees by permutation tests.",
        docs_url=None,  # FastAPI's own pages would need the internet
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )

    async def forward(request: Request) -> Response:
        # The worker parses the body, so that a large one cannot hold up this process.
        return respond(await queue.answer(request.scope["route"].name, request))

    for name, request in ROUTES.items():
        schema = {"$ref": _REFERENCE.format(model=request.__name__)}
        body = {"required": True, "content": {"application/json": {"schema": schema}}}
        app.post(
            f"/{name}",
            name=name,
            description=_DESCRIPTIONS[name],
            response_model=RESPONSES[name][0],
            responses=_describe_refusals(*_REFUSALS),
            openapi_extra=_OPTIONAL_KEY | {"requestBody": body},
        )(forward)

    open_paths = {"/health", "/ready", *add_pages(app)}
    get_with_key = partial(app.get, responses=_describe_refusals(401), openapi_extra=_OPTIONAL_KEY)
    app.post("/page/run", name=PAGE_ROUTE, include_in_schema=False)(forward)

    @app.get("/page/progress", include_in_schema=False)
    async def progress(run: str = "") -> list[int]:
        return pool.progress_of(run)

    @app.get("/health")
    async def health() -> Health:
        """Answers while the service is alive."""
        return Health()

    @app.get("/ready", response_model=Health, responses=_describe_refusals(503))
    async def ready() -> Health | Response:
        """Answers 200 while there is a worker."""
        return Health() if pool.ready else respond(no_worker().reply)

    @get_with_key("/info")
    async def info() -> Info:
        """The version, back end, dialects, operators and limits."""
        return pool.info

    @get_with_key("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Counts and times, for Prometheus."""
        return Response(generate_latest(REGISTRY), media_type=CONTENT_TYPE_LATEST)

    app.openapi = partial(_complete_document, app.openapi)  # type: ignore[method-assign]
    paths = {getattr(route, "path", "") for route in app.routes}
    app.add_middleware(RequestMiddleware, settings=settings, paths=paths, open_paths=open_paths)
    return app


def _describe_refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Refusal, "description": _REFUSALS[status]} for status in statuses}


def _complete_document(generate: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Adds the key and the requests, which FastAPI cannot see, as the routes take bare bytes."""
    document = generate()
    _, requests = models_json_schema(
        [(request, "validation") for request in ROUTES.values()], ref_template=_REFERENCE
    )
    document["components"]["schemas"] |= requests["$defs"]
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return document

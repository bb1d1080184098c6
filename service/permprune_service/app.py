"""The routes."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.responses import PlainTextResponse

from permprune import __version__
from permprune._internal import Info, Refusal
from permprune_service import refusals
from permprune_service.admission import ROUTES, Route
from permprune_service.intake import Queue, RequestMiddleware, respond
from permprune_service.monitoring import Metrics
from permprune_service.page import ROUTE as PAGE
from permprune_service.page.files import add_pages
from permprune_service.settings import Settings
from permprune_service.supervisor import Supervisor

_REFERENCE = "#/components/schemas/{model}"
_MEANINGS = {
    401: "The service has a key, and the request lacks it",
    408: "The body stopped arriving",
    413: "The body is over a limit",
    422: "A fault in the request as a whole, or a limit passed",
    429: "The queue is full. See Retry-After",
    503: "The worker has stopped, and another is starting",
    504: "The deadline passed, and the work was stopped",
}
_OPTIONAL_KEY: dict[str, Any] = {"security": [{}, {"key": []}]}


def _documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Refusal, "description": _MEANINGS[status]} for status in statuses}


GUARDED: dict[str, Any] = {"responses": _documented(401), "openapi_extra": _OPTIONAL_KEY}


def of_work(route: Route) -> dict[str, Any]:
    content = {
        "application/json": {"schema": {"$ref": _REFERENCE.format(model=route.request.__name__)}}
    }
    return {
        "description": route.description,
        "response_model": route.response,
        "responses": _documented(*_MEANINGS),
        "openapi_extra": _OPTIONAL_KEY | {"requestBody": {"required": True, "content": content}},
    }


def completed(generate: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    document = generate()
    _, requests = models_json_schema(
        [(route.request, "validation") for route in ROUTES.values()], ref_template=_REFERENCE
    )
    document["components"]["schemas"] |= requests["$defs"]
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return document


class Health(BaseModel):
    status: str = "ok"


def create_app(settings: Settings, supervisor: Supervisor, metrics: Metrics) -> FastAPI:
    queue = Queue(settings, supervisor, metrics)
    app = FastAPI(
        title="permprune",
        version=__version__,
        summary="Prunes genetic programming trees by permutation tests.",
        docs_url=None,  # FastAPI's own pages would need the internet
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )

    def endpoint(route: str) -> Callable[[Request], Awaitable[Response]]:
        """The worker parses the body, so that a large one cannot hold up this process."""

        async def forward(request: Request) -> Response:
            return respond(await queue.answer(route, request))

        return forward

    for name, route in ROUTES.items():
        app.post(f"/{name}", name=name, **of_work(route))(endpoint(name))

    open_paths = add_pages(app)
    app.post("/page/run", include_in_schema=False)(endpoint(PAGE))

    @app.get("/page/progress", include_in_schema=False)
    async def progress(run: str = "") -> list[int]:
        return supervisor.progress_of(run)

    @app.get("/health")
    async def health() -> Health:
        """Answers while the service is alive."""
        return Health()

    @app.get("/ready", response_model=Health, responses=_documented(503))
    async def ready() -> Health | Response:
        """Answers 200 while there is a worker."""
        return Health() if supervisor.ready else respond(refusals.no_worker().reply)

    @app.get("/info", **GUARDED)
    async def info() -> Info:
        """The version, back end, dialects, operators and limits."""
        return supervisor.info

    @app.get("/metrics", name="metrics", response_class=PlainTextResponse, **GUARDED)
    async def report_metrics() -> Response:
        """Counts and times, for Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    app.openapi = partial(completed, app.openapi)  # type: ignore[method-assign]
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    paths = {getattr(route, "path", "") for route in app.routes}
    app.add_middleware(
        RequestMiddleware, key=key, metrics=metrics, paths=paths, open_paths=open_paths
    )
    return app

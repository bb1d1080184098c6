"""The routes."""

from collections.abc import Awaitable, Callable
from functools import partial

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

from permprune import __version__
from permprune._internal import Info
from permprune_service import refusals, schema
from permprune_service.admission import ROUTES
from permprune_service.metrics import Metrics
from permprune_service.middleware import RequestMiddleware, respond
from permprune_service.page import ROUTE as PAGE
from permprune_service.page.files import add_pages
from permprune_service.settings import Settings
from permprune_service.supervisor import Supervisor
from permprune_service.waiting import Queue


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
        app.post(f"/{name}", name=name, **schema.of_work(route))(endpoint(name))

    open_paths = add_pages(app)
    app.post("/page/run", include_in_schema=False)(endpoint(PAGE))

    @app.get("/page/progress", include_in_schema=False)
    async def progress(run: str = "") -> list[int]:
        return supervisor.progress_of(run)

    @app.get("/health")
    async def health() -> Health:
        """Answers while the service is alive."""
        return Health()

    @app.get("/ready", response_model=Health, responses=schema.refusals(503))
    async def ready() -> Health | Response:
        """Answers 200 while there is a worker."""
        return Health() if supervisor.ready else respond(refusals.no_worker().reply)

    @app.get("/info", **schema.GUARDED)
    async def info() -> Info:
        """The version, back end, dialects, operators and limits."""
        return supervisor.info

    @app.get("/metrics", name="metrics", response_class=PlainTextResponse, **schema.GUARDED)
    async def report_metrics() -> Response:
        """Counts and times, for Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    app.openapi = partial(schema.completed, app.openapi)  # type: ignore[method-assign]
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    paths = {getattr(route, "path", "") for route in app.routes}
    app.add_middleware(
        RequestMiddleware, key=key, metrics=metrics, paths=paths, open_paths=open_paths
    )
    return app

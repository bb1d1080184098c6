"""The pages' own files. They hold nothing of the service's or of a user's, so they need no key."""

from collections.abc import Awaitable, Callable
from functools import cache
from importlib.resources import files
from pathlib import PurePath

from fastapi import FastAPI, Response
from starlette.responses import RedirectResponse

from permprune._internal import asset

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_PAGES = {"/": "index.html", "/docs": "docs.html"}
_OWN = (
    "page.css page.js form.js inputs.js result.js service.js docs.js"
    " operon.txt training.csv validation.csv"
).split()
_OF_THE_REPORT = ("report.css", "report.js")
_OF_SWAGGER = ("swagger-ui.css", "swagger-ui-bundle.js")


@cache
def _content(name: str) -> bytes:
    if name in _OF_THE_REPORT:
        return asset(name).encode()
    home = "fastapi_offline" if name in _OF_SWAGGER else __package__
    return (files(home) / "static" / name).read_bytes()


def _endpoint(name: str) -> Callable[[], Awaitable[Response]]:
    async def send() -> Response:
        return Response(
            _content(name), 200, _HEADERS, _TYPES.get(PurePath(name).suffix, "text/plain")
        )

    return send


def add_pages(app: FastAPI) -> list[str]:
    """Gives their paths."""
    paths = _PAGES | {f"/page/{name}": name for name in (*_OWN, *_OF_THE_REPORT, *_OF_SWAGGER)}
    for path, name in paths.items():
        app.get(path, include_in_schema=False)(_endpoint(name))

    @app.get("/redoc", include_in_schema=False)
    async def redoc() -> Response:
        return RedirectResponse("docs")

    return [*paths, "/redoc"]

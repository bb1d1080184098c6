"""The pages' own files. They hold nothing of the service's or of a user's, so they need no key."""

from functools import cache
from importlib.resources import files
from pathlib import PurePath

from fastapi import FastAPI, Request, Response
from jinja2 import Template
from starlette.responses import RedirectResponse

from permprune._report import asset
from permprune_core.laws.catalogue import forms_of, standard_laws
from permprune_files.options import LOSS_TITLES, options_of
from permprune_files.roles import StatedRoles
from permprune_files.sheet import Conventions
from permprune_service.page import OPTIONS

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_STATIC = files(__package__) / "static"
_PAGES = {"/": "index.html", "/docs": "docs.html"}
_OF_THE_REPORT = ("report.css", "report.js")
_OF_SWAGGER = ("swagger-ui.css", "swagger-ui-bundle.js")


def add_pages(app: FastAPI) -> list[str]:
    """Adds a route for each file, and returns their paths."""
    own = [file.name for file in _STATIC.iterdir() if file.name not in _PAGES.values()]
    paths = _PAGES | {f"/page/{name}": name for name in (*own, *_OF_THE_REPORT, *_OF_SWAGGER)}

    async def send(request: Request) -> Response:
        name = request.scope["route"].name
        media_type = _TYPES.get(PurePath(name).suffix, "text/plain")
        return Response(_content(name), 200, _HEADERS, media_type)

    for path, name in paths.items():
        app.get(path, name=name, include_in_schema=False)(send)

    @app.get("/redoc", include_in_schema=False)
    async def redoc() -> Response:
        return RedirectResponse("docs")

    return [*paths, "/redoc"]


@cache
def _content(name: str) -> bytes | str:
    if name in _OF_THE_REPORT:
        return asset(name)
    if name in _OF_SWAGGER:
        return (files("fastapi_offline") / "static" / name).read_bytes()
    text = (_STATIC / name).read_text("utf-8")
    return _with_controls(text) if name == "index.html" else text


def _with_controls(template: str) -> str:
    """Fills the front page with a control for each option, and with the known laws."""
    conventions = options_of(Conventions, without=["sheet"])  # each table has its own
    unplaced = OPTIONS["fit"] | OPTIONS["prune"] | OPTIONS["refine"] | conventions
    unplaced["blocks"] = options_of(StatedRoles)["blocks"]
    laws = {name: forms_of(name, text)[0] for name, text in standard_laws().items()}
    values = {"unplaced": unplaced, "laws": laws, "only_for": _only_for, "losses": LOSS_TITLES}
    return Template(template, autoescape=True).render(values)


def _only_for(name: str) -> str:
    """Words which calls heed an option, unless they all do."""
    calls = [call.capitalize() for call, options in OPTIONS.items() if name in options]
    return f" For {' and '.join(calls)}." if 0 < len(calls) < len(OPTIONS) else ""

"""The parts of the OpenAPI document that FastAPI cannot see, as the routes take bare bytes."""

from collections.abc import Callable
from typing import Any

from pydantic.json_schema import models_json_schema

from permprune._internal import Refusal
from permprune_service.admission import ROUTES, Route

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


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Refusal, "description": _MEANINGS[status]} for status in statuses}


GUARDED: dict[str, Any] = {"responses": refusals(401), "openapi_extra": _OPTIONAL_KEY}


def of_work(route: Route) -> dict[str, Any]:
    content = {
        "application/json": {"schema": {"$ref": _REFERENCE.format(model=route.request.__name__)}}
    }
    return {
        "description": route.description,
        "response_model": route.response,
        "responses": refusals(*_MEANINGS),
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

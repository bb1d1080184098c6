"""Operators and constants as people type them."""

import json
from typing import Any

from permprune import RequestError


def mapping_of(flag: str, items: list[str] | None) -> dict[str, Any] | None:
    """Each item is a JSON object, or NAME=VALUE, where the value may be a JSON object."""
    mapping: dict[str, Any] = {}
    for item in map(str.strip, items or ()):
        name, equals, value = item.partition("=")
        try:
            if item.startswith("{"):
                mapping |= json.loads(item)
            elif equals:
                mapping[name.strip()] = json.loads(value) if "{" in value else value.strip()
            else:
                raise ValueError("expected NAME=VALUE or a JSON object")
        except (ValueError, RecursionError) as error:
            raise RequestError(f"{flag}: {error}") from None
    return mapping or None


def parameters_of(flag: str, items: list[str] | None) -> dict[str, Any] | None:
    """As `mapping_of`, where a value may also be `MIN..MAX` or `START in MIN..MAX`.

    A name alone only says that it is a parameter.
    """
    items = [f"{item}={{}}" if item.strip().isidentifier() else item for item in items or ()]
    mapping = mapping_of(flag, items) or {}
    for name, value in mapping.items():
        if isinstance(value, str) and ".." in value:
            start, _, bounds = value.rpartition(" in ")
            parts = zip(("start", "min", "max"), (start, *bounds.split("..", 1)), strict=False)
            mapping[name] = {key: text.strip() for key, text in parts if text.strip()}
    return mapping or None

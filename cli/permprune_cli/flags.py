"""What the commands share: flags, and how a failure ends."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from permprune import PermpruneError, RequestError
from permprune._backends import BackendName
from permprune_cli.display import say

SOME_TREES_FAILED, NOTHING_DONE = 1, 2

Backend = Annotated[
    BackendName,
    typer.Option(envvar="PERMPRUNE_BACKEND", help="auto takes CUDA if a device is usable."),
]


@contextmanager
def reported_errors() -> Iterator[None]:
    try:
        yield
    except (PermpruneError, OSError) as error:
        say(f"Error: {error}", "red")
        raise typer.Exit(NOTHING_DONE) from None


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

"""The one way to pick among models: a rule says which are allowed, and a key says which is best."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def choose(
    candidates: Iterable[T], allowed: Callable[[T], object], key: Callable[[T], Any]
) -> T | None:
    """Returns the allowed candidate with the least key, and the first of those that tie."""
    return min(filter(allowed, candidates), key=key, default=None)

"""Computations that pause often, so that a caller can show progress, take turns or give up."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

_Result = TypeVar("_Result")
# At each pause it yields how many trees it has finished since the last.
Work: TypeAlias = Generator[int, None, _Result]


def finish(work: Work[_Result]) -> _Result:
    while True:
        try:
            next(work)
        except StopIteration as stop:
            result: _Result = stop.value
            return result


def unannounced(work: Work[_Result]) -> Work[_Result]:
    """With the same pauses, for a step after which its trees are not finished yet."""
    while True:
        try:
            next(work)
        except StopIteration as stop:
            result: _Result = stop.value
            return result
        yield 0


@dataclass
class Meter:
    """What the engine tells its caller about a job's cost."""

    # Told, once the trees are read, how many operator steps lead from all their nodes to the roots.
    on_path_steps: Callable[[int], None] = lambda steps: None
    tests: int = 0

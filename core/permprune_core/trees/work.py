"""Computations that pause often, so that a caller can show progress, take turns or give up."""

import gc
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

_NODES_WORTH_A_THREAD, _SECONDS_PER_PAUSE = 2000, 0.01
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


def in_one_go(nodes: int, step: Callable[[], _Result]) -> Work[_Result]:
    """A step that cannot pause. A large one runs in a thread, so that pauses keep coming."""
    if nodes < _NODES_WORTH_A_THREAD:
        yield 0
        return step()
    pool = ThreadPoolExecutor(1)
    future = pool.submit(step)
    pool.shutdown(wait=False)
    while not wait([future], _SECONDS_PER_PAUSE).done:
        yield 0
    return future.result()


@contextmanager
def without_collection() -> Iterator[None]:
    """For building many objects that all live on, which the collector would walk many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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

"""Runs independent pieces of work side by side, as one piece that can still be paused."""

from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

from permprune_core.backend import Backend, Work

T = TypeVar("T")


def side_by_side(backend: Backend, pieces: Iterable[Work[T]], threads: int) -> Work[list[T]]:
    """Gives the results in order. The pieces advance only while the caller asks for more."""
    results: dict[int, T] = {}
    waiting = enumerate(pieces)
    if threads <= 1:
        for number, piece in waiting:
            results[number] = yield from piece
        return list(results.values())

    with backend.shared_by(threads), ThreadPoolExecutor(threads, "permprune") as pool:
        running: dict[Future[int], tuple[int, Work[T]]] = {}
        while True:
            for number, piece in islice(waiting, threads - len(running)):
                running[pool.submit(next, piece)] = number, piece
            if not running:
                return [results[number] for number in range(len(results))]
            for step in wait(running, return_when=FIRST_COMPLETED).done:
                number, piece = running.pop(step)
                if isinstance(stop := step.exception(), StopIteration):
                    results[number] = stop.value
                else:
                    progress = step.result()
                    running[pool.submit(next, piece)] = number, piece
                    yield progress

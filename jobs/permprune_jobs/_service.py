"""All that a job knows of permprune: three calls, here or over HTTP."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar

import permprune
from permprune import EvaluateResult, PermpruneError, PruneResult, RefineResult
from permprune._internal import BackendName

_Result = TypeVar("_Result", EvaluateResult, PruneResult, RefineResult)
Progress = Callable[[int, int], None]  # told how much is done, and the total


class Service(Protocol):
    """The calls that a job makes. The module `permprune` has them, and so has a `Client`."""

    def evaluate(self, *arguments: Any, **options: Any) -> list[EvaluateResult]: ...
    def prune(self, *arguments: Any, **options: Any) -> list[PruneResult]: ...
    def refine(self, *arguments: Any, **options: Any) -> list[RefineResult]: ...


@dataclass(frozen=True)
class Address:
    """Where to compute, in a form that can be sent to another process."""

    url: str | None = None
    backend: BackendName = "auto"

    @contextmanager
    def connect(self) -> Iterator[Service]:
        if self.url:
            with permprune.Client(self.url) as client:
                yield client
        else:
            calls = {name: getattr(permprune, name) for name in ("evaluate", "prune", "refine")}
            yield SimpleNamespace(**{n: partial(f, backend=self.backend) for n, f in calls.items()})


def without_errors(results: list[_Result]) -> list[_Result]:
    """Raises an error if a tree failed. A job makes its own, so the rows must be at fault."""
    for result in results:
        if result.error:
            raise PermpruneError(f"The evolved trees cannot be scored. {result.error.message}")
    return results

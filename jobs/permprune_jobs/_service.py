"""All that a job knows of permprune: three calls, here or over HTTP."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import permprune
from permprune import EvaluateResult, PermpruneError, PruneResult, RefineResult
from permprune._internal import BackendName

_Result = TypeVar("_Result", EvaluateResult, PruneResult, RefineResult)
Progress = Callable[[int, int], None]  # told how much is done, and the total


class Service(Protocol):
    """The module `permprune` is one, and so is a `Client`."""

    @property
    def evaluate(self) -> Callable[..., list[EvaluateResult]]: ...

    @property
    def prune(self) -> Callable[..., list[PruneResult]]: ...

    @property
    def refine(self) -> Callable[..., list[RefineResult]]: ...


@dataclass(frozen=True)
class _InProcess:
    backend: BackendName

    def evaluate(self, *arguments: Any, **options: Any) -> list[EvaluateResult]:
        return permprune.evaluate(*arguments, backend=self.backend, **options)

    def prune(self, *arguments: Any, **options: Any) -> list[PruneResult]:
        return permprune.prune(*arguments, backend=self.backend, **options)

    def refine(self, *arguments: Any, **options: Any) -> list[RefineResult]:
        return permprune.refine(*arguments, backend=self.backend, **options)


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
            yield _InProcess(self.backend)


def without_errors(results: list[_Result]) -> list[_Result]:
    """A job makes its own trees, so one that fails means that the rows do not suit the job."""
    for result in results:
        if result.error:
            raise PermpruneError(f"The evolved trees cannot be scored. {result.error.message}")
    return results

"""What every job is given: rows, settings, and a service to compute on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, ClassVar, Protocol, Self, TypeVar

from pydantic import Field

import permprune
from permprune import EvaluateResult, PermpruneError, PruneResult, RefineResult, RequestError
from permprune._calls import BackendName
from permprune._data import Strict
from permprune._errors import checked
from permprune._requests import parse_table
from permprune_core.trees.table import TARGET, Table

Pair = tuple[Any, Any]  # X and y
GivenRows = Sequence[Any] | Mapping[str, Any] | Table  # in any form that `holdout` may have
Seed = Annotated[int, Field(ge=0, lt=2**64, description="The same seed gives the same result.")]
_Result = TypeVar("_Result", EvaluateResult, PruneResult, RefineResult)
Progress = Callable[[int, int], None]  # told how much is done, and the total


def parse_like(training: Table, given: GivenRows, columns: Sequence[str] | None) -> Table:
    """Parses further rows into the training rows' columns: by name if both have names."""
    table, width = parse_table("rows", given, columns), training.X.shape[1]
    if not (table.names and training.names):
        if table.X.shape[1] != width:
            raise RequestError(f"X: some rows have {table.X.shape[1]} columns, and some {width}")
        return replace(table, names=training.names)
    if missing := [name for name in training.names if name not in table.names]:
        raise RequestError(f"columns: some rows lack the column {missing[0]!r}")
    order = [table.names.index(name) for name in training.names]
    moves = [*enumerate(order), (TARGET, TARGET)]
    text, numerals = (
        {new: cells[old] for new, old in moves if old in cells}
        for cells in (table.text, table.numerals)
    )
    return replace(table, X=table.X[:, order], names=training.names, text=text, numerals=numerals)


class JobSettings(Strict):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]]

    @classmethod
    def from_preset(cls, preset: str, **settings: Any) -> Self:
        """Returns a preset's settings, with those that are given and not None in their place."""
        if preset not in cls.presets:
            raise RequestError(f"preset: expected one of {', '.join(cls.presets)}")
        given = {name: value for name, value in settings.items() if value is not None}
        return checked(cls, {**cls.presets[preset], **given})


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

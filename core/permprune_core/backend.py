"""What the rules need from a back end.

A matrix has one line per node, tree or edit, and one cell per data row. Matrices stay wherever
the back end keeps them; only a few numbers per line come back to the host. Every sum that can
decide something is exact or runs over the rows in order, so that all back ends round alike.
"""

from collections.abc import Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from permprune_core.arrays import Bools, Floats, Ints
from permprune_core.options import Metric
from permprune_core.pruning.edits import Edits
from permprune_core.table import Table
from permprune_core.tree import Batch

Stored: TypeAlias = Any  # an array in the back end's memory, opaque to the rules

_Result = TypeVar("_Result")
# A computation that pauses after each tile, yielding how many trees that tile finished.
Work: TypeAlias = Generator[int, None, _Result]

SPREAD_TOLERANCE = 1e-9
RELATIVE_TOLERANCE = 1e-14
ALLOWANCE_CAP = 20.0  # times the median loss
LEAST_SHARE = 2.0**-52  # keeps the log loss of a pure leaf finite, as scikit-learn does
EXACT_BITS = 52  # whole numbers up to 2**52 add exactly in float64, in any order


def finish(work: Work[_Result]) -> _Result:
    while True:
        try:
            next(work)
        except StopIteration as stop:
            result: _Result = stop.value
            return result


@dataclass(frozen=True)
class Rows:
    count: int
    columns: Stored  # a line per column
    target: Stored
    weight: Stored  # with a mean of 1


@dataclass(frozen=True)
class Cache:
    """A batch evaluated on some rows."""

    rows: Rows
    batch: Batch
    values: Stored  # a line per node; for decision trees, a line per tree of the leaves reached
    outputs: Stored  # a line per tree
    layout: Any  # the batch as this back end walks it


@dataclass(frozen=True)
class Reference:
    """The submitted trees' behaviour on some rows, which every variant is held against."""

    rows: Rows
    outputs: Stored  # a line per tree
    spread: Stored  # a number per tree, always from the validation rows


@dataclass(frozen=True)
class Integers:
    """Differences scaled and rounded to whole numbers. A line that is not finite has a NaN sum."""

    matrix: Stored
    sums: Floats
    sums_of_squares: Floats


class Scheme(IntEnum):
    RANDOM = 0  # independent signs
    ENUMERATED = 1  # flip number b is the binary digits of b
    BALANCED = 2  # two groups of equal size swap equally many members


@dataclass(frozen=True)
class Flips:
    """Lines `first` to `stop` of the matrix that holds 1 where a difference changes its sign."""

    scheme: Scheme
    key: int
    width: int
    first: int
    stop: int


class Backend(Protocol):
    name: str
    device: str
    tile_bytes: int  # the size to which the largest matrix is held
    threads: int  # how many tiles it is worth working on at once

    def shared_by(self, threads: int) -> AbstractContextManager[object]:
        """Held while that many threads call this back end."""

    def upload(self, array: Floats) -> Stored: ...

    def download(self, array: Stored) -> Floats: ...

    def forward(self, rows: Rows, batch: Batch) -> Cache:
        """Evaluate every node of a batch of expressions."""

    def outputs(self, rows: Rows, batch: Batch) -> Stored:
        """`forward(...).outputs`, for a caller that needs no other node."""

    def route(self, rows: Rows, batch: Batch) -> Cache:
        """Send every row down each of a batch of decision trees."""

    def collapse(self, cache: Cache, edits: Edits, wanted: Ints, cumulative: bool) -> Stored:
        """`vary` for decision trees, with a line for each wanted edit."""

    def leaf_losses(self, cache: Cache, loss: Metric) -> Floats:
        """The weighted loss of the rows that reach each decision node, were it a leaf."""

    def class_counts(self, cache: Cache, classes: int) -> Floats:
        """For each decision node and class, the weight of the rows that end there."""

    def means(self, cache: Cache) -> Floats:
        """Each node's weighted mean output, or the output itself if that never varies."""

    def closest(self, cache: Cache, nodes: Ints) -> Ints:
        """Each node's nearest descendant of its own type below its children, or NO_SOURCE.

        Nearest is the least finite sum of squared differences, then the smaller, then the earlier.
        """

    def vary(self, cache: Cache, edits: Edits, cumulative: bool) -> Stored:
        """The tree's output after each edit: alone, or on top of the edits before it."""

    def losses(self, rows: Rows, outputs: Stored, loss: Metric) -> Stored:
        """The unweighted loss of every cell."""

    def averages(self, rows: Rows, matrix: Stored) -> Floats:
        """Each line's weighted mean."""

    def spreads(self, outputs: Stored) -> Stored:
        """The median absolute deviation of each line's finite cells, or 0 if it has none."""

    def allowances(self, losses: Stored, margin: float, capped: bool) -> Stored:
        """`margin` times each loss, which if `capped` is at most ALLOWANCE_CAP medians."""

    def same(self, cache: Cache, reference: Reference, variants: Stored, trees: Ints) -> Bools:
        """Whether each variant is within tolerance, on every row, of that tree of the cache."""

    def snap(self, reference: Reference, variants: Stored, ids: Ints) -> Stored:
        """The variants, with the reference's output in each cell that is within tolerance."""

    def drifts(self, reference: Reference, variants: Stored, ids: Ints, loss: Metric) -> Floats:
        """The mean loss against the reference's finite outputs; infinite if a variant is not."""

    def differences(
        self, weight: Stored, before: Stored, allowance: Stored, after: Stored, ids: Ints
    ) -> Stored:
        """`weight * (after - before[ids] - allowance[ids])`. Matching losses differ by 0."""

    def pooled(self, weight: Stored, before: Stored, after: Stored, ids: Ints) -> Stored:
        """`weight * before[ids]`, and beside it `-weight * after`."""

    def sums(self, matrix: Stored) -> Floats:
        """In any order: these only tell which lines are worth testing."""

    def integers(self, differences: Stored) -> Integers:
        """Scale each line by the largest power of two with `max|d| * width <= 2**52`, and round."""

    def count(self, integers: Stored, lines: Ints, flips: Flips, least: float) -> Ints:
        """For each of `lines`, the flips in which the flipped cells sum to at least `least`."""

    def adjust(self, p: Floats, families: Ints, factors: Floats) -> Floats:
        """Benjamini-Hochberg q-values within each family, times that family's factor."""


def load(backend: Backend, table: Table) -> Rows:
    target = np.zeros(len(table)) if table.y is None else table.y
    arrays = (table.X.T, target, table.unit_weights())
    return Rows(len(table), *map(backend.upload, arrays))


def run(backend: Backend, rows: Rows, batch: Batch) -> Cache:
    return (backend.route if batch.decides else backend.forward)(rows, batch)


def lines_per_tile(backend: Backend, width: int) -> int:
    return max(1, backend.tile_bytes // (8 * width))

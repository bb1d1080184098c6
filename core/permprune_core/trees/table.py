"""Rows of data on the host."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.labels import Cells

TARGET = -1  # in place of a column
Ranges = Mapping[int, tuple[float, float]]  # by column: the least value and the greatest


@dataclass(frozen=True)
class Table:
    X: Floats  # rows by columns; NaN is a missing value
    y: Floats | None = None
    weight: Floats | None = None
    names: tuple[str, ...] | None = None
    # The cells of each column that holds text, and is NaN in X there, and of `y` if it does.
    text: Mapping[int, Cells] = field(default_factory=dict)
    labels: Cells | None = None
    # The cells of each column of numbers that would lose their spelling, as `007` and `1.10` do.
    numerals: Mapping[int, Cells] = field(default_factory=dict)
    numbers: Ints | None = None  # of its columns, if they are some of a wider table's

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def is_constant(self) -> Bools:
        """Whether each column has one value, missing ones aside."""
        return np.asarray(np.fmin.reduce(self.X) == np.fmax.reduce(self.X))

    @property
    def column_numbers(self) -> Ints:
        """They seed whatever is drawn for a column, so that the other columns change nothing."""
        return np.arange(self.X.shape[1]) if self.numbers is None else self.numbers

    def narrowed(self, columns: Ints) -> "Table":
        """With only these columns, and only as numbers."""
        return Table(self.X[:, columns], self.y, self.weight, numbers=self.column_numbers[columns])

    @cached_property
    def limits(self) -> Floats:
        """Each column's least finite value and its greatest, or NaN if it has none."""
        X = self.X if not np.isinf(self.X).any() else np.where(np.isinf(self.X), np.nan, self.X)
        return np.array([np.fmin.reduce(X), np.fmax.reduce(X)])

    def unit_weights(self) -> Floats:
        """The weights scaled to a mean of 1, so that a weighted mean divides by the row count."""
        if self.weight is None:
            return np.ones(len(self))
        relative: Floats = self.weight / self.weight.max()
        return relative / relative.mean()

    def without_weightless_rows(self) -> "Table":
        return self if self.weight is None else self.select(self.weight > 0)

    def select(self, kept: Bools) -> "Table":
        if kept.all():
            return self
        y = None if self.y is None else self.y[kept]
        weight = None if self.weight is None else self.weight[kept]
        labels = None if self.labels is None else self.labels[kept]
        text = {column: cells[kept] for column, cells in self.text.items()}
        numerals = {column: cells[kept] for column, cells in self.numerals.items()}
        return Table(self.X[kept], y, weight, self.names, text, labels, numerals, self.numbers)

    def cells(self, column: int) -> Cells | Floats:
        return self.text.get(column, self.numerals.get(column, self.X[:, column]))

    @property
    def target(self) -> Cells | Floats | None:
        return self.labels if self.y is None else self.numerals.get(TARGET, self.y)


def ranges_of(*tables: Table | None) -> Ranges:
    """Over the rows of all the tables. A column without a finite value has none."""
    limits = np.array([table.without_weightless_rows().limits for table in tables if table])
    lows, highs = np.fmin.reduce(limits[:, 0]).tolist(), np.fmax.reduce(limits[:, 1]).tolist()
    pairs = enumerate(zip(lows, highs, strict=True))
    return {column: (low, high) for column, (low, high) in pairs if low <= high}

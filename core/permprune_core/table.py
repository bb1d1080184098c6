"""Rows of data on the host."""

from dataclasses import dataclass

import numpy as np

from permprune_core.arrays import Floats


@dataclass(frozen=True)
class Table:
    X: Floats  # rows by columns; NaN is a missing value
    y: Floats | None = None
    weight: Floats | None = None
    names: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.X)

    def unit_weights(self) -> Floats:
        """The weights scaled to a mean of 1, so that a weighted mean divides by the row count."""
        if self.weight is None:
            return np.ones(len(self))
        relative: Floats = self.weight / self.weight.max()
        return relative / relative.mean()

    def without_weightless_rows(self) -> "Table":
        if self.weight is None or self.weight.all():
            return self
        kept = self.weight > 0
        y = None if self.y is None else self.y[kept]
        return Table(self.X[kept], y, self.weight[kept], self.names)

"""Rows of data on the host."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from permprune_core.arrays import Bools, Floats

Label = str | float | bool  # a class or a category
Cells = NDArray[np.object_]  # labels, with None for a missing one

_TRUTH_VALUES = {"false": "0", "true": "1"}


@dataclass(frozen=True)
class Table:
    X: Floats  # rows by columns; NaN is a missing value
    y: Floats | None = None
    weight: Floats | None = None
    names: tuple[str, ...] | None = None
    # The cells of each column that holds text, and is NaN in X there, and of `y` if it does.
    text: Mapping[int, Cells] = field(default_factory=dict)
    labels: Cells | None = None

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def is_constant(self) -> Bools:
        """Whether each column has one value, missing ones aside."""
        return np.asarray(np.fmin.reduce(self.X) == np.fmax.reduce(self.X))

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
        labels = None if self.labels is None else self.labels[kept]
        text = {column: cells[kept] for column, cells in self.text.items()}
        return Table(self.X[kept], y, self.weight[kept], self.names, text, labels)

    def cells(self, column: int) -> Cells | Floats:
        return self.text.get(column, self.X[:, column])

    @property
    def target(self) -> Cells | Floats | None:
        return self.y if self.labels is None else self.labels


def canonical(label: Label) -> str | float:
    """One key for 1, 1.0, "1" and True, as files and JSON blur the difference."""
    if not isinstance(label, str):
        return float(label)
    text = label.strip()
    try:
        number = float(_TRUTH_VALUES.get(text.lower(), text))
    except ValueError:
        return text
    return number if math.isfinite(number) and "_" not in text else text


def codes_of(cells: Cells | Floats, codes: Mapping[str | float, int], unknown: float) -> Floats:
    listed = cells.tolist()
    known = {cell: codes.get(canonical(cell), unknown) for cell in set(listed) if cell is not None}
    return np.array([known.get(cell, unknown) for cell in listed], dtype=np.float64)

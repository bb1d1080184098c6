"""Evolving in standard units, as constants of 0.1 to 1 suit no others, and writing the user's."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from permprune_core.arrays import Floats
from permprune_core.text.dialects.packed_codes import NEXT_CONSTANT
from permprune_jobs._gp.trees import FIRST_COLUMN, OPERATORS, Expression
from permprune_jobs._rows import Dataset

_ADD, _SUBTRACT, _MULTIPLY = map(OPERATORS.index, ("add", "sub", "mul"))
_HANDY_SPREAD = (0.25, 4)
_MOST_ADDED = 8  # nodes: around one variable, and around the whole


def _centre_and_spread(values: Floats) -> tuple[float, float]:
    """Short numbers, and 0 or 1 where the values are handy as they are."""
    with np.errstate(all="ignore"):
        mean, spread = float(values.mean()), float(values.std())
    if not 0 < spread < math.inf:
        return 0, 1
    centre = round(mean, 1 - math.floor(math.log10(spread))) if abs(mean) > spread else 0
    return centre, 1 if _HANDY_SPREAD[0] <= spread <= _HANDY_SPREAD[1] else float(f"{spread:.2g}")


@dataclass(frozen=True)
class Units:
    """A column is read as `(x - centre) * factor`, and the output is `offset + spread * tree`."""

    centres: list[float]
    factors: list[float]
    offset: float = 0
    spread: float = 1

    @classmethod
    def as_given(cls, rows: Dataset) -> "Units":
        return cls([0] * rows.X.shape[1], [1] * rows.X.shape[1])

    @classmethod
    def standard(cls, rows: Dataset, node_limit: int) -> "Units":
        if node_limit <= _MOST_ADDED:
            return cls.as_given(rows)
        centres, spreads = zip(*map(_centre_and_spread, rows.X.T), strict=True)
        factors = [float(f"{1 / spread:.2g}") for spread in spreads]
        return cls(list(centres), factors, *_centre_and_spread(rows.y))

    def applied(self, rows: Dataset) -> Dataset:
        X, y = (rows.X - self.centres) * self.factors, (rows.y - self.offset) / self.spread
        return Dataset(X, y, rows.columns)

    def restored(self, tree: Expression) -> Expression:
        whole, constants = Expression([], []), iter(tree.constants)
        for operator, value, neutral in ((_ADD, self.offset, 0), (_MULTIPLY, self.spread, 1)):
            if value != neutral:
                whole.codes.extend((operator, NEXT_CONSTANT))
                whole.constants.append(value)
        for code in tree.codes:
            part = Expression([code], [next(constants)] if code == NEXT_CONSTANT else [])
            if code >= FIRST_COLUMN:
                part = self._variable(code - FIRST_COLUMN)
            whole.codes.extend(part.codes)
            whole.constants.extend(part.constants)
        return whole

    def sizer(self) -> Callable[[Expression], int]:
        """Counts a tree's nodes as they will be written, so that the node limit holds there."""
        around = 2 * (self.offset != 0) + 2 * (self.spread != 1)
        variables = [len(self._variable(column).codes) for column in range(len(self.centres))]
        if max(variables) == 1:
            return lambda tree: around + len(tree.codes)
        sizes = [*[1] * FIRST_COLUMN, *variables, 1]  # the last is NEXT_CONSTANT's
        return lambda tree: around + sum(map(sizes.__getitem__, tree.codes))

    def _variable(self, column: int) -> Expression:
        term = Expression([FIRST_COLUMN + column], [])
        steps = ((_SUBTRACT, self.centres[column], 0), (_MULTIPLY, self.factors[column], 1))
        for operator, value, neutral in steps:
            if value != neutral:
                term = Expression([operator, *term.codes, NEXT_CONSTANT], [*term.constants, value])
        return term

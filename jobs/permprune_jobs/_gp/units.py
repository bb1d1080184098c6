"""Evolving in standard units, as small constants suit no others, and writing the user's."""

import math
from dataclasses import dataclass, replace

import numpy as np

from permprune_core.text.dialects.packed_codes import NEXT_CONSTANT
from permprune_core.trees.arrays import Floats
from permprune_jobs._gp.breeding import SizeOf
from permprune_jobs._gp.settings import GPSettings
from permprune_jobs._gp.trees import Alphabet, Expression, constant
from permprune_jobs._rows import Dataset

_HANDY_SPREAD = (0.25, 4)
_MOST_ADDED = 8  # nodes: around one variable, and around the whole
# In spreads. A law is about a quantity and not its distance from the mean, so where constants are
# fitted, only a column that is very far from zero is centred.
_FAR_FROM_ZERO, _FAR_IF_FITTED = 1, 20


def _centre_and_spread(values: Floats, far: float) -> tuple[float, float]:
    """Short numbers, and 0 or 1 where the values are handy as they are."""
    with np.errstate(all="ignore"):
        mean, spread = float(values.mean()), float(values.std())
    if not 0 < spread < math.inf:
        return 0, 1
    centre = round(mean, 1 - math.floor(math.log10(spread))) if abs(mean) > far * spread else 0
    return centre, 1 if _HANDY_SPREAD[0] <= spread <= _HANDY_SPREAD[1] else float(f"{spread:.2g}")


@dataclass(frozen=True)
class Units:
    """A column is read as `(x - centre) * factor`, and the output is `offset + spread * tree`."""

    alphabet: Alphabet
    centres: list[float]
    factors: list[float]
    offset: float = 0
    spread: float = 1
    is_scaled: bool = False  # whether each tree has an offset and a factor of its own
    sign: int = 0  # under the relative loss, the targets'; a tree then gives their logarithm

    @classmethod
    def of(cls, rows: Dataset, alphabet: Alphabet, settings: GPSettings) -> "Units":
        units = cls(alphabet, [0] * alphabet.width, [1] * alphabet.width)
        sign = int(np.sign(rows.y[0])) if settings.loss == "relative" else 0
        y = np.log(sign * rows.y) if sign else rows.y
        if settings.standardise and settings.node_limit > _MOST_ADDED:
            far = _FAR_IF_FITTED if settings.fit_steps else _FAR_FROM_ZERO
            centres, spreads = zip(*(_centre_and_spread(x, far) for x in rows.X.T), strict=True)
            factors = [float(f"{1 / spread:.2g}") for spread in spreads]
            units = cls(alphabet, list(centres), factors, *_centre_and_spread(y, far))
        return replace(units, is_scaled=settings.linear_scaling, sign=sign)

    def applied(self, rows: Dataset) -> Dataset:
        """Their squared loss is then the one that was asked for."""
        y = np.log(self.sign * rows.y) if self.sign else rows.y
        X, y = (rows.X - self.centres) * self.factors, (y - self.offset) / self.spread
        return Dataset(X, y, rows.columns, rows.table("relative" if self.sign else None).weight)

    def restored(self, tree: Expression, scaling: tuple[float, float] = (0, 1)) -> Expression:
        whole, constants = Expression([], []), iter(tree.constants)
        for code in tree.codes:
            part = Expression([code], [next(constants)] if code == NEXT_CONSTANT else [])
            if code >= self.alphabet.first_column:
                part = self._variable(code - self.alphabet.first_column)
            whole.codes.extend(part.codes)
            whole.constants.extend(part.constants)
        offset, factor = self.offset + self.spread * scaling[0], self.spread * scaling[1]
        for name, value, neutral in (("mul", factor, 1), ("add", offset, 0)):
            if value != neutral:
                whole = self.alphabet.call(name, constant(value), whole)
        if self.sign:
            whole = self.alphabet.call("exp", whole)
        return self.alphabet.call("mul", constant(-1), whole) if self.sign < 0 else whole

    def sizer(self) -> SizeOf:
        """Counts a tree's nodes as they will be written, so that the node limit holds there."""
        around = 4 if self.is_scaled else 2 * (self.offset != 0) + 2 * (self.spread != 1)
        around += {0: 0, 1: 1, -1: 3}[self.sign]
        variables = [len(self._variable(column).codes) for column in range(len(self.centres))]
        if max(variables) == 1:
            return lambda tree: around + len(tree.codes)
        sizes = [*[1] * self.alphabet.first_column, *variables, 1]  # the last is NEXT_CONSTANT's
        return lambda tree: around + sum(map(sizes.__getitem__, tree.codes))

    def _variable(self, column: int) -> Expression:
        term = self.alphabet.variable(column)
        steps = (("sub", self.centres[column], 0), ("mul", self.factors[column], 1))
        for name, value, neutral in steps:
            if value != neutral:
                term = self.alphabet.call(name, term, constant(value))
        return term

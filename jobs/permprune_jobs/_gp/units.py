"""The standard units in which formulas evolve, as their small constants suit no others."""

import math
from dataclasses import replace

import numpy as np

from permprune_core.text.dialects.packed import NEXT_CONSTANT
from permprune_core.trees.arrays import Floats
from permprune_core.trees.table import Table
from permprune_jobs._gp.settings import GPSettings
from permprune_jobs._gp.trees import Alphabet, PackedTree, constant

_HANDY_SPREAD = (0.25, 4)
_MOST_ADDED = 8  # nodes: around one variable, and around the whole
# In spreads. A law is about a quantity and not its distance from the mean, so where constants are
# fitted, only a column that is very far from zero is centred.
_FAR_FROM_ZERO, _FAR_IF_FITTED = 1, 20


def _centre_and_spread(values: Floats, far: float) -> tuple[float, float]:
    """Returns short numbers, or 0 and 1 where the values are handy as they are."""
    with np.errstate(all="ignore"):
        mean, spread = float(values.mean()), float(values.std())
    if not 0 < spread < math.inf:
        return 0, 1
    centre = round(mean, 1 - math.floor(math.log10(spread))) if abs(mean) > far * spread else 0
    return centre, 1 if _HANDY_SPREAD[0] <= spread <= _HANDY_SPREAD[1] else float(f"{spread:.2g}")


class Units:
    """A column is read as `(x - centre) * factor`, and the output is `offset + spread * tree`.

    Under the relative loss, that is the target's logarithm, and `sign` is the target's and not 0.
    """

    def __init__(self, rows: Table, settings: GPSettings) -> None:
        self.alphabet = Alphabet(settings.operators, rows.X.shape[1])
        self.sign = int(np.sign(np.asarray(rows.y)[0])) if settings.loss == "relative" else 0
        far = _FAR_IF_FITTED if settings.fit_steps else _FAR_FROM_ZERO
        rescales = settings.standardise and settings.node_limit > _MOST_ADDED
        scales: list[tuple[float, float]] = [
            _centre_and_spread(values, far) if rescales else (0, 1)
            for values in (*rows.X.T, self._output(rows))
        ]
        self.offset, self.spread = scales.pop()
        self.centres = [centre for centre, _ in scales]
        self.factors = [float(f"{1 / spread:.2g}") for _, spread in scales]
        variables = [len(self._variable(column).codes) for column in range(len(scales))]
        self._sizes = [*[1] * self.alphabet.first_column, *variables, 1]  # by code
        self._is_plain = max(variables) == 1
        scaling = 4 if settings.linear_scaling else 2 * (self.offset != 0) + 2 * (self.spread != 1)
        self._nodes_around = scaling + {0: 0, 1: 1, -1: 3}[self.sign]

    def applied(self, rows: Table) -> Table:
        """Returns the rows in these units, where the squared loss is the one that was asked for."""
        X = (rows.X - self.centres) * self.factors
        y = (self._output(rows) - self.offset) / self.spread
        weighted = rows.weighted_by_sigma("relative" if self.sign else "squared")
        return replace(weighted, X=X, y=y, numerals={}, sigma=None, groups=None)

    def restored(self, tree: PackedTree, scaling: tuple[float, float] = (0, 1)) -> PackedTree:
        """Returns a tree and its scaling as one formula in the rows' own units."""
        whole, constants = PackedTree([], []), iter(tree.constants)
        for code in tree.codes:
            part = PackedTree([code], [next(constants)] if code == NEXT_CONSTANT else [])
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

    def written_size(self, tree: PackedTree) -> int:
        """Counts a tree's nodes as they will be written, so that the node limit holds there."""
        if self._is_plain:
            return self._nodes_around + len(tree.codes)
        return self._nodes_around + sum(map(self._sizes.__getitem__, tree.codes))

    def _output(self, rows: Table) -> Floats:
        return np.log(self.sign * np.asarray(rows.y)) if self.sign else np.asarray(rows.y)

    def _variable(self, column: int) -> PackedTree:
        term = self.alphabet.variable(column)
        steps = (("sub", self.centres[column], 0), ("mul", self.factors[column], 1))
        for name, value, neutral in steps:
            if value != neutral:
                term = self.alphabet.call(name, term, constant(value))
        return term

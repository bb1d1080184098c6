"""Rounds a formula's constants for a reader, as far as its outputs stay the same."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from permprune._backends import host_backend
from permprune._errors import PermpruneError
from permprune._model import Model
from permprune_core.text.forms import Printing
from permprune_core.text.literals import literals_of
from permprune_core.trees.arrays import Floats
from permprune_core.trees.tree import Batch, Tree

LARGEST_TYPESET, TYPESET_DIGITS = 80, 6  # the first is in nodes
_ALL_DIGITS, _ROWS = 17, 2048


def shortened(tree: Tree, model: Model, digits: int, keeps_fractions: bool = False) -> Tree:
    """Rounds a formula in its user's units, with more digits wherever its outputs would change."""
    plainest = Printing(digits).rounded(tree, keeps_fractions)
    if np.array_equal(plainest.nodes["value"], tree.nodes["value"], equal_nan=True):
        return tree
    with suppress(PermpruneError):  # a function of the user's did not survive pickling
        is_alike = _likeness_to(tree, model, 10.0 ** (2 - digits))
        longer = (Printing(n).rounded(tree, keeps_fractions) for n in range(digits, _ALL_DIGITS))
        tree = next(filter(is_alike, longer), tree)
        differs = tree.nodes["value"] != plainest.nodes["value"]
        for at in np.flatnonzero(differs & (len(tree) <= LARGEST_TYPESET)):
            nodes = tree.nodes.copy()
            nodes[at] = plainest.nodes[at]
            tree = shorter if is_alike(shorter := replace(tree, nodes=nodes)) else tree
    return tree


def _likeness_to(exact: Tree, model: Model, share: float) -> Callable[[Tree], bool]:
    """Returns a test that no output moves by that share of their range, nor most of their size."""
    backend, functions = host_backend(model.scope), model.scope.own_functions
    rows = backend.load_points(_points(exact, model))
    [outputs] = backend.predict(rows, Batch.of_one(exact, functions))
    is_known = np.isfinite(outputs)
    sizes = np.abs(known := outputs[is_known])

    @np.errstate(all="ignore")
    def is_alike(tree: Tree) -> bool:
        gaps = np.abs(backend.predict(rows, Batch.of_one(tree, functions))[0][is_known] - known)
        is_near = gaps.max() <= share * (np.ptp(known) or sizes.max())
        return bool(is_near and np.mean(gaps <= share * sizes) >= 0.5)

    return is_alike if len(known) else lambda tree: True


def _points(tree: Tree, model: Model) -> Floats:
    """Returns some of the rows in their user's units, or for a pickle made-up ones like them."""
    if table := model.tables.get("validation"):
        X = table.X[:: math.ceil(len(table) / _ROWS)].copy()
    else:
        X, rng = np.full((_ROWS, model.scope.width), np.nan), np.random.default_rng(0)
        for each in (each for each in literals_of(tree) if not each.is_time):
            is_taken = np.isnan(X[:, each.column]) | (rng.random(_ROWS) < 0.2)
            X[is_taken, each.column] = tree.nodes["value"][each.node]
        for column, (low, high) in model.ranges.items():
            is_free = np.isnan(X[:, column])
            X[is_free, column] = low + (high - low) * rng.random(is_free.sum())
    for column, unit in enumerate(model.scope.units):
        X[:, column] = X[:, column] * unit.scale + unit.offset
    return X

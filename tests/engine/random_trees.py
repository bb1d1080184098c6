"""Seeded bloated trees, built from operators that round alike everywhere."""

from itertools import chain, pairwise

import numpy as np

from permprune_core.trees.table import Table
from tests.engine.naive import Node, numbered, output

_ARITIES = {"add": 2, "sub": 2, "mul": 2, "div": 2, "aq": 2, "neg": 1, "sqrt": 1, "max": 3}
_SHARES = np.array([6, 4, 6, 1, 3, 3, 0.3, 1]) / 24.3
_LEAVES = ["x0", "x0", "x1", "x2", 0.0, 1.0, 1.0, 0.01, 0.05, -0.5, 2.0]


def _condition(rng, depth):
    if depth > 1 and rng.random() < 0.3:
        return Node("and", (_condition(rng, depth - 1), _condition(rng, depth - 1)), True)
    return Node("lt", (_number(rng, depth - 1), _number(rng, depth - 1)), True)


def _number(rng, depth):
    if depth <= 0 or (depth < 4 and rng.random() < 0.25):
        return Node(_LEAVES[rng.integers(len(_LEAVES))])
    if rng.random() < 0.07:
        branches = (_number(rng, depth - 1), _number(rng, depth - 1))
        return Node("if_then_else", (_condition(rng, depth - 1), *branches))
    name = str(rng.choice(list(_ARITIES), p=_SHARES))
    return Node(name, tuple(_number(rng, depth - 1) for _ in range(_ARITIES[name])))


def random_tree(rng, depth=5):
    return numbered(_number(rng, depth))


def noisy_rows(rng, tree, rows):
    X = rng.uniform(-1, 2, (rows, 3))
    with np.errstate(all="ignore"):
        y = np.nan_to_num(output(tree, X), posinf=0, neginf=0)
    return Table(X, y + rng.normal(0, 0.3 * y.std() + 0.01, rows))


def staircase(rng, low=0.0, high=1.0, depth=5):
    """The nodes of a decision tree whose small steps in x are true, but hardly matter."""
    middle = {"value": round((low + high) / 2, 2), "count": 2**depth * int(rng.integers(1, 40))}
    if not depth or rng.random() < 0.05:
        return [middle]
    cuts = np.sort(rng.uniform(low, high, rng.choice([1, 1, 2]))).tolist()
    ends = [low, *cuts, high]
    parts = [staircase(rng, a, b, depth - 1) for a, b in pairwise(ends)]
    middle["count"] = sum(part[0]["count"] for part in parts)
    return [middle | {"split": "x", "cuts": cuts}, *chain.from_iterable(parts)]


def staircases(count, rows, depth=5, seed=0):
    """So many decision trees in dialect json, and noisy rows of the line that they follow."""
    rng = np.random.default_rng(seed)
    trees = [{"version": 1, "nodes": staircase(rng, depth=depth)} for _ in range(count)]
    x = rng.uniform(0, 1, rows)
    return trees, Table(x[:, None], x + rng.normal(0, 0.1, rows), None, ("x",))

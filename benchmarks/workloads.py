"""Large jobs made from the Rockett-style trees. Needs only NumPy."""

import re

import numpy as np

from benchmarks.corpus import function_table, rockett_models
from permprune_core.trees.table import Table


def different_trees(count: int) -> list[str]:
    """Returns the corpus's 150 trees, then copies with moved constants, so that none repeats."""
    trees = [model.tree for model in rockett_models()]
    order = np.random.default_rng(0).permutation(len(trees))
    return [
        re.sub(r"\d\.\d", rf"\g<0>000{copy}1", trees[order[at]]) if copy else trees[order[at]]
        for copy, at in (divmod(number, len(trees)) for number in range(count))
    ]


def summed(trees: list[str]) -> str:
    """Returns one balanced sum of the trees."""
    if len(trees) == 1:
        return trees[0]
    return f"({summed(trees[: len(trees) // 2])} + {summed(trees[len(trees) // 2 :])})"


def cubic_rows(count: int) -> Table:
    return function_table("cubic", np.random.default_rng(0).uniform(-1, 1, count))


def sum_of_sines(nodes: int, rows: int = 100) -> tuple[str, Table]:
    """Returns a sum and its rows. Each term is so small that its removal needs a test."""
    rng, terms = np.random.default_rng(0), nodes // 7
    x, sizes = rng.uniform(-1, 1, rows), rng.uniform(0.005, 0.015, terms).round(5)
    rates = rng.uniform(1, 50, terms).round(4)
    y = np.sin(np.outer(x, rates)) @ sizes + rng.normal(0, 0.1, rows)
    text = " + ".join(f"{size} * sin({rate} * x0)" for size, rate in zip(sizes, rates, strict=True))
    return text, Table(x[:, None], y)


def chain_of_terms(nodes: int, rows: int = 100) -> tuple[str, Table]:
    """Returns `x0 + x1 + ...`, and rows that need every term."""
    rng = np.random.default_rng(0)
    X, columns = rng.normal(size=(rows, 50)), np.arange((nodes + 1) // 2) % 50
    y = X[:, columns].sum(axis=1) + rng.normal(0, 0.01, rows)
    return " + ".join(f"x{column}" for column in columns), Table(X, y)

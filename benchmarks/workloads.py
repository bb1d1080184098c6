"""Large jobs made from the Rockett-style trees. Needs only NumPy."""

import re

import numpy as np

from benchmarks.corpus import function_table, rockett_models
from permprune_core.table import Table


def different_trees(count: int) -> list[str]:
    """Past the corpus's 150, copies with slightly moved constants, so that none is a repeat."""
    trees = [model.tree for model in rockett_models()]
    order = np.random.default_rng(0).permutation(len(trees))
    return [
        re.sub(r"\d\.\d", rf"\g<0>000{copy}1", trees[order[at]]) if copy else trees[order[at]]
        for copy, at in (divmod(number, len(trees)) for number in range(count))
    ]


def summed(trees: list[str]) -> str:
    """One balanced sum, which has all their nodes at a like depth."""
    if len(trees) == 1:
        return trees[0]
    return f"({summed(trees[: len(trees) // 2])} + {summed(trees[len(trees) // 2 :])})"


def cubic_rows(count: int) -> Table:
    return function_table("cubic", np.random.default_rng(0).uniform(-1, 1, count))

"""Packed trees' codes, checked and put in postfix order in bulk."""

from array import array
from typing import Any

import numpy as np

from permprune_core.trees.arrays import Bools, Floats, Ints, Records, offsets_of, stable_order
from permprune_core.trees.errors import TreeError
from permprune_core.trees.tree import depths

NEXT_CONSTANT = -1

Packed = tuple[Ints, Floats]  # a tree's codes and constants


def problems_of(trees: list[Packed], arities: Ints) -> list[str]:
    """`arities` has one for each symbol, and then a 0 for NEXT_CONSTANT."""
    codes, offsets = joined(trees)
    firsts, unknown = offsets[:-1], (codes < NEXT_CONSTANT) | (codes >= len(arities) - 1)
    incomplete = malformed(arities[np.where(unknown, NEXT_CONSTANT, codes)], offsets)
    miscounted = np.add.reduceat(codes == NEXT_CONSTANT, firsts) != [len(c) for _, c in trees]
    problems = {
        "A code is neither -1 nor the index of a symbol.": np.add.reduceat(unknown, firsts) > 0,
        "The codes do not make exactly one tree in prefix order.": incomplete,
        "`constants` must have one number for each code of -1.": miscounted,
    }
    return np.select(list(problems.values()), list(problems), "").tolist()


def malformed(arities: Ints, offsets: Ints) -> Bools:
    """The operands still to come must reach 0 at a tree's last node, and only there."""
    firsts, totals = offsets[:-1], offsets_of(arities - 1)
    complete = 1 + totals[1:] - np.repeat(totals[firsts], np.diff(offsets)) == 0
    return (np.add.reduceat(complete, firsts) != 1) | ~complete[offsets[1:] - 1]


def in_postfix_order(prefix: Records, offsets: Ints) -> Records:
    """Also fills in each node's size and origin."""
    mirrored = _postfix_sizes(prefix["arity"][::-1], offsets[-1] - offsets[::-1])
    sizes, position = mirrored[::-1], np.arange(len(prefix))
    prefix["size"] = sizes
    prefix["origin"] = position - np.repeat(offsets[:-1], np.diff(offsets))
    postfix = np.empty_like(position)
    postfix[position + sizes - 1 - depths(mirrored)[::-1]] = position
    return prefix.take(postfix)


def arrays_of(source: dict[str, Any]) -> Packed:
    constants = source.get("constants", [])
    try:
        if source.keys() <= {"codes", "constants"} and None not in constants:
            codes = np.frombuffer(array("q", source["codes"]), dtype=np.int64)
            values = np.array(constants, dtype=np.float64)
            if len(codes) and values.ndim == 1:
                return codes, values
    except (TypeError, ValueError, OverflowError):
        pass
    raise TreeError("syntax", "A packed tree has whole-number `codes`, and a list of `constants`.")


def joined(trees: list[Packed]) -> tuple[Ints, Ints]:
    lengths = np.array([len(codes) for codes, _ in trees])
    return np.concatenate([codes for codes, _ in trees]), offsets_of(lengths)


def _postfix_sizes(arities: Ints, offsets: Ints) -> Ints:
    """On a stack, a subtree ends at the height at which its first leaf was pushed."""
    trees_before = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    order = stable_order(np.cumsum(1 - arities) - trees_before)
    latest_leaf = np.maximum.accumulate(np.where(arities[order] == 0, np.arange(len(order)), 0))
    sizes = np.empty_like(order)
    sizes[order] = order - order[latest_leaf] + 1
    return sizes

"""Description lengths, in bits. Less is fitter."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from permprune_core.trees.arrays import Floats, Ints
from permprune_jobs._gpdt.trees import LEAF, Genes, branch_count

FitnessName = Literal["entropy", "leafwise", "quinlan", "product"]
STUDIED_FITNESSES: tuple[FitnessName, ...] = ("quinlan", "product", "leafwise")


def bits(counts: Floats) -> Floats:
    """Returns the number of rows times the entropy of their classes, along the last axis."""
    totals = counts.sum(axis=-1)
    own = (counts * np.log2(np.where(counts > 0, counts, 1))).sum(axis=-1)
    return totals * np.log2(np.where(totals > 0, totals, 1)) - own


def _data_bits(name: FitnessName, counts: Floats, tree: Ints) -> Floats:
    """Returns each tree's cost of the data. `tree` says whose each leaf is."""
    if name in ("quinlan", "product"):
        return _by_predicted_class(counts, tree, name == "product")
    if name == "leafwise":
        correct = counts.max(axis=1)
        counts = np.column_stack([correct, counts.sum(axis=1) - correct])
    return np.asarray(np.bincount(tree, bits(counts)), dtype=np.float64)


def _by_predicted_class(counts: Floats, tree: Ints, product: bool) -> Floats:
    trees, classes = int(tree[-1]) + 1, counts.shape[1]
    reached = counts.any(axis=1)  # an empty leaf would make the product 0
    counts, group = counts[reached], (tree * classes + counts.argmax(axis=1))[reached]
    rows, correct = counts.sum(axis=1), counts.max(axis=1)
    all_rows, all_correct = (np.bincount(group, each, trees * classes) for each in (rows, correct))
    if product:
        factors = rows / all_rows[group] * (correct + 1) / (rows + 2)
        log_p = np.bincount(group, np.log2(factors), trees * classes)
    else:
        log_p = np.log2((all_correct + 1) / (all_rows + 2))
    log_rest = np.log2(np.where(all_rows > 0, 1 - np.exp2(log_p), 1))
    cost = -all_correct * log_p - (all_rows - all_correct) * log_rest
    return cost.reshape(trees, classes).sum(axis=1)


def structure_bits(splits: Ints | int, leaves: Ints | int, attributes: int, classes: int) -> Floats:
    """Returns the cost of the tree itself, which the paper calls I(DT)."""
    return splits * (1 + np.log2(max(attributes, 1))) + leaves * (1 + np.log2(classes))


def data_bits(name: FitnessName, counts: Floats) -> float:
    """Returns the cost of the data for one tree."""
    return float(_data_bits(name, counts, np.zeros(len(counts), dtype=np.int64))[0])


def fitnesses(
    name: FitnessName, weight: float, attributes: int, trees: Sequence[Genes], counts: Floats
) -> Floats:
    """Returns each tree's fitness, from the class counts of each leaf of each tree in turn."""
    leaves = np.array([tree.count(LEAF) for tree in trees])
    splits = np.array([len(tree) for tree in trees]) - leaves
    structure = structure_bits(splits, leaves, attributes, counts.shape[1])
    return structure + weight * _data_bits(name, counts, np.repeat(np.arange(len(trees)), leaves))


def bits_saved(tree: dict[str, Any]) -> defaultdict[str | int, float]:
    """Returns by column how far its splits lower the entropy of the training rows' classes."""
    saved = defaultdict[str | int, float](float)
    below: list[float] = []  # the bits at the root of each subtree that has no parent yet
    for node in reversed(tree["nodes"]):
        own = float(bits(node["count"] * np.array(node["shares"])))
        if "split" in node:
            branches = branch_count(node)
            column = node["split"].strip() if isinstance(node["split"], str) else node["split"]
            saved[column] += max(own - sum(below[-branches:]), 0)
            del below[-branches:]
        below.append(own)
    return saved

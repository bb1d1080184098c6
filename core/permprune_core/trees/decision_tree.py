"""A decision tree as its dialect describes it."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from permprune_core.trees.arrays import Floats
from permprune_core.trees.labels import Label
from permprune_core.trees.tree import Tree


@dataclass(frozen=True)
class Split:
    """Branch `k` is for `categories[k]`, or else for values up to `cuts[k]` and the last beyond."""

    variable: str | int
    children: Sequence[int]
    missing: int  # the branch for a missing value or an unknown category
    cuts: Sequence[float] = ()
    categories: Sequence[Label] = ()
    float32: bool = False


@dataclass(frozen=True)
class DecisionModel:
    """Everything is indexed by the dialect's own node numbers."""

    splits: Sequence[Split | None]
    values: Floats  # a number, or an index into `classes`
    classes: Sequence[Label] | None
    shares: Floats | None  # of each class among the node's training rows
    counts: Floats | None  # of training rows
    source: Mapping[str, Any]

    def prediction(self, node: int) -> Label:
        value = float(self.values[node])
        return value if self.classes is None else self.classes[int(value)]


@dataclass(frozen=True, eq=False)
class DecisionTree(Tree):
    """A node's `origin` is its number in the model."""

    model: DecisionModel = field(kw_only=True)


def classes_of(tree: Tree) -> Sequence[Label] | None:
    return tree.model.classes if isinstance(tree, DecisionTree) else None


def with_intervals_merged(tree: DecisionTree) -> DecisionModel:
    """Joins the neighbouring intervals of a split whose leaves predict the same.

    A joined leaf keeps the first one's number, and pools their rows.
    """
    model, inner = tree.model, set(tree.nodes["origin"][tree.nodes["arity"] > 0].tolist())
    splits = [split if node in inner else None for node, split in enumerate(model.splits)]
    merged = replace(model, splits=splits, shares=copy(model.shares), counts=copy(model.counts))
    for node in tree.nodes["origin"].tolist():  # children first
        if (split := splits[node]) and split.cuts:
            splits[node] = _merged(split, merged)
    return merged


def _merged(split: Split, model: DecisionModel) -> Split:
    def outcome(branch: int) -> tuple[int | None, float]:
        child = split.children[branch]
        return (child if model.splits[child] else None), model.values[child]

    runs = [list(run) for _, run in groupby(range(len(split.children)), outcome)]
    if len(runs) == 1:  # whether a whole split goes is for the pruning to say
        return split
    for run in runs:
        _pool([split.children[branch] for branch in run], model)
    return replace(
        split,
        children=[split.children[run[0]] for run in runs],
        cuts=[split.cuts[run[-1]] for run in runs[:-1]],
        missing=next(number for number, run in enumerate(runs) if split.missing in run),
    )


def _pool(leaves: list[int], model: DecisionModel) -> None:
    if len(leaves) == 1 or model.counts is None or not (total := model.counts[leaves].sum()):
        return
    if model.shares is not None:
        by_class = (model.counts[leaves, None] * model.shares[leaves]).sum(axis=0)
        model.shares[leaves[0]] = by_class / total
    model.counts[leaves[0]] = total

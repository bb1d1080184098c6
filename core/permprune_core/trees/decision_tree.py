"""A decision tree as its dialect describes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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

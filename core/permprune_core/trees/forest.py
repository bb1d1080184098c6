"""A request's trees once they are read, by their numbers in the request."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.errors import Notice, TreeError
from permprune_core.trees.tree import Batch, Labels, Tree


@dataclass(frozen=True)
class Forest:
    """Every tree is in one of the first three."""

    formulas: Batch  # whose ids are the numbers
    decision_trees: Mapping[int, DecisionTree]
    errors: Mapping[int, TreeError]
    notices: Mapping[int, Sequence[Notice]]

    @classmethod
    def of(cls, outcomes: Mapping[int, Tree | TreeError], labels: Labels) -> Self:
        trees = {number: each for number, each in outcomes.items() if isinstance(each, Tree)}
        decisions = {n: tree for n, tree in trees.items() if isinstance(tree, DecisionTree)}
        formulas = {n: tree.nodes for n, tree in trees.items() if n not in decisions}
        ids = np.array(list(formulas), dtype=np.int64)
        return cls(
            replace(Batch.pack(list(formulas.values()), labels), ids=ids),
            decisions,
            {number: each for number, each in outcomes.items() if isinstance(each, TreeError)},
            {number: tree.notices for number, tree in trees.items() if tree.notices},
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            Batch.joined([part.formulas for part in parts]),
            {number: tree for part in parts for number, tree in part.decision_trees.items()},
            {number: error for part in parts for number, error in part.errors.items()},
            {number: notices for part in parts for number, notices in part.notices.items()},
        )

    def trees(self) -> Iterator[tuple[int, Tree]]:
        for position, number in enumerate(self.formulas.ids.tolist()):
            yield number, self.formulas.tree_at(position)
        yield from self.decision_trees.items()

    def without(self, numbers: Sequence[int]) -> Self:
        dropped = set(numbers)
        return replace(
            self,
            formulas=self.formulas.select(~np.isin(self.formulas.ids, numbers)),
            decision_trees={n: tree for n, tree in self.decision_trees.items() if n not in dropped},
        )

    def failing(self, errors: Mapping[int, TreeError]) -> Self:
        if not errors:
            return self
        return replace(self.without(list(errors)), errors={**self.errors, **errors})

"""Genes as trees of dialect `json`, and their leaves' class counts from the service."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from permprune_core.text.dialects.json import VERSION
from permprune_core.trees.arrays import Floats
from permprune_core.trees.labels import Label
from permprune_core.trees.table import Table
from permprune_jobs._gpdt.attributes import Attributes
from permprune_jobs._gpdt.trees import LEAF, Genes, Space
from permprune_jobs._service import Service, without_errors


class Documents:
    def __init__(
        self, service: Service, rows: Table, attributes: Attributes, classes: list[Label]
    ) -> None:
        self._service, self._classes = service, classes
        self._rows = replace(rows, groups=None)  # each call would check them, to no end
        self._splits = [*attributes.splits, {}]  # so that LEAF can index it
        self._space = Space(attributes.branches)
        # Counting needs no predictions, so any class will do.
        self._symbols = [split | {"value": classes[0]} for split in self._splits]

    def count_leaves(self, trees: Sequence[Genes]) -> Floats:
        leaf = len(self._symbols) - 1
        results = self._service.evaluate(
            [{"codes": [leaf if gene == LEAF else gene for gene in tree]} for tree in trees],
            self._rows,
            dialect="json",
            symbols=self._symbols,
            classes=self._classes,
            leaf_counts=True,
        )
        counts = [leaf for result in without_errors(results) for leaf in result.leaf_counts or ()]
        return np.array(counts, dtype=np.float64)

    def labelled(self, tree: Genes) -> dict[str, Any]:
        """Each node predicts its majority class or, if no row reaches it, its parent's."""
        counts = np.zeros((len(tree), len(self._classes)))
        counts[np.array(tree) == LEAF] = self.count_leaves([tree])
        ends, nodes = self._space.shape(tree).ends, []
        inherited = [np.ones(len(self._classes))]
        for node, gene in enumerate(tree):
            own, parents = counts[node : ends[node]].sum(axis=0), inherited.pop()
            shares = own / own.sum() if own.any() else parents
            inherited += [shares] * self._space.arity[gene]
            prediction = {"value": self._classes[shares.argmax()], "shares": shares.tolist()}
            nodes.append(self._splits[gene] | prediction | {"count": float(own.sum())})
        return {"version": VERSION, "classes": self._classes, "nodes": nodes}

"""A request's decision trees, in cohorts that share a loss and the codes of their classes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from permprune_core.backend.ledger import Ledger
from permprune_core.backend.steps import Backend, Outputs, Rows, Ruling
from permprune_core.pruning.cohort import ROWS_FOR_TESTED_EDITS, Cohort
from permprune_core.pruning.decisions.reduced_error import (
    ROWS_PER_LEAF,
    leaf_counts,
    needs_training_counts,
    prune_by_tests,
    reduce_error,
    split_prices,
)
from permprune_core.text.dialect import Notation, Scope
from permprune_core.trees.arrays import Floats, finite_lists, offsets_of
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.errors import Notice, notice
from permprune_core.trees.labels import Label, canonical, codes_of
from permprune_core.trees.losses import Loss
from permprune_core.trees.options import ROCKETT_RULES, Options
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree

_NEEDS_COUNTS = (
    "Only identical edits were made. To prune on this few rows, send each node's training count: "
    "`weighted_n_node_samples` in dialect sklearn, or `count` (and `shares`, for classes) in "
    "dialect json."
)


@dataclass(frozen=True)
class DecisionCohort(Cohort):
    trees: Sequence[DecisionTree]
    classes: Mapping[str | float, int]  # the codes that its trees share; empty for regressors

    def coded(self, table: Table) -> Table:
        """Returns the table as numbers. A label that no tree knows gets the code after the last."""
        table = self.scope.with_category_codes(table)
        if self.classes and table.target is not None:
            y = codes_of(table.target, self.classes, len(self.classes))
            return replace(table, y=y, labels=None, numerals={})
        return table

    def outputs(self, backend: Backend, rows: Rows, batch: Batch) -> Outputs:
        return backend.decisions.route(rows, batch).outputs

    def prune(
        self, backend: Backend, rows: Rows, batch: Batch, options: Options, ledger: Ledger
    ) -> Batch:
        routed = backend.decisions.route(rows, batch)
        if options.rule in ROCKETT_RULES:
            ruling = Ruling.of(options, rows, np.ones(len(batch), dtype=np.bool_))
            return prune_by_tests(backend, routed, ruling, None, ledger)
        testable, prices = np.zeros(len(batch), dtype=np.bool_), None
        if options.rule == "noninferior":
            # An unpruned decision tree is overfitted, so matching it would be too low a bar.
            losses = backend.tests.mean_losses(rows, routed.outputs, options.loss)
            testable = np.isfinite(losses) & ~needs_training_counts(batch, rows.count)
            prices = split_prices(backend, routed, options)
            batch = reduce_error(backend, routed, testable, prices, options, ledger)
            routed = backend.decisions.route(rows, batch)
        testable &= rows.table.pieces_of_evidence >= ROWS_FOR_TESTED_EDITS
        return prune_by_tests(backend, routed, Ruling.of(options, rows, testable), prices, ledger)

    def notices(self, table: Table, options: Options) -> Iterator[tuple[int, Notice]]:
        rows = len(table)
        has_few_groups = table.group_count < min(rows, ROWS_FOR_TESTED_EDITS)
        lacks_counts = needs_training_counts(self.batch, rows).tolist()
        for position, leaves in enumerate(leaf_counts(self.batch).tolist()):
            if rows < ROWS_PER_LEAF * leaves and options.rule != "identical":
                message = (
                    f"The tree has {leaves} leaves, and there are only {rows} validation rows. "
                    f"That is under {ROWS_PER_LEAF} for each leaf on average, so pruning may harm "
                    "the tree on other inputs."
                )
                yield position, notice("few_rows", message)
            elif has_few_groups and options.rule == "noninferior":
                message = (
                    f"A test needs {ROWS_FOR_TESTED_EDITS} groups. With {table.group_count}, the "
                    "tree got reduced-error pruning alone."
                )
                yield position, notice("few_rows", message)
            if options.rule == "noninferior" and lacks_counts[position]:
                yield position, notice("needs_training_counts", _NEEDS_COUNTS)

    def tree(self, batch: Batch, position: int) -> Tree:
        return self._with_own_values(position, batch.tree_at(position))

    def written(
        self, backend: Backend, notation: Notation, pruned: Batch, sources: Sequence[object]
    ) -> list[Any]:
        documents = []
        for at, position in enumerate(pruned.ids.tolist()):
            tree = self._with_own_values(position, pruned.tree_at(at))
            documents.append(notation.write(tree))
            checkpoint()
        return documents

    def constant(self, position: int, node: int, value: float) -> Label:
        return self.trees[position].model.prediction(node)

    def predictions(self, position: int, outputs: Floats) -> list[Any]:
        """Returns the outputs as numbers, or as classes in this tree's own spelling."""
        if (classes := self.trees[position].model.classes) is None:
            return finite_lists(outputs)
        own = {self.classes[canonical(label)]: label for label in classes}
        return [own[code] for code in outputs.astype(int).tolist()]

    def predicting(self) -> "DecisionCohort":
        """Returns the same trees, with outputs that are predictions even under the log loss."""
        return self if self.batch.shares is None else _classifiers(self, log=False)

    def leaf_counts(self, backend: Backend, table: Table) -> list[list[Any]]:
        """Counts the rows of each class in each tree's leaves, at the weights that were given."""
        rows, classes, counts = backend.tests.load(table), len(self.classes), []
        weight = np.ones(len(table)) if table.weight is None else table.weight
        for tile in self.batch.tiles(backend.vectors_per_tile(len(table))):
            routed = backend.decisions.route(rows, tile)
            # One more class takes the labels that the trees do not know.
            by_node = backend.decisions.class_counts(routed, classes + 1, weight)
            leaves = np.flatnonzero(tile.nodes["arity"] == 0)
            # scikit-learn need not number its leaves from left to right.
            leaves = leaves[np.lexsort((tile.nodes["origin"][leaves], tile.tree[leaves]))]
            counts += finite_lists(by_node[leaves, :classes])
        ends = offsets_of(leaf_counts(self.batch)).tolist()
        return [counts[first:stop] for first, stop in pairwise(ends)]

    def _with_own_values(self, position: int, tree: Tree) -> DecisionTree:
        """Gives the nodes their model's values again, in place of the codes that trees share."""
        own, nodes = self.trees[position], tree.nodes.copy()
        nodes["value"] = own.model.values[nodes["origin"]]
        return replace(own, nodes=nodes)


def decision_cohorts(
    trees: Mapping[int, DecisionTree], scope: Scope, loss: Loss | None, by_classes: bool
) -> Iterator[DecisionCohort]:
    """Gathers trees that can share a batch. With `by_classes`, their classes must be the same."""
    kinds: dict[tuple[Label, ...] | None, list[int]] = {}
    for number, tree in trees.items():
        classes = tree.model.classes
        kind = None if classes is None else tuple(classes) if by_classes else ()
        kinds.setdefault(kind, []).append(number)
    for kind, numbers in kinds.items():
        members = [trees[number] for number in numbers]
        batch = Batch.pack([tree.nodes for tree in members])
        cohort = DecisionCohort(numbers, batch, loss or "squared", scope, members, {})
        yield cohort if kind is None else _classifiers(cohort, loss == "log")


def _classifiers(cohort: DecisionCohort, log: bool) -> DecisionCohort:
    codes: dict[str | float, int] = {}
    own_codes = [
        np.array([codes.setdefault(canonical(c), len(codes)) for c in tree.model.classes or ()])
        for tree in cohort.trees
    ]
    pairs, nodes = list(zip(cohort.trees, own_codes, strict=True)), cohort.batch.nodes.copy()
    nodes["value"] = np.concatenate([own[tree.nodes["value"].astype(int)] for tree, own in pairs])
    if not log:
        batch = replace(cohort.batch, nodes=nodes, shares=None)
        return replace(cohort, batch=batch, loss="mismatch", classes=codes)

    shares = np.zeros((len(nodes), len(codes) + 1))
    for (tree, own), first in zip(pairs, cohort.batch.offsets, strict=False):
        assert tree.model.shares is not None
        shares[first : first + len(tree), own] = tree.model.shares[tree.nodes["origin"]]
    # Nodes with equal shares get equal values, and so count as predicting the same.
    shares, places = np.unique(shares, axis=0, return_inverse=True)
    nodes["value"] = places.ravel()
    batch = replace(cohort.batch, nodes=nodes, shares=shares)
    return replace(cohort, batch=batch, loss="log-of-share", classes=codes)

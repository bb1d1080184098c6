"""Sorts a request's trees into batches of one kind, each with its loss and its form of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from permprune_core.arrays import Floats
from permprune_core.decisions.model import DecisionTree, classes_of
from permprune_core.errors import TreeError, quoted
from permprune_core.operators import CODES, VARIABLE
from permprune_core.options import CLASS_LOSSES, Loss, Metric
from permprune_core.table import Label, Table, canonical, codes_of
from permprune_core.text.dialect import Scope
from permprune_core.tree import Batch, Tree

_NUMERIC_READERS = (VARIABLE, CODES["split"], CODES["split_float32"])


@dataclass(frozen=True)
class Group:
    numbers: list[int]  # of its trees in the request
    batch: Batch
    loss: Metric
    scope: Scope
    classes: dict[str | float, int] = field(default_factory=dict)  # codes shared by its trees

    def rows(self, table: Table) -> Table:
        """The table as numbers alone. A label that no tree knows gets the code after the last."""
        table = self.scope.with_category_codes(table)
        if self.classes and table.target is not None:
            return replace(
                table, y=codes_of(table.target, self.classes, len(self.classes)), labels=None
            )
        return table

    def labels(self, tree: Tree, codes: Floats) -> list[Label]:
        """Predicted classes as this tree spells them."""
        assert isinstance(tree, DecisionTree) and tree.model.classes is not None
        own = {self.classes[canonical(label)]: label for label in tree.model.classes}
        return [own[code] for code in codes.astype(int).tolist()]


def numeric_columns(tree: Tree) -> set[int]:
    return set(tree.nodes["column"][np.isin(tree.nodes["op"], _NUMERIC_READERS)].tolist())


def make_groups(
    trees: dict[int, Tree], scope: Scope, loss: Loss | None, by_classes: bool = False
) -> list[Group]:
    """With `by_classes`, the codes of a group's classes are their positions in each tree."""
    kinds: dict[tuple[bool, bool, tuple[Label, ...]], list[int]] = {}
    for number, tree in trees.items():
        classes = classes_of(tree)
        kind = (
            not isinstance(tree, DecisionTree),
            classes is None,
            tuple(classes or ()) if by_classes else (),
        )
        kinds.setdefault(kind, []).append(number)
    groups = []
    for (_, without_classes, _), numbers in kinds.items():
        members = [trees[number] for number in numbers]
        if without_classes:
            batch = replace(
                Batch.pack([t.nodes for t in members]), own_functions=scope.own_functions
            )
            groups.append(Group(numbers, batch, loss or "squared", scope))
        else:
            groups.append(_classifiers(numbers, members, scope, loss == "log"))
    return groups


def _classifiers(numbers: list[int], trees: list[Tree], scope: Scope, log: bool) -> Group:
    codes: dict[str | float, int] = {}
    own_codes = [
        np.array(
            [codes.setdefault(canonical(label), len(codes)) for label in classes_of(tree) or ()]
        )
        for tree in trees
    ]
    batch = Batch.pack([tree.nodes for tree in trees])
    nodes = batch.nodes.copy()
    nodes["value"] = np.concatenate(
        [own[tree.nodes["value"].astype(int)] for tree, own in zip(trees, own_codes, strict=True)]
    )
    if not log:
        return Group(numbers, replace(batch, nodes=nodes), "mismatch", scope, codes)

    shares = np.zeros((len(nodes), len(codes) + 1))
    for tree, own, first in zip(trees, own_codes, batch.offsets, strict=False):
        assert isinstance(tree, DecisionTree) and tree.model.shares is not None
        shares[first : first + len(tree), own] = tree.model.shares[tree.nodes["origin"]]
    # Nodes with equal shares get equal values, and so count as predicting the same.
    shares, lines = np.unique(shares, axis=0, return_inverse=True)
    nodes["value"] = lines.ravel()
    return Group(numbers, replace(batch, nodes=nodes, shares=shares), "surprise", scope, codes)


class Fit:
    """Checks that a tree can be scored on some rows with a loss."""

    def __init__(self, table: Table, field: str, loss: Loss | None) -> None:
        self._table, self._field, self._loss = table, field, loss
        self._seen: set[str | float] | None = None
        self._binary = table.y is None or bool(np.isin(table.y, (0, 1)).all())

    def check(self, tree: Tree) -> None:
        if self._table.text:
            self._check_columns(tree)
        if self._table.target is None:
            return
        if (classes := classes_of(tree)) is not None:
            self._check_classifier(tree, classes)
        elif self._table.labels is not None:
            raise TreeError(
                "not_a_number", f"The tree predicts numbers, but {self._field}.y holds text."
            )
        elif self._loss in CLASS_LOSSES and not self._binary:
            message = f"For a tree without classes, the {self._loss} loss needs a y of 0 or 1."
            raise TreeError("wrong_loss", message)

    def _check_columns(self, tree: Tree) -> None:
        for column in sorted(numeric_columns(tree) & self._table.text.keys()):
            cells = self._table.text[column]
            row = next((row for row, cell in enumerate(cells) if isinstance(cell, str)), 0)
            name = quoted(self._table.names[column] if self._table.names else column)
            place = f"row {row} of {self._field}.X holds {quoted(cells[row])}"
            raise TreeError(
                "not_a_number", f"The tree reads column {name} as numbers, but {place}."
            )

    def _check_classifier(self, tree: Tree, classes: Sequence[Label]) -> None:
        assert isinstance(tree, DecisionTree) and self._table.target is not None
        if self._loss not in (None, *CLASS_LOSSES):
            raise TreeError("wrong_loss", f"A tree with classes has no {self._loss} loss.")
        if self._loss == "log" and tree.model.shares is None:
            raise TreeError("wrong_loss", "The log loss needs the `shares` of every node.")
        if self._seen is None:
            self._seen = set(map(canonical, set(self._table.target.tolist())))
        if self._seen.isdisjoint(map(canonical, classes)):
            found, known = (
                quoted(self._table.target[:1].tolist()[0]),
                ", ".join(map(quoted, classes[:8])),
            )
            message = (
                f"No label in {self._field}.y, such as {found}, is a class of the tree: {known}."
            )
            raise TreeError("unknown_labels", message)

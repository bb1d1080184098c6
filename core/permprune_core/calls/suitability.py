"""Checks that trees can be scored on some rows with a loss."""

from collections.abc import Sequence

import numpy as np

from permprune_core.trees.decision_tree import DecisionTree, classes_of
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.forest import Forest
from permprune_core.trees.labels import Label, by_value
from permprune_core.trees.losses import CLASS_LOSSES, LOSSES, Loss
from permprune_core.trees.operators import CODES, VARIABLE
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Tree

_NUMERIC_READERS = (VARIABLE, CODES["split"], CODES["split_float32"])


def numeric_columns(tree: Tree) -> set[int]:
    return set(tree.nodes["column"][np.isin(tree.nodes["op"], _NUMERIC_READERS)].tolist())


class Suitability:
    def __init__(self, table: Table, field: str, loss: Loss | None) -> None:
        self._table, self._field, self._loss = table, field, loss
        self._seen: set[str | float] | None = None
        self._binary = table.y is None or bool(((table.y == 0) | (table.y == 1)).all())

    def errors(self, forest: Forest) -> dict[int, TreeError]:
        table, errors = self._table, {}
        suits_numbers = table.labels is None and (self._binary or self._loss not in CLASS_LOSSES)
        suits_every_formula = suits_numbers and not table.text
        for number, tree in (
            forest.decision_trees.items() if suits_every_formula else forest.trees()
        ):
            try:
                self._check(tree)
            except TreeError as error:
                errors[number] = error
        return errors

    def _check(self, tree: Tree) -> None:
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
            row = next(
                (row for row, cell in enumerate(cells) if isinstance(by_value(cell or 0), str)), 0
            )
            name = quoted(self._table.names[column] if self._table.names else column)
            place = f"row {row} of {self._field}.X holds {quoted(cells[row])}"
            raise TreeError(
                "not_a_number", f"The tree reads column {name} as numbers, but {place}."
            )

    def _check_classifier(self, tree: Tree, classes: Sequence[Label]) -> None:
        assert isinstance(tree, DecisionTree) and self._table.target is not None
        if self._loss not in (None, *CLASS_LOSSES):
            raise TreeError("wrong_loss", f"A tree with classes has no {self._loss} loss.")
        if self._loss and LOSSES[self._loss].working and tree.model.shares is None:
            raise TreeError(
                "wrong_loss", f"The {self._loss} loss needs the `shares` of every node."
            )
        if self._seen is None:
            self._seen = set(map(by_value, set(self._table.target.tolist())))
        if self._seen.isdisjoint(map(by_value, classes)):
            found, known = (
                quoted(self._table.target[:1].tolist()[0]),
                ", ".join(map(quoted, classes[:8])),
            )
            message = (
                f"No label in {self._field}.y, such as {found}, is a class of the tree: {known}."
            )
            raise TreeError("unknown_labels", message)

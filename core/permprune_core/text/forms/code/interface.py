"""What a program takes and gives, whatever its language."""

from dataclasses import dataclass
from typing import Self

from permprune_core.text.dialect import Scope, Unit
from permprune_core.trees.decision_tree import DecisionTree, Split
from permprune_core.trees.labels import Key, Label, canonical
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.table import Ranges
from permprune_core.trees.tree import Tree, prefix_order


@dataclass(frozen=True)
class Input:
    place: int  # among the columns of the user's data
    unit: Unit
    range: tuple[float, float] | None  # on which a formula was checked, in the user's units


@dataclass(frozen=True)
class Branching:
    """A node of a decision tree. They are numbered from the root down."""

    prediction: Label
    split: Split | None = None
    column: int = 0
    children: tuple[int, ...] = ()


@dataclass(frozen=True)
class Interface:
    names: list[str]  # of all the data's columns
    are_named: bool  # if not, the names only number the columns
    inputs: dict[int, Input]  # by the column that the tree reads
    branchings: list[Branching]  # empty for a formula
    categories: dict[int, list[Label]]  # for each column that is split by them
    result: str  # in words

    @classmethod
    def of(cls, tree: Tree, scope: Scope, is_logit: bool, ranges: Ranges) -> Self | None:
        """None if the tree reads what is not a column of the user's, merely scaled."""
        branchings: list[Branching] = []
        categories: dict[int, list[Label]] = {}
        result = "the probability of the second class" if is_logit else "the formula's value"
        if isinstance(tree, DecisionTree):
            branchings, categories = _branchings(tree, scope), _categories(tree, scope)
            result = "the value" if tree.model.classes is None else "the class"
        if scope.target_is_transformed:
            result += ", as the model's target transformer sees it"

        inputs = {}
        for column in sorted(columns_read(tree, scope)):
            place = scope.places[column] if scope.places else column
            if place is None:
                return None
            unit, has_range = scope.unit(column), column in ranges and not branchings
            inputs[column] = Input(
                place, unit, unit.of_range(ranges[column]) if has_range else None
            )
        names = list(scope.given_names or map(scope.shown_name, range(scope.width)))
        used = {column: own for column, own in categories.items() if column in inputs}
        numbered = [f"x{place + scope.first_position}" for place in range(len(names))]
        are_named = names != numbered if scope.given_names else bool(scope.names)
        return cls(names, are_named, inputs, branchings, used, result)


def columns_read(tree: Tree, scope: Scope) -> set[int]:
    if isinstance(tree, DecisionTree):
        return {node.column for node in _branchings(tree, scope) if node.split}
    return set(tree.nodes["column"][tree.nodes["op"] == VARIABLE].tolist())


def _column(split: Split, scope: Scope) -> int:
    return scope.column(split.variable).column or 0


def _branchings(tree: DecisionTree, scope: Scope) -> list[Branching]:
    nodes = tree.nodes.take(prefix_order(tree.nodes))[["origin", "arity"]].tolist()
    numbers = {origin: number for number, (origin, _) in enumerate(nodes)}
    found = []
    for origin, arity in nodes:
        split, prediction = tree.model.splits[origin], tree.model.prediction(origin)
        if split and arity:
            children = tuple(numbers[child] for child in split.children)
            found.append(Branching(prediction, split, _column(split, scope), children))
        else:
            found.append(Branching(prediction))
    return found


def _categories(tree: DecisionTree, scope: Scope) -> dict[int, list[Label]]:
    found: dict[int, dict[Key, Label]] = {}
    for split in filter(None, tree.model.splits):
        for category in split.categories:
            found.setdefault(_column(split, scope), {}).setdefault(canonical(category), category)
    return {column: list(own.values()) for column, own in found.items()}

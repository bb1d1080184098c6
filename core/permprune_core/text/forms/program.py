"""A formula as short statements, in a way that suits both languages."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.printer import Rank
from permprune_core.trees.arrays import Records
from permprune_core.trees.decision_tree import DecisionTree, Split
from permprune_core.trees.definition import Definition
from permprune_core.trees.labels import Key, Label, canonical
from permprune_core.trees.operators import CONSTANT, FUNCTIONS, OWN, PARAMETERS, TABLE, VARIABLE
from permprune_core.trees.table import Ranges
from permprune_core.trees.tree import Tree, prefix_order

_LONGEST = 60  # characters in a part of a statement; this also keeps the nesting shallow
_SIGNS = {
    "add": ("+", Rank.SUM),
    "sub": ("-", Rank.SUM),
    "mul": ("*", Rank.PRODUCT),
    "div": ("/", Rank.PRODUCT),
}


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


class Value(NamedTuple):
    text: str
    rank: Rank = Rank.ATOM
    is_literal: bool = False
    holds: tuple[str, ...] = ()  # the temporaries that it reads


class Language(ABC):
    """Collects, in `functions`, the source of each function that the statements call."""

    def __init__(self, own_functions: Sequence[object]) -> None:
        self.functions: dict[str, str] = {}
        self._own_functions = own_functions

    @abstractmethod
    def number(self, value: float) -> str: ...

    @abstractmethod
    def operator(self, name: str) -> str:
        """The name by which to call one of the table's operators."""

    @abstractmethod
    def assignment(self, name: str, text: str, is_first: bool) -> str: ...

    @abstractmethod
    def function(self, name: str, parameters: Sequence[str], lines: list[str], result: str) -> str:
        """Its source."""

    def as_array(self, literal: Value) -> Value:
        return literal

    def definition(self, number: int) -> str:
        """By number, as the user's name for it is text and not code."""
        name, definition = f"own_{number}", self._own_functions[number]
        assert isinstance(definition, Definition)
        if name not in self.functions:
            parameters = PARAMETERS[: definition.arity]
            lines, result = Statements(self).of(definition.body, dict(enumerate(parameters)))
            self.functions[name] = self.function(name, parameters, lines, result)
        return name


class Statements:
    def __init__(self, language: Language) -> None:
        self._language, self._lines = language, list[str]()
        self._free: list[str] = []
        self._temporaries = 0

    def of(self, nodes: Records, variables: dict[int, str]) -> tuple[list[str], str]:
        """The assignments, and the expression that follows them."""
        stack: list[Value] = []
        for op, arity, column, value, threshold in nodes[
            ["op", "arity", "column", "value", "threshold"]
        ].tolist():
            operands = stack[len(stack) - arity :]
            if op == CONSTANT:
                result = self._literal(value)
            elif op == VARIABLE:
                result = Value(variables[column])
            elif op == OWN:
                arrays = [self._language.as_array(v) if v.is_literal else v for v in operands]
                result = self._call(self._language.definition(column), arrays)
            else:
                rule = (
                    [self._literal(threshold), self._literal(value)] if TABLE[op].protection else []
                )
                result = self._folded(TABLE[op].name, operands, rule)
            stack[len(stack) - arity :] = [result]
        return self._lines, stack[0].text

    def _literal(self, value: float) -> Value:
        text = self._language.number(value)
        return Value(text, Rank.PREFIX if text.startswith("-") else Rank.ATOM, True)

    def _folded(self, name: str, operands: list[Value], rule: list[Value]) -> Value:
        if name == "piecewise":
            result = self._literal(float("nan"))
            for piece, condition in zip(operands[-2::-2], operands[::-2], strict=True):
                result = self._applied("if_then_else", [condition, piece, result])
            return result
        arity = FUNCTIONS[name].arity
        result = self._applied(name, operands[:arity], rule)
        for operand in operands[arity:]:
            result = self._applied(name, [result, operand])
        return result

    def _applied(self, name: str, operands: list[Value], rule: Sequence[Value] = ()) -> Value:
        if all(operand.is_literal for operand in operands):
            operands = [self._language.as_array(operands[0]), *operands[1:]]
        if name == "neg":
            operand = self._short(operands[0])
            return Value(f"-{_bracketed(operand, Rank.ATOM)}", Rank.PREFIX, holds=operand.holds)
        if name not in _SIGNS:
            return self._call(self._language.operator(name), [*operands, *rule])
        (sign, rank), (left, right) = _SIGNS[name], map(self._short, operands)
        text = f"{_bracketed(left, rank)} {sign} {_bracketed(right, rank + 1)}"
        return Value(text, rank, holds=left.holds + right.holds)

    def _call(self, function: str, operands: Iterable[Value]) -> Value:
        operands = list(map(self._short, operands))
        holds = tuple(name for operand in operands for name in operand.holds)
        return Value(f"{function}({', '.join(each.text for each in operands)})", holds=holds)

    def _short(self, value: Value) -> Value:
        """A long part gets a name. Names are used again, so that a deep tree holds few arrays."""
        if len(value.text) <= _LONGEST:
            return value
        self._free += value.holds
        is_first = not self._free
        self._temporaries += is_first
        name = f"t{self._temporaries}" if is_first else self._free.pop()
        self._lines.append(self._language.assignment(name, value.text, is_first))
        return Value(name, holds=(name,))


def _bracketed(value: Value, least: int) -> str:
    return value.text if value.rank >= least else f"({value.text})"

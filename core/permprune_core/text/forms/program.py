"""What the Python and C forms share: a program's inputs, and a formula as short statements."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.dialects.decision_trees import kept_splits
from permprune_core.text.dialects.infix import BINARY
from permprune_core.text.forms.named_nodes import SIGNS, NamedNode, body_of, fold, named_nodes
from permprune_core.text.literals import literals_of
from permprune_core.text.printer import Rank
from permprune_core.trees.decision_tree import DecisionTree, Split
from permprune_core.trees.labels import Key, Label, canonical
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS, VARIABLE
from permprune_core.trees.table import Ranges
from permprune_core.trees.tree import LABEL, Tree

_LONGEST = 60  # characters in a part of a statement; this also keeps the nesting shallow


def columns_read(tree: Tree, scope: Scope) -> set[int]:
    if isinstance(tree, DecisionTree):
        return {scope.column(each.variable).column for each in kept_splits(tree).values() if each}
    return set(tree.nodes["column"][tree.nodes["op"] == VARIABLE].tolist())


class Program(ABC):
    """Writes a tree as a program that stands alone. A subclass gives the language."""

    NUMBER_TYPE = ""  # to which a literal is converted where no other operand is an array
    DECLARATION = ASSIGNMENT = "{} = {}"

    def __init__(self, tree: Tree, scope: Scope, is_logit: bool, ranges: Ranges) -> None:
        self.tree, self.scope = tree, scope
        self.functions: dict[str, str] = {}  # the source of each one that the statements call
        self._operator_names: dict[str, str] = {}
        self.names = list(scope.given_names or map(scope.shown_name, range(scope.width)))
        # Each column that the tree reads has a place among those names.
        places = scope.places or range(scope.width)
        self.places = {column: places[column] or 0 for column in sorted(columns_read(tree, scope))}
        self.ranges = {c: scope.unit(c).of_range(ranges[c]) for c in self.places if c in ranges}
        self.result = "the probability of the second class" if is_logit else "the formula's value"
        # A decision tree's nodes are numbered from the root down.
        self.predictions: list[Label] = []
        self.splits: dict[int, tuple[Split, int, list[int]]] = {}  # with column and children
        self.categories: dict[int, dict[Key, Label]] = {}  # for each column that is split by them
        if isinstance(tree, DecisionTree):
            self.ranges, self.result = {}, "the class" if tree.model.classes else "the value"
            self._number_nodes(tree)
        self.origins: dict[int, str] = {}  # for each column of times
        for literal in literals_of(tree):
            if literal.is_time:
                self.origins[literal.column] = literal.text
            else:
                known = self.categories.setdefault(literal.column, {})
                known.setdefault(canonical(literal.text), literal.text)
        labelled = {*self.categories, *self.origins}
        self.ranges = {c: ends for c, ends in self.ranges.items() if c not in labelled}
        if scope.target_is_transformed:
            self.result += ", as the model's target transformer sees it"

    def _number_nodes(self, tree: DecisionTree) -> None:
        kept = kept_splits(tree)
        numbers = {origin: number for number, origin in enumerate(kept)}
        self.predictions = list(map(tree.model.prediction, kept))
        for number, split in enumerate(kept.values()):
            if split:
                children = [numbers[child] for child in split.children]
                self.splits[number] = split, self.scope.column(split.variable).column, children
        for split in filter(None, tree.model.splits):  # so that pruning changes no category's code
            if split.categories and (at := self.scope.column(split.variable).column) in self.places:
                for category in split.categories:
                    self.categories.setdefault(at, {}).setdefault(canonical(category), category)

    @abstractmethod
    def number(self, value: float) -> str: ...

    @abstractmethod
    def code(self, column: int, category: str) -> float:
        """Returns the number by which the program knows a category."""

    def reads_as_a_number(self, column: int) -> bool:
        nodes = self.tree.nodes
        is_read = (nodes["op"] == VARIABLE) & (nodes["column"] == column)
        return column in self.origins or bool((nodes["type"][is_read] != LABEL).any())

    def code_variable(self, column: int) -> str:
        """Returns the name of the variable that holds the codes of a column's categories."""
        return f"x{column}"

    @abstractmethod
    def operator_source(self, name: str) -> str:
        """Returns one of the table's operators as an expression of `a`, `b` and so on."""

    @abstractmethod
    def function(self, name: str, parameters: Sequence[str], lines: list[str], result: str) -> str:
        """Returns a function's source."""

    def scaled(self, column: int, text: str) -> str:
        """Converts the user's value of a column to the one that the tree reads."""
        unit = self.scope.unit(column)
        return text if unit == Unit() else f"({text} - {unit.offset!r}) / {unit.scale!r}"

    def statements(self) -> tuple[list[str], str]:
        """Returns the formula's assignments, and the expression that follows them."""
        body = _Body(self, {column: f"x{column}" for column in self.places})
        return body.lines, body.write(named_nodes(self.tree, self.scope))

    def operator_name(self, op: str) -> str:
        """Returns the name by which to call an operator, and defines it if need be."""
        if op not in self._operator_names:
            source, parameters = self.operator_source(op), PARAMETERS[: FUNCTIONS[op].arity]
            plain = re.fullmatch(rf"([\w.]+)\({', '.join(parameters)}\)", source)
            name = self._operator_names[op] = plain[1] if plain else f"op_{op}"
            if not plain:
                parameters += ("threshold", "fallback") if FUNCTIONS[op].protection else ()
                self.functions[name] = self.function(name, parameters, [], source)
        return self._operator_names[op]

    def definition_name(self, node: NamedNode) -> str:
        """Does the same for a user's operator, by number, as its own name is text and not code."""
        if (name := f"own_{node.column}") not in self.functions:
            body = _Body(self, dict(enumerate(PARAMETERS)))
            result = body.write(body_of(node))
            self.functions[name] = self.function(name, PARAMETERS[: node.arity], body.lines, result)
        return name


class _Value(NamedTuple):
    text: str
    rank: Rank = Rank.ATOM
    is_literal: bool = False
    holds: tuple[str, ...] = ()  # the temporaries that it reads

    def at_least(self, rank: int) -> str:
        return self.text if self.rank >= rank else f"({self.text})"


class _Body:
    """Writes the statements of one function."""

    def __init__(self, program: Program, variables: dict[int, str]) -> None:
        self._program, self._variables, self.lines = program, variables, list[str]()
        self._temporaries, self._free = 0, list[str]()

    def write(self, postfix: Iterable[NamedNode]) -> str:
        return fold(postfix, self._combine).text

    def _combine(self, node: NamedNode, operands: list[_Value]) -> _Value:
        if (literal := node.literal) and not (literal.is_time or operands):
            if node.op == "variable":
                return _Value(self._program.code_variable(literal.column))
            return self._literal(self._program.code(literal.column, literal.text))
        if node.op == "constant":
            return self._literal(node.value)
        if node.op == "variable":
            return _Value(self._variables[node.column])
        if node.op == "own":
            return self._call(self._program.definition_name(node), map(self._typed, operands))
        if node.op == "piecewise":
            result = self._literal(math.nan)
            for piece, condition in zip(operands[-2::-2], operands[::-2], strict=True):
                result = self._apply("if_then_else", [condition, piece, result])
            return result
        if rule := node.protection:
            operands += (self._literal(rule.threshold), self._literal(rule.fallback))
        elif len(operands) > FUNCTIONS[node.op].arity:
            return reduce(lambda left, right: self._apply(node.op, [left, right]), operands)
        return self._apply(node.op, operands)

    def _literal(self, value: float) -> _Value:
        text = self._program.number(value)
        return _Value(text, Rank.PREFIX if text.startswith("-") else Rank.ATOM, True)

    def _typed(self, value: _Value) -> _Value:
        call = self._program.NUMBER_TYPE
        return _Value(f"{call}({value.text})") if call and value.is_literal else value

    def _apply(self, op: str, operands: list[_Value]) -> _Value:
        if all(operand.is_literal for operand in operands):
            operands[0] = self._typed(operands[0])
        if op == "neg":
            operand = self._short(operands[0])
            return _Value(f"-{operand.at_least(Rank.ATOM)}", Rank.PREFIX, holds=operand.holds)
        if op not in ("add", "sub", "mul", "div"):
            return self._call(self._program.operator_name(op), operands)
        rank, (left, right) = BINARY[SIGNS[op]], map(self._short, operands)
        text = f"{left.at_least(rank)} {SIGNS[op]} {right.at_least(rank + 1)}"
        return _Value(text, rank, holds=left.holds + right.holds)

    def _call(self, function: str, operands: Iterable[_Value]) -> _Value:
        operands = list(map(self._short, operands))
        holds = tuple(name for operand in operands for name in operand.holds)
        return _Value(f"{function}({', '.join(each.text for each in operands)})", holds=holds)

    def _short(self, value: _Value) -> _Value:
        """Gives a long part a name. Names are used again, so that a deep tree holds few arrays."""
        if len(value.text) <= _LONGEST:
            return value
        self._free += value.holds
        if self._free:
            name, statement = self._free.pop(), self._program.ASSIGNMENT
        else:
            self._temporaries += 1
            name, statement = f"t{self._temporaries}", self._program.DECLARATION
        self.lines.append(statement.format(name, value.text))
        return _Value(name, holds=(name,))

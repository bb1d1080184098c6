"""A formula or a decision tree for a spreadsheet's cell. What Excel lacks is spelt out."""

import math
from typing import NamedTuple

import numpy as np

from permprune_core.text.dialect import Scope
from permprune_core.text.dialects.decision_trees import kept_splits
from permprune_core.text.dialects.excel import NoCellError, check_draft, defined_name, within_limits
from permprune_core.text.dialects.infix import BINARY
from permprune_core.text.forms.named_nodes import (
    SIGNS,
    NamedNode,
    named_nodes,
    number_text,
    word_of,
)
from permprune_core.text.forms.sympy import Translator
from permprune_core.text.printer import Rank
from permprune_core.trees.decision_tree import DecisionTree, Split
from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import Label, canonical
from permprune_core.trees.times import UNITS, is_clock, seconds_of
from permprune_core.trees.tree import Tree

_BETWEEN = {"add": " + ", "sub": " - ", "mul": " * ", "div": " / ", "pow": "^"}
_BETWEEN |= {"Lt": " < ", "Le": " <= ", "Gt": " > ", "Ge": " >= ", "Eq": " = ", "Ne": " <> "}
_RENAMED = {"log": "LN", "floor": "INT"}
_DAY, _DAYS_BEFORE_1970 = UNITS["days_since"], 25569
_LONGEST_TEXT = 255  # characters, between a formula's quotes
_LARGEST_NUMBER = 9.99e307  # that a formula may spell


class _Text(NamedTuple):
    text: str
    rank: Rank = Rank.ATOM

    def above(self, rank: int) -> str:
        return self.text if self.rank > rank else f"({self.text})"


class _Cell:
    """Writes the parts of one formula. Negative operands get brackets, as `-x^2` is `(-x)^2`."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def number(self, value: float | bool) -> _Text:
        if isinstance(value, bool):
            return _Text(f"{str(value).upper()}()")
        if math.isinf(value):
            raise NoCellError("Excel has no infinity")
        text = "NA()" if math.isnan(value) else number_text(value).upper()
        return _Text(text, Rank.SUM if text.startswith("-") else Rank.ATOM)

    def symbol(self, name: str) -> _Text:
        spelt = defined_name(name)
        if (other := self._names.setdefault(spelt.casefold(), name)) != name:
            raise NoCellError(f"Excel would take {quoted(other)} and {quoted(name)} for one name")
        return _Text(spelt)

    def literal(self, node: NamedNode) -> _Text:
        """Writes a category, or a time as the number of days that a spreadsheet holds for it."""
        assert node.literal
        if seconds_of(text := node.literal.text) is None:
            return _Text(self.label(word_of(node) or _as_in_a_cell(text)))
        return self.number(node.value / _DAY + (0 if is_clock(text) else _DAYS_BEFORE_1970))

    def call(self, name: str, operands: list[_Text]) -> _Text:
        (first, *rest), texts = operands, [each.text for each in operands]
        check_draft(sum(map(len, texts)))
        if name in ("Eq", "Ne") and any(text.startswith('"') for text in texts):
            exact = f"EXACT({', '.join(texts)})"  # the sign = would ignore the letter case
            return _Text(exact if name == "Eq" else f"NOT({exact})")
        if sign := _BETWEEN.get(name):
            rank = BINARY[SIGNS[name.lower()]]
            start = first.above(rank - (rank in (Rank.SUM, Rank.PRODUCT)))
            return _Text(sign.join([start, *(each.above(rank) for each in rest)]), rank)
        if name in ("neg", "ceiling"):
            negated = f"-{first.above(Rank.NUMBER)}"
            return _Text(negated if name == "neg" else f"-INT({negated})", Rank.SUM)
        if name == "Tuple":  # a value and its condition, as the first two arguments of IF
            return _Text(", ".join(reversed(texts)))
        if name == "Piecewise":
            return _Text(_nested_ifs(texts))
        return _Text(f"{_RENAMED.get(name, name.upper())}({', '.join(texts)})")

    def undefined(self, name: str, operands: list[_Text]) -> _Text:
        raise NoCellError(f"{quoted(name)} is a Python function of the model's own")

    def defined(self, node: NamedNode, operands: list[_Text]) -> _Text:
        if node.op == "log10":
            return self.call("log10", operands)
        if node.op in UNITS and node.literal:
            days, seconds = self.call("sub", operands), UNITS[node.op]
            if seconds > _DAY:
                return self.call("div", [days, self.number(seconds / _DAY)])
            return (
                days if seconds == _DAY else self.call("mul", [days, self.number(_DAY / seconds)])
            )
        return Translator(self).spell_out(node, operands)

    def label(self, label: Label) -> str:
        if not isinstance(label, str):
            return self.number(label).text
        if len(label) > _LONGEST_TEXT:
            raise NoCellError(f"a label is longer than Excel's {_LONGEST_TEXT} characters")
        return '"' + label.replace('"', '""') + '"'


def _nested_ifs(cases: list[str]) -> str:
    text = "NA()"
    for case in reversed(cases):
        is_default = case.startswith("TRUE(), ")
        text = case.removeprefix("TRUE(), ") if is_default else f"IF({case}, {text})"
    return f"({text})" if is_default else text


def to_excel(tree: Tree, scope: Scope) -> str:
    """Writes a formula. Raises `NoCellError` if no cell can hold it."""
    return within_limits(f"={Translator(_Cell()).translate(named_nodes(tree, scope)).text}")


def decisions_to_excel(tree: DecisionTree, scope: Scope) -> str:
    """Writes nested IFs, in the user's units. Raises `NoCellError` if no cell can hold them."""
    cell, splits, texts = _Cell(), kept_splits(tree), dict[int, str]()
    for node in tree.nodes["origin"].tolist():  # children first
        if not (split := splits[node]):
            texts[node] = cell.label(tree.model.prediction(node))
            continue
        tests, texts[node] = _tests(split, scope, cell), texts.pop(split.children[split.missing])
        for branch, child in reversed(list(enumerate(split.children))):
            if branch != split.missing:
                texts[node] = f"IF({tests[branch]}, {texts.pop(child)}, {texts[node]})"
                check_draft(len(texts[node]))
    return within_limits(f"={texts[0]}")


def _tests(split: Split, scope: Scope, cell: _Cell) -> list[str]:
    """Returns each branch's test. None holds for an empty cell, which `<` and `=` take for 0."""
    column = scope.column(split.variable).column
    name, unit = cell.symbol(scope.shown_name(column)).text, scope.unit(column)
    if split.categories:
        return [f"EXACT({name}, {cell.label(_as_in_a_cell(each))})" for each in split.categories]
    tests = [[f"ISNUMBER({name})"] for _ in split.children]
    for branch, cut in enumerate(split.cuts):
        edge, is_included = _float32_edge(cut) if split.float32 else (cut, True)
        edge = min(max(edge * unit.scale + unit.offset, -_LARGEST_NUMBER), _LARGEST_NUMBER)
        tests[branch].append(f"({name} {'<=' if is_included else '<'} {cell.label(edge)})")
        tests[branch + 1].append(f"({name} {'>' if is_included else '>='} {cell.label(edge)})")
    return [" * ".join(each) for each in tests]  # AND would take in all the rows of a named column


def _as_in_a_cell(category: Label) -> Label:
    """Returns the category as a spreadsheet holds it: `true` as a truth value, `1.0` a number."""
    value = canonical(category)
    return bool(value) if str(category).strip().lower() in ("true", "false") else value


@np.errstate(over="ignore")
def _float32_edge(cut: float) -> tuple[float, bool]:
    """Finds where values begin to round to above the cut, and whether the edge itself does not."""
    nearest = np.float32(cut)
    below = nearest if float(nearest) <= cut else np.nextafter(nearest, -np.inf)
    edge = (float(below) + float(np.nextafter(below, np.inf))) / 2
    return edge, float(np.float32(edge)) <= cut

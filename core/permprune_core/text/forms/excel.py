"""A formula for a spreadsheet's cell. Operators that Excel lacks are spelt out."""

import math
from typing import NamedTuple

import numpy as np

from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.dialects.excel import defined_name
from permprune_core.text.dialects.excel_limits import NoCellError, check_draft, within_limits
from permprune_core.text.forms.named_nodes import NamedNode, body_of, named_nodes, number_text
from permprune_core.text.forms.sympy import Translator
from permprune_core.text.printer import Rank
from permprune_core.trees.decision_tree import DecisionTree, Split
from permprune_core.trees.errors import quoted
from permprune_core.trees.labels import Label, canonical
from permprune_core.trees.operators import PARAMETERS
from permprune_core.trees.tree import Tree

_BETWEEN = {
    **{"add": (" + ", Rank.SUM), "sub": (" - ", Rank.SUM), "pow": ("^", Rank.POWER)},
    **{"mul": (" * ", Rank.PRODUCT), "div": (" / ", Rank.PRODUCT)},
    **{
        name: (f" {sign} ", Rank.COMPARISON)
        for name, sign in zip("Lt Le Gt Ge Eq Ne".split(), "< <= > >= = <>".split(), strict=True)
    },
}
_RENAMED = {"log": "LN", "floor": "INT"}
_LONGEST_TEXT = 255  # characters, between a formula's quotes
_LARGEST_NUMBER = 9.99e307  # that a formula may spell


class _Piece(NamedTuple):
    text: str
    rank: Rank = Rank.ATOM

    def above(self, rank: Rank) -> str:
        return self.text if self.rank > rank else f"({self.text})"


class Cell:
    """Brackets go around every negative operand, as Excel reads `-x^2` as `(-x)^2`."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def number(self, value: float | bool) -> _Piece:
        if isinstance(value, bool):
            return _Piece(f"{str(value).upper()}()")
        if math.isinf(value):
            raise NoCellError("Excel has no infinity")
        text = "NA()" if math.isnan(value) else number_text(value).upper()
        return _Piece(text, Rank.SUM if text.startswith("-") else Rank.ATOM)

    def symbol(self, name: str) -> _Piece:
        spelt = defined_name(name)
        if (other := self._names.setdefault(spelt.casefold(), name)) != name:
            raise NoCellError(f"Excel would take {quoted(other)} and {quoted(name)} for one name")
        return _Piece(spelt)

    def call(self, name: str, operands: list[_Piece]) -> _Piece:
        first, *rest = operands
        check_draft(sum(len(each.text) for each in operands))
        if name in _BETWEEN:
            sign, rank = _BETWEEN[name]
            is_chained = first.rank == rank and rank in (Rank.SUM, Rank.PRODUCT)
            texts = [first.text if is_chained else first.above(rank)]
            return _Piece(sign.join(texts + [each.above(rank) for each in rest]), rank)
        if name == "neg":
            return _Piece(f"-{first.above(Rank.NUMBER)}", Rank.SUM)
        if name == "ceiling":
            return _Piece(f"-INT(-{first.above(Rank.NUMBER)})", Rank.SUM)
        if name == "Tuple":  # a value and its condition, as the first two arguments of IF
            return _Piece(f"{rest[0].text}, {first.text}")
        if name == "Piecewise":
            return _Piece(_nested_ifs([each.text for each in operands]))
        arguments = ", ".join(each.text for each in operands)
        return _Piece(f"{_RENAMED.get(name, name.upper())}({arguments})")

    def undefined(self, name: str, operands: list[_Piece]) -> _Piece:
        raise NoCellError(f"{quoted(name)} is a Python function of the model's own")

    def defined(self, term: NamedNode, operands: list[_Piece]) -> _Piece:
        if term.op == "log10":
            return self.call("log10", operands)
        bound = dict(zip(PARAMETERS, operands, strict=False))
        return Translator(self).translate(body_of(term), bound)


def _nested_ifs(cases: list[str]) -> str:
    text = "NA()"
    for case in reversed(cases):
        is_default = case.startswith("TRUE(), ")
        text = case.removeprefix("TRUE(), ") if is_default else f"IF({case}, {text})"
    return f"({text})" if is_default else text


def to_excel(tree: Tree, scope: Scope) -> str:
    """Write the formula. Raises `UnwritableError` if no cell can hold it."""
    return within_limits(f"={Translator(Cell()).translate(named_nodes(tree, scope)).text}")


def decisions_to_excel(tree: DecisionTree, scope: Scope) -> str:
    """Write the tree in its user's units. Raises `UnwritableError` if no cell can hold it."""
    cell, texts = Cell(), dict[int, str]()
    for node, arity in tree.nodes[["origin", "arity"]].tolist():  # children first
        if not (arity and (split := tree.model.splits[node])):
            texts[node] = _label(tree.model.prediction(node), cell)
            continue
        conditions, text = _conditions(split, scope, cell), texts.pop(split.children[split.missing])
        for branch in reversed(range(arity)):
            if branch != split.missing:
                text = f"IF({conditions[branch]}, {texts.pop(split.children[branch])}, {text})"
                check_draft(len(text))
        texts[node] = text
    return within_limits(f"={texts[0]}")


def _label(label: Label, cell: Cell) -> str:
    if not isinstance(label, str):
        return cell.number(label).text
    if len(label) > _LONGEST_TEXT:
        raise NoCellError(f"a label is longer than Excel's {_LONGEST_TEXT} characters")
    return '"' + label.replace('"', '""') + '"'


def _conditions(split: Split, scope: Scope, cell: Cell) -> list[str]:
    """Give one for each branch. None holds for an empty cell, which `<` and `=` take for 0."""
    column = scope.column(split.variable).column or 0
    name = cell.symbol(scope.shown_name(column)).text
    if split.categories:
        return [f"EXACT({name}, {_label(_as_in_a_cell(each), cell)})" for each in split.categories]
    tests = [[f"ISNUMBER({name})"] for _ in split.children]
    for branch, cut in enumerate(split.cuts):
        edge, is_included = _float32_edge(cut) if split.float32 else (cut, True)
        number = cell.number(_in_units(edge, scope.unit(column))).text
        tests[branch].append(f"({name} {'<=' if is_included else '<'} {number})")
        tests[branch + 1].append(f"({name} {'>' if is_included else '>='} {number})")
    return [" * ".join(each) for each in tests]  # AND would take in all the rows of a named column


def _as_in_a_cell(category: Label) -> Label:
    """A spreadsheet holds `true` as a truth value, and `1.0` as a number."""
    value = canonical(category)
    return bool(value) if str(category).strip().lower() in ("true", "false") else value


@np.errstate(over="ignore")
def _float32_edge(cut: float) -> tuple[float, bool]:
    """Find where values begin to round to above the cut, and whether the edge itself does not."""
    nearest = np.float32(cut)
    below = nearest if float(nearest) <= cut else np.nextafter(nearest, -np.inf)
    edge = (float(below) + float(np.nextafter(below, np.inf))) / 2
    return edge, float(np.float32(edge)) <= cut


def _in_units(edge: float, unit: Unit) -> float:
    return min(max(edge * unit.scale + unit.offset, -_LARGEST_NUMBER), _LARGEST_NUMBER)

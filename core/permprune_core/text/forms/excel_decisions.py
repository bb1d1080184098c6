"""A decision tree as nested IFs for a spreadsheet's cell."""

import numpy as np

from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.dialects.excel_limits import UnwritableError, check_draft, within_limits
from permprune_core.text.forms.excel import Cell
from permprune_core.trees.decision_tree import DecisionTree, Split
from permprune_core.trees.labels import Label, canonical

_LONGEST_TEXT = 255  # characters, between a formula's quotes
_LARGEST_NUMBER = 9.99e307  # that a formula may spell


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
        raise UnwritableError(f"a label is longer than Excel's {_LONGEST_TEXT} characters")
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

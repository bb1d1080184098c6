"""One tree as the report shows it: typeset, with its constants, and in each form to take away."""

import html
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, tostring

import numpy as np
from latex2mathml.converter import convert_to_element
from markupsafe import Markup

from permprune._model import Model
from permprune._report.numbers import short_constant
from permprune_core.text.abridging import round_to_error
from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.forms import in_users_units, render
from permprune_core.text.forms.latex import latex_name, to_latex
from permprune_core.text.forms.named_nodes import (
    NamedNode,
    infix_spelling,
    infix_with_texts,
    named_nodes,
    to_infix,
)
from permprune_core.text.forms.rules import INDENT, to_rules
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.operators import PLAIN_FORMS
from permprune_core.trees.tree import Tree

_TEXT = re.compile(r"\\text\{((?:\\text\w+\{\}|\\.|[^\\}])*)\}")
_ESCAPE = re.compile(r"\\text\w+\{\}|\\.")
_SPELT_OUT = {r"\textbackslash{}": "\\", r"\textasciicircum{}": "^", r"\textasciitilde{}": "~"}
_TALL = ("mfrac", "mtable")
_BREAKS_BEFORE = ("+", "\N{MINUS SIGN}", "=", "\N{MIDDLE DOT}")
_NO_ERROR = {
    "at_bound": "none: it is at its bound",
    "undetermined": "none: the rows cannot tell it from others",
    "too_few_rows": "none: the rows are too few",
}


def typeset(latex: str) -> list[list[Markup]]:
    """Returns a formula and its definitions as MathML, in pieces between which lines may break."""
    texts: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        texts.append(_ESCAPE.sub(lambda escape: _SPELT_OUT.get(escape[0], escape[0][1]), match[1]))
        return rf"\text{{{len(texts) - 1}}}"

    # The converter does not escape text, so it never sees the user's.
    lines = _TEXT.sub(set_aside, latex).split(r",\quad ")
    return [_pieces(_converted(line, texts)) for line in lines]


def _converted(latex: str, texts: list[str]) -> Element:
    [row] = convert_to_element(latex)
    for element in row.iter():
        if element.tag == "mtext" and element.text:
            element.text = re.sub(" $", "\N{NO-BREAK SPACE}", texts[int(element.text)])
        elif element.text:
            element.text = html.unescape(element.text)  # it writes its symbols as entities
    return row


def _pieces(row: Element) -> list[Markup]:
    pieces: list[Element] = []
    follows_an_operand = False
    for child in _opened(row):
        sign = child.text if child.tag == "mo" else None
        if sign in _BREAKS_BEFORE:
            child.set("form", "infix" if follows_an_operand else "prefix")
        if not pieces or (sign in _BREAKS_BEFORE and follows_an_operand):
            pieces.append(Element("math", displaystyle="true"))
        pieces[-1].append(child)
        follows_an_operand = sign not in ("(", ",", *_BREAKS_BEFORE)
    return [Markup(tostring(piece, encoding="unicode", method="html")) for piece in pieces]


def _opened(row: Element) -> Iterator[Element]:
    """Yields a row's parts, and those within any brackets that need not stretch."""
    for child in row:
        if child.tag == "mrow" and not any(each.tag in _TALL for each in child.iter()):
            yield from _opened(child)
        else:
            if child.tag == "mo":
                child.set("stretchy", "false")
            yield child


KEPT = "[…]"  # the spelling of a constant that stands for a part that is left out
_LARGEST_TYPESET = 80  # nodes
_TYPESET_DIGITS = 6
_PLAIN_NOTE = "Protected operators are shown plainly where their guards never act on these rows."
_LONG_NOTE = "This is too long to typeset. Constants are rounded here, but not in the code."
_SCALED_NOTE = "This is in your own units. Only the {} form reads the Pipeline's scaled columns."
_LINEAR_SCALING_NOTE = "This has its linear scaling, as every form but the {} one does."
_LABELS = {
    "rules": "Rules",
    "python": "Python",
    "c": "C",
    "deap": "DEAP",
    "operon": "Operon",
    "pysr": "PySR",
    "lisp": "Lisp",
    "excel": "Excel",
    "json": "JSON",
    "sklearn": "scikit-learn",
}
_FILES = {"python": "model.py", "c": "model.c", "json": "model.json"}


class Export(NamedTuple):
    """A tree in one form that can be copied."""

    label: str
    text: str
    file: str = ""  # the name under which it can be saved


class ShownTree(NamedTuple):
    forms: list[Export]  # the user's own notation first, if that is in their units
    text: str  # rounded, for a list
    notes: list[str]
    lines: Sequence[list[Markup]] = ()  # typeset, unless it is too long or a decision tree
    rules: Sequence[tuple[int, str]] = ()  # of a decision tree, each with its depth


def readable(tree: Tree, scope: Scope) -> str:
    """Writes infix with short constants, in which a protected operator keeps its owner's name."""

    def text_of(term: NamedNode, spelt: object) -> str:
        if spelt == KEPT:
            return KEPT
        if term.op == "constant" and not (term.boolean or term.literal):
            return short_constant(term.value)
        is_protected = term.op in PLAIN_FORMS or term.op.endswith(("_abs", "_first"))
        keeps_name = is_protected and term.name.isidentifier()
        return term.name if keeps_name else infix_spelling(term, scope)

    tree = in_users_units(tree, scope)
    return infix_with_texts(tree, list(map(text_of, named_nodes(tree, scope), tree.spellings())))


def show_tree(holder: Any, tree: Tree, plain: Tree, model: Model) -> ShownTree:
    """Prepares the tree of a result or a point. `plain` is that without its idle guards."""
    scope, dialect, in_units = model.scope, model.setup.dialect, in_users_units(tree, model.scope)
    texts = dict(render(tree, plain, scope, ["excel", "python", "c"], model.printing))
    if isinstance(in_units, DecisionTree):
        texts = {"rules": to_rules(in_units, scope, is_exact=False), **texts}
    forms = [
        Export(_LABELS[name], text, _FILES.get(name, ""))
        for name, text in texts.items()
        if text and name != dialect
    ]
    own, notes = Export(_LABELS.get(dialect, dialect), holder.tree), []
    if not isinstance(holder.tree, str):
        own = Export(own.label, json.dumps(holder.tree), _FILES["json"])
    elif dialect == "json":
        own = Export("infix", holder.tree)
    if getattr(holder, "scaling", None):
        notes.append(_LINEAR_SCALING_NOTE.format(own.label))
        own = own._replace(label=f"{own.label}, without the scaling")
    if any(unit != Unit() for unit in scope.units):
        notes.append(_SCALED_NOTE.format(own.label))
        forms.append(own._replace(label=f"{own.label}, in scaled units"))
        if model.is_formula:
            forms.insert(0, Export("infix", to_infix(in_units, scope)))
    else:
        forms.insert(0, own)

    if not model.is_formula:
        leaves, lines = int((tree.nodes["arity"] == 0).sum()), texts["rules"].split("\n")
        rules = [((len(line) - len(line.lstrip())) // len(INDENT), line.strip()) for line in lines]
        text = f"A decision tree with {leaves:,} {'leaves' if leaves > 1 else 'leaf'}"
        return ShownTree(forms, text, notes, rules=rules)
    if not np.array_equal(plain.nodes["op"], tree.nodes["op"]):
        notes.append(_PLAIN_NOTE)
    printing = replace(model.printing, digits=model.setup.digits or _TYPESET_DIGITS)
    exact = in_users_units(plain, scope)
    rounded = printing.rounded(exact, keeps_fractions=True)
    latex = to_latex(rounded, scope, printing.is_logit(tree))
    forms.insert(1, Export("LaTeX", latex))
    if len(tree) > _LARGEST_TYPESET:
        return ShownTree(forms, readable(plain, scope), [*notes, _LONG_NOTE])
    if not np.array_equal(rounded.nodes["value"], exact.nodes["value"], equal_nan=True):
        notes.append("Constants are rounded here and in the LaTeX, but not in the code.")
    return ShownTree(forms, readable(plain, scope), notes, lines=typeset(latex))


class ConstantsTable(NamedTuple):
    rows: list[tuple[str, str, str]]  # name, value and error
    latex: str


def tabulate_constants(constants: Sequence[Any]) -> ConstantsTable | None:
    """Lists `Parameter`s, or `FittedConstant`s by number, for the page and for a paper."""
    rows, lines = [], [r"\begin{tabular}{ll}", r"\hline", r"Constant & Value \\", r"\hline"]
    for number, each in enumerate(constants, 1):
        name, error = getattr(each, "name", f"c{number}"), each.standard_error
        name += f"[{each.category}]" if getattr(each, "category", None) else ""
        reason = _NO_ERROR.get(getattr(each, "no_error_because", ""), "not estimated")
        value = "not finite"
        if each.value is not None:
            digits, doubt, power = round_to_error(each.value, error)
            needed = sum(map(str.isdigit, digits.lstrip("-0.")))  # by the error
            value = f"{each.value:.{max(6, needed)}g}"
            latex = rf"{digits} \pm {doubt}" if doubt else digits
            if power:
                latex = (f"({latex})" if doubt else latex) + rf" \times 10^{{{power}}}"
            lines.append(rf"${latex_name(name)}$ & ${latex}$ \\")
        rows.append((name, value, reason if error is None else f"± {error:.2g}"))
    return ConstantsTable(rows, "\n".join([*lines, r"\hline", r"\end{tabular}"])) if rows else None

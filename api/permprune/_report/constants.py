"""A formula's constants as a table for a paper, beside the formula that has their names."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from permprune._model import Model
from permprune._report.rounding import LARGEST_TYPESET, TYPESET_DIGITS, shortened
from permprune._report.typesetting import Typeset, typeset
from permprune._results import Parameter
from permprune_core.text.abridging import round_to_error, written_alike
from permprune_core.text.forms import in_users_units
from permprune_core.text.forms.latex import latex_name, to_latex
from permprune_core.trees.tree import Tree, are_constants

_NO_ERROR = {
    "at_bound": "none: it is at its bound",
    "undetermined": "none: the rows cannot tell it from others",
    "too_few_rows": "none: the rows are too few",
}


class ConstantsTable(NamedTuple):
    rows: list[tuple[str, str, str]]  # name, value and error
    formula: Typeset | None  # with those names in it
    latex: str  # of both


def tabulate_constants(holder: Any, tree: Tree, model: Model) -> ConstantsTable | None:
    """Lists the parameters of a result or a point, or else its constants that have errors."""
    places = np.flatnonzero(are_constants(tree.nodes)).tolist()
    errors = _errors(holder) or [None] * len(places)
    own = list(zip(places, tree.nodes["value"][places].tolist(), errors, strict=False))
    parameters = getattr(holder, "parameters", None) or list(_numbered(holder, model))
    if not parameters:
        return None
    latex = _with_names(tree, dict(_names_by_node(own, parameters)), model)
    lines = [rf"\[ {latex} \]", r"\begin{tabular}{ll}", r"\hline", r"Constant & Value \\ \hline"]
    lines += [rf"${latex_name(each.name)}$ & ${_in_latex(each)}$ \\" for each in parameters]
    rows = []
    for each in parameters:
        value, *error = written_alike(each.value, each.standard_error)
        reason = _NO_ERROR.get(each.no_error_because or "", "not estimated")
        rows.append((each.name, value, f"± {error[0]}" if error else reason))
    formula = typeset(latex) if len(tree) <= LARGEST_TYPESET else None
    return ConstantsTable(rows, formula, "\n".join([*lines, r"\hline", r"\end{tabular}"]))


def _errors(holder: Any) -> list[float | None]:
    """Returns the error of each of the tree's constants, where that is known."""
    if constants := getattr(holder, "constants", None):
        return [each.standard_error for each in constants]
    band = getattr(holder, "uncertainty", None)
    return [math.hypot(*row) for row in band.factor] if band else []


def _numbered(holder: Any, model: Model) -> Iterator[Parameter]:
    """Names the constants that have errors, by a letter with which no column is numbered."""
    stems = {name.rstrip("0123456789_") for name in model.scope.columns if name[-1:].isdigit()}
    letter = next((each for each in "ckapq" if each not in stems), "theta")
    fitted = (each for each in getattr(holder, "constants", ()) if each.standard_error is not None)
    for number, each in enumerate(fitted, 1):
        name = f"{letter}{number}" + (f"[{each.category}]" if each.category else "")
        yield Parameter(name=name, value=each.value, standard_error=each.standard_error)


def _names_by_node(
    constants: list[tuple[int, float, float | None]], parameters: Sequence[Parameter]
) -> Iterator[tuple[int, tuple[str, bool]]]:
    """Yields the nodes that parameters stand for, with the name and whether it is negated.

    A result does not say where its parameters stand, so they are known by value and error.
    """
    uses = dict.fromkeys((each.name for each in parameters), 0)
    for node, value, error in constants:
        alike = (each for each in parameters if abs(each.value) == abs(value))
        # A number that was typed has no error, though a fitted one may happen to equal it.
        alike = (each for each in alike if bool(error) == bool(each.standard_error) or value % 0.5)
        if own := min(alike, key=lambda each: uses[each.name], default=None):
            uses[own.name] += 1
            yield node, (own.name, own.value != value)


def _with_names(tree: Tree, names: dict[int, tuple[str, bool]], model: Model) -> str:
    nodes = tree.nodes.copy()
    nodes["origin"] = np.arange(len(nodes))  # so that they can be found once units are put in
    shown = in_users_units(replace(tree, nodes=nodes), model.scope)
    shown = shortened(shown, model, TYPESET_DIGITS, keeps_fractions=True)
    origins = enumerate(shown.nodes["origin"].tolist())
    named = {at: names[origin] for at, origin in origins if origin in names}
    return to_latex(shown, model.scope, model.printing.is_logit(tree), named)


def _in_latex(parameter: Parameter) -> str:
    digits, doubt, power = round_to_error(parameter.value, parameter.standard_error)
    latex = rf"{digits} \pm {doubt}" if doubt else digits
    return (f"({latex})" if doubt else latex) + rf" \times 10^{{{power}}}" if power else latex

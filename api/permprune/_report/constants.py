"""A formula's constants or parameters as a table, for the page and for a paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from permprune_core.text.abridging import with_error
from permprune_core.text.forms.latex_symbols import symbol

_NO_ERROR = {
    "at_bound": "none: it is at its bound",
    "undetermined": "none: the rows cannot tell it from others",
    "too_few_rows": "none: the rows are too few",
}


class Constant(NamedTuple):
    name: str
    value: str
    error: str


@dataclass(frozen=True)
class Constants:
    rows: list[Constant]
    latex: str


def constants_of(listed: Sequence[Any]) -> Constants | None:
    """Of `FittedConstant`s, which are numbered as written, or of `Parameter`s."""
    rows, lines = [], []
    for number, each in enumerate(listed, 1):
        name, error = getattr(each, "name", f"c{number}"), each.standard_error
        reason = _NO_ERROR.get(getattr(each, "no_error_because", ""), "not estimated")
        value = (
            "not finite" if each.value is None else f"{each.value:.{_digits(each.value, error)}g}"
        )
        rows.append(Constant(name, value, reason if error is None else f"± {error:.2g}"))
        if each.value is not None:
            lines.append(rf"${symbol(name)}$ & ${_in_latex(each.value, error)}$ \\")
    table = [
        r"\begin{tabular}{ll}",
        r"\hline",
        r"Constant & Value \\",
        r"\hline",
        *lines,
        r"\hline",
        r"\end{tabular}",
    ]
    return Constants(rows, "\n".join(table)) if rows else None


def _digits(value: float, error: float | None) -> int:
    """Six, or as many as the error calls for."""
    return max(6, sum(map(str.isdigit, with_error(value, error)[0].lstrip("-0."))))


def _in_latex(value: float, error: float | None) -> str:
    digits, doubt, power = with_error(value, error)
    text = rf"{digits} \pm {doubt}" if doubt else digits
    return text if not power else rf"{f'({text})' if doubt else text} \times 10^{{{power}}}"

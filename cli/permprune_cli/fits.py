"""Shows fitted formulas in the terminal, as one table by rank."""

import math
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.table import Table

from permprune import FitResult, Parameter
from permprune_cli.display import out, plain, rounded, shortened, show
from permprune_core.text.abridging import round_to_error

_NO_ERROR = {
    "at_bound": "at its bound",
    "undetermined": "not determined",
    "too_few_rows": "too few rows for an error",
}


def show_fits(results: Sequence[FitResult], sources: Sequence[Any]) -> None:
    for number, result in enumerate(results, 1):
        for form, text in (result.outputs or {}).items():
            if isinstance(text, str):
                show(f"Formula {number} as {form}:\n{text}")
    figures = {"Left-out\nloss": "left_out_loss", "BIC": "bic"}
    if any(result.chi_squared is not None for result in results):
        figures["Chi-sq."] = "chi_squared"
    if any(result.holdout_loss is not None for result in results):
        figures["Holdout\nloss"] = "holdout_loss"

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in ("#", "Rank", *figures):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("Formula", overflow="fold")
    for at in sorted(range(len(results)), key=lambda at: results[at].rank or math.inf):
        result = results[at]
        if result.error:
            table.add_row(str(at + 1), *[""] * (1 + len(figures)), plain("failed", "red"))
            continue
        cells = [_figure(result, name) for name in figures.values()]
        rank = f"{result.rank}" + "\nruled out" * bool(result.ruled_out)
        formula = shortened(sources[at] if isinstance(sources[at], str) else "")
        formula.stylize("bold" * result.recommended)
        table.add_row(
            str(at + 1),
            rank,
            *cells,
            formula + plain("".join(f"\n  {line}" for line in _details(result))),
        )
    out.print(table)


def _figure(result: FitResult, name: str) -> str:
    degrees = f"\n{result.degrees_of_freedom:,} dof" if name == "chi_squared" else ""
    value = getattr(result, name)
    return f"{value:.1f}" if name == "bic" and value is not None else rounded(value) + degrees


def _details(result: FitResult) -> list[str]:
    """The parameters, and their strongest correlation."""
    lines, names = list(map(_with_error, result.parameters)), [p.name for p in result.parameters]
    pairs = [
        (
            abs(value),
            f"corr({names[other]}, {names[one]}) = {value:.{2 if abs(value) < 0.99 else 4}f}",
        )
        for one, row in enumerate(result.correlations)
        for other, value in enumerate(row[:one])
        if value is not None
    ]
    return (
        lines
        + [text for _, text in sorted(pairs)[-1:]]
        + ["not converged"] * (not result.converged)
    )


def _with_error(parameter: Parameter) -> str:
    value, error, power = round_to_error(parameter.value, parameter.standard_error)
    unit = f"e{power}" * bool(power)
    doubt = (
        f"+/- {error}{unit}" if error else f"({_NO_ERROR.get(parameter.no_error_because or '')})"
    )
    return f"{parameter.name} = {value}{unit} {doubt}"

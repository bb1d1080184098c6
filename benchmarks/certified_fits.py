"""NIST's nonlinear regressions by `fit`, beside SciPy's `curve_fit` and lmfit, on one core."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import permprune
from benchmarks.corpus import read_lines
from benchmarks.printing import print_header, print_row
from permprune_core.trees.arrays import Floats

Line = dict[str, Any]


class Estimate(NamedTuple):
    values: Floats
    errors: Floats
    sum_of_squares: float


def by_permprune(line: Line, start: dict[str, float] | None) -> Estimate:
    options: Any = {"columns": line["columns"], "parameters": start, "loss": "squared"}
    [result] = permprune.fit(line["formula"], line["X"], line["y"], **options)
    found = {each.name: (each.value, each.standard_error) for each in result.parameters}
    values, errors = np.array([found[name] for name in line["certified"]], dtype=float).T
    return Estimate(values, errors, (result.loss or 0.0) * len(line["y"]))


def _model(line: Line) -> Callable[..., Floats]:
    """Returns the formula as a NumPy function of its parameters."""
    import sympy

    names = [*line["columns"], *line["certified"]]
    options: Any = {"dialect": "infix", "columns": names, "outputs": ["sympy"]}
    [read] = permprune.evaluate(line["formula"], [[1] * len(names)], **options)
    function = sympy.lambdify(sympy.symbols(names), sympy.sympify((read.outputs or {})["sympy"]))
    columns = np.array(line["X"]).T
    return lambda *values: function(*columns, *values)


def by_curve_fit(line: Line, start: dict[str, float] | None) -> Estimate:
    from scipy.optimize import curve_fit

    model, first = line["model"], [(start or {}).get(name, 1.0) for name in line["certified"]]
    values, covariance = curve_fit(lambda _, *own: model(*own), None, line["y"], first)
    return Estimate(
        values, np.sqrt(covariance.diagonal()), np.square(model(*values) - line["y"]).sum()
    )


def by_lmfit(line: Line, start: dict[str, float] | None) -> Estimate:
    import lmfit

    first = lmfit.create_params(
        **{name: (start or {}).get(name, 1.0) for name in line["certified"]}
    )
    found = lmfit.minimize(lambda own: line["model"](*own.valuesdict().values()) - line["y"], first)
    pairs = [(each.value, each.stderr) for each in found.params.values()]
    values, errors = np.array(pairs, dtype=float).T
    return Estimate(values, errors, found.chisqr)


def _digits(found: Floats, certified: dict[str, float]) -> float:
    """Returns how many digits are right in the worst of the numbers."""
    gaps = np.abs(found / np.array(list(certified.values())) - 1)
    return float(-np.log10(np.nan_to_num(gaps, nan=1).max() + 1e-16))


def outcome(
    fitter: Callable[..., Estimate], line: Line, start: Any
) -> tuple[float, float, bool, float]:
    """Returns the right digits of values and errors, whether it is the optimum, and the time."""
    began = time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore"):
            fit = fitter(line, start)
    except (RuntimeError, ValueError):  # how the others give up
        return 0, 0, False, time.perf_counter() - began
    rounding = 1e-26 * np.square(line["y"]).sum()
    return (
        _digits(fit.values, line["certified"]),
        _digits(fit.errors, line["standard_errors"]),
        fit.sum_of_squares <= line["sum_of_squares"] * (1 + 1e-6) + rounding,
        time.perf_counter() - began,
    )


def report(folder: Path) -> None:
    """Runs the problems of `nist.jsonl` in the folder. Without starts, peers begin from ones."""
    lines: list[Line] = [
        line | {"model": _model(line)} for line in read_lines(folder / "nist.jsonl")
    ]
    titles = ("Values to six digits", "Errors to three", "No starts: the optimum")
    print_header("", *titles, "Seconds: mean, most")
    for name, fitter in (
        ("permprune", by_permprune),
        ("curve_fit", by_curve_fit),
        ("lmfit", by_lmfit),
    ):
        given = np.array(
            [outcome(fitter, line, start) for line in lines for start in line["starts"]]
        )
        alone = np.array([outcome(fitter, line, None) for line in lines])
        counts = (given[:, 0] >= 6, given[:, 1] >= 3, alone[:, 2])
        cells = [f"{each.sum():.0f} of {len(each)}" for each in counts]
        print_row(name, *cells, f"{alone[:, 3].mean():.2f}, {alone[:, 3].max():.2f}")

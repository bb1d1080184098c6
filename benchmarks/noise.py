"""How often `fit`'s errors and bands hold the truth with no options, under each kind of noise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import permprune
from benchmarks.printing import print_header, print_row
from permprune_core.calls.bands import half_width
from permprune_core.trees.arrays import Floats

Rng = np.random.Generator
_NEW_ROWS = 1000


class Law(NamedTuple):
    formula: str
    curve: Callable[..., Floats]
    values: tuple[float, ...]
    low: float
    high: float


TUNED_ON = (
    Law("A * exp(-k * x)", lambda x, A, k: A * np.exp(-k * x), (400, 0.4), 0, 10),
    Law("V * x / (K + x)", lambda x, V, K: V * x / (K + x), (200, 3), 0.1, 10),
    Law("a + b * x", lambda x, a, b: a + b * x, (5, 30), 0, 10),
    Law("a * x^n", lambda x, a, n: a * x**n, (3, 2.03), 1, 12),
)
LAWS = (
    Law(
        "L / (1 + exp(a - k*x))", lambda x, L, a, k: L / (1 + np.exp(a - k * x)), (300, 4, 1), 0, 8
    ),
    Law("A * exp(-E / x)", lambda x, A, E: A * np.exp(-E / x), (4e5, 3000), 280, 450),
    Law("b + A / (1 + w*x^2)", lambda x, b, A, w: b + A / (1 + w * x**2), (6, 250, 0.8), -6, 6),
    Law("a * x + b * x^2", lambda x, a, b: a * x + b * x**2, (8, 2), 0.5, 12),
)


def _series(signal: Floats, rng: Rng) -> Floats:
    noise = rng.normal(size=len(signal))
    for row in range(1, len(noise)):
        noise[row] = 0.8 * noise[row - 1] + 0.6 * noise[row]
    return signal + 5 * noise


def _even(signal: Floats, rng: Rng) -> Floats:
    return rng.normal(signal, 5)


def _proportional(signal: Floats, rng: Rng) -> Floats:
    return signal * rng.normal(1, 0.05, len(signal))


class Case(NamedTuple):
    draw: Callable[[Floats, Rng], Floats]
    has_slips: bool = False
    sigma: float | None = None


CASES = {
    "Even": Case(_even),
    "In proportion": Case(_proportional),
    "Counts": Case(lambda signal, rng: rng.poisson(signal).astype(float)),
    "Even, with slipped decimal points": Case(_even, has_slips=True),
    "In proportion, with slipped points": Case(_proportional, has_slips=True),
    "A series": Case(_series),
    "Error bars three times too small": Case(_even, sigma=5 / 3),
}


def trial(law: Law, case: Case, rows: int, rng: Rng) -> list[float]:
    """Returns the shares that the errors and the band's two ends hold, and two verdicts.

    One is whether the result is plain least squares. The other is whether it is within a standard
    error of the result without the slips.
    """
    x = np.sort(rng.uniform(law.low, law.high, rows))
    y = clean = case.draw(law.curve(x, *law.values), rng)
    if case.has_slips:
        y, slips = y.copy(), rng.choice(rows, rng.integers(1, 4), replace=False)
        y[slips] *= rng.choice([0.1, 10], len(slips))
    [fit] = permprune.fit(law.formula, x, y, sigma=case.sigma and np.full(rows, case.sigma))
    [best] = permprune.fit(law.formula, x, clean) if case.has_slips else [fit]
    assert fit.uncertainty
    values, errors = np.array([(p.value, p.standard_error) for p in fit.parameters], float).T
    reach = half_width(0.95, fit.uncertainty.degrees_of_freedom) * errors
    pairs = zip(values, best.parameters, strict=True)
    is_as_good = all(abs(value - p.value) <= (p.standard_error or 0) for value, p in pairs)
    is_plain = fit.noise is not None and fit.noise.kind == "even" and not fit.warnings

    new = rng.uniform(law.low, law.high, _NEW_ROWS)
    signal = law.curve(new, *law.values)
    targets, (_, lower, upper) = case.draw(signal, rng), fit.predict(new, interval=0.95)
    tenths = ((lower <= targets) & (targets <= upper))[signal.argsort()].reshape(10, -1)
    covered = np.abs(values - law.values) <= reach
    return [covered.mean(), tenths[0].mean(), tenths[-1].mean(), is_plain, is_as_good]


def rounding_trial(rows: int, rng: Rng) -> list[float]:
    """Returns what `trial` does first, for a table alone whose exponent of 2.03 may round to 2."""
    x, new = rng.uniform(1, 12, rows), np.sort(rng.uniform(1, 12, _NEW_ROWS))
    y, targets = (rng.normal(3 * own**2.03, 0.6 * rows**0.5) for own in (x, new))
    [result] = permprune.refine(None, x[:, None], y)
    assert result.uncertainty
    factor, width = result.constants[0], half_width(0.95, result.uncertainty.degrees_of_freedom)
    _, lower, upper = result.predict(new, interval=0.95)
    tenths = ((lower <= targets) & (targets <= upper)).reshape(10, -1)
    is_covered = abs((factor.value or 0) - 3) <= width * (factor.standard_error or 0)
    return [is_covered, tenths[0].mean(), tenths[-1].mean()]


def report_rounding(runs: int = 100, seed: int = 1) -> None:
    for rows in (60, 500):
        rng = np.random.default_rng([seed, rows])
        shares = np.mean([rounding_trial(rows, rng) for _ in range(runs)], axis=0)
        print_row("An exponent of 2.03", str(rows), *(f"{each:.1%}" for each in shares), "", "")


def report(laws: tuple[Law, ...] = LAWS, runs: int = 50, seed: int = 1) -> None:
    titles = "Errors", "Band: lowest tenth", "Highest", "Plain least squares", "As without slips"
    print_header("Noise", "Rows", *titles)
    for name, case in CASES.items():
        for rows in (60, 500):
            rng = np.random.default_rng([seed, rows])
            shares = np.mean([trial(law, case, rows, rng) for law in laws * runs], axis=0)
            print_row(name, str(rows), *(f"{each:.1%}" for each in shares))
    report_rounding(2 * runs, seed)

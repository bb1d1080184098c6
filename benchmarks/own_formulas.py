"""Simulations of `fit`: whether it finds the optimum, keeps the truth, and covers new rows."""

from typing import Any, NamedTuple

import numpy as np

import permprune
from benchmarks.printing import print_header, print_row
from permprune_core.trees.arrays import Floats


class Curve(NamedTuple):
    formula: str
    truth: dict[str, float]
    low: float
    high: float

    def at(self, x: Floats) -> Floats:
        options: Any = {"columns": ["x"], "constants": self.truth, "predictions": True}
        [result] = permprune.evaluate(self.formula, x[:, None], dialect="infix", **options)
        return np.array(result.predictions, dtype=float)


CURVES = {
    "Spectral line": Curve(
        "c + A*exp(-(x-m)^2/(2*s^2))", {"c": 10, "A": -4, "m": 6563, "s": 0.8}, 6540, 6580
    ),
    "Lorentzian": Curve(
        "A/(1+((x-m)/g)^2)+b*x", {"A": 3e-9, "m": 2.4e9, "g": 2e7, "b": 1e-19}, 2e9, 3e9
    ),
    "Wave": Curve("A*sin(w*x+p)+c", {"A": 2, "w": 17, "p": 1, "c": 5}, 0, 10),
    "Ringing": Curve(
        "A*exp(-x/t)*cos(2*pi*f*x+p)", {"A": 5, "t": 2e-6, "f": 3e6, "p": -0.5}, 0, 5e-6
    ),
    "Two waves": Curve(
        "a*sin(u*x+p)+b*sin(v*x+q)", {"a": 2, "u": 1.3, "p": 1, "b": 1, "v": 4.1, "q": 2}, 0, 30
    ),
    "Arrhenius": Curve("A*exp(-E/(8.314*x))", {"A": 1e13, "E": 9e4}, 300, 360),
    "Hill": Curve("b+(t-b)/(1+(K/x)^n)", {"b": 5, "t": 100, "K": 3e-7, "n": 2.5}, 1e-8, 2e-6),
    "Richards": Curve("a/(1+exp(b-c*x))^(1/d)", {"a": 900, "b": 6, "c": 0.5, "d": 1.5}, 1, 25),
    "Growth in years": Curve("K/(1+exp(-r*(x-t)))", {"K": 3e8, "r": 0.04, "t": 1950}, 1800, 2020),
    "Planck": Curve("A/x^5/(exp(B/x)-1)", {"A": 3.7e-16, "B": 2.5e-6}, 2e-7, 3e-6),
    "Two decays": Curve(
        "c+a*exp(-u*x)+b*exp(-v*x)", {"c": 1, "a": 9, "u": 0.3, "b": -5, "v": 0.02}, 0, 200
    ),
    "Broken line": Curve("a+b*x+c*max(x-k,0)", {"a": 1, "b": 0.2, "c": -0.9, "k": 37}, 0, 50),
    "Critical point": Curve("A*(T-x)^b", {"A": 2, "T": 631, "b": 0.33}, 500, 630),
    "Rational": Curve("a*(x^2+b*x)/(x^2+c*x+d)", {"a": 3, "b": -0.5, "c": 0.4, "d": 0.3}, 0.05, 5),
    "Bass": Curve(
        "m*(1-exp(-(p+q)*x))/(1+q/p*exp(-(p+q)*x))", {"m": 1e6, "p": 0.01, "q": 0.4}, 0, 25
    ),
    "Three peaks": Curve(
        "a*exp(-((x-m)/s)^2)+b*exp(-((x-n)/t)^2)+c*exp(-((x-o)/u)^2)",
        {"a": 5, "m": 20, "s": 3, "b": 3, "n": 28, "t": 4, "c": 1, "o": 70, "u": 2},
        0,
        100,
    ),
}
DECAY = Curve("a * exp(-k * x)", {"a": 5, "k": 0.5}, 0, 4)
RIVALS = ["a + b * x", "a + b * x + c * x^2", "a / (1 + k * x)^2", "a * exp(-k * x) + c"]


def finds_the_optimum(curve: Curve, seed: int) -> bool:
    """Returns whether `fit`, with no starts, does at least as well as the true values."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(curve.low, curve.high, 200)
    noise = rng.normal(0, 0.03 * curve.at(x).std(), len(x))
    [result] = permprune.fit(curve.formula, x, curve.at(x) + noise, seed=seed)
    return result.loss is not None and result.loss <= np.square(noise).mean()


def trial(rows: int, kind: str, seed: int) -> tuple[bool, float, float]:
    """Returns whether the truth is ruled out, the share of rivals that are, and its coverage."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(DECAY.low, DECAY.high, rows + 200)
    sigma, groups = rng.uniform(0.1, 0.3, len(x)), np.arange(len(x)) // 5
    clean, noise = DECAY.at(x), rng.normal(size=len(x))
    kinds: dict[str, tuple[Floats, Any]] = {
        "Even noise": (clean + 0.2 * noise, {}),
        "Error bars": (clean + sigma * noise, {"sigma": sigma[:rows]}),
        "Relative": (clean * np.exp(0.1 * noise), {"loss": "relative"}),
        "Groups": (
            clean + 0.14 * (noise + rng.normal(size=len(x))[groups]),
            {"groups": groups[:rows]},
        ),
    }
    y, options = kinds[kind]
    truth, *rivals = permprune.fit([DECAY.formula, *RIVALS], x[:rows], y[:rows], **options)
    _, lower, upper = truth.predict(x[rows:], 0.95)
    covered = np.mean((lower <= y[rows:]) & (y[rows:] <= upper))
    return (
        bool(truth.ruled_out),
        float(np.mean([bool(r.ruled_out) for r in rivals])),
        float(covered),
    )


def report(runs: int = 400) -> None:
    print_header("Curve", "Finds the optimum")
    for name, curve in CURVES.items():
        print_row(name, f"{sum(finds_the_optimum(curve, seed) for seed in range(10))} of 10")
    print_header("Noise", "Rows", "Truth ruled out", "Rivals ruled out", "Covered")
    cases = [("Even noise", 10), ("Even noise", 30), ("Even noise", 300)]
    for kind, rows in [*cases, ("Error bars", 30), ("Relative", 30), ("Groups", 150)]:
        shares = np.mean([trial(rows, kind, seed) for seed in range(runs)], axis=0)
        print_row(kind, rows, *(f"{share:.1%}" for share in shares))

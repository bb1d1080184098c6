"""How often the defaults go wrong on models that are easy to harm."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gplearn.genetic import SymbolicClassifier, SymbolicRegressor
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import permprune
from benchmarks.fresh import operon_tree
from benchmarks.quality import DOUBLED, HARM
from permprune_core.trees.arrays import Floats

PEAK = "2*x + 8*exp(-((z-50)/0.5)^2)"
_EVOLUTION = {"population_size": 300, "generations": 15, "parsimony_coefficient": 0.0002}


def outputs_of(tree: Any, X: Floats, dialect: str = "infix", **options: Any) -> Floats:
    [result] = permprune.evaluate(tree, X, dialect=dialect, predictions=True, **options)
    return np.array(result.predictions, dtype=np.float64)


def classifier_ratio(seed: int) -> float:
    """Returns the test loss after `refine_model` over that before, on nearly separable classes."""
    X, y = load_breast_cancer(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    X, X_rest, y, y_rest = train_test_split(X, y, train_size=0.5, random_state=seed)
    model = SymbolicClassifier(random_state=seed, **_EVOLUTION).fit(X, y)
    refined = permprune.refine_model(model, X_rest[:142], y_rest[:142])
    before, after = (
        log_loss(y_rest[142:], m.predict_proba(X_rest[142:])) for m in (model, refined)
    )
    return float(after / before)


def vladislavleva_ratio(seed: int) -> float:
    """Returns that ratio for `refine` of Operon's fit to Vladislavleva's eighth function."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0.05, 6.05, (1200, 2))
    u, v = X.T - 3
    y = (u**4 + v**3 - v) / ((v + 1) ** 4 + 10) + rng.normal(0, 0.05, len(X))
    tree = operon_tree(X[:100], y[:100], seed, seed)
    [result] = permprune.refine(tree, X[100:200], y[100:200], dialect="operon")
    before, after = (
        np.square(outputs_of(each, X[200:], "operon") - y[200:]).mean()
        for each in (tree, result.tree)
    )
    return float(np.nan_to_num(after / before, nan=np.inf))


def correlated_ratio(seed: int) -> float:
    """Returns that ratio, once scaled, for a model that was evolved for its correlation."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (1200, 3))
    y = 50 + 20 * (X[:, 0] * X[:, 1] + np.sin(X[:, 2])) + rng.normal(0, 5, len(X))
    model = SymbolicRegressor(
        metric="pearson", stopping_criteria=1, random_state=seed, **_EVOLUTION
    )
    refined = permprune.refine_model(model.fit(X[:100], y[:100]), X[100:200], y[100:200])
    lines = [(m, np.polyfit(m.predict(X[100:200]), y[100:200], 1)) for m in (model, refined)]
    before, after = (
        np.square(np.polyval(line, m.predict(X[200:])) - y[200:]).mean() for m, line in lines
    )
    return float(after / before)


def loses_the_peak(seed: int, noise: float = 0.5) -> bool:
    """Returns whether `prune` takes half or more off a narrow peak, given 50 rows."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, [5, 100], (50, 2))
    y = outputs_of(PEAK, X, columns=["x", "z"]) + rng.normal(0, noise, len(X))
    [result] = permprune.prune(PEAK, X, y, dialect="infix", columns=["x", "z"], seed=seed)
    on_it, beside_it = result.predict([[1, 50], [1, 25]])
    return bool(on_it - beside_it < 4)


def report(runs: int = 40) -> None:
    trials: dict[str, Callable[[int], float]] = {
        "gplearn's classifiers of breast cancer": classifier_ratio,
        "Operon on Vladislavleva's eighth function": vladislavleva_ratio,
        "gplearn with the metric `pearson`": correlated_ratio,
    }
    print("| Models | Harmed | Doubled | Worst ratio |\n" + "|---" * 4 + "|")
    for name, trial in trials.items():
        ratios = np.array([trial(seed) for seed in range(runs)])
        counts = " | ".join(f"{np.sum(ratios > limit)} of {runs}" for limit in (HARM, DOUBLED))
        print(f"| {name} | {counts} | {ratios.max():.2f} |", flush=True)
    for noise in (0.1, 0.5, 1.0):
        lost = sum(loses_the_peak(seed, noise) for seed in range(100))
        print(f"With noise of {noise}, the narrow peak is lost in {lost} of 100 runs.")

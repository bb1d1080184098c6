"""Decision trees, beside scikit-learn's tuned `ccp_alpha`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import permprune
from benchmarks.printing import print_header, print_row
from permprune_core.trees.arrays import Floats

SPLITS = 10
_ALPHAS_TRIED = 40

DATA_SETS: dict[str, tuple[Callable[[], Any], bool]] = {
    "breast cancer": (lambda: datasets.load_breast_cancer(return_X_y=True), True),
    "digits": (lambda: datasets.load_digits(return_X_y=True), True),
    "wine": (lambda: datasets.load_wine(return_X_y=True), True),
    "diabetes": (lambda: datasets.load_diabetes(return_X_y=True), False),
    "Friedman-1": (lambda: datasets.make_friedman1(2000, noise=1, random_state=0), False),
    "Friedman-2, no noise": (lambda: datasets.make_friedman2(2000, random_state=0), False),
}


def _score(model: Any, X: Floats, y: Floats) -> tuple[float, float]:
    """Returns the nodes and the mean loss."""
    predicted = model.predict(X)
    losses = predicted != y if hasattr(model, "classes_") else (predicted - y) ** 2
    return model.tree_.node_count, float(losses.mean())


def tuned_ccp(model: Any, train: tuple[Floats, Floats], X: Floats, y: Floats) -> Any:
    alphas = np.maximum(model.cost_complexity_pruning_path(*train).ccp_alphas, 0)
    # Evenly spaced in the logarithm of the tree's size.
    picks = len(alphas) - np.unique(np.geomspace(1, len(alphas), _ALPHAS_TRIED).round().astype(int))
    candidates = [clone(model).set_params(ccp_alpha=alphas[at]).fit(*train) for at in picks]
    return min(candidates, key=lambda candidate: _score(candidate, X, y)[1])


def splits(name: str, seeds: range) -> Iterator[tuple[Any, list[tuple[Floats, Floats]]]]:
    """Yields a fitted tree, with half the rows to train, a quarter to validate and one to test."""
    load, classifies = DATA_SETS[name]
    X, y = load()
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(y))
        parts = [(X[rows], y[rows]) for rows in np.split(order, [len(y) // 2, 3 * len(y) // 4])]
        kind = DecisionTreeClassifier if classifies else DecisionTreeRegressor
        yield kind(random_state=seed).fit(*parts[0]), parts


def report() -> None:
    print_header(
        "Data", "Unpruned", "`ccp_alpha`", "permprune", "On 20 rows: `ccp_alpha`", "permprune"
    )
    for name in DATA_SETS:
        scores = []
        for model, (train, (X, y), test) in splits(name, range(SPLITS)):
            models = [model]
            for rows in (len(y), 20):
                models.append(tuned_ccp(model, train, X[:rows], y[:rows]))
                models.append(permprune.prune_model(model, X[:rows], y[:rows]))
            scores.append([_score(each, *test) for each in models])
        print_row(name, *(f"{nodes:.0f}, {loss:.4g}" for nodes, loss in np.mean(scores, axis=0)))

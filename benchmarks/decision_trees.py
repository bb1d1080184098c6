"""Decision trees, beside reduced-error pruning and scikit-learn's tuned `ccp_alpha`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import permprune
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


def _losses(model: Any, predicted: Any, y: Floats) -> Floats:
    return predicted != y if hasattr(model, "classes_") else (predicted - y) ** 2


def _score(model: Any, X: Floats, y: Floats) -> tuple[float, float]:
    return model.tree_.node_count, float(_losses(model, model.predict(X), y).mean())


def reduced_error(
    model: Any, X: Floats, y: Floats, test: tuple[Floats, Floats]
) -> tuple[float, float]:
    """Plain reduced-error pruning, from scikit-learn's own paths."""
    tree, values = model.tree_, model.tree_.value[:, 0]
    predicts = model.classes_[values.argmax(axis=1)] if hasattr(model, "classes_") else values[:, 0]
    rows, nodes = model.decision_path(X).nonzero()
    loss = np.bincount(nodes, _losses(model, predicts[nodes], y[rows]), tree.node_count)
    size = np.ones(tree.node_count)
    for node in reversed(np.flatnonzero(tree.children_left >= 0)):
        children = [tree.children_left[node], tree.children_right[node]]
        if loss[children].sum() < loss[node]:
            loss[node], size[node] = loss[children].sum(), 1 + size[children].sum()
    ends = (model.decision_path(test[0]).toarray() * (size == 1)).argmax(axis=1)
    return size[0], float(_losses(model, predicts[ends], test[1]).mean())


def tuned_ccp(model: Any, train: tuple[Floats, Floats], X: Floats, y: Floats) -> Any:
    alphas = np.maximum(model.cost_complexity_pruning_path(*train).ccp_alphas, 0)
    # Evenly spaced in the logarithm of the tree's size.
    picks = len(alphas) - np.unique(np.geomspace(1, len(alphas), _ALPHAS_TRIED).round().astype(int))
    candidates = [clone(model).set_params(ccp_alpha=alphas[at]).fit(*train) for at in picks]
    return min(candidates, key=lambda candidate: _score(candidate, X, y)[1])


def splits(name: str, seeds: range) -> Iterator[tuple[Any, list[tuple[Floats, Floats]]]]:
    """A tree, with half the rows to train, a quarter to validate and the rest to test."""
    load, classifies = DATA_SETS[name]
    X, y = load()
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(y))
        parts = [(X[rows], y[rows]) for rows in np.split(order, [len(y) // 2, 3 * len(y) // 4])]
        kind = DecisionTreeClassifier if classifies else DecisionTreeRegressor
        yield kind(random_state=seed).fit(*parts[0]), parts


def report() -> None:
    print("| Data | Validation rows | Unpruned | Reduced-error | `ccp_alpha` | permprune |")
    print("|---" * 6 + "|")
    for few in (None, 20):
        for name in DATA_SETS:
            scores = []
            for model, (train, (X, y), test) in splits(name, range(SPLITS)):
                X, y = X[:few], y[:few]
                ours, ccp = permprune.prune_model(model, X, y), tuned_ccp(model, train, X, y)
                plain = reduced_error(model, X, y, test)
                scores.append(
                    [_score(model, *test), plain, _score(ccp, *test), _score(ours, *test)]
                )
            cells = " | ".join(f"{n:.0f}, {loss:.4g}" for n, loss in np.mean(scores, axis=0))
            print(f"| {name} | {len(y)} | {cells} |", flush=True)

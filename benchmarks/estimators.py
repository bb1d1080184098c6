"""PrunedRegressor and PrunedClassifier beside a grid search on `max_leaf_nodes`."""

import time
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.printing import print_header, print_row
from benchmarks.real_tables import RealTable, from_weka
from permprune import PrunedClassifier, PrunedRegressor

SPLITS, FIRST_SEED = 10, 100  # the defaults were chosen on seeds below that
GRID = {"max_leaf_nodes": [2, 4, 8, 16, 32, 64, 128, None]}


def _tables() -> list[RealTable]:
    """Returns data sets that the defaults were not tuned on."""
    stems = ("ionosphere", "segment-challenge", "credit-g", "vote", "soybean", "breast-cancer")
    return [*map(from_weka, stems), from_weka("credit-g", "credit amount", target=4)]


def _figures(table: RealTable, seed: int) -> list[float]:
    """Returns the score, the nodes and the seconds: ours, and then the search's."""
    tree: Any = (DecisionTreeClassifier if table.has_classes else DecisionTreeRegressor)(
        random_state=0
    )
    pruned = (PrunedClassifier if table.has_classes else PrunedRegressor)(tree)
    X, test_X, y, test_y = train_test_split(table.X, table.y, test_size=0.25, random_state=seed)
    figures = []
    for model, final in ((pruned, "estimator_"), (GridSearchCV(tree, GRID), "best_estimator_")):
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
        figures += [model.score(test_X, test_y), getattr(model, final).tree_.node_count, seconds]
    return figures


def _print_figures(name: str, figures: Any) -> None:
    score, nodes, seconds, their_score, their_nodes, their_seconds = figures
    cells = (f"{score:.3f}", f"{their_score:.3f}", f"{nodes:.0f}", f"{their_nodes:.0f}")
    print_row(name, *cells, f"{seconds / their_seconds:.2f}")


def report() -> None:
    print_header("Data", "Score", "The search's", "Nodes", "The search's", "Share of its time")
    seeds, means = range(FIRST_SEED, FIRST_SEED + SPLITS), []
    for table in _tables():
        means.append(np.mean([_figures(table, seed) for seed in seeds], axis=0))
        _print_figures(table.name, means[-1])
    _print_figures("Mean", np.mean(means, axis=0))

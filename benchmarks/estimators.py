"""PrunedRegressor and PrunedClassifier beside a grid search on `max_leaf_nodes`."""

import time
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.real_tables import RealTable, from_sklearn, from_weka
from permprune import PrunedClassifier, PrunedRegressor

SPLITS, FIRST_SEED = 10, 100  # the defaults were chosen on seeds below that
GRID = {"max_leaf_nodes": [2, 4, 8, 16, 32, 64, 128, None]}


def _tuned_on() -> list[RealTable]:
    ours = map(from_sklearn, ("diabetes", "iris", "wine", "breast_cancer", "digits"))
    return [*ours, from_weka("glass"), from_weka("diabetes", "Pima"), from_weka("cpu")]


def _not_tuned_on() -> list[RealTable]:
    stems = ("ionosphere", "segment-challenge", "credit-g", "vote", "soybean", "breast-cancer")
    return [*map(from_weka, stems), from_weka("credit-g", "credit amount", target=4)]


def _figures(table: RealTable, seed: int) -> list[float]:
    """The score, the nodes and the seconds: ours, and then the search's."""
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


def _row(name: str, figures: Any) -> str:
    score, nodes, seconds, their_score, their_nodes, their_seconds = figures
    cells = (f"{score:.3f}", f"{their_score:.3f}", f"{nodes:.0f}", f"{their_nodes:.0f}")
    return f"| {name} | {' | '.join(cells)} | {seconds / their_seconds:.2f} |"


def report() -> None:
    print("| Data | Score | The search's | Nodes | The search's | Share of its time |")
    print("|---" * 6 + "|")
    for title, tables in (("not tuned on", _not_tuned_on()), ("tuned on", _tuned_on())):
        means = []
        for table in tables:
            seeds = range(FIRST_SEED, FIRST_SEED + SPLITS)
            means.append(np.mean([_figures(table, seed) for seed in seeds], axis=0))
            print(_row(table.name, means[-1]), flush=True)
        print(_row(f"**Mean, {title}**", np.mean(means, axis=0)))

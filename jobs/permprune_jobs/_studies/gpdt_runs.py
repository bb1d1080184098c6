"""One method on one split of one data set. A split is the same for every method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.tree import DecisionTreeClassifier

from permprune_jobs._gpdt.fitness import STUDIED_FITNESSES
from permprune_jobs._gpdt.job import GPDTResult, run_gpdt
from permprune_jobs._gpdt.settings import GPDTSettings
from permprune_jobs._rows import Pair
from permprune_jobs._service import Service
from permprune_jobs._studies.c45 import j48
from permprune_jobs._studies.runner import seed_of
from permprune_jobs._studies.store import Run

C45, CART = "C4.5", "CART"
PAPER_XS = (0.5, 0.8, 1, 1.2, 1.5, 2, 2.5, 2.95, 3, 3.5)
CURVE_RUNS = 10
_LONG_SEARCH = {"data_weight": 3, "population": 500, "evaluations": 100_000, "patience": 0}
METHODS: dict[str, dict[str, Any]] = {
    "defaults": {},
    **{f"paper, {name}": {"preset": "paper", "fitness": name} for name in STUDIED_FITNESSES},
    "long leafwise": {"fitness": "leafwise", **_LONG_SEARCH},
}


def split_of(data: str, seed: int) -> tuple[Pair, Pair]:
    """Two thirds of a data set train. The multiplexer's columns come in a new order each time."""
    rng = np.random.default_rng(seed)
    if data == "multiplexer":
        bits = rng.integers(0, 2, (1100, 11))
        y = bits[np.arange(len(bits)), 3 + 4 * bits[:, 0] + 2 * bits[:, 1] + bits[:, 2]]
        X, training = bits[:, rng.permutation(11)], 100
    else:
        X, y = getattr(datasets, f"load_{data}")(return_X_y=True)
        order, training = rng.permutation(len(y)), 2 * len(y) // 3
        X, y = X[order], y[order]
    return (X[:training], y[:training]), (X[training:], y[training:])


@dataclass(frozen=True)
class Trial:
    data: str
    method: str
    number: int
    most_evaluations: int | None
    study_seed: int
    x: float | None = None  # given for a fitness curve

    @property
    def key(self) -> str:
        return f"{self.data}/{self.method}/{self.x}/{self.number}"

    def run(self, service: Service) -> Run:
        seed = seed_of(self.study_seed, f"{self.data}/{self.number}")
        training, test = split_of(self.data, seed)
        run: Run = {"data": self.data, "method": self.method, "split": self.number, "x": self.x}
        if self.method == C45:
            return run | dict(zip(("nodes", "accuracy"), j48(training, test), strict=True))
        if self.method == CART:
            cart = DecisionTreeClassifier(random_state=seed).fit(*training)
            return run | {"nodes": cart.tree_.node_count, "accuracy": cart.score(*test)}
        settings: dict[str, Any] = METHODS[self.method] | {"seed": seed, "x": self.x}
        settings["merge"] = False  # the paper counts a node for every interval
        if self.most_evaluations:
            usual = GPDTSettings.of(**settings).evaluations
            settings["evaluations"] = min(usual, self.most_evaluations)
        return run | self._outcome(run_gpdt(training, test, service=service, **settings))

    def _outcome(self, result: GPDTResult) -> Run:
        held = result.holdout
        assert held and held.loss_before is not None and held.loss_after is not None
        return {
            "nodes_before": result.nodes_before,
            "accuracy_before": 1 - held.loss_before,
            "nodes": result.nodes_after,
            "accuracy": 1 - held.loss_after,
            "evaluations": result.evaluations,
            "history": result.history if self.x else None,
        }


def trials(
    data_sets: Sequence[str], splits: int, with_c45: bool, evaluations: int | None, seed: int
) -> Iterator[Trial]:
    for number, data in product(range(splits), data_sets):
        for method in (*METHODS, CART, *[C45] * with_c45):
            if method != "long leafwise" or data == "multiplexer":
                yield Trial(data, method, number, evaluations, seed)
        if number < CURVE_RUNS and data in ("iris", "multiplexer"):
            for name, x in product(STUDIED_FITNESSES, PAPER_XS):
                yield Trial(data, f"paper, {name}", number, evaluations, seed, x)

"""How much each rule cuts, and how often that harms a tree on rows that it never saw."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpus import CORPUS, Model, library_models, rockett_models
from benchmarks.printing import print_header, print_row
from permprune_core import calls
from permprune_core.backend.steps import Backend
from permprune_core.calls.results import Result
from permprune_core.text.dialects import DialectName
from permprune_core.trees.losses import Loss
from permprune_core.trees.options import Options, Rule
from permprune_core.trees.table import Table
from permprune_native import native_backend

USEFUL_R2 = 0.2
HARM, DOUBLED = 1.1, 2.0
RULES: tuple[Rule, ...] = ("rockett", "identical", "noninferior")
LIBRARIES: tuple[DialectName, ...] = ("gplearn", "deap", "operon")


@dataclass(frozen=True)
class Score:
    cut: float
    harm: float
    doubled: float


def mean_loss(backend: Backend, model: Model, tree: Any, table: Table, loss: Loss) -> float:
    [result] = calls.evaluate(backend, model.job([tree], table, loss))
    return np.inf if result["loss"] is None else float(result["loss"])


def is_useful(backend: Backend, model: Model) -> bool:
    """Returns whether a regressor is clearly better than a constant."""
    assert model.validation.y is not None
    loss = mean_loss(backend, model, model.tree, model.validation, "squared")
    return bool(1 - loss / model.validation.y.var() > USEFUL_R2)


def pruned(backend: Backend, models: list[Model], options: Options, loss: Loss) -> Iterator[Result]:
    """Prunes the models, in one batch for those that share their rows."""
    for _, group in groupby(models, key=lambda model: id(model.validation)):
        first, *others = group
        job = first.job([model.tree for model in (first, *others)], first.validation, loss)
        yield from calls.prune(backend, job, options).results


def score(backend: Backend, models: list[Model], options: Options, loss: Loss = "squared") -> Score:
    results = list(pruned(backend, models, options, loss))
    before, after = np.array(
        [
            [mean_loss(backend, m, tree, m.test, loss) for tree in (m.tree, result["tree"])]
            for m, result in zip(models, results, strict=True)
        ]
    ).T
    kept = sum(r["nodes_after"] for r in results) / sum(r["nodes_before"] for r in results)
    return Score(1 - kept, np.mean(after > HARM * before), np.mean(after > DOUBLED * before))


def groups(backend: Backend, folder: Path = CORPUS) -> Iterator[tuple[str, list[Model], Loss]]:
    """Yields the name, the models and the loss of each set that the folder has."""
    yield "Rockett-style, 20 rows", rockett_models(folder=folder), "squared"
    yield "Rockett-style, 200 rows", rockett_models(200, folder), "squared"
    for system in LIBRARIES:
        models = library_models(system, folder)
        regressors = [model for model in models if model.task == "regression"]
        yield f"{system}, useful", [m for m in regressors if is_useful(backend, m)], "squared"
        if classifiers := [model for model in models if model not in regressors]:
            if system == "gplearn":
                yield f"{system} classifiers, log loss", classifiers, "log"
            yield f"{system} classifiers, zero-one", classifiers, "zero-one"


def report() -> None:
    backend = native_backend()
    print_header("Models", "Trees", *(f"`{rule}`: cut, harm, doubled" for rule in RULES))
    for name, models, loss in groups(backend):
        scores = [score(backend, models, Options(rule=rule), loss) for rule in RULES]
        print_row(
            name, len(models), *(f"{s.cut:.1%}, {s.harm:.1%}, {s.doubled:.1%}" for s in scores)
        )

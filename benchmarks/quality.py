"""How much each rule cuts, and how often that harms a tree on rows that it never saw."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpus import CORPUS, Model, library_models, rockett_models
from permprune_core import pipeline
from permprune_core.backend import Backend, finish
from permprune_core.options import Loss, Options, Rule
from permprune_core.table import Table

USEFUL_R2 = 0.2
HARM, DOUBLED = 1.1, 2.0
RULES: tuple[Rule, ...] = ("rockett", "identical", "noninferior")


@dataclass(frozen=True)
class Score:
    cut: float
    harm: float
    doubled: float


def mean_loss(backend: Backend, model: Model, tree: Any, table: Table, loss: Loss) -> float:
    [result] = finish(pipeline.evaluate(backend, model.notation(), [tree], table, loss))
    return np.inf if result["loss"] is None else float(result["loss"])


def is_useful(backend: Backend, model: Model) -> bool:
    assert model.validation.y is not None
    loss = mean_loss(backend, model, model.tree, model.validation, "squared")
    return bool(1 - loss / model.validation.y.var() > USEFUL_R2)


def pruned(backend: Backend, models: list[Model], options: Options) -> Iterator[pipeline.Result]:
    for _, group in groupby(models, key=lambda model: id(model.validation)):
        first, *others = group
        trees = [model.tree for model in (first, *others)]
        yield from finish(
            pipeline.prune(backend, first.notation(), trees, first.validation, options)
        )


def score(backend: Backend, models: list[Model], options: Options) -> Score:
    results = list(pruned(backend, models, options))
    before, after = np.array(
        [
            [mean_loss(backend, m, tree, m.test, options.loss) for tree in (m.tree, result["tree"])]
            for m, result in zip(models, results, strict=True)
        ]
    ).T
    kept = sum(r["nodes_after"] for r in results) / sum(r["nodes_before"] for r in results)
    return Score(1 - kept, np.mean(after > HARM * before), np.mean(after > DOUBLED * before))


def groups(backend: Backend, folder: Path) -> Iterator[tuple[str, list[Model]]]:
    yield "Rockett-style, 20 rows", rockett_models(folder=folder)
    yield "Rockett-style, 200 rows", rockett_models(200, folder)
    for system in ("gplearn", "deap"):
        models = [m for m in library_models(system, folder) if m.task == "regression"]
        useful = [model for model in models if is_useful(backend, model)]
        yield f"{system}, useful", useful
        yield f"{system}, the rest", [model for model in models if model not in useful]


def report(backend: Backend, folder: Path = CORPUS) -> None:
    print("| Models | Trees | " + " | ".join(f"`{rule}`: cut, harm" for rule in RULES) + " |")
    print("|---" * (2 + len(RULES)) + "|")
    for name, models in groups(backend, folder):
        scores = [score(backend, models, Options(rule=rule)) for rule in RULES]
        cells = " | ".join(f"{each.cut:.1%}, {each.harm:.1%}" for each in scores)
        print(f"| {name} | {len(models)} | {cells} |", flush=True)

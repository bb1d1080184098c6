"""The generation loop: select, vary, evaluate, and now and then prune."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from random import Random
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

import permprune
from permprune import RequestError
from permprune._internal import Strict, checked
from permprune_core.options import Options, Rule
from permprune_jobs._gp import trees
from permprune_jobs._gp.trees import Expression
from permprune_jobs._gp.units import Units
from permprune_jobs._results import JobResult
from permprune_jobs._rows import Dataset, Pair
from permprune_jobs._service import Progress, Service, without_errors


class GPSettings(Strict):
    """The defaults are those of the report's Table 1."""

    population: int = Field(default=100, ge=2, le=100_000)
    elitism: float = Field(default=0.1, ge=0, lt=1)
    evaluations: int = Field(default=20_000, ge=1)
    node_limit: int = Field(default=128, ge=1, le=100_000)
    internal_share: float = Field(default=0.9, ge=0, le=1)
    mutation_depth: int = Field(default=4, ge=1, le=20)
    prune_every: int | None = Field(default=None, ge=1)
    standardise: bool = False
    rule: Rule = Options.rule
    seed: int = Field(default=0, ge=0, lt=2**64)


class Individual(NamedTuple):
    loss: float  # on the training rows
    tree: Expression


@dataclass(frozen=True)
class Evolved:
    best: Expression
    mean_size: float  # of all the trees that were scored


Fits = Callable[[Expression], bool]
_BY_LOSS = attrgetter("loss")


def reading(rows: Dataset) -> dict[str, Any]:
    """The options with which the service reads packed trees."""
    symbols = trees.symbols_for(rows.X.shape[1])
    return {"dialect": "json", "symbols": symbols, "columns": rows.columns}


def _or_worst(loss: float | None) -> float:
    return math.inf if loss is None else loss


def _scored(service: Service, offspring: list[Expression], rows: Dataset) -> list[Individual]:
    results = service.evaluate([tree.packed() for tree in offspring], *rows.pair, **reading(rows))
    return [
        Individual(_or_worst(r.loss), t)
        for r, t in zip(without_errors(results), offspring, strict=True)
    ]


def _pruned(
    service: Service, population: list[Individual], rows: Dataset, settings: GPSettings
) -> list[Individual]:
    """On the training rows, so that the validation rows stay unseen until the end."""
    packed = [each.tree.packed() for each in population]
    options = {"rule": settings.rule, "seed": settings.seed, **reading(rows)}
    results: list[Any] = without_errors(service.prune(packed, *rows.pair, **options))
    return [Individual(_or_worst(r.loss_after), Expression(**r.tree)) for r in results]


def _founder(width: int, node_limit: int, fits: Fits, rng: Random) -> Expression:
    while not fits(tree := trees.random_of_size(rng.randint(1, node_limit), width, rng)):
        pass
    return tree


def _child(
    population: list[Individual], width: int, settings: GPSettings, fits: Fits, rng: Random
) -> Expression:
    mother, father = (min(rng.choices(population, k=2), key=_BY_LOSS).tree for _ in range(2))
    child = trees.crossed(mother, father, settings.internal_share, rng)
    child = trees.mutated(child, settings.mutation_depth, width, rng)
    return child if fits(child) else rng.choice((mother, father))


def evolve(
    service: Service, rows: Dataset, settings: GPSettings, progress: Progress | None = None
) -> Evolved:
    rng, width = Random(settings.seed), rows.X.shape[1]
    units = (
        Units.standard(rows, settings.node_limit) if settings.standardise else Units.as_given(rows)
    )
    rows, size_of = units.applied(rows), units.sizer()

    def fits(tree: Expression) -> bool:
        return size_of(tree) <= settings.node_limit

    elite = min(round(settings.elitism * settings.population), settings.population - 1)
    offspring = [
        _founder(width, settings.node_limit, fits, rng)
        for _ in range(min(settings.population, settings.evaluations))
    ]
    population: list[Individual] = []
    evaluations = nodes = generation = 0
    while offspring:
        survivors = population[: settings.population - len(offspring)]
        population = survivors + _scored(service, offspring, rows)
        evaluations += len(offspring)
        nodes += sum(map(size_of, offspring))
        generation += 1
        wanted = min(settings.population - elite, settings.evaluations - evaluations)
        if wanted and settings.prune_every and generation % settings.prune_every == 0:
            population = _pruned(service, population, rows, settings)
        population.sort(key=_BY_LOSS)
        offspring = [_child(population, width, settings, fits, rng) for _ in range(wanted)]
        if progress:
            progress(evaluations, settings.evaluations)
    return Evolved(units.restored(population[0].tree), nodes / evaluations)


def run_gp(
    training: Pair,
    validation: Pair,
    test: Pair | None = None,
    *,
    columns: Sequence[str] | None = None,
    service: Service = permprune,
    progress: Progress | None = None,
    **settings: Any,
) -> JobResult:
    """Evolve a formula on the training rows, and prune the best one on the validation rows.

    Each set of rows is a pair `(X, y)`. `tree` and `original` are in dialect `infix`.

    Settings, with their defaults: `population=100`, `elitism=0.1`, `evaluations=20000`,
    `node_limit=128`, `internal_share=0.9`, `mutation_depth=4`, `prune_every=None`,
    `standardise=False`, `rule="noninferior"`, `seed=0`. Set `standardise` for data whose values are
    far from 1. The formula is then still written in the data's own units.
    """
    chosen, rows = checked(GPSettings, settings), Dataset.of(training, columns)
    with suppress(ValueError):
        rows = replace(rows, X=rows.X.astype(np.float64), y=rows.y.astype(np.float64))
    if rows.X.dtype == object or rows.y.dtype == object or not np.isfinite(rows.X).all():
        raise RequestError("training: every cell must be a finite number")
    unseen = Dataset.of(validation, columns).like(rows)
    holdout = None if test is None else Dataset.of(test, columns).like(rows).pair
    best = evolve(service, rows, chosen, progress).best.packed()
    [before] = without_errors(service.evaluate(best, unseen.X, outputs=["infix"], **reading(rows)))
    options = {"rule": chosen.rule, "seed": chosen.seed, "outputs": ["infix", "json"]}
    [after] = without_errors(
        service.prune(best, *unseen.pair, holdout=holdout, **options, **reading(rows))
    )
    assert before.outputs and after.outputs
    formulas = {"original": before.outputs["infix"], "tree": after.outputs["infix"]}
    return JobResult.of(after, evaluations=chosen.evaluations, **formulas)

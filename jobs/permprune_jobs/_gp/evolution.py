"""The generation loop: select, vary, evaluate, and now and then prune."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from random import Random
from typing import Any, NamedTuple

from pydantic import Field

import permprune
from permprune._arguments import checked
from permprune._data import Strict
from permprune_core.options import Options, Rule
from permprune_jobs._gp import trees
from permprune_jobs._gp.trees import Expression
from permprune_jobs._results import JobResult
from permprune_jobs._rows import Pair, Rows
from permprune_jobs._service import Progress, Service, sound


class GPSettings(Strict):
    """The defaults are those of the report's Table 1."""

    population: int = Field(100, ge=2, le=100_000)
    elitism: float = Field(0.1, ge=0, lt=1)
    evaluations: int = Field(20_000, ge=1)
    node_limit: int = Field(128, ge=1, le=100_000)
    internal_share: float = Field(0.9, ge=0, le=1)
    mutation_depth: int = Field(4, ge=1, le=20)
    prune_every: int | None = Field(None, ge=1)
    rule: Rule = Options.rule
    seed: int = Field(0, ge=0, lt=2**64)


class Individual(NamedTuple):
    loss: float  # on the training rows
    tree: Expression


@dataclass(frozen=True)
class Evolved:
    best: Expression
    mean_size: float  # of all the trees that were scored


_BY_LOSS = attrgetter("loss")


def reading(rows: Rows) -> dict[str, Any]:
    """The options with which the service reads packed trees."""
    symbols = trees.symbols_for(rows.X.shape[1])
    return {"dialect": "json", "symbols": symbols, "columns": rows.columns}


def _or_worst(loss: float | None) -> float:
    return math.inf if loss is None else loss


def _scored(service: Service, offspring: list[Expression], rows: Rows) -> list[Individual]:
    results = service.evaluate([tree.packed() for tree in offspring], *rows.pair, **reading(rows))
    return [
        Individual(_or_worst(r.loss), t) for r, t in zip(sound(results), offspring, strict=True)
    ]


def _pruned(
    service: Service, population: list[Individual], rows: Rows, settings: GPSettings
) -> list[Individual]:
    """On the training rows, so that the validation rows stay unseen until the end."""
    packed = [each.tree.packed() for each in population]
    options = {"rule": settings.rule, "seed": settings.seed, **reading(rows)}
    results: list[Any] = sound(service.prune(packed, *rows.pair, **options))
    return [Individual(_or_worst(r.loss_after), Expression(**r.tree)) for r in results]


def _child(
    population: list[Individual], width: int, settings: GPSettings, rng: Random
) -> Expression:
    mother, father = (min(rng.choices(population, k=2), key=_BY_LOSS).tree for _ in range(2))
    child = trees.crossed(mother, father, settings.internal_share, rng)
    child = trees.mutated(child, settings.mutation_depth, width, rng)
    return child if len(child.codes) <= settings.node_limit else rng.choice((mother, father))


def evolve(
    service: Service, rows: Rows, settings: GPSettings, progress: Progress | None = None
) -> Evolved:
    rng, width = Random(settings.seed), rows.X.shape[1]
    elite = min(round(settings.elitism * settings.population), settings.population - 1)
    offspring = [
        trees.random_of_size(rng.randint(1, settings.node_limit), width, rng)
        for _ in range(min(settings.population, settings.evaluations))
    ]
    population: list[Individual] = []
    evaluations = nodes = generation = 0
    while offspring:
        survivors = population[: settings.population - len(offspring)]
        population = survivors + _scored(service, offspring, rows)
        evaluations += len(offspring)
        nodes += sum(len(tree.codes) for tree in offspring)
        generation += 1
        wanted = min(settings.population - elite, settings.evaluations - evaluations)
        if wanted and settings.prune_every and generation % settings.prune_every == 0:
            population = _pruned(service, population, rows, settings)
        population.sort(key=_BY_LOSS)
        offspring = [_child(population, width, settings, rng) for _ in range(wanted)]
        if progress:
            progress(evaluations, settings.evaluations)
    return Evolved(population[0].tree, nodes / evaluations)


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
    `rule="noninferior"`, `seed=0`.
    """
    chosen, rows = checked(GPSettings, settings), Rows.of(training, columns)
    unseen = Rows.of(validation, columns).like(rows)
    holdout = None if test is None else Rows.of(test, columns).like(rows).pair
    best = evolve(service, rows, chosen, progress).best.packed()
    [before] = sound(service.evaluate(best, unseen.X, outputs=["infix"], **reading(rows)))
    options = {"rule": chosen.rule, "seed": chosen.seed, "outputs": ["infix", "json"]}
    [after] = sound(service.prune(best, *unseen.pair, holdout=holdout, **options, **reading(rows)))
    assert before.outputs and after.outputs
    formulas = {"original": before.outputs["infix"], "tree": after.outputs["infix"]}
    return JobResult.of(after, evaluations=chosen.evaluations, **formulas)

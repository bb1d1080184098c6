"""The generation loop: select, vary, evaluate, and now and then prune."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from permprune import EvaluateResult
from permprune_jobs._gp.breeding import BY_FITNESS, Breeder, Individual, TableBreeder
from permprune_jobs._gp.settings import GPSettings
from permprune_jobs._gp.trees import Alphabet, Expression
from permprune_jobs._gp.units import Units
from permprune_jobs._rows import Dataset
from permprune_jobs._service import Progress, Service, without_errors

_MOST_FITTED_ROWS = 1000  # from a longer table, a search that fits constants takes a sample


@dataclass(frozen=True)
class Evolved:
    best: Expression
    mean_size: float  # of all the trees that were scored


def reading(rows: Dataset, settings: GPSettings) -> dict[str, Any]:
    """The options with which the service reads packed trees."""
    symbols = Alphabet(settings.operators, rows.X.shape[1]).symbols()
    return {"dialect": "json", "symbols": symbols, "columns": rows.columns}


def _or_worst(loss: float | None) -> float:
    return math.inf if loss is None else loss


def _scored(
    service: Service, offspring: list[Expression], rows: Dataset, breeder: Breeder
) -> list[Individual]:
    settings = breeder.settings
    # An older service does not know these fields.
    fitting = {name: on for name, on in settings if name in ("fit_steps", "linear_scaling") and on}
    packed = [tree.packed() for tree in offspring]
    results = service.evaluate(
        packed, *rows.pair, **rows.by_row, **reading(rows, settings), **fitting
    )
    pairs = zip(offspring, without_errors(results), strict=True)
    return [_individual(tree, result, breeder) for tree, result in pairs]


def _individual(tree: Expression, result: EvaluateResult, breeder: Breeder) -> Individual:
    """A tree keeps the constants that were fitted for it."""
    fitted: Any = result.constants
    if fitted is None or None in fitted:
        loss = _or_worst(result.loss) if fitted is None else math.inf
        return breeder.individual(tree, loss, (0.0, 1.0))
    offset, factor, *own = fitted if breeder.settings.linear_scaling else (0.0, 1.0, *fitted)
    return breeder.individual(Expression(tree.codes, own), _or_worst(result.loss), (offset, factor))


def _pruned(
    service: Service, population: list[Individual], rows: Dataset, breeder: Breeder
) -> list[Individual]:
    """On the training rows, so that the validation rows stay unseen until the end."""
    settings, packed = breeder.settings, [each.tree.packed() for each in population]
    # Without its scaling, a tree's loss says nothing.
    rule = "identical" if settings.linear_scaling else settings.rule
    options = {"rule": rule, "seed": settings.seed, **rows.by_row, **reading(rows, settings)}
    results: list[Any] = without_errors(service.prune(packed, *rows.pair, **options))
    trees = [Expression(r.tree["codes"], list(map(float, r.tree["constants"]))) for r in results]
    if settings.linear_scaling:
        return _scored(service, trees, rows, breeder)
    pairs = zip(trees, results, strict=True)
    return [breeder.individual(tree, _or_worst(r.loss_after), (0.0, 1.0)) for tree, r in pairs]


def evolve(
    service: Service, rows: Dataset, settings: GPSettings, progress: Progress | None = None
) -> Evolved:
    alphabet = Alphabet(settings.operators, rows.X.shape[1])
    units = Units.of(rows, alphabet, settings)
    rows, size_of = units.applied(rows), units.sizer()
    if settings.fit_steps and len(rows) > _MOST_FITTED_ROWS:
        rows = rows[np.random.default_rng(settings.seed).permutation(len(rows))[:_MOST_FITTED_ROWS]]
    breeder = (
        TableBreeder(alphabet, settings, size_of, rows)
        if settings.preset == "table"
        else Breeder(alphabet, settings, size_of)
    )

    elite = min(round(settings.elitism * settings.population), settings.population - 1)
    offspring = breeder.founders(min(settings.population, settings.evaluations))
    population: list[Individual] = []
    evaluations = nodes = generation = 0
    while offspring:
        survivors = breeder.survivors(population, settings.population - len(offspring))
        population = survivors + _scored(service, offspring, rows, breeder)
        evaluations += len(offspring)
        nodes += sum(map(size_of, offspring))
        generation += 1
        wanted = min(settings.population - elite, settings.evaluations - evaluations)
        if wanted and settings.prune_every and generation % settings.prune_every == 0:
            population = _pruned(service, population, rows, breeder)
        population.sort(key=BY_FITNESS)
        offspring = [breeder.child(population) for _ in range(wanted)]
        if progress:
            progress(evaluations, settings.evaluations)
    best = breeder.best(population)
    return Evolved(units.restored(best.tree, best.scaling), nodes / evaluations)

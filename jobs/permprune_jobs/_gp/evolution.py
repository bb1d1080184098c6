"""The generation loop: select, vary, evaluate, and now and then prune."""

import math
from typing import Any

import numpy as np

from permprune_core.trees.table import Table
from permprune_jobs._gp.breeding import BY_FITNESS, Breeder, Individual, TableBreeder
from permprune_jobs._gp.settings import GPSettings
from permprune_jobs._gp.trees import Expression
from permprune_jobs._gp.units import Units
from permprune_jobs._service import Progress, Service, without_errors

_MOST_FITTED_ROWS = 1000  # from a longer table, a search that fits constants takes a sample


def evolve(
    service: Service, rows: Table, settings: GPSettings, progress: Progress | None = None
) -> Expression:
    """Returns the best formula that evolves on the rows, in their own units."""
    units = Units(rows, settings)
    rows = units.applied(rows)
    if settings.fit_steps and len(rows) > _MOST_FITTED_ROWS:
        order = np.random.default_rng(settings.seed).permutation(len(rows))
        rows = rows.take(order[:_MOST_FITTED_ROWS])
    breeder = (TableBreeder if settings.preset == "table" else Breeder)(rows, settings, units)

    elite = min(round(settings.elitism * settings.population), settings.population - 1)
    offspring = breeder.founders(min(settings.population, settings.evaluations))
    population: list[Individual] = []
    evaluations = generation = 0
    while offspring:
        survivors = breeder.survivors(population, settings.population - len(offspring))
        population = survivors + _score(service, breeder, offspring)
        evaluations += len(offspring)
        generation += 1
        wanted = min(settings.population - elite, settings.evaluations - evaluations)
        if wanted and settings.prune_every and generation % settings.prune_every == 0:
            population = _prune(service, breeder, population)
        population.sort(key=BY_FITNESS)
        offspring = [breeder.child(population) for _ in range(wanted)]
        if progress:
            progress(evaluations, settings.evaluations)
    best = breeder.best(population)
    return units.restored(best.tree, best.scaling)


def _score(service: Service, breeder: Breeder, trees: list[Expression]) -> list[Individual]:
    """Evaluates the trees in one call. Each keeps the constants that were fitted for it."""
    options = breeder.settings.model_dump(include={"fit_steps", "linear_scaling"})
    packed = [tree.packed() for tree in trees]
    results = service.evaluate(packed, breeder.rows, **options, **breeder.alphabet.reading)
    scored = []
    for tree, result in zip(trees, without_errors(results), strict=True):
        fitted: Any = result.constants
        if fitted is None:
            scored.append(breeder.individual(tree, _or_worst(result.loss)))
        elif None in fitted:
            scored.append(breeder.individual(tree, math.inf))
        else:
            offset, factor, *own = fitted if options["linear_scaling"] else (0.0, 1.0, *fitted)
            refitted = Expression(tree.codes, own)
            scored.append(breeder.individual(refitted, _or_worst(result.loss), (offset, factor)))
    return scored


def _prune(service: Service, breeder: Breeder, population: list[Individual]) -> list[Individual]:
    """Prunes on the training rows, so that the validation rows stay unseen until the end."""
    settings, packed = breeder.settings, [each.tree.packed() for each in population]
    # Without its scaling, a tree's loss says nothing.
    rule = "identical" if settings.linear_scaling else settings.rule
    options = {"rule": rule, "seed": settings.seed, **breeder.alphabet.reading}
    results: list[Any] = without_errors(service.prune(packed, breeder.rows, None, **options))
    trees = [Expression(r.tree["codes"], list(map(float, r.tree["constants"]))) for r in results]
    if settings.linear_scaling:
        return _score(service, breeder, trees)
    pairs = zip(trees, results, strict=True)
    return [breeder.individual(tree, _or_worst(result.loss_after)) for tree, result in pairs]


def _or_worst(loss: float | None) -> float:
    return math.inf if loss is None else loss

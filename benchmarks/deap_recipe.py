"""The DEAP loop of docs/recipes.md beside one that scores its own trees, at equal CPU time."""

import operator
import random
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from deap import algorithms, base, creator, gp, tools
from sklearn.preprocessing import scale

import permprune
from benchmarks.printing import print_header, print_row
from benchmarks.real_tables import RealTable, from_sklearn, from_weka
from permprune_core.trees.arrays import Floats

SEEDS, SECONDS, POPULATION, MOST_NODES = 10, 2.0, 200, 50
Scorer = Callable[[list[Any], Any, Floats, Floats, int], list[Any]]

creator.create("RecipeFitness", base.Fitness, weights=(-1.0,))
creator.create("RecipeIndividual", gp.PrimitiveTree, fitness=creator.RecipeFitness)
_NUMBER = partial(random.uniform, -1, 1)


def aq(a: Any, b: Any) -> Any:
    return a / np.sqrt(1 + b * b)


def tables(folder: Path | None = None) -> list[RealTable]:
    """Returns five small tables, or else a folder's CSV files of numbers, whose target is last."""
    if folder:
        files = {
            each.stem: np.loadtxt(each, delimiter=",", skiprows=1)
            for each in sorted(folder.glob("*.csv"))
        }
        return [RealTable(name, own[:, :-1], own[:, -1], False) for name, own in files.items()]
    cells = from_sklearn("breast_cancer").X
    return [
        from_sklearn("diabetes"),
        from_weka("cpu", "CPU performance"),
        from_weka("glass", "Glass's refractive index", 0),
        from_weka("diabetes", "Pima body mass", 5),
        RealTable("A tumour's worst concavity", cells[:, :10], cells[:, 26], False),
    ]


def primitives(width: int) -> Any:
    pset = gp.PrimitiveSet("main", width)
    for function in (operator.add, operator.sub, operator.mul, aq):
        pset.addPrimitive(function, 2)
    pset.addEphemeralConstant("recipe_number", _NUMBER)
    return pset


def _outputs(tree: Any, pset: Any, X: Floats) -> Floats:
    return np.broadcast_to(gp.compile(tree, pset)(*X.T), len(X))


def _scaling(outputs: Floats, y: Floats) -> tuple[float, float]:
    centred = outputs - outputs.mean()
    factor = centred @ y / squares if (squares := centred @ centred) > 1e-20 else 0.0
    return float(y.mean() - factor * outputs.mean()), float(factor)


def by_deap(population: list[Any], pset: Any, X: Floats, y: Floats, _: int) -> list[Any]:
    for tree in (each for each in population if not each.fitness.valid):
        offset, factor = _scaling(outputs := _outputs(tree, pset, X), y)
        error = float(np.mean(np.square(offset + factor * outputs - y)))
        tree.fitness.values = (error if np.isfinite(error) else np.inf,)
    return population


def by_deap_and_pruned(
    population: list[Any], pset: Any, X: Floats, y: Floats, generation: int
) -> list[Any]:
    pruned = permprune.prune_model(population, X, pset=pset, rule="identical")
    return by_deap(pruned, pset, X, y, generation)


def by_permprune(
    population: list[Any], pset: Any, X: Floats, y: Floats, generation: int
) -> list[Any]:
    options: dict[str, Any] = {"fit_steps": 10, "remove_dead_code": generation % 5 == 0}
    return list(
        permprune.evaluate_model(population, X, y, pset=pset, linear_scaling=True, **options)
    )


SCORERS: dict[str, Scorer] = {
    "DEAP alone": by_deap,
    "DEAP, pruned": by_deap_and_pruned,
    "The recipe": by_permprune,
}


def run(table: RealTable, seed: int, score: Scorer) -> list[float]:
    """Returns the best tree's test error over the variance, its nodes, and the generations."""
    X, y = scale(table.X[:, np.ptp(table.X, axis=0) > 0]), scale(table.y)
    training, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 7 // 10])
    pset, toolbox, limit = primitives(X.shape[1]), base.Toolbox(), gp.staticLimit(len, MOST_NODES)
    toolbox.register("mate", limit(gp.cxOnePoint))
    mutate = limit(gp.mutUniform)
    toolbox.register("mutate", mutate, expr=partial(gp.genFull, min_=0, max_=2), pset=pset)
    rows, generations = (X[training], y[training]), 1
    random.seed(seed)
    start = time.process_time()
    founders = [creator.RecipeIndividual(gp.genHalfAndHalf(pset, 1, 4)) for _ in range(POPULATION)]
    population = score(founders, pset, *rows, generations)
    while time.process_time() - start < SECONDS:
        parents = tools.selTournament(population, POPULATION - 1, tournsize=3)
        children = algorithms.varAnd(parents, toolbox, cxpb=0.8, mutpb=0.2)
        generations += 1
        population = score([*tools.selBest(population, 1), *children], pset, *rows, generations)
    [best] = tools.selBest(population, 1)
    offset, factor = _scaling(_outputs(best, pset, rows[0]), rows[1])
    errors = offset + factor * _outputs(best, pset, X[test]) - y[test]
    return [float(np.mean(np.square(errors)) / y[test].var()), len(best), generations]


def report(folder: Path | None = None) -> None:
    warnings.simplefilter("ignore")
    permprune.evaluate_model  # noqa: B018  # its modules load here, and not on the clock
    print("Cells are the medians of the test error, the nodes and the generations.")
    print_header("Table", *SCORERS)
    for table in tables(folder):
        runs = ([run(table, seed, each) for seed in range(SEEDS)] for each in SCORERS.values())
        medians = (np.median(each, axis=0) for each in runs)
        print_row(table.name, *("{:.3f}, {:g}, {:g}".format(*each) for each in medians))

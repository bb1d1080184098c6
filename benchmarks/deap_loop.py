"""The DEAP loop of docs/recipes.md, with and without pruning. Each seed runs in every way."""

import operator
import random
import time
import warnings
from functools import partial
from typing import Any

import numpy as np
from deap import algorithms, base, creator, gp, tools
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import scale

import permprune
from benchmarks.laws import sample_law
from permprune_jobs._rows import Pair

SEEDS, POPULATION, GENERATIONS, INTERVAL = 30, 200, 30, 5
LAWS = {
    "Quartic": ("(a - 3) / 2 + ((a - 3) / 2)^2 + ((a - 3) / 2)^3 + ((a - 3) / 2)^4", "a"),
    "Gravity": ("2.5 * a * b / c^2", "abc"),
}
ARMS = ("neither", "`identical` in the run", "`refine` at the end", "both")

creator.create("LoopFitness", base.Fitness, weights=(-1.0,))
creator.create("LoopIndividual", gp.PrimitiveTree, fitness=creator.LoopFitness)


def aq(a: Any, b: Any) -> Any:
    return a / np.sqrt(1 + b * b)


def _rows(problem: str, seed: int) -> list[Pair]:
    if problem in LAWS:
        law, columns = LAWS[problem]
        sample = sample_law(law, list(columns), seed, 0.05)
        return [(part.X, part.y) for part in (sample.training, sample.validation, sample.test)]
    X, y = map(scale, load_diabetes(return_X_y=True))
    order = np.random.default_rng(seed).permutation(len(y))
    return [(X[part], y[part]) for part in np.split(order, [266, 354])]


def _primitives(width: int) -> Any:
    pset = gp.PrimitiveSet("main", width)
    for function in (operator.add, operator.sub, operator.mul, aq):
        pset.addPrimitive(function, 2)
    pset.addEphemeralConstant("loop_number", _NUMBER)
    return pset


_NUMBER = partial(random.uniform, -1, 1)


def _error(tree: Any, pset: Any, rows: Pair) -> float:
    error = float(np.mean((gp.compile(tree, pset)(*rows[0].T) - rows[1]) ** 2))
    return error if np.isfinite(error) else np.inf


def _evolved(pset: Any, training: Pair, seed: int, prunes: bool) -> Any:
    random.seed(seed)
    toolbox, limit = base.Toolbox(), gp.staticLimit(operator.attrgetter("height"), 17)
    toolbox.register("mate", limit(gp.cxOnePoint))
    toolbox.register(
        "mutate", limit(gp.mutUniform), expr=partial(gp.genFull, min_=0, max_=2), pset=pset
    )
    population = [creator.LoopIndividual(gp.genHalfAndHalf(pset, 1, 4)) for _ in range(POPULATION)]
    for generation in range(GENERATIONS):
        if generation:
            parents = tools.selTournament(population, len(population), tournsize=3)
            population = algorithms.varAnd(parents, toolbox, cxpb=0.8, mutpb=0.2)
        if prunes and generation % INTERVAL == INTERVAL - 1:
            population = permprune.prune_model(population, *training, pset=pset, rule="identical")
        for tree in population:
            if not tree.fitness.valid:
                tree.fitness.values = (_error(tree, pset, training),)
    return tools.selBest(population, 1)[0]


def _run(problem: str, seed: int) -> list[list[float]]:
    """For each arm: the seconds, the nodes, and the test error as a share of the variance."""
    training, validation, test = _rows(problem, seed)
    pset, plain, refined = _primitives(training[0].shape[1]), [], []
    for prunes in (False, True):
        start = time.perf_counter()
        best = _evolved(pset, training, seed, prunes)
        plain.append(
            [time.perf_counter() - start, len(best), _error(best, pset, test) / test[1].var()]
        )
        start = time.perf_counter() - plain[-1][0]
        best = permprune.refine_model(best, *validation, pset=pset, training=training)
        refined.append(
            [time.perf_counter() - start, len(best), _error(best, pset, test) / test[1].var()]
        )
    return plain + refined


def report() -> None:
    warnings.simplefilter("ignore")
    print("Medians. In brackets, Wilcoxon's paired two-sided p against the first row.\n")
    print("| Problem | Pruning | Seconds | Nodes | Test error |\n" + "|---" * 5 + "|")
    for problem in (*LAWS, "Diabetes"):
        runs = np.array([_run(problem, seed) for seed in range(SEEDS)])
        for arm, name in enumerate(ARMS):
            cells = [f"{median:.3g}" for median in np.median(runs[:, arm], axis=0)]
            if arm:
                tests = stats.wilcoxon(runs[:, arm], runs[:, 0]).pvalue
                cells = [f"{cell} ({p:.1g})" for cell, p in zip(cells, tests, strict=True)]
            print(f"| {problem * (not arm)} | {name} | {' | '.join(cells)} |", flush=True)

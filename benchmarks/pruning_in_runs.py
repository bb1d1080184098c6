"""Whether pruning during a run pays, in the GP job and in the DEAP loop of docs/recipes.md."""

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
from benchmarks.laws import columns_in, sample_law
from benchmarks.printing import print_header, print_row
from permprune_jobs import run_gp, sample_function
from permprune_jobs._inputs import Pair

SEEDS, POPULATION, GENERATIONS, INTERVAL = 30, 200, 30, 5
LAWS = {
    "quartic": "(a - 3) / 2 + ((a - 3) / 2)^2 + ((a - 3) / 2)^3 + ((a - 3) / 2)^4",
    "gravity": "2.5 * a * b / c^2",
}

creator.create("LoopFitness", base.Fitness, weights=(-1.0,))
creator.create("LoopIndividual", gp.PrimitiveTree, fitness=creator.LoopFitness)


def aq(a: Any, b: Any) -> Any:
    return a / np.sqrt(1 + b * b)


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


def _diabetes(seed: int, is_scaled: bool) -> list[Pair]:
    X, y = load_diabetes(return_X_y=True, scaled=is_scaled)
    if is_scaled:
        X, y = scale(X), scale(y)
    order = np.random.default_rng(seed).permutation(len(y))
    return [(X[part], y[part]) for part in np.split(order, [266, 354])]


def deap_run(problem: str, seed: int, prunes: bool) -> list[float]:
    """Returns the best tree's nodes, its test error over the variance, and the seconds."""
    if problem in LAWS:
        sample = sample_law(LAWS[problem], columns_in(LAWS[problem]), seed, 0.05)
        training, test = ((t.X, np.asarray(t.y)) for t in (sample.training, sample.test))
    else:
        training, _, test = _diabetes(seed, is_scaled=True)
    pset, start = _primitives(training[0].shape[1]), time.perf_counter()
    best = _evolved(pset, training, seed, prunes)
    seconds = time.perf_counter() - start
    return [len(best), _error(best, pset, test) / test[1].var(), seconds]


def job_run(problem: Any, seed: int, prunes: bool) -> list[float]:
    """Returns the final tree's nodes, its test error, and the seconds."""
    is_table = problem == "diabetes"
    rows = _diabetes(seed, is_scaled=False) if is_table else sample_function(problem, seed)
    settings: dict[str, Any] = {"prune_every": 10 if prunes else None, "standardise": is_table}
    start = time.perf_counter()
    result = run_gp(*rows, seed=seed, **settings)
    error = np.inf if result.test_loss is None else result.test_loss
    return [result.nodes_after or np.inf, error, time.perf_counter() - start]


def report() -> None:
    warnings.simplefilter("ignore")
    print("Medians without and with pruning. In brackets, Wilcoxon's paired two-sided p.")
    for title, run, problems in (
        ("The GP job", job_run, ("french", "quartic", "diabetes")),
        ("A DEAP loop", deap_run, (*LAWS, "diabetes")),
    ):
        print_header(title, "Nodes", "Test error", "Seconds")
        for problem in problems:
            pairs = [
                [run(problem, seed, prunes) for prunes in (False, True)] for seed in range(SEEDS)
            ]
            plain, pruned = np.swapaxes(pairs, 0, 1)
            figures = (
                np.median(plain, 0),
                np.median(pruned, 0),
                stats.wilcoxon(pruned, plain).pvalue,
            )
            cells = (f"{a:.4g} to {b:.4g} ({p:.1g})" for a, b, p in zip(*figures, strict=True))
            print_row(problem, *cells)

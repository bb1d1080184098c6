"""One default run of the GP job, beside the same run written with DEAP."""

import random
import time
from functools import partial
from typing import Any

import numpy as np
from deap import gp, tools

from benchmarks.fresh import Fitness, rockett_primitives
from benchmarks.printing import print_header, print_row
from permprune_jobs import run_gp, sample_function
from permprune_jobs._gp.settings import GPSettings
from permprune_jobs._inputs import Pair

_SEEDS = 5


def with_deap(rows: Pair, settings: GPSettings) -> Any:
    """Returns the best tree. Trees run as NumPy calls on all rows, and skip `deepcopy`."""
    random.seed(settings.seed)
    (X, y), primitives = rows, rockett_primitives()
    branch = partial(gp.genGrow, min_=0, max_=settings.mutation_depth - 1)

    def scored(tree: Any) -> Any:
        with np.errstate(all="ignore"):
            error = np.mean((gp.compile(tree, primitives)(X[:, 0]) - y) ** 2)
        tree.fitness = Fitness((np.nan_to_num(error, nan=np.inf),))
        return tree

    def child(population: list[Any]) -> Any:
        parents = tools.selTournament(population, 2, 2)
        tree, _ = gp.cxOnePointLeafBiased(
            *map(gp.PrimitiveTree, parents), 1 - settings.internal_share
        )
        gp.mutUniform(tree, branch, primitives)
        return scored(tree) if len(tree) <= settings.node_limit else random.choice(parents)

    size, elite = settings.population, round(settings.elitism * settings.population)
    population = [
        scored(gp.PrimitiveTree(gp.genHalfAndHalf(primitives, 2, 6))) for _ in range(size)
    ]
    for _ in range((settings.evaluations - size) // (size - elite)):
        offspring = [child(population) for _ in range(size - elite)]
        population = tools.selBest(population, elite) + offspring
    return tools.selBest(population, 1)[0]


def report() -> None:
    ours, theirs = [], []
    for seed in range(_SEEDS):
        rows, start = sample_function("french", seed), time.perf_counter()
        result, middle = run_gp(*rows, seed=seed), time.perf_counter()
        best, end = with_deap(rows[0], GPSettings(seed=seed)), time.perf_counter()
        ours.append((middle - start, result.nodes_before or 0))
        theirs.append((end - middle, len(best)))
    print_header("French curve, limit 128", "Mean seconds", "Mean nodes of the best tree")
    for name, runs in (("`run_gp`, with its pruning", ours), ("DEAP", theirs)):
        seconds, nodes = np.mean(runs, axis=0)
        print_row(name, f"{seconds:.2f}", f"{nodes:.0f}")

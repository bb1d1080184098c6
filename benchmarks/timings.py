"""Times the public calls. Each job has a process of its own, so that none disturbs another."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

import permprune
from benchmarks.corpus import library_models, rockett_models
from benchmarks.printing import print_header, print_row, time_text
from benchmarks.timing import in_own_process, peak_mebibytes, random_losses, seconds
from benchmarks.workloads import chain_of_terms, cubic_rows, summed

Figures = dict[str, float]
_PATIENCE = 4.0  # seconds of repeats for each job
_INFIX: dict[str, Any] = {"dialect": "infix", "columns": ["x"]}


def _timed(work: Callable[[], Any], per: int = 1) -> Figures:
    """Returns the best time of as many runs as there is time for, divided by `per`."""
    times: list[float] = []
    while sum(times) < _PATIENCE:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return {"seconds": min(times) / per}


def _pruned(trees: list[str], X: Any, y: Any, **options: Any) -> list[Any]:
    results = permprune.prune(trees, X, y, backend="cpu", **options)
    assert not any(result.error for result in results)
    return results


def prune_rockett(batch: int, rows: int, rule: str = "noninferior") -> Figures:
    """Times a tree in such a batch. One of up to 15 holds one function's trees, on its rows."""
    models = rockett_models(None if rows == 20 else rows)
    batches = [models[first : first + batch] for first in range(0, len(models), batch)]

    def work() -> None:
        for own in batches:
            table = own[0].validation
            _pruned([model.tree for model in own], table.X, table.y, rule=rule, **_INFIX)

    return _timed(work, len(models))


def prune_library(dialect: Any, every: int, rows: int = 10_000) -> Figures:
    """Times a library's regressors, on rows drawn from their test rows with a little noise."""
    models = [model for model in library_models(dialect) if model.task == "regression"][::every]
    by_data_set = defaultdict(list)
    for model in models:
        by_data_set[id(model.test)].append(model)
    rng, calls = np.random.default_rng(0), []
    for first, *others in by_data_set.values():
        drawn = rng.integers(len(first.test), size=rows)
        X, y = first.test.X[drawn], np.asarray(first.test.y)[drawn]
        X = X * rng.normal(1, 0.001, X.shape)
        trees = [model.tree for model in (first, *others)]
        calls.append(partial(_pruned, trees, X, y, dialect=dialect, columns=first.test.names))
    return _timed(lambda: [call() for call in calls], len(models))


def first_generation(rows: int) -> tuple[Any, list[Any]]:
    """Returns so many rows of inputs, and 1,000 random gplearn programs that read them."""
    from gplearn.genetic import SymbolicRegressor

    X = np.random.default_rng(0).uniform(-1, 1, (rows, 5))
    model = SymbolicRegressor(
        population_size=1000, generations=1, init_depth=(4, 6), init_method="full", random_state=0
    )
    return X, model.fit(X[:20], X[:20, 0])._programs[0]


def evaluate(rows: int) -> Figures:
    X, programs = first_generation(rows)
    trees = list(map(str, programs))
    call = partial(permprune.evaluate, trees, X, X[:, 0] ** 2, dialect="gplearn", backend="cpu")
    assert not any(result.error for result in call())
    return _timed(call)


def compare(rows: int) -> Figures:
    return _timed(partial(permprune.compare, *random_losses(1000, rows), margin=0, backend="cpu"))


def post() -> Figures:
    from examples.demo import local_server

    models = rockett_models()
    trees, table = [model.tree for model in models], models[0].validation
    with local_server("--backend", "cpu") as url, permprune.Client(url) as client:
        return _timed(partial(client.prune, trees, table.X, table.y, **_INFIX))


def gp_run() -> Figures:
    from permprune_jobs import run_gp, sample_function

    seeds = range(3)
    return _timed(lambda: [run_gp(*sample_function("french", s), seed=s) for s in seeds], 3)


@contextmanager
def _adding_time(figures: Figures, name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    figures[name] = figures.get(name, 0.0) + time.perf_counter() - start


def _protected_div(left: Any, right: Any) -> Any:
    with np.errstate(all="ignore"):
        quotient = np.divide(left, right)
    return np.where(np.isfinite(quotient), quotient, 1.0)


def deap_loop(rule: Any) -> Figures:
    """Times DEAP's usual loop, in which each generation of 500 is pruned and then scored."""
    import random

    from deap import algorithms, base, creator, gp, tools

    pset = gp.PrimitiveSet("main", 2)
    binary = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "protectedDiv": _protected_div}
    unary = {"neg": np.negative, "cos": np.cos, "sin": np.sin}
    for name, function in {**binary, **unary}.items():
        pset.addPrimitive(function, 2 if name in binary else 1, name=name)
    pset.addEphemeralConstant("constant", partial(random.uniform, -1, 1))
    creator.create("Fitness", base.Fitness, weights=(-1.0,))
    creator.create("Individual", gp.PrimitiveTree, fitness=creator.Fitness)
    toolbox = base.Toolbox()
    toolbox.register("mate", gp.cxOnePoint)
    toolbox.register("mutate", gp.mutUniform, expr=partial(gp.genFull, min_=0, max_=2), pset=pset)
    X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    y = X[:, 0] ** 3 + X[:, 0] * X[:, 1] + np.sin(X[:, 1])

    prune_model = permprune.prune_model  # its modules load here, and not on the clock
    figures: Figures = {}
    for seed in range(3):
        random.seed(seed)
        trees = [creator.Individual(gp.genHalfAndHalf(pset, 2, 6)) for _ in range(500)]
        for _ in range(12):
            with _adding_time(figures, "seconds"):
                trees = prune_model(trees, X, y, pset=pset, rule=rule, backend="cpu")
            with _adding_time(figures, "rest"):
                for tree in (tree for tree in trees if not tree.fitness.valid):
                    tree.fitness.values = (np.mean((gp.compile(tree, pset)(*X.T) - y) ** 2),)
                trees = algorithms.varAnd(tools.selTournament(trees, 500, 3), toolbox, 0.5, 0.1)
    return {name: total / 3 for name, total in figures.items()}


def balanced_sum(nodes: int) -> Figures:
    """Times one run, after a small one that loads the modules."""
    tree, table = summed(["x0"] * ((nodes + 1) // 2)), cubic_rows(100)
    prune = partial(_pruned, X=table.X, y=table.y, dialect="infix")
    prune(["x0 + 1"])
    return {"seconds": seconds(partial(prune, [tree]), 1), "mebibytes": peak_mebibytes()}


def chain(nodes: int) -> Figures:
    tree, table = chain_of_terms(nodes)
    return _timed(partial(_pruned, [tree], table.X, table.y, dialect="infix"))


JOBS: dict[str, Callable[[], Figures]] = {
    "`prune`, a Rockett-style tree on 20 rows, alone": partial(prune_rockett, 1, 20),
    "The same in batches of 15": partial(prune_rockett, 15, 20),
    "The same in one batch of 150": partial(prune_rockett, 150, 20),
    "In batches of 15 on 200 rows": partial(prune_rockett, 15, 200),
    "In batches of 15 on 2,000 rows": partial(prune_rockett, 15, 2000),
    "`prune`, a gplearn model (every fifth) on 10,000 rows": partial(prune_library, "gplearn", 5),
    "`prune`, an Operon model on 10,000 rows": partial(prune_library, "operon", 1),
    "`prune` by rule `rockett`, a tree in a batch of 150": partial(
        prune_rockett, 150, 20, "rockett"
    ),
    "`POST /prune`, 150 trees": post,
    "`evaluate`, 1,000 trees on 20 rows": partial(evaluate, 20),
    "The same on 10,000 rows": partial(evaluate, 10_000),
    "`compare`, 1,000 tests on 20 rows": partial(compare, 20),
    "The same on 200 rows": partial(compare, 200),
    "The same on 2,000 rows": partial(compare, 2000),
    "A default run of the GP job": gp_run,
    "A chain of 1,001 nodes": partial(chain, 1001),
    "A chain of 10,001 nodes": partial(chain, 10_001),
}


def report() -> None:
    print_header("Work", "Time")
    for name, job in JOBS.items():
        print_row(name, time_text(in_own_process(job)["seconds"]))
    figures = in_own_process(partial(balanced_sum, 32_767))
    memory = f"{figures['mebibytes']:.0f} MiB"
    print_row("A sum of 32,767 nodes", f"{time_text(figures['seconds'])}, {memory}")
    for rule in ("identical", "noninferior"):
        figures = in_own_process(partial(deap_loop, rule))
        share = figures["seconds"] / figures["rest"]
        print_row(f"Pruning by rule `{rule}`, over the rest of a DEAP loop", f"{share:.1f}")

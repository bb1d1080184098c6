"""Times one job through the public calls, for `timings.py`."""

import json
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import permprune
from benchmarks.corpus import library_models, rockett_models
from benchmarks.timing import random_losses
from benchmarks.workloads import cubic_rows, summed

Figures = dict[str, float]
_PATIENCE = 4.0  # seconds of repeats for each job
_INFIX: dict[str, Any] = {"dialect": "infix", "columns": ["x"]}


def _timed(work: Callable[[], Any], per: int = 1) -> Figures:
    """The best of as many runs as there is time for."""
    times: list[float] = []
    while sum(times) < _PATIENCE:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return {"seconds": min(times) / per}


def peak_mebibytes() -> float:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # There, `ru_maxrss` starts from the parent's.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10


def _pruned(trees: list[str], X: Any, y: Any, **options: Any) -> list[Any]:
    results = permprune.prune(trees, X, y, backend="cpu", **options)
    assert not any(result.error for result in results)
    return results


def prune_rockett(batch: int, rows: int, rule: str = "noninferior") -> Figures:
    """Batches of up to 15 hold one function's trees, on that function's rows."""
    models = rockett_models(None if rows == 20 else rows)
    batches = [models[first : first + batch] for first in range(0, len(models), batch)]

    def work() -> None:
        for own in batches:
            table = own[0].validation
            _pruned([model.tree for model in own], table.X, table.y, rule=rule, **_INFIX)

    return _timed(work, len(models))


def prune_library(dialect: Any, rows: int, every: int = 1) -> Figures:
    """Each data set's regressors, on rows drawn from its test rows, with a little noise."""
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


def evaluate(rows: int) -> Figures:
    from gplearn.genetic import SymbolicRegressor

    X = np.random.default_rng(0).uniform(-1, 1, (rows, 5))
    first_generation = SymbolicRegressor(
        population_size=1000, generations=1, init_depth=(4, 6), init_method="full", random_state=0
    )
    trees = list(map(str, first_generation.fit(X[:20], X[:20, 0])._programs[0]))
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
    """DEAP's usual loop, which prunes each generation of 500 before it is scored."""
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


def _once(tree: str, X: Any, y: Any) -> Figures:
    figures: Figures = {}
    _pruned(["x0 + 1"], X, y, dialect="infix")
    with _adding_time(figures, "seconds"):
        _pruned([tree], X, y, dialect="infix")
    return figures | {"mebibytes": peak_mebibytes()}


def balanced_sum(nodes: int) -> Figures:
    table = cubic_rows(100)
    return _once(summed(["x0"] * ((nodes + 1) // 2)), table.X, table.y)


def chain(nodes: int) -> Figures:
    """`x0 + x1 + ...` from left to right, on rows that need every term."""
    rng = np.random.default_rng(0)
    X, columns = rng.normal(size=(100, 50)), np.arange((nodes + 1) // 2) % 50
    y = X[:, columns].sum(axis=1) + rng.normal(0, 0.01, 100)
    tree = " + ".join(f"x{column}" for column in columns)
    figures = _once(tree, X, y)
    if figures["seconds"] > _PATIENCE:
        return figures
    return _timed(partial(_pruned, [tree], X, y, dialect="infix"))


if __name__ == "__main__":
    name, *arguments = json.loads(sys.argv[1])
    print(json.dumps(globals()[name](*arguments)))

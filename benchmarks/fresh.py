"""Evolves models that the rules were not developed on, and saves them in the corpus's layout."""

import json
import operator
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from deap import base, gp, tools
from gplearn.genetic import SymbolicRegressor

from benchmarks.corpus import FUNCTIONS, TEST_ROWS, notation_for
from benchmarks.laws import columns_in, sample_law
from permprune_core.trees.arrays import Floats

NOISE = 0.01
LAWS = {
    "ideal gas": "8.314 * a * b / c",
    "pendulum": "6.283185 * sqrt(a / b)",
    "escape speed": "sqrt(2 * a * b / c)",
    "centripetal force": "a * b ^ 2 / c",
    "free fall": "a * b + 4.905 * b ^ 2",
    "Poiseuille": "0.392699 * a * b ^ 4 / c",
    "parallel resistors": "a * b / (a + b)",
    "Michaelis-Menten": "a * b / (2.5 + b)",
    "Arrhenius": "a * exp(-3 / b)",
    "projectile range": "0.101937 * a ^ 2 * sin(2 * b)",
    "Malus": "a * cos(b) ^ 2",
    "Carnot": "1 - a / b",
    "Bernoulli": "a + 0.5 * b * c ^ 2",
    "Kepler": "sqrt(a ^ 3 / b)",
    "Nernst": "a - 0.592 * log(b)",
    "hypotenuse": "sqrt(a ^ 2 + b ^ 2)",
    "Doppler": "a * (6 + b) / (6 + c)",
    "cooling": "a + b * exp(-0.4 * c)",
    "Ohm with internal resistance": "a / (b + c)",
    "heat": "4.18 * a * (b - c)",
}
_OPERON_SETS = (
    "add,sub,mul,div,constant,variable",
    "add,sub,mul,div,sin,cos,exp,log,sqrt,square,constant,variable",
)
_GPLEARN_SET = "add sub mul div sqrt log sin cos".split()
_POPULATION = 100
_TRAINING_ROWS = 100
_PROBLEM_NOISE = 0.05
_GPLEARN_SETS = (
    "add sub mul div".split(),
    "add sub mul div sqrt log abs neg inv max min sin cos tan".split(),
)


def operon_tree(X: Floats, y: Floats, run: int, seed: int, names: list[str] | None = None) -> str:
    from pyoperon.sklearn import SymbolicRegressor as Operon

    model = Operon(
        allowed_symbols=_OPERON_SETS[run % 2],
        population_size=300,
        pool_size=300,
        generations=60,
        max_length=30,
        optimizer_iterations=3,
        n_threads=1,
        random_state=seed,
    )
    return str(model.fit(X, y).get_model_string(model.model_, 12, names))


def _gplearn_law_tree(X: Floats, y: Floats, seed: int, names: list[str]) -> str:
    model = SymbolicRegressor(
        population_size=500,
        generations=15,
        function_set=_GPLEARN_SET,
        parsimony_coefficient=0.001,
        feature_names=names,
        random_state=seed,
    )
    return str(model.fit(X, y)._program)


def _law_lines(laws: Mapping[str, str], first_seed: int) -> Iterator[dict[str, Any]]:
    for number, (name, law) in enumerate(laws.items()):
        columns = columns_in(law)
        for run, system in enumerate(("operon", "operon", "gplearn")):
            seed = first_seed + 3 * number + run
            rows = sample_law(law, columns, seed, NOISE).training
            assert rows.y is not None
            if system == "operon":
                tree = operon_tree(rows.X, rows.y, run, seed, columns)
            else:
                tree = _gplearn_law_tree(rows.X, rows.y, seed, columns)
            nodes = len(notation_for("infix", rows).read(law))
            described = {"name": name, "law": law, "law_nodes": nodes, "columns": columns}
            yield described | {"seed": seed, "noise": NOISE, "system": system, "tree": tree}


def evolve_laws(folder: Path, laws: Mapping[str, str] = LAWS, first_seed: int = 1000) -> None:
    """Saves two models from Operon and one from gplearn for each law."""
    text = "".join(json.dumps(line) + "\n" for line in _law_lines(laws, first_seed))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "laws.jsonl").write_text(text, encoding="utf-8")


@dataclass(frozen=True)
class Problem:
    formula: Callable[..., Floats]
    inputs: int
    low: float
    high: float
    validation_rows: int


PROBLEMS = {
    "quartic": Problem(lambda a: a**4 + a**3 + a**2 + a, 1, -1, 1, 20),
    "ripple": Problem(lambda a: np.sin(a) + np.sin(a + a * a), 1, -2, 2, 30),
    "root": Problem(np.sqrt, 1, 0, 4, 50),
    "product": Problem(lambda a, b: 2 * np.sin(a) * np.cos(b), 2, -2, 2, 50),
    "saddle": Problem(lambda a, b: a**3 / 5 + b**3 / 2 - a - b, 2, -3, 3, 100),
    "bump": Problem(lambda a, b: 8 / (2 + a * a + b * b), 2, -3, 3, 100),
    "ratio": Problem(lambda a, b, c: 3 * (a - 1) * (c - 1) / (b * b + 1), 3, 0, 2, 200),
    "sparse": Problem(lambda a, b, c, *_: a * b + np.sin(2 * c), 6, -1, 1, 300),
}


class Fitness(base.Fitness):  # type: ignore[misc]
    weights = (-1.0,)


def _protected_div(a: Floats, b: Floats) -> Floats:
    return np.where(b == 0, 1.0, np.divide(a, b))


def _analytic_quotient(a: Floats, b: Floats) -> Floats:
    return np.asarray(a / np.sqrt(1.0 + b * b))


def _primitives(inputs: int, extra: dict[str, tuple[Any, int]]) -> Any:
    primitives = gp.PrimitiveSet("main", inputs)
    for function in (operator.add, operator.sub, operator.mul):
        primitives.addPrimitive(function, 2)
    primitives.addPrimitive(operator.neg, 1)
    for name, (function, arity) in extra.items():
        primitives.addPrimitive(function, arity, name=name)
    return primitives


def evolve_with_deap(
    primitives: Any, X: Floats, y: Floats, generations: int, node_limit: int, tournament: int
) -> str:
    """Runs generational GP with 10% elitism. A child over the limit gives way to its parent."""

    def scored(tree: Any) -> Any:
        with np.errstate(all="ignore"):
            error = np.mean((gp.compile(tree, primitives)(*X.T) - y) ** 2)
        tree.fitness = Fitness((np.nan_to_num(error, nan=np.inf),))
        return tree

    def offspring(population: list[Any]) -> Any:
        mother, father = tools.selTournament(population, 2, tournament)
        child, _ = gp.cxOnePointLeafBiased(gp.PrimitiveTree(mother), gp.PrimitiveTree(father), 0.1)
        if random.random() < 0.3:
            gp.mutUniform(child, partial(gp.genGrow, min_=0, max_=4), primitives)
        return scored(child) if len(child) <= node_limit and child.height < 80 else mother

    population = [
        scored(gp.PrimitiveTree(gp.genHalfAndHalf(primitives, 1, 4))) for _ in range(_POPULATION)
    ]
    for _ in range(generations):
        elite = tools.selBest(population, _POPULATION // 10)
        population = elite + [offspring(population) for _ in range(_POPULATION - len(elite))]
    return str(tools.selBest(population, 1)[0])


def rockett_primitives() -> Any:
    primitives = _primitives(1, {"aq": (_analytic_quotient, 2)})
    primitives.renameArguments(ARG0="x")
    primitives.addEphemeralConstant("tenth", partial(_tenth))
    return primitives


def _rockett_lines(runs: int, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    primitives = rockett_primitives()
    for name, (function, low, high) in FUNCTIONS.items():
        for _ in range(runs):
            train, x = rng.uniform(low, high, (2, 20))
            tree = evolve_with_deap(primitives, train[:, None], function(train), 200, 128, 2)
            rows = {"x": x.tolist(), "y": function(x).tolist(), "training_x": train.tolist()}
            yield {"function": name, "tree": tree, **rows}


def _tenth() -> float:
    return random.randint(1, 10) / 10


def _deap_tree(X: Floats, y: Floats, run: int) -> str:
    extra = {"protectedDiv": (_protected_div, 2), "sin": (np.sin, 1), "cos": (np.cos, 1)}
    primitives = _primitives(X.shape[1], extra)
    draw = random.uniform if run % 2 else random.randint
    primitives.addEphemeralConstant("number", partial(draw, -1, 1))
    return evolve_with_deap(primitives, X, y, 60, 250, 3)


def _gplearn_tree(X: Floats, y: Floats, run: int) -> str:
    estimator = SymbolicRegressor(
        population_size=200,
        generations=15,
        function_set=_GPLEARN_SETS[run % 2],
        parsimony_coefficient=0.0,
        random_state=random.getrandbits(32),
    )
    return str(estimator.fit(X, y)._program)


def _operon_tree(X: Floats, y: Floats, run: int) -> str:
    return operon_tree(X, y, run, random.getrandbits(31))


def _sample(problem: Problem, rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    X = rng.uniform(problem.low, problem.high, (rows, problem.inputs))
    y = problem.formula(*X.T)
    return X, y + rng.normal(0, _PROBLEM_NOISE * y.std(), rows)


def _library_lines(
    system: str, runs: int, folder: Path, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    evolve, prefix, first = {
        "deap": (_deap_tree, "ARG", 0),
        "gplearn": (_gplearn_tree, "X", 0),
        "operon": (_operon_tree, "X", 1),
    }[system]
    for name, problem in PROBLEMS.items():
        header = ",".join([*(f"{prefix}{first + column}" for column in range(problem.inputs)), "y"])
        for run in range(runs):
            stem = f"{system}-{name}-{run}"
            sizes = {
                "validation": problem.validation_rows,
                "test": TEST_ROWS,
                "training": _TRAINING_ROWS,
            }
            samples = {part: _sample(problem, rows, rng) for part, rows in sizes.items()}
            for part, sample in samples.items():
                path = folder / "data" / f"{stem}.{part}.csv"
                np.savetxt(path, np.column_stack(sample), delimiter=",", header=header, comments="")
            tree = evolve(*samples["training"], run)
            yield {"id": stem, "dataset": stem, "task": "regression", "tree": tree}


def evolve_corpus(folder: Path, runs: int, seed: int) -> None:
    """Saves one model from each of `runs` independent runs on every problem."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    random.seed(seed)
    rng = np.random.default_rng(seed)
    for system, lines in (
        ("gplearn", _library_lines("gplearn", runs, folder, rng)),
        ("deap", _library_lines("deap", runs, folder, rng)),
        ("rockett", _rockett_lines(runs, rng)),
        ("operon", _library_lines("operon", runs // 2, folder, rng)),
    ):
        text = "".join(json.dumps(line) + "\n" for line in lines)
        (folder / f"{system}.jsonl").write_text(text, encoding="utf-8")
    evolve_laws(folder)


def evolved(folder: Path) -> Path:
    """Returns the folder, after evolving the models if it lacks them."""
    if not (folder / "laws.jsonl").exists():
        evolve_corpus(folder, runs=20, seed=1)
    return folder

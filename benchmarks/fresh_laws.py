"""Fits Operon and gplearn to laws that are not the corpus's, and saves the models in its layout."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gplearn.genetic import SymbolicRegressor

from benchmarks.corpus import notation_for
from benchmarks.laws import sample_law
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


def _gplearn_tree(X: Floats, y: Floats, seed: int, names: list[str]) -> str:
    model = SymbolicRegressor(
        population_size=500,
        generations=15,
        function_set=_GPLEARN_SET,
        parsimony_coefficient=0.001,
        feature_names=names,
        random_state=seed,
    )
    return str(model.fit(X, y)._program)


def _lines(laws: Mapping[str, str], first_seed: int) -> Iterator[dict[str, Any]]:
    for number, (name, law) in enumerate(laws.items()):
        columns = [
            column for column in "abcd" if column in law.replace("(", " ").replace(")", " ").split()
        ]
        for run, system in enumerate(("operon", "operon", "gplearn")):
            seed = first_seed + 3 * number + run
            rows = sample_law(law, columns, seed, NOISE).training
            assert rows.y is not None
            if system == "operon":
                tree = operon_tree(rows.X, rows.y, run, seed, columns)
            else:
                tree = _gplearn_tree(rows.X, rows.y, seed, columns)
            nodes = len(notation_for("infix", rows).read(law))
            described = {"name": name, "law": law, "law_nodes": nodes, "columns": columns}
            yield described | {"seed": seed, "noise": NOISE, "system": system, "tree": tree}


def evolve_laws(folder: Path, laws: Mapping[str, str] = LAWS, first_seed: int = 1000) -> None:
    """Two models from Operon and one from gplearn for each law."""
    text = "".join(json.dumps(line) + "\n" for line in _lines(laws, first_seed))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "laws.jsonl").write_text(text, encoding="utf-8")

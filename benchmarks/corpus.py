"""The models and data in tests/corpus, for benchmarks and tests."""

import csv
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from permprune_core.calls import Job
from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.dialects import DIALECTS, DialectName
from permprune_core.trees.arrays import Floats
from permprune_core.trees.losses import Loss
from permprune_core.trees.table import Table

CORPUS = Path(__file__).parent.parent / "tests" / "corpus"
TEST_ROWS = 1000

# The ten test functions of Rockett (2018), with their domains.
FUNCTIONS: dict[str, tuple[Callable[[Floats], Floats], float, float]] = {
    "cubic": (lambda x: x**3 + x**2 + x, -1, 1),
    "quartic": (lambda x: x**4 + x**3 + x**2 + x, -1, 1),
    "quintic": (lambda x: x**5 + x**4 + x**3 + x**2 + x, -1, 1),
    "sextic": (lambda x: x**6 + x**5 + x**4 + x**3 + x**2 + x, -1, 1),
    "french": (lambda x: 4.26 * (np.exp(-x) - 4 * np.exp(-2 * x) + 3 * np.exp(-3 * x)), 0, 3.25),
    "uy5": (lambda x: np.sin(x**2) * np.cos(x) + 1, -1, 1),
    "uy6": (lambda x: np.sin(x) + np.sin(x + x**2), -1, 1),
    "uy7": (lambda x: np.log(x + 1) + np.log(1 + x**2), 0, 2),
    "uy8": (np.sqrt, 0, 4),
    "salustowicz": (
        lambda x: x**3 * np.exp(-x) * np.cos(x) * np.sin(x) * (np.sin(x) ** 2 * np.cos(x) - 1),
        0,
        10,
    ),
}


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    dialect: DialectName
    tree: Any
    validation: Table
    test: Table
    task: str = "regression"
    nodes: int | None = None
    predictions: list[Any] | None = None  # its library's own, on the first validation rows
    training: Table | None = None  # if it is to be refined with them

    def job(self, trees: list[Any], table: Table, loss: Loss | None = None) -> Job:
        return Job(notation_for(self.dialect, table), trees, table, loss)


def notation_for(dialect: DialectName, table: Table) -> Notation:
    return Scope(DIALECTS[dialect], table.X.shape[1], table.names).notation()


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@cache
def read_table(stem: str, folder: Path = CORPUS) -> Table:
    with (folder / "data" / f"{stem}.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    cells = np.array(rows, dtype=np.float64)
    return Table(cells[:, :-1], cells[:, -1], names=tuple(header[:-1]))


def library_models(system: DialectName, folder: Path = CORPUS) -> list[Model]:
    return [
        Model(
            line["id"],
            system,
            line["tree"],
            read_table(f"{line['dataset']}.validation", folder),
            read_table(f"{line['dataset']}.test", folder),
            line["task"],
            line.get("nodes"),
            line.get("predictions"),
        )
        for line in read_lines(folder / f"{system}.jsonl")
    ]


def with_training_rows(models: Sequence[Model], folder: Path) -> list[Model]:
    """Returns the models with their training rows, which only fresh models have."""
    if models[0].dialect != "infix":
        return [replace(m, training=read_table(f"{m.name}.training", folder)) for m in models]
    return [
        replace(model, training=function_table(line["function"], np.array(line["training_x"])))
        for model, line in zip(models, read_lines(folder / "rockett.jsonl"), strict=True)
    ]


def function_table(function: str, x: Floats) -> Table:
    return Table(x[:, None], FUNCTIONS[function][0](x), names=("x",))


def rockett_models(rows: int | None = None, folder: Path = CORPUS) -> list[Model]:
    """Reads the trees. With `rows`, each gets so many seeded validation rows for its own 20."""
    models = []
    for number, line in enumerate(read_lines(folder / "rockett.jsonl")):
        function = line["function"]
        _, low, high = FUNCTIONS[function]
        if rows is None:
            validation = Table(np.array(line["x"])[:, None], np.array(line["y"]), names=("x",))
        else:
            x = np.random.default_rng(number).uniform(low, high, rows)
            validation = function_table(function, x)
        test = function_table(function, np.linspace(low, high, TEST_ROWS))
        models.append(Model(f"{function}-{number}", "infix", line["tree"], validation, test))
    return models

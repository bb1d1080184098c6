"""Models of known laws, each with training rows, and whether a formula is the law."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpus import CORPUS, Model, notation_for, read_lines
from permprune_core import calls
from permprune_core.text.dialects import DialectName
from permprune_core.trees.arrays import Floats
from permprune_core.trees.table import Table
from permprune_cpu import numpy_backend

SPARE_NODES, LEAST_R2 = 4, 0.999


def predictions(dialect: DialectName, tree: Any, table: Table) -> Floats:
    job = calls.Job(notation_for(dialect, table), [tree], table)
    [result] = calls.evaluate(numpy_backend(), job, predictions=True)
    return np.array(result["predictions"], dtype=np.float64)


def columns_in(law: str) -> list[str]:
    """Returns those of the variables `a` to `d` that a law reads."""
    return sorted(set(re.findall(r"\b[abcd]\b", law)))


@dataclass(frozen=True)
class Sample:
    training: Table
    validation: Table
    test: Table
    beyond: Table
    noise_variance: float


def sample_law(law: str, columns: list[str], seed: int, noise: float) -> Sample:
    """Draws the rows by the recipe in tests/corpus/README.md."""
    rng, names = np.random.default_rng(seed), tuple(columns)
    shapes = ((200, 1, 5), (100, 1, 5), (200, 1, 5), (200, 0.5, 10))
    inputs = [rng.uniform(low, high, (rows, len(names))) for rows, low, high in shapes]
    targets = [predictions("infix", law, Table(X, names=names)) for X in inputs]
    deviation = noise * targets[0].std()
    for y in targets[:2]:
        y += rng.normal(0, deviation, len(y))
    training, validation, test, beyond = (
        Table(X, y, names=names) for X, y in zip(inputs, targets, strict=True)
    )
    return Sample(training, validation, test, beyond, deviation**2)


@dataclass(frozen=True, eq=False, kw_only=True)
class LawModel(Model):
    law: str
    law_nodes: int
    sample: Sample

    def is_the_law(self, tree: Any, nodes: int) -> bool:
        beyond = self.sample.beyond
        assert beyond.y is not None
        error = np.mean(np.square(predictions(self.dialect, tree, beyond) - beyond.y))
        return bool(nodes <= self.law_nodes + SPARE_NODES and 1 - error / beyond.y.var() > LEAST_R2)


def law_models(system: DialectName, folder: Path = CORPUS) -> list[LawModel]:
    models = []
    for line in (line for line in read_lines(folder / "laws.jsonl") if line["system"] == system):
        sample = sample_law(line["law"], line["columns"], line["seed"], line["noise"])
        own = (line["name"], system, line["tree"], sample.validation, sample.test)
        law = {"law": line["law"], "law_nodes": line["law_nodes"], "sample": sample}
        models.append(LawModel(*own, training=sample.training, **law))
    return models

"""Refines a set of models, and scores what comes out."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from benchmarks.corpus import Model
from benchmarks.laws import LawModel
from benchmarks.quality import HARM, mean_loss
from permprune_core.backend.steps import Backend
from permprune_core.calls.refining import refine
from permprune_core.calls.results import Result
from permprune_core.refining.options import RefineOptions
from permprune_core.trees.losses import Loss, least_loss


def refined(backend: Backend, models: Sequence[Model], loss: Loss) -> list[Result]:
    """Refines the models, in one batch for those that share their rows."""
    results = []
    for _, group in groupby(models, key=lambda model: id(model.validation)):
        first, *others = group
        job = first.job([model.tree for model in (first, *others)], first.validation, loss)
        results += refine(backend, job, first.training, RefineOptions()).results
    return results


@dataclass(frozen=True)
class Score:
    cut: float
    harm: float
    laws: float  # the share that are the law; NaN for other models


def score(
    backend: Backend, models: Sequence[Model], loss: Loss, trees: list[Any], sizes: list[int]
) -> Score:
    """Scores the trees, of these sizes, that take the place of the models."""
    harmed, laws, submitted = [], [], 0
    for model, tree, size in zip(models, trees, sizes, strict=True):
        # Two ways to write an exact formula differ in their rounding, which is no harm.
        noise = least_loss(np.asarray(model.test.y), "squared")
        noise += model.sample.noise_variance if isinstance(model, LawModel) else 0.0
        before, after = (
            noise + mean_loss(backend, model, t, model.test, loss) for t in (model.tree, tree)
        )
        harmed.append(after > HARM * before)
        laws.append(model.is_the_law(tree, size) if isinstance(model, LawModel) else np.nan)
        submitted += len(model.job([], model.test).notation.read(model.tree))
    return Score(1 - sum(sizes) / submitted, float(np.mean(harmed)), float(np.mean(laws)))


@dataclass(frozen=True)
class Outcome:
    chosen: Score
    suggested: Score
    digits: float  # the median over all the chosen constants
    seconds: float  # for a tree
    results: list[Result]


def significant_digits(value: float) -> int:
    return len(np.format_float_scientific(abs(value), trim="-").partition("e")[0].replace(".", ""))


def outcome(backend: Backend, models: Sequence[Model], loss: Loss) -> Outcome:
    """Refines the models, and scores the chosen and the suggested formulas."""
    start = time.perf_counter()
    results = refined(backend, models, loss)
    seconds = (time.perf_counter() - start) / len(models)
    points = [result["front"][result["suggested"]] for result in results]
    chosen = score(
        backend, models, loss, [r["tree"] for r in results], [r["nodes_after"] for r in results]
    )
    suggested = score(
        backend, models, loss, [p["tree"] for p in points], [p["nodes"] for p in points]
    )
    digits = [significant_digits(each["value"]) for r in results for each in r["constants"]]
    return Outcome(chosen, suggested, float(np.median(digits or [0])), seconds, results)

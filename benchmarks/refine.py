"""What `refine` cuts, harms and recovers, on the corpus and on fresh models."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import quality
from benchmarks.corpus import CORPUS, Model, with_training_rows
from benchmarks.laws import LawModel, law_models
from benchmarks.printing import print_header, print_row
from benchmarks.quality import HARM, mean_loss
from permprune_core.backend.steps import Backend
from permprune_core.calls.refining import refine
from permprune_core.calls.results import Result
from permprune_core.refining.options import RefineOptions
from permprune_core.trees.losses import Loss, least_loss
from permprune_core.trees.options import Options
from permprune_native import native_backend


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


def sets(backend: Backend, folder: Path) -> Iterator[tuple[str, Sequence[Model], Loss]]:
    """Yields the name, the models and the loss of each set that is refined."""
    for name, models, loss in quality.groups(backend, folder):
        if not name.endswith("200 rows"):
            yield name, models, loss
            if folder != CORPUS:
                yield f"{name}, with training rows", with_training_rows(models, folder), loss
    for system in ("operon", "gplearn"):
        yield f"{system} laws, with training rows", law_models(system, folder), "squared"


def _cell(found: Score) -> str:
    laws = "" if np.isnan(found.laws) else f", {found.laws:.0%}"
    return f"{found.cut:.1%}, {found.harm:.1%}{laws}"


def _pruning_score(backend: Backend, models: Sequence[Model], loss: Loss) -> Score:
    results = list(quality.pruned(backend, list(models), Options(), loss))
    return score(
        backend, models, loss, [r["tree"] for r in results], [r["nodes_after"] for r in results]
    )


def report(fresh_folder: Path) -> None:
    backend = native_backend(threads=1)
    print("Cells are the cut, the harm and, for laws, the share that are the law.")
    for title, folder in (("Corpus", CORPUS), ("Fresh", fresh_folder)):
        print_header(title, "Trees", "`prune`", "Chosen", "Suggested", "Time a tree")
        for name, models, loss in sets(backend, folder):
            found = outcome(backend, models, loss)
            scores = (_pruning_score(backend, models, loss), found.chosen, found.suggested)
            print_row(name, len(models), *map(_cell, scores), f"{1000 * found.seconds:.0f} ms")

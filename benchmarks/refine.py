"""What `refine` cuts, harms and recovers, on the corpus and on fresh models."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import quality
from benchmarks.corpus import CORPUS, Model, with_training_rows
from benchmarks.laws import law_models
from benchmarks.printing import print_header, print_row
from benchmarks.refined import Score, outcome, score
from permprune_core.backend.steps import Backend
from permprune_core.trees.losses import Loss
from permprune_core.trees.options import Options
from permprune_native import native_backend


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

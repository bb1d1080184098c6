"""What `refine` cuts, harms and recovers, on the corpus and on fresh models, beside SymPy."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from benchmarks import guarantees, quality, simplify
from benchmarks.corpus import CORPUS, Model, notation_for, with_training_rows
from benchmarks.fresh import evolved
from benchmarks.laws import law_models
from benchmarks.refined import Score, outcome, score
from permprune_core.backend.steps import Backend
from permprune_core.fitting.descent import problem_of
from permprune_core.refining.settings import Settings
from permprune_core.trees.arrays import Floats
from permprune_core.trees.losses import Loss
from permprune_core.trees.options import Options
from permprune_core.trees.tree import Batch, Tree
from permprune_cpu.formulas import node_values
from permprune_native import native_backend

_MOST_EVALUATIONS = 50  # for SciPy, beside those for its derivatives


def sets(backend: Backend, folder: Path) -> Iterator[tuple[str, Sequence[Model], Loss]]:
    for name, models, loss in quality.groups(backend, folder):
        if models and not name.endswith(("200 rows", "the rest")):
            yield name, models, loss
            if folder != CORPUS:
                yield f"{name}, with training rows", with_training_rows(models, folder), loss
    for system in ("operon", "gplearn"):
        yield f"{system} laws, with training rows", law_models(system, folder), "squared"


def _cell(found: Score) -> str:
    laws = "" if np.isnan(found.laws) else f", {found.laws:.0%}"
    return f"{found.cut:.1%}, {found.harm:.1%}{laws}"


def _pruned(backend: Backend, models: Sequence[Model], loss: Loss) -> Score:
    results = list(quality.pruned(backend, list(models), Options(), loss))
    return score(
        backend, models, loss, [r["tree"] for r in results], [r["nodes_after"] for r in results]
    )


def _own_figures(backend: Backend, folder: Path) -> None:
    print(
        "| Models | Trees | `prune` | Chosen | Suggested | Digits | Time a tree |\n"
        + "|---" * 7
        + "|"
    )
    for name, models, loss in sets(backend, folder):
        found = outcome(backend, models, loss, Settings())
        time = f"{1000 * found.seconds:.0f} ms"
        cells = " | ".join(
            map(_cell, (_pruned(backend, models, loss), found.chosen, found.suggested))
        )
        print(
            f"| {name} | {len(models)} | {cells} | {found.digits:g} | {time} |",
            flush=True,
        )


def _refitted(model: Model, text: str) -> str:
    """By SciPy, on the training rows if there are any."""
    rows = model.training or model.validation
    notation = notation_for("infix", rows)
    problem = problem_of(Batch.pack([notation.read(text).nodes]))
    start = problem.constants(len(problem.free))[0]

    def residuals(constants: Floats) -> Floats:
        outputs = node_values(rows.X.T, problem.holding(constants[None]))[-1]
        return np.clip(np.nan_to_num(outputs - rows.y, nan=1e50), -1e50, 1e50)

    if not len(start):
        return text
    with np.errstate(all="ignore"):
        fitted = least_squares(residuals, start, x_scale="jac", max_nfev=_MOST_EVALUATIONS).x
    return str(notation.write(Tree(problem.holding(fitted[None]).nodes)))


def _beside_sympy(backend: Backend, folder: Path) -> None:
    print(
        "\n| Ten models of | `simplify` | `simplify`, then `least_squares` | `refine` |\n"
        + "|---" * 4
        + "|"
    )
    for name, models, loss in sets(backend, folder):
        if loss != "squared":
            continue
        sample = simplify.sample_of(models)
        simplified = [simplify.simplified(model) for model in sample]
        trees, sizes = [each.tree for each in simplified], [each.nodes_after for each in simplified]
        in_infix = [
            replace(model, dialect="infix", tree=simplify.in_infix(model)) for model in sample
        ]
        refitted = list(map(_refitted, sample, trees))
        theirs = [score(backend, in_infix, loss, each, sizes) for each in (trees, refitted)]
        ours = outcome(backend, sample, loss, Settings()).chosen
        print(f"| {name} | {' | '.join(map(_cell, (*theirs, ours)))} |", flush=True)


def report(fresh_folder: Path) -> None:
    backend = native_backend(threads=1)
    print("Cells are the cut, the harm and, for laws, the share that are the law.")
    for title, folder in (("The corpus", CORPUS), ("Fresh models", evolved(fresh_folder))):
        print(f"\n### {title}\n")
        _own_figures(backend, folder)
        _beside_sympy(backend, folder)
    guarantees.report(backend)

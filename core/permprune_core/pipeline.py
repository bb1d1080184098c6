"""Parse, run the engine, print. Results are plain dicts in the shape of the HTTP responses."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from permprune_core import results as report
from permprune_core.arrays import Floats, costed_tiles
from permprune_core.backend import Backend, Work
from permprune_core.cautions import Cautions
from permprune_core.decisions.model import classes_of
from permprune_core.engine import compare_losses, evaluate_batch, judge_on_holdout, prune_batch
from permprune_core.errors import TreeError
from permprune_core.expected import Expected, mismatch
from permprune_core.groups import Fit, make_groups
from permprune_core.options import Loss, Options
from permprune_core.results import Result
from permprune_core.table import Table
from permprune_core.text.dialect import Notation
from permprune_core.text.forms import OutputFormat, render
from permprune_core.tree import Tree

_TEXT_PER_PAUSE = 2**17  # characters, or nodes of a tree that is not text
_TREES_WRITTEN_PER_PAUSE = 128


@dataclass(frozen=True)
class Job:
    """Trees, as text, objects or already parsed, and the rows to score them on."""

    notation: Notation
    sources: Sequence[object]
    table: Table
    loss: Loss | None = None  # None picks each tree's usual one
    holdout: Table | None = None
    expected: Sequence[Expected | None] | None = None
    tolerance: float | None = None
    outputs: Sequence[OutputFormat] = ()


@dataclass
class _Progress:
    """Every tree is in one of the two, by its number."""

    parsed: dict[int, Tree] = field(default_factory=dict)
    results: dict[int, Result] = field(default_factory=dict)

    def trees(self) -> dict[int, Tree]:
        return dict(self.parsed)

    def in_order(self) -> list[Result]:
        return [self.results[number] for number in range(len(self.results))]


def prune(backend: Backend, job: Job, options: Options) -> Work[list[Result]]:
    state = yield from _read(backend, job)
    for group in make_groups(state.trees(), job.notation.scope, job.loss):
        settings = replace(options, loss=group.loss)
        table = group.rows(job.table).without_weightless_rows()
        outcomes = yield from prune_batch(backend, group.batch, table, settings)
        cautions = Cautions(table, settings)
        for number, pruned in zip(group.numbers, outcomes, strict=True):
            submitted, source = state.parsed[number], job.sources[number]
            tree = replace(submitted, nodes=pruned.nodes)
            as_sent = isinstance(source, str) and not len(pruned.edits)
            state.results[number] = report.of_pruning(submitted, pruned, settings) | {
                "tree": source if as_sent else job.notation.write_like(tree, source),
                "outputs": render(tree, job.notation.scope, job.outputs) if job.outputs else None,
                "warnings": report.doubts(submitted) + cautions.about(submitted, pruned),
            }
            if not len(state.results) % _TREES_WRITTEN_PER_PAUSE:
                yield 0
        if job.holdout is not None:
            final = group.batch.holding([pruned.nodes for pruned in outcomes])
            holdout = group.rows(job.holdout).without_weightless_rows()
            lines = yield from judge_on_holdout(backend, group.batch, final, holdout, settings)
            for number, line in zip(group.numbers, lines, strict=True):
                state.results[number]["holdout"] = report.of_holdout(line)
    return state.in_order()


def evaluate(
    backend: Backend, job: Job, predictions: bool = False, leaf_counts: bool = False
) -> Work[list[Result]]:
    state = yield from _read(backend, job)
    trees, scope = state.trees(), job.notation.scope
    for group in make_groups(trees, scope, job.loss, by_classes=leaf_counts):
        table, gives_shares = group.rows(job.table), group.batch.shares is not None
        counted = len(group.classes) if leaf_counts else 0
        scores = yield from evaluate_batch(
            backend, group.batch, table, group.loss, predictions, counted_classes=counted
        )
        if gives_shares and predictions:
            [group] = make_groups({number: trees[number] for number in group.numbers}, scope, None)
            table = replace(table, y=None)
            voted = yield from evaluate_batch(backend, group.batch, table, group.loss, True, False)
            scores = replace(scores, predictions=voted.predictions)
        absent = [None] * len(group.numbers)
        losses = absent if scores.losses is None else report.finite_lists(scores.losses)
        lines = absent if scores.predictions is None else scores.predictions
        each = zip(group.numbers, losses, lines, scores.leaf_counts or absent, strict=True)
        for number, mean_loss, line, counts in each:
            tree, predicted = trees[number], None
            if line is not None:
                predicted = (
                    group.labels(tree, line) if classes_of(tree) else report.finite_lists(line)
                )
            state.results[number] = {
                "status": "ok",
                "nodes": len(tree),
                "loss": mean_loss,
                "predictions": predicted,
                "leaf_counts": None if counts is None else report.of_leaves(tree, counts),
                "outputs": render(tree, scope, job.outputs) if job.outputs else None,
                "warnings": report.doubts(state.parsed[number]),
            }
            if not len(state.results) % _TREES_WRITTEN_PER_PAUSE:
                yield 0
    return state.in_order()


def compare(
    backend: Backend, reference: Floats, candidates: Floats, options: Options
) -> Work[list[Result]]:
    p, q = yield from compare_losses(backend, reference, candidates, options)
    pairs = zip(p.tolist(), q.tolist(), strict=True)
    return [{"p": p, "q": q, "accepted": q <= options.alpha} for p, q in pairs]


def _read(backend: Backend, job: Job) -> Work[_Progress]:
    state = _Progress()
    tables = {"data": job.table, "holdout": job.holdout}
    fits = [Fit(table, name, job.loss) for name, table in tables.items() if table is not None]
    for part in costed_tiles(np.array(list(map(_length, job.sources))), _TEXT_PER_PAUSE):
        for number, outcome in enumerate(job.notation.read_all(job.sources[part]), part.start):
            try:
                if isinstance(outcome, TreeError):
                    raise outcome
                for fit in fits:
                    fit.check(outcome)
                state.parsed[number] = outcome
            except TreeError as error:
                state.results[number] = report.of_error(error)
        yield 0
    if job.expected is not None:
        yield from _check_predictions(backend, job, job.expected, state)
    yield len(state.results)
    return state


def _length(source: object) -> int:
    if isinstance(source, dict):
        source = source.get("codes") or source.get("nodes") or source.get("feature")
    return 16 + (len(source) if isinstance(source, str | list) else 0)  # any tree costs something


def _check_predictions(
    backend: Backend, job: Job, expected: Sequence[Expected | None], state: _Progress
) -> Work[None]:
    trees = {number: tree for number, tree in state.trees().items() if expected[number]}
    tolerance = job.notation.scope.dialect.tolerance if job.tolerance is None else job.tolerance
    for group in make_groups(trees, job.notation.scope, None):
        table = Table(group.rows(job.table).X)
        scores = yield from evaluate_batch(backend, group.batch, table, group.loss, True, False)
        assert scores.predictions is not None
        for number, ours in zip(group.numbers, scores.predictions, strict=True):
            theirs = expected[number] or ()
            error = yield from mismatch(
                backend, group, trees[number], ours, theirs, table, tolerance
            )
            if error:
                del state.parsed[number]
                state.results[number] = report.of_error(error)

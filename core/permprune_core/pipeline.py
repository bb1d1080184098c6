"""Parse, run the engine, print. Results are plain dicts in the shape of the HTTP responses."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from permprune_core.arrays import Floats, Records
from permprune_core.backend import Backend, Work
from permprune_core.cautions import Cautions, caution
from permprune_core.edits import NO_SOURCE
from permprune_core.engine import (
    Pruned,
    compare_losses,
    evaluate_batch,
    judge_on_holdout,
    prune_batch,
)
from permprune_core.formats.builder import Parsed
from permprune_core.formats.dialect import Notation
from permprune_core.formats.errors import TreeError
from permprune_core.ledger import Decision
from permprune_core.options import Loss, Options
from permprune_core.table import Table
from permprune_core.tree import Batch, Tree

Result = dict[str, Any]

_TREES_READ_PER_PAUSE = 256


def prune(
    backend: Backend,
    notation: Notation,
    sources: Sequence[object],
    table: Table,
    options: Options,
    holdout: Table | None = None,
) -> Work[list[Result]]:
    parsed, results = yield from _read(notation, sources)
    batch = Batch.pack([each.tree.nodes for each in parsed.values()])
    table = table.without_weightless_rows()
    outcomes = yield from prune_batch(backend, batch, table, options)

    cautions = Cautions(table, options)
    for (number, submitted), pruned in zip(parsed.items(), outcomes, strict=True):
        doubts = [caution("name_position_mismatch", doubt) for doubt in submitted.doubts]
        changed = len(pruned.edits) > 0
        results[number] = {
            "status": "pruned" if changed else "unchanged",
            "tree": notation.write(_tree(submitted, pruned)) if changed else sources[number],
            "nodes_before": len(submitted.tree),
            "nodes_after": len(pruned.nodes),
            "loss_before": _finite(pruned.loss_before),
            "loss_after": _finite(pruned.loss_after),
            "edits": _edits(pruned.edits, options),
            "proposals": _proposals(pruned.proposals) if options.explain else None,
            "warnings": doubts + cautions.about(pruned),
        }

    if holdout is not None:
        final = Batch.pack([pruned.nodes for pruned in outcomes])
        holdout = holdout.without_weightless_rows()
        lines = yield from judge_on_holdout(backend, batch, final, holdout, options)
        for number, line in zip(parsed, _finite_lists(lines), strict=True):
            results[number]["holdout"] = dict(
                zip(("loss_before", "loss_after", "p"), line, strict=True)
            )
    return [results[number] for number in range(len(sources))]


def evaluate(
    backend: Backend,
    notation: Notation,
    sources: Sequence[object],
    table: Table,
    loss: Loss = "squared",
    predictions: bool = False,
) -> Work[list[Result]]:
    parsed, results = yield from _read(notation, sources)
    batch = Batch.pack([each.tree.nodes for each in parsed.values()])
    evaluated = yield from evaluate_batch(backend, batch, table, loss, predictions)
    absent = [None] * len(batch)
    losses = absent if evaluated.losses is None else _finite_lists(evaluated.losses)
    lines = absent if evaluated.predictions is None else _finite_lists(evaluated.predictions)
    for (number, each), mean_loss, line in zip(parsed.items(), losses, lines, strict=True):
        results[number] = {
            "status": "ok",
            "nodes": len(each.tree),
            "loss": mean_loss,
            "predictions": line,
            "warnings": [caution("name_position_mismatch", doubt) for doubt in each.doubts],
        }
    return [results[number] for number in range(len(sources))]


def compare(
    backend: Backend, reference: Floats, candidates: Floats, options: Options
) -> Work[list[Result]]:
    p, q = yield from compare_losses(backend, reference, candidates, options)
    pairs = zip(p.tolist(), q.tolist(), strict=True)
    return [{"p": p, "q": q, "accepted": q <= options.alpha} for p, q in pairs]


def _read(
    notation: Notation, sources: Sequence[object]
) -> Work[tuple[dict[int, Parsed], dict[int, Result]]]:
    """The trees that parse and the results of those that do not, each by its number."""
    parsed: dict[int, Parsed] = {}
    failed: dict[int, Result] = {}
    for number, source in enumerate(sources):
        try:
            parsed[number] = notation.read(source)
        except TreeError as error:
            fault = {"code": error.code, "message": error.message}
            failed[number] = {"status": "error", "error": fault}
        if (number + 1) % _TREES_READ_PER_PAUSE == 0:
            yield 0
    yield len(failed)
    return parsed, failed


def _tree(submitted: Parsed, pruned: Pruned) -> Tree:
    replaced = pruned.edits["node"][pruned.edits["source"] == NO_SOURCE]
    return Tree(pruned.nodes, submitted.tree.labels, frozenset(replaced.tolist()))


def _changes(entries: Records) -> list[Result]:
    return [
        {
            "node": node,
            "kind": "constant" if source == NO_SOURCE else "hoist",
            "source": None if source == NO_SOURCE else source,
            "value": value if source == NO_SOURCE else None,
            "removed": removed,
            "p": _finite(p),
            "q": _finite(q),
        }
        for _, _, node, source, removed, _, value, p, q in entries.tolist()
    ]


def _edits(entries: Records, options: Options) -> list[Result]:
    return [
        change | {"evidence": "identical" if change["p"] is None else options.rule}
        for change in _changes(entries)
    ]


def _proposals(entries: Records) -> list[Result]:
    outcomes = entries[["round", "decision"]].tolist()
    return [
        change | {"round": round_number, "decision": Decision(decision).name.lower()}
        for change, (round_number, decision) in zip(_changes(entries), outcomes, strict=True)
    ]


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _finite_lists(numbers: Floats) -> list[Any]:
    """As nested lists, with None for whatever JSON cannot hold."""
    finite = np.isfinite(numbers)
    lists: list[Any] = (
        numbers if finite.all() else np.where(finite, numbers, np.array(None))
    ).tolist()
    return lists

"""The engine's records as plain dicts that JSON can hold, made for a whole group at once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from permprune_core.backend.ledger import Verdict
from permprune_core.pruning.cautions import Caution, caution
from permprune_core.pruning.engine import Pruned
from permprune_core.pruning.group import Group
from permprune_core.text.dialects.excel_limits import exceeded_limit
from permprune_core.trees.arrays import Floats, Records, finite_lists
from permprune_core.trees.edits import NO_SOURCE
from permprune_core.trees.errors import Doubt, TreeError
from permprune_core.trees.options import Options

Result = dict[str, Any]

_ABOUT_A_LOSS = ("no_better_than_constant", "non_finite")


def of_error(error: TreeError) -> Result:
    return {"status": "error", "error": {"code": error.code, "message": error.message}}


def of_pruning(group: Group, pruned: Pruned, options: Options) -> dict[str, Sequence[Any]]:
    """Each field's value for every tree."""
    entries = pruned.edits
    names = np.array(["reduced-error", "identical", options.rule], dtype=object)
    evidence = names[np.where(np.isnan(entries["p"]), entries["identical"], 2)]
    edits = _changes(group, entries, evidence=evidence.tolist())
    proposals: Sequence[list[Result] | None] = [None] * len(edits)
    if options.explain:
        entries = pruned.proposals
        verdicts = np.array([verdict.name.lower() for verdict in Verdict])[entries["verdict"]]
        rounds = entries["round"].tolist()
        proposals = _changes(group, entries, round=rounds, decision=verdicts.tolist())
    return {
        "status": ["pruned" if own else "unchanged" for own in edits],
        "nodes_before": group.batch.lengths.tolist(),
        "nodes_after": pruned.trees.lengths.tolist(),
        "loss_before": finite_lists(pruned.loss_before),
        "loss_after": finite_lists(pruned.loss_after),
        "edits": edits,
        "proposals": proposals,
    }


def of_holdout(figures: Floats, repeated_rows: int) -> list[Result]:
    before, after, p = finite_lists(figures.T)
    repeats = {"repeated_rows": [repeated_rows] * len(p)} if repeated_rows else {}
    return records(loss_before=before, loss_after=after, p=p, **repeats)


def warnings(
    group: Group,
    doubts: Mapping[int, Sequence[Doubt]],
    cautions: Iterable[tuple[int, Caution]] = (),
) -> list[list[Caution]]:
    """For each tree, its doubts by its number and then its cautions by its position.

    One warning about a loss is enough, however many tables would give it.
    """
    found = defaultdict(list)
    for position, number in enumerate(group.numbers if doubts else ()):
        found[position] = [caution(*doubt) for doubt in doubts.get(number, ())]
    for position, each in cautions:
        codes = (earlier["code"] for earlier in found[position])
        if each["code"] not in _ABOUT_A_LOSS or each["code"] not in codes:
            found[position].append(each)
    return [found[position] for position in range(len(group.numbers))]


def records(**columns: Iterable[Any]) -> list[Result]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _changes(group: Group, entries: Records, **more: Iterable[Any]) -> list[list[Result]]:
    """For each tree, its entries. There may be very many, so they are made in one plain loop."""
    fields = (entries[name].tolist() for name in ("id", "node", "source", "value", "removed"))
    changes: list[Result] = [
        {
            "node": node,
            "kind": "constant" if source == NO_SOURCE else "hoist",
            "source": None if source == NO_SOURCE else source,
            "value": group.constant(position, node, value) if source == NO_SOURCE else None,
            "removed": removed,
            "p": p,
            "q": q,
        }
        for position, node, source, value, removed, p, q in zip(
            *fields, finite_lists(entries["p"]), finite_lists(entries["q"]), strict=True
        )
    ]
    for name, values in more.items():
        for change, value in zip(changes, values, strict=True):
            change[name] = value
    ends = np.searchsorted(entries["id"], np.arange(len(group.batch) + 1)).tolist()
    return [changes[first:stop] for first, stop in pairwise(ends)]


def warn_about_cells(results: list[Result]) -> list[Result]:
    """Warns of each `excel` form that is missing, and each `tree` that is past Excel's limits."""
    for result in results:
        tree, forms = result.get("tree"), result.get("outputs")
        if forms and forms.why_no_excel:
            message = f"There is no `excel` form, as {forms.why_no_excel}."
        elif isinstance(tree, str) and tree.startswith("=") and (excess := exceeded_limit(tree)):
            message = f"No cell can hold the formula, as {excess}."
        else:
            continue
        result["warnings"] = [*result["warnings"], caution("no_cell", message)]
    return results

"""The engine's records as plain dicts that JSON can hold."""

import math
from typing import Any

import numpy as np

from permprune_core.arrays import Floats, Records
from permprune_core.cautions import Caution, caution
from permprune_core.decisions.model import DecisionTree
from permprune_core.engine import Pruned
from permprune_core.errors import TreeError
from permprune_core.options import Options
from permprune_core.pruning.edits import NO_SOURCE
from permprune_core.pruning.ledger import Decision
from permprune_core.tree import Tree

Result = dict[str, Any]


def of_error(error: TreeError) -> Result:
    return {"status": "error", "error": {"code": error.code, "message": error.message}}


def of_pruning(submitted: Tree, pruned: Pruned, options: Options) -> Result:
    edits = _changes(submitted, pruned.edits)
    for edit, identical in zip(edits, pruned.edits["identical"].tolist(), strict=True):
        untested = "identical" if identical else "reduced-error"
        edit["evidence"] = untested if edit["p"] is None else options.rule
    proposals = None
    if options.explain:
        proposals = _changes(submitted, pruned.proposals)
        outcomes = pruned.proposals[["round", "decision"]].tolist()
        for proposal, (number, decision) in zip(proposals, outcomes, strict=True):
            proposal |= {"round": number, "decision": Decision(decision).name.lower()}
    return {
        "status": "pruned" if edits else "unchanged",
        "nodes_before": len(submitted),
        "nodes_after": len(pruned.nodes),
        "loss_before": _finite(pruned.loss_before),
        "loss_after": _finite(pruned.loss_after),
        "edits": edits,
        "proposals": proposals,
    }


def of_holdout(line: Floats) -> Result:
    return dict(zip(("loss_before", "loss_after", "p"), finite_lists(line), strict=True))


def of_leaves(tree: Tree, counts: Floats) -> list[Any]:
    """In the order of the leaves' numbers, which scikit-learn need not give from left to right."""
    numbers = tree.nodes["origin"][tree.nodes["arity"] == 0]
    return finite_lists(counts[numbers.argsort()])


def doubts(parsed: Tree) -> list[Caution]:
    return [caution("name_position_mismatch", doubt) for doubt in parsed.doubts]


def finite_lists(numbers: Floats) -> list[Any]:
    """As a list, with None for whatever JSON cannot hold."""
    finite = np.isfinite(numbers)
    cells = numbers if finite.all() else np.where(finite, numbers, np.array(None))
    listed: list[Any] = cells.tolist()
    return listed


def _changes(tree: Tree, entries: Records) -> list[Result]:
    model = tree.model if isinstance(tree, DecisionTree) else None
    return [
        {
            "node": node,
            "kind": "constant" if source == NO_SOURCE else "hoist",
            "source": None if source == NO_SOURCE else source,
            "value": model.prediction(node) if model else value if source == NO_SOURCE else None,
            "removed": removed,
            "p": _finite(p),
            "q": _finite(q),
        }
        for _, _, node, source, removed, _, _, value, p, q in entries.tolist()
    ]


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None

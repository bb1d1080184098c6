"""Gives a result other trees than those that the engine wrote, and its fields to match."""

from dataclasses import replace
from typing import Any

from permprune._backends import host_backend
from permprune._lineage import Trees
from permprune._requests import JudgedRequest
from permprune._results import Notice
from permprune_core.calls.results import about_cells
from permprune_core.pruning.formulas.guards import without_idle_guards
from permprune_core.text.forms import Outputs, Printing, render
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.losses import CLASS_LOSSES
from permprune_core.trees.tree import Batch, Tree


def rewrite(result: Any, trees: Trees) -> None:
    """Its `tree`, `outputs` and front are written again, as its own request would have them."""
    result._origin = replace(result._origin, made=trees)
    holders = [result, *getattr(result, "front", ())]
    request, judged = result._origin.request, trees.as_judged(result)
    for holder, tree, as_judged in zip(
        holders, (trees.after, *trees.front), (judged.after, *judged.front), strict=True
    ):
        holder.tree, forms = request.notation().write(tree), _forms(request, as_judged)
        holder.outputs = forms and dict(forms)
        if holder is result:
            others = [each for each in result.warnings if each.code != "no_cell"]
            result.warnings = others + [Notice(**each) for each in about_cells(holder.tree, forms)]


def _forms(request: JudgedRequest, tree: Tree) -> Outputs | None:
    scope, forms, plain = request.scope, list(dict.fromkeys(request.outputs or ())), tree
    if "latex" in forms and not isinstance(tree, DecisionTree):
        batch = Batch.of_one(tree, scope.own_functions)
        plain = without_idle_guards(host_backend(scope), request.validation, batch).tree_at(0)
    printing = Printing(request.digits, request.loss in CLASS_LOSSES, request.ranges)
    return render(tree, plain, scope, forms, printing) if forms else None

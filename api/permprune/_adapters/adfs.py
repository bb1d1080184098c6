"""DEAP individuals with automatically defined functions: a main tree, and then a tree for each."""

import copy
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from permprune._adapters.common import Call
from permprune._adapters.deap import prune_deap
from permprune._errors import ModelError
from permprune_core.pruning.formulas.probes import make_probes
from permprune_core.trees.arrays import Floats
from permprune_core.trees.operators import OWN
from permprune_core.trees.tree import Batch
from permprune_cpu.formulas import node_values


def prune_with_adfs(individual: Any, call: Call) -> tuple[Any, Any]:
    """The main tree is treated as any other, and the result is its own. An ADF serves several
    calls, so it gets only the edits that change nothing for any arguments that they give it.
    """
    if len(individual) != len(call.pset):
        raise ModelError(
            f"The individual has {len(individual)} trees, but `pset` has {len(call.pset)} sets. "
            "Give them as to compileADF."
        )
    parts, twin = list(zip(individual, call.pset, strict=True)), copy.deepcopy(individual)
    [twin[0]], [result] = prune_deap([individual[0]], replace(call, pset=call.pset[0]), parts[1:])
    is_changed, arguments = result.status != "unchanged", defaultdict[str, list[Floats]](list)
    table = result._origin.request.validation
    _add_arguments(result, np.vstack([table.X, make_probes(table, 0).X]), arguments)

    options = {"rule": "identical", "operators": call.options.get("operators")}
    for number, (tree, pset) in enumerate(parts[1:], 1):
        if pset.name in arguments:
            X = np.unique(np.vstack(arguments[pset.name]), axis=0)
            own = Call(X, np.zeros(len(X)), options, call.backend, pset, service=call.service)
            [twin[number]], [report] = prune_deap([tree], own, parts[number + 1 :])
            is_changed |= report.status != "unchanged"
            _add_arguments(report, X, arguments)
    if is_changed and hasattr(twin, "fitness"):
        del twin.fitness.values
    return twin, result


def _add_arguments(result: Any, X: Floats, arguments: dict[str, list[Floats]]) -> None:
    """By name, those with which the resulting tree calls the user's own functions on these rows."""
    tree, functions = result._trees().after, result._origin.request.scope.own_functions
    batch = Batch.of_one(tree, functions)
    values, links, names = node_values(X.T, batch), batch.links, tree.spellings()
    for node in np.flatnonzero(tree.nodes["op"] == OWN).tolist():
        operands = links.children[links.first_child[node] :][: tree.nodes["arity"][node]]
        arguments[names[node]].append(values[operands].T)

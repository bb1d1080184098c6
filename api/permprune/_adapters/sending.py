"""Puts a model's trees in the packed form of dialect `json`, which holds any operator."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from permprune._errors import ModelError, checked
from permprune._requests import EvaluateRequest, JudgedRequest, RefineRequest
from permprune_core.algebra.expressions import Head
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.text.dialects.decision_trees import json_number
from permprune_core.text.dialects.json import json_node
from permprune_core.text.dialects.packed import NEXT_CONSTANT
from permprune_core.text.forms.named_nodes import to_infix
from permprune_core.trees.arrays import Ints, Records, offsets_of
from permprune_core.trees.definition import Definition
from permprune_core.trees.errors import quoted
from permprune_core.trees.operators import CONSTANT, OWN, PARAMETERS, TABLE
from permprune_core.trees.tree import ABSENT, BOOLEAN, Batch, Labels, Tree, prefix_order

_Request = TypeVar("_Request", bound=JudgedRequest | EvaluateRequest)
_STAYS_HERE = ("trees", "dialect", "operators", "constants", "first_index", "outputs", "vocabulary")
MEANING = ["op", "column", "value", "threshold"]


def batch_of_trees(request: JudgedRequest | EvaluateRequest) -> Batch:
    """Returns the formulas that an adapter has read and put in the request."""
    trees: Any = request.trees
    batch = Batch.pack([each.nodes for each in trees], request.scope.labels)
    return replace(batch, own_functions=request.scope.own_functions)


def packed(request: _Request, batch: Batch) -> _Request:
    """Returns the request as a service takes it. `batch` has its trees."""
    scope, rules = request.scope, dict[str, Any]()
    fields = {n: v for n, v in request if n in request.model_fields_set and n not in _STAYS_HERE}
    for number, function in enumerate(scope.own_functions):  # all, so that they keep their numbers
        if isinstance(function, Definition):
            parameters = PARAMETERS[: function.arity]
            rules[f"own{number}({', '.join(parameters)})"] = _formula(function, rules)
        else:
            rules[f"own{number}(a)"] = "a"
    if isinstance(request, RefineRequest):
        fields["vocabulary"] = [_name_for(head, rules) for head in request.offered() or ()]
        if request.options().in_float32:
            fields["precision"] = "float32"
    fields |= {"dialect": "json", "operators": rules} | _symbols_and_trees(batch, scope)
    sent = checked(type(request), fields)
    if (types := batch.nodes["type"]).any():
        inferred = sent.notation().read_all(sent.sources, None).formulas.nodes["type"]
        if not np.array_equal(inferred, types):
            raise ModelError(
                "The primitive set has types that a service cannot be told of. Leave out `service`."
            )
    return sent


def _symbols_and_trees(batch: Batch, scope: Scope) -> dict[str, Any]:
    nodes = batch.nodes.take(prefix_order(batch.nodes))
    is_number = (nodes["op"] == CONSTANT) & (nodes["type"] != BOOLEAN)
    others, codes = nodes.compress(~is_number), np.full(len(nodes), NEXT_CONSTANT)
    firsts, codes[~is_number] = _distinct(others)
    values = nodes["value"][is_number]
    constants = (
        values.tolist() if np.isfinite(values).all() else list(map(json_number, values.tolist()))
    )
    in_order, ends = (
        codes.tolist(),
        zip(batch.offsets.tolist(), offsets_of(is_number)[batch.offsets].tolist(), strict=True),
    )
    return {
        "symbols": [_symbol(node, scope) for node in others.take(firsts)],
        "trees": [
            {"codes": in_order[first:stop], "constants": constants[own_first:own_stop]}
            for (first, own_first), (stop, own_stop) in pairwise(ends)
        ],
    }


def _distinct(nodes: Records) -> tuple[Ints, Ints]:
    """Returns where each different meaning first is, and the number of each node's."""
    codes = np.zeros(len(nodes), dtype=np.int64)
    for name in (*MEANING, "arity"):  # field by field, as NumPy sorts records slowly
        values = np.unique(nodes[name])
        codes = codes * len(values) + values.searchsorted(nodes[name])
    _, firsts, numbers = np.unique(codes, return_index=True, return_inverse=True)
    return firsts, numbers


def _symbol(node: np.void, scope: Scope) -> dict[str, Any]:
    if node["op"] != OWN:
        return json_node(tuple(node.item()), scope)
    if not scope.definition_of(OWN, node["column"]):
        raise ModelError(
            f"The operator {quoted(scope.labels.texts[node['label']])} is a Python function, which "
            "cannot be sent to a service. Leave out `service`, or give its formula in `operators`, "
            'as in {"bump(x)": "1 / (1 + x^4)"}.'
        )
    return {"op": f"own{node['column']}"}


def _formula(definition: Definition, rules: dict[str, Any]) -> str:
    nodes, labels = definition.body.copy(), Labels()
    nodes["label"] = ABSENT
    for at, (op, column, value, threshold) in enumerate(nodes[MEANING].tolist()):
        if TABLE[op].protection:
            head = Head(op, 0, ABSENT, column, value, threshold)
            nodes["label"][at] = labels.number(_name_for(head, rules))
    return to_infix(Tree(nodes, labels), Scope(DIALECTS["infix"], len(PARAMETERS), PARAMETERS))


def _name_for(head: Head, rules: dict[str, Any]) -> str:
    """Returns an operator's name. A protected one gets a new name, with an entry in `rules`."""
    operator = TABLE[head.op]
    if not operator.protection:
        return operator.name
    name = f"rule{len(rules)}"
    rules[name] = {"op": operator.name, "threshold": head.threshold, "fallback": head.value}
    return name

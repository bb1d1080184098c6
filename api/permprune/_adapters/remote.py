"""Sends a fitted model's trees to a service, and gives its results as they would be here."""

from typing import TYPE_CHECKING, Any

import numpy as np

from permprune._adapters.rewriting import rewrite
from permprune._answers import with_origins
from permprune._errors import ModelError, checked
from permprune._lineage import Trees
from permprune._origin import replayed
from permprune._requests import JudgedRequest, RefineRequest
from permprune_core.algebra.expressions import Head
from permprune_core.calls.refining import with_whole_numbers_spelt
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.text.dialects.json import to_json
from permprune_core.text.forms.named_nodes import to_infix
from permprune_core.trees.definition import Definition
from permprune_core.trees.errors import quoted
from permprune_core.trees.operators import CONSTANT, OWN, PARAMETERS, TABLE, VARIABLE
from permprune_core.trees.tree import ABSENT, Labels, Tree

if TYPE_CHECKING:
    from permprune._client import Client

_STAYS_HERE = ("trees", "dialect", "operators", "constants", "first_index", "outputs", "vocabulary")
_MEANING = ["op", "column", "value", "threshold"]


def results_from(service: "Client", request: JudgedRequest) -> list[Any]:
    is_read = isinstance(request.trees[0], Tree)
    sent = _in_dialect_json(request) if is_read else request.model_copy(update={"outputs": None})
    response = service._refine(sent) if isinstance(sent, RefineRequest) else service._prune(sent)  # type: ignore[arg-type]
    results: list[Any] = response.results
    for result in results:
        if result.error:
            raise ModelError(result.error.message)
    found = [result._trees() for result in results]
    with_origins(results, request)
    for result, trees, own in zip(results, found, request.trees, strict=True):
        if not is_read:  # a decision tree, whose outputs may need the user's units
            rewrite(result, result._trees())
        elif isinstance(request, RefineRequest):
            after, *front = (_respelt(each, own, request) for each in (trees.after, *trees.front))
            rewrite(result, Trees(own, after, front))
            columns = np.unique(own.nodes["column"][own.nodes["op"] == VARIABLE]).tolist()
            for variable, column in zip(result.variables, columns, strict=True):
                variable.name = request.scope.variable_name(own, column)
                variable.range = variable.range and request.scope.unit(column).of_range(
                    variable.range
                )
        else:
            rewrite(result, Trees(own, replayed(own, result.edits)))
    return results


def _in_dialect_json(request: JudgedRequest) -> JudgedRequest:
    """That dialect holds any of our operators, and any name of a column."""
    scope, rules = request.scope, dict[str, Any]()
    fields = {n: v for n, v in request if n in request.model_fields_set and n not in _STAYS_HERE}
    trees = [_numbered(tree, scope) for tree in request.trees]
    called = {n for tree in trees for n in tree.nodes["column"][tree.nodes["op"] == OWN].tolist()}
    for number, function in enumerate(scope.own_functions):
        if isinstance(function, Definition):  # all of them, so that they keep their numbers
            parameters = PARAMETERS[: function.arity]
            rules[f"own{number}({', '.join(parameters)})"] = _formula(function, rules)
        else:
            assert number not in called
            rules[f"own{number}(a)"] = "a"
    if isinstance(request, RefineRequest):
        fields["vocabulary"] = [_name_for(head, rules) for head in request.offered() or ()]
        if request.settings().in_float32:
            fields["precision"] = "float32"
    documents = [to_json(tree, _with_labels(scope, tree)) for tree in trees]
    sent = checked(
        type(request), fields | {"dialect": "json", "trees": documents, "operators": rules}
    )
    for tree, document in zip(trees, documents, strict=True):
        if not np.array_equal(sent.notation().read(document).nodes["type"], tree.nodes["type"]):
            raise ModelError(
                "The primitive set has types that a service cannot be told of. Leave out `service`."
            )
    return sent


def _numbered(tree: Tree, scope: Scope) -> Tree:
    """With each of the user's own operators named by its number."""
    nodes, labels, spellings = tree.nodes.copy(), Labels(), tree.spellings()
    for at in np.flatnonzero(nodes["op"] == OWN).tolist():
        if not scope.definition_of(OWN, nodes["column"][at]):
            name = quoted(spellings[at])
            raise ModelError(
                f"The operator {name} is a Python function, which cannot be sent to a service. "
                "Leave out `service`, or give its formula in `operators`, as in "
                '{"bump(x)": "1 / (1 + x^4)"}.'
            )
        nodes["label"][at] = labels.number(f"own{nodes['column'][at]}")
    return Tree(nodes, labels)


def _with_labels(scope: Scope, tree: Tree) -> Scope:
    plain = Scope(DIALECTS["json"], scope.width, scope.names)
    plain.labels = tree.labels or plain.labels
    return plain


def _formula(definition: Definition, rules: dict[str, Any]) -> str:
    nodes, labels = definition.body.copy(), Labels()
    nodes["label"] = ABSENT
    for at, meaning in enumerate(nodes[_MEANING].tolist()):
        op, column, value, threshold = meaning
        if TABLE[op].protection:
            nodes["label"][at] = labels.number(
                _name_for(Head(op, 0, ABSENT, column, value, threshold), rules)
            )
    return to_infix(Tree(nodes, labels), Scope(DIALECTS["infix"], len(PARAMETERS), PARAMETERS))


def _name_for(head: Head, rules: dict[str, Any]) -> str:
    """A protected operator gets a name of its own, and its rule is added to `rules`."""
    operator = TABLE[head.op]
    if not operator.protection:
        return operator.name
    name = f"rule{len(rules)}"
    rules[name] = {"op": operator.name, "threshold": head.threshold, "fallback": head.value}
    return name


def _respelt(tree: Tree, own: Tree, request: RefineRequest) -> Tree:
    """A refined tree, with the spellings of the submitted tree and of its library's operators."""
    heads = [(h.op, h.column, h.value, h.threshold, h.label) for h in request.offered() or ()]
    submitted = own.nodes[own.nodes["op"] != CONSTANT][[*_MEANING, "label"]].tolist()
    labels = {tuple(meaning): label for *meaning, label in (*heads, *reversed(submitted))}
    nodes = tree.nodes.copy()
    nodes["label"] = [labels.get(meaning, ABSENT) for meaning in nodes[_MEANING].tolist()]
    return Tree(with_whole_numbers_spelt(nodes, request.scope), request.scope.labels)

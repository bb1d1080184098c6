"""Runs an adapter's request in this process or on a service, and gives the same drafts."""

from typing import Any

import numpy as np

from permprune._calls import BackendName, build_models, choose_backend, compute
from permprune._drafts import Draft
from permprune._errors import BackendError, ModelError, checked
from permprune._model import Trees
from permprune._requests import JudgedRequest, RefineRequest
from permprune._results import RESPONSES
from permprune_core.algebra.expressions import Head
from permprune_core.calls.pruning import Pruning
from permprune_core.calls.refining import with_whole_numbers_spelt
from permprune_core.calls.results import Result
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.text.dialects.json import to_json
from permprune_core.text.forms.named_nodes import to_infix
from permprune_core.trees.definition import Definition
from permprune_core.trees.errors import quoted
from permprune_core.trees.operators import CONSTANT, OWN, PARAMETERS, TABLE, VARIABLE
from permprune_core.trees.progress import Meter, without_collection
from permprune_core.trees.tree import ABSENT, Labels, Tree

_STAYS_HERE = ("trees", "dialect", "operators", "constants", "first_index", "outputs", "vocabulary")
_MEANING = ["op", "column", "value", "threshold"]


def run_here(name: BackendName, request: JudgedRequest) -> list[Draft]:
    if any(map(callable, request.scope.own_functions)):
        if name == "cuda":
            raise BackendError("The model has functions of its own, which only the CPU can call.")
        name = "numpy"
    backend = choose_backend(name, request).backend
    try:
        results, made = compute(backend, request, Meter())
    finally:
        backend.release()
    drafts = _drafts(request, results, made)
    if isinstance(made, Pruning):
        [(_, drafts[0].batch)] = made.cohorts
    return drafts


def run_remotely(service: Any, request: JudgedRequest) -> list[Draft]:
    """Has a `Client` do the work, and writes its results as they would be written here."""
    is_parsed = isinstance(request.trees[0], Tree)  # as all but decision trees are
    sent = _in_dialect_json(request) if is_parsed else request.model_copy(update={"outputs": None})
    results = service._send(sent).results
    drafts = _drafts(request, [result.model_dump() for result in results], None)
    for draft, result, own in zip(drafts, results, request.trees, strict=True):
        if request.outputs:  # they may need the user's units, so they are made here
            draft.fields["outputs"] = dict.fromkeys(request.outputs)
        if not isinstance(request, RefineRequest):
            draft.rewrite(draft.trees)
            continue
        _, after, front = result._model.unscaled_trees
        after, *front = (_respelt(each, own, request) for each in (after, *front))
        draft.rewrite(Trees(own, after, front))
        columns = np.unique(own.nodes["column"][own.nodes["op"] == VARIABLE]).tolist()
        for variable, column in zip(draft.fields["variables"], columns, strict=True):
            variable["name"] = request.scope.variable_name(own, column)
            if "range" in variable:
                variable["range"] = request.scope.unit(column).of_range(variable["range"])
    return drafts


def _drafts(request: JudgedRequest, results: list[Result], made: Any) -> list[Draft]:
    for fields in results:
        if error := fields.get("error"):
            raise ModelError(error["message"])
    _, kind = RESPONSES[request.CALL]
    with without_collection():
        models = build_models(request, results, made)
        return [Draft(kind, fields, model) for fields, model in zip(results, models, strict=True)]


def _in_dialect_json(request: JudgedRequest) -> JudgedRequest:
    """Returns the request in the dialect that holds any operator, and any name of a column."""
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
        if request.options().in_float32:
            fields["precision"] = "float32"
    documents = [to_json(tree, _with_labels(scope, tree)) for tree in trees]
    fields |= {"dialect": "json", "trees": documents, "operators": rules}
    sent = checked(type(request), fields)
    for tree, document in zip(trees, documents, strict=True):
        if not np.array_equal(sent.notation().read(document).nodes["type"], tree.nodes["type"]):
            raise ModelError(
                "The primitive set has types that a service cannot be told of. Leave out `service`."
            )
    return sent


def _numbered(tree: Tree, scope: Scope) -> Tree:
    """Returns the tree with each of the user's own operators named by its number."""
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
    for at, (op, column, value, threshold) in enumerate(nodes[_MEANING].tolist()):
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


def _respelt(tree: Tree, own: Tree, request: RefineRequest) -> Tree:
    """Returns a refined tree as the submitted tree and its library spell their operators."""
    heads = [(h.op, h.column, h.value, h.threshold, h.label) for h in request.offered() or ()]
    submitted = own.nodes[own.nodes["op"] != CONSTANT][[*_MEANING, "label"]].tolist()
    labels = {tuple(meaning): label for *meaning, label in (*heads, *reversed(submitted))}
    nodes = tree.nodes.copy()
    nodes["label"] = [labels.get(meaning, ABSENT) for meaning in nodes[_MEANING].tolist()]
    return Tree(with_whole_numbers_spelt(nodes, request.scope), request.scope.labels)

"""Runs an adapter's request in this process or on a service, and gives the same drafts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from permprune._adapters.sending import MEANING, batch_of_trees, packed
from permprune._backends import host_backend
from permprune._calls import BackendName, Computed, build_models, choose_backend, compute
from permprune._drafts import Draft
from permprune._errors import BackendError, ModelError
from permprune._model import Trees
from permprune._requests import EvaluateRequest, JudgedRequest, RefineRequest
from permprune._results import RESPONSES
from permprune_core.calls.pruning import Pruning
from permprune_core.calls.refining import with_whole_numbers_spelt
from permprune_core.calls.results import Result
from permprune_core.trees.edits import replay
from permprune_core.trees.operators import CONSTANT, VARIABLE
from permprune_core.trees.progress import Meter, without_collection
from permprune_core.trees.tree import ABSENT, Batch, Tree


@dataclass(frozen=True)
class Here:
    """Computes in this process."""

    backend: BackendName

    def drafts(self, request: JudgedRequest) -> list[Draft]:
        results, made = self._computed(request)
        drafts = _drafts(request, results, made)
        if isinstance(made, Pruning):
            [(_, drafts[0].batch)] = made.cohorts
        return drafts

    def evaluated(self, request: EvaluateRequest) -> list[Result]:
        return _without_errors(self._computed(request).results)

    def _computed(self, request: JudgedRequest | EvaluateRequest) -> Computed:
        name = self.backend
        if any(map(callable, request.scope.own_functions)):
            if name == "cuda":
                raise BackendError(
                    "The model has functions of its own, which only the CPU can call."
                )
            name = "numpy"
        backend = choose_backend(name, request).backend
        try:
            return compute(backend, request, Meter())
        finally:
            backend.release()


@dataclass(frozen=True)
class Remote:
    """Has a `Client` do the work, and writes its results as they would be written here."""

    service: Any

    def drafts(self, request: JudgedRequest) -> list[Draft]:
        if isinstance(request, RefineRequest):
            return self._refined(request)
        if isinstance(request.trees[0], Tree):  # as all but decision trees are
            drafts = self._pruned_formulas(request)
        else:
            drafts = _drafts(
                request, self._fields(request.model_copy(update={"outputs": None})), None
            )
        for draft in drafts if request.outputs or not drafts[0].batch else ():
            _ask_for_outputs(draft, request)
            draft.rewrite(draft.trees)
        return drafts

    def evaluated(self, request: EvaluateRequest) -> list[Result]:
        return self._fields(packed(request, batch_of_trees(request)))

    def _fields(self, sent: JudgedRequest | EvaluateRequest) -> list[Result]:
        with without_collection():
            return _without_errors(self.service._exchange(sent).model_dump()["results"])

    def _pruned_formulas(self, request: JudgedRequest) -> list[Draft]:
        before = batch_of_trees(request)
        results = self._fields(packed(request, before))
        after = replay(before, [each["edits"] for each in results])
        printer = host_backend(request.scope).text
        texts = request.notation().write_all(after, request.sources, printer)
        for fields, text in zip(results, texts, strict=True):
            fields["tree"] = text
        drafts = _drafts(request, results, _Replayed(before, after))
        drafts[0].batch = after
        return drafts

    def _refined(self, request: RefineRequest) -> list[Draft]:
        results = self.service._send(packed(request, batch_of_trees(request))).results
        drafts = _drafts(request, [result.model_dump() for result in results], None)
        for draft, result, own in zip(drafts, results, request.sources, strict=True):
            assert isinstance(own, Tree)
            _ask_for_outputs(draft, request)
            _, after, front = result._model.unscaled_trees
            after, *front = (_respelt(each, own, request) for each in (after, *front))
            draft.rewrite(Trees(own, after, front))
            columns = np.unique(own.nodes["column"][own.nodes["op"] == VARIABLE]).tolist()
            for variable, column in zip(draft.fields["variables"], columns, strict=True):
                variable["name"] = request.scope.variable_name(own, column)
                if "range" in variable:
                    variable["range"] = request.scope.unit(column).of_range(variable["range"])
        return drafts


@dataclass(frozen=True)
class _Replayed:
    before: Batch
    after: Batch

    def trees(self, number: int) -> tuple[Tree, Tree]:
        return self.before.tree_at(number), self.after.tree_at(number)


def _ask_for_outputs(draft: Draft, request: JudgedRequest) -> None:
    if request.outputs:  # they may need the user's units, so they are made here
        draft.fields["outputs"] = dict.fromkeys(request.outputs)


def _without_errors(results: list[Result]) -> list[Result]:
    for fields in results:
        if error := fields.get("error"):
            raise ModelError(error["message"])
    return results


def _drafts(request: JudgedRequest, results: list[Result], made: Any) -> list[Draft]:
    _, kind = RESPONSES[request.CALL]
    with without_collection():
        models = build_models(request, _without_errors(results), made)
        return [Draft(kind, fields, model) for fields, model in zip(results, models, strict=True)]


def _respelt(tree: Tree, own: Tree, request: RefineRequest) -> Tree:
    """Returns a refined tree as the submitted tree and its library spell their operators."""
    heads = [(h.op, h.column, h.value, h.threshold, h.label) for h in request.offered() or ()]
    submitted = own.nodes[own.nodes["op"] != CONSTANT][[*MEANING, "label"]].tolist()
    labels = {tuple(meaning): label for *meaning, label in (*heads, *reversed(submitted))}
    nodes = tree.nodes.copy()
    nodes["label"] = [labels.get(meaning, ABSENT) for meaning in nodes[MEANING].tolist()]
    return Tree(with_whole_numbers_spelt(nodes, request.scope), request.scope.labels)

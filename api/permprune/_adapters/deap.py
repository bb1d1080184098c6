"""DEAP individuals, through their own nodes. Text would lose the ephemeral constants."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, compress, pairwise
from numbers import Real
from typing import Any

import numpy as np

from permprune._adapters.common import Call, pruned_batch, surviving_nodes
from permprune._adapters.copies import NOT_AS_TESTED
from permprune._adapters.own_functions import (
    OwnFunction,
    Primitives,
    check_suspects,
    operations,
    value_of,
)
from permprune._adapters.sending import batch_of_trees
from permprune._drafts import Draft
from permprune._errors import ModelError, RequestError
from permprune._requests import EvaluateRequest
from permprune_core.calls.results import Result
from permprune_core.pruning.formulas.probes import make_probes
from permprune_core.text.builder import (
    Symbol,
    constant_symbol,
    infer_types,
    needs_types,
    own_symbol,
    records_of,
    variable_symbol,
)
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects.packed import in_postfix_order, malformed
from permprune_core.trees.arrays import Floats, Records, offsets_of
from permprune_core.trees.definition import as_definition
from permprune_core.trees.edits import replay
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.progress import without_collection
from permprune_core.trees.tree import (
    ABSENT,
    BOOLEAN,
    NUMBER,
    Batch,
    Tree,
    are_constants,
    prefix_order,
)

_COPIES_CHECKED = 2
_OF_A_FITNESS = {"wvalues"}
_COMPARED = ("op", "arity", "column", "value")


def adapt_deap(
    individuals: list[Any], call: Call, adfs: Sequence[tuple[Any, Any]] = ()
) -> tuple[list[Any], list[Draft]]:
    """Adapts individuals that may call `adfs`: trees with their sets, each calling later ones."""
    (call, defaults), pset = _with_the_sets_columns(call), call.pset
    request = call.request("deap", len(pset.arguments), **defaults)
    if not individuals:
        return [], []

    primitives = Primitives(request.scope, call.options)
    reader = _Reader(pset, request.scope, primitives, _adfs(adfs, request.scope, call))
    request.trees = reader.read(individuals)
    check_suspects(request.trees, primitives.suspects, request)
    request._only_edits = not call.has_report
    drafts = call.run(request, reader.offered() if call.refines else ())
    changed = [at for at, draft in enumerate(drafts) if draft.fields["status"] != "unchanged"]
    check_suspects((drafts[at].trees.after for at in changed), primitives.suspects, request)

    with without_collection():
        if call.refines:
            programs = {at: reader.write(drafts[at].trees.after) for at in changed}
        else:
            left = surviving_nodes(pruned_batch(drafts), individuals, reader.constant_in_place_of)
            programs = {at: left[at] for at in changed}
        copies = [_copy(individual, programs.get(at)) for at, individual in enumerate(individuals)]
        for at in changed:
            _forget_stale_fitness(copies[at], [drafts[at]])

    # DEAP runs a tree only by `eval`, so the copies are read back instead. Pruning may run in every
    # generation, and treats all individuals alike, so a few stand for all.
    if sample := changed if call.refines else changed[:_COPIES_CHECKED]:
        for at, tree in zip(sample, reader.read([copies[at] for at in sample]), strict=True):
            tested = drafts[at].trees.after.nodes
            if not all(np.array_equal(tree.nodes[n], tested[n], equal_nan=True) for n in _COMPARED):
                raise ModelError(NOT_AS_TESTED)
    return copies, drafts


def evaluate_deap(individuals: list[Any], call: Call) -> tuple[list[Any], list[Result]]:
    """Returns copies with their fitness, fitted constants and less dead code, and the results."""
    (call, defaults), pset = _with_the_sets_columns(call), call.pset
    request = call.evaluation("deap", len(pset.arguments), **defaults)
    for name in (name for name in ("outputs", "return_trees") if getattr(request, name)):
        raise RequestError(f"{name}: the copies are the trees. For their text, use `evaluate`")
    if not individuals:
        return [], []
    primitives = Primitives(request.scope, call.options)
    reader = _Reader(pset, request.scope, primitives, {})
    with without_collection():
        request.trees = reader.read(individuals)
        check_suspects(request.trees, primitives.suspects, request)
        results = call.engine.evaluated(request)
        after = _as_evaluated(request, results)
        check_suspects(map(after.tree_at, range(len(after))), primitives.suspects, request)
        programs = surviving_nodes(after, individuals, reader.constant_in_place_of)
        copies = list(map(_copy, individuals, programs))
        for twin, fields in zip(copies, results, strict=True):
            _set_fitness(twin, math.inf if fields["loss"] is None else fields["loss"])
    return copies, results


def _with_the_sets_columns(call: Call) -> tuple[Call, dict[str, Any]]:
    """Returns the call with its columns in the set's order, and the options that it implies."""
    if not hasattr(pset := call.pset, "context"):
        raise ModelError("DEAP individuals need their primitive set: pass pset=...")
    names = list(pset.arguments)
    same_names = set(getattr(call.X, "columns", ())) == set(names)
    defaults = {"loss": "zero-one" if pset.ret is bool else "squared", "columns": names}
    return call.with_arrays(len(names), names if same_names else None), defaults


def _as_evaluated(request: EvaluateRequest, results: list[Result]) -> Batch:
    """Returns the trees after the reported edits, and with the reported constants."""
    batch = batch_of_trees(request)
    if request.remove_dead_code:
        batch = replay(batch, [each["edits"] for each in results])
    if not request.fit_steps:
        return batch
    nodes, of_scaling = batch.nodes.copy(), 2 * request.linear_scaling
    places = np.flatnonzero(are_constants(nodes))
    values = np.array([own for each in results for own in each["constants"][of_scaling:]], float)
    is_new = np.isfinite(values) & (values != nodes["value"][places])
    nodes["value"][places[is_new]], nodes["label"][places[is_new]] = values[is_new], ABSENT
    return batch.with_nodes(nodes)


def _set_fitness(individual: Any, loss: float) -> None:
    weights = getattr(getattr(individual, "fitness", None), "weights", ())
    if not 1 <= len(weights) <= 2:
        raise ModelError("An individual needs a `fitness` of its loss, or of that and its size.")
    pairs = zip((loss, len(individual)), weights, strict=False)
    individual.fitness.values = [value if weight < 0 else -value for value, weight in pairs]


def _forget_stale_fitness(individual: Any, drafts: list[Draft]) -> None:
    """Keeps the fitness only of an unchanged tree, or a lone objective of an unchanged output."""
    changed = [each.fields for each in drafts if each.fields["status"] != "unchanged"]
    if not changed or (fitness := getattr(individual, "fitness", None)) is None:
        return
    has_its_output = all(
        "edits" in fields and all(edit["evidence"] == "identical" for edit in fields["edits"])
        for fields in changed
    )
    if not (has_its_output and len(fitness.weights) == 1):
        del fitness.values


def adapt_with_adfs(individual: Any, call: Call) -> tuple[Any, Draft]:
    """Adapts a main tree as any other, and gives its draft.

    An ADF serves several calls, so it gets only the edits that change nothing for any arguments
    that they give it.
    """
    if len(individual) != len(call.pset):
        raise ModelError(
            f"The individual has {len(individual)} trees, but `pset` has {len(call.pset)} sets. "
            "Give them as to compileADF."
        )
    parts, twin = list(zip(individual, call.pset, strict=True)), copy.deepcopy(individual)
    arguments: dict[str, list[Floats]] = {pset.name: [] for pset in call.pset[1:]}

    def note_arguments(draft: Draft, X: Floats) -> None:
        for name, _, operands, _ in operations(draft.trees.after, draft.model.scope, X, arguments):
            arguments[name].append(operands.T)

    [twin[0]], drafts = adapt_deap([individual[0]], replace(call, pset=call.pset[0]), parts[1:])
    table = drafts[0].model.tables["validation"]
    note_arguments(drafts[0], np.vstack([table.X, make_probes(table, 0).X]))
    options = {"rule": "identical", "operators": call.options.get("operators")}
    for number, (tree, pset) in enumerate(parts[1:], 1):
        if arguments[pset.name]:
            X = np.unique(np.vstack(arguments[pset.name]), axis=0)
            own = Call({"data": {"X": X, "y": None}}, options, call.engine, pset)
            [twin[number]], [draft] = adapt_deap([tree], own, parts[number + 1 :])
            drafts.append(draft)
            note_arguments(draft, X)
    _forget_stale_fitness(twin, drafts)
    return twin, drafts[0]


def _copy(individual: Any, nodes: list[Any] | None) -> Any:
    """Returns a copy, with any new nodes. Like DEAP's own copies, it shares the node objects."""
    fitness: Any = getattr(individual, "fitness", None)
    is_plain = _are_copied_plainly(individual.__class__, fitness.__class__) and [
        *vars(individual)
    ] == ["fitness"]
    if is_plain and vars(fitness).keys() <= _OF_A_FITNESS:
        # This is what `deepcopy` would make, without the cost of the constructors.
        twin: Any = list.__new__(type(individual))
        twin.extend(individual if nodes is None else nodes)
        twin.fitness = object.__new__(type(fitness))
        twin.fitness.wvalues = fitness.wvalues
        return twin
    twin = copy.deepcopy(individual)
    if nodes is not None:
        list.__setitem__(twin, slice(None), nodes)
    return twin


@lru_cache(16)
def _are_copied_plainly(tree: Any, fitness: Any) -> bool:
    from deap import base, gp

    is_a_plain_fitness = getattr(fitness, "__deepcopy__", None) is base.Fitness.__deepcopy__
    return is_a_plain_fitness and tree.__deepcopy__ is gp.PrimitiveTree.__deepcopy__


def _adfs(adfs: Sequence[tuple[Any, Any]], scope: Scope, call: Call) -> dict[str, Symbol]:
    """Returns each ADF as an operator of the user's own."""
    symbols: dict[str, Symbol] = {}
    for individual, pset in reversed(adfs):
        if not pset.arguments:
            raise ModelError(f"The ADF {pset.name!r} takes no arguments, so DEAP cannot call it.")
        primitives = Primitives(scope, call.options, can_watch=False)
        [tree] = _Reader(pset, scope, primitives, symbols).read([individual])
        arity, known = len(pset.arguments), list(scope.own_functions)
        body = as_definition(tree.nodes, arity, known)
        scope.own_functions.append(body or partial(value_of, Batch.of_one(tree, known)))
        symbols[pset.name] = own_symbol(pset.name, arity, len(known))
    return symbols


class _Reader:
    """Converts between our trees and the individuals over one primitive set."""

    def __init__(
        self, pset: Any, scope: Scope, primitives: Primitives, adfs: Mapping[str, Symbol]
    ) -> None:
        self._pset, self._scope, self._primitives = pset, scope, primitives
        self._adfs, self._functions = set(adfs), dict(adfs)
        self._types: dict[type, int] = {}  # stays empty for a set without types
        self._ephemerals: dict[type, Any] = {}  # by the type that they give

    def read(self, individuals: list[Any]) -> list[Tree]:
        """Returns their trees. They share most node objects, so each is looked at once."""
        nodes = list(chain.from_iterable(individuals))
        identities = np.fromiter(map(id, nodes), np.uint64, len(nodes))
        _, firsts, codes = np.unique(identities, return_index=True, return_inverse=True)
        distinct = [nodes[first] for first in firsts.tolist()]
        records, symbols = self._records(distinct)
        is_typed = any(node.ret is not object for node in distinct)
        if is_typed:
            types = self._types = {float: NUMBER, bool: BOOLEAN}
            records["type"] = [types.setdefault(node.ret, len(types)) for node in distinct]

        prefix, offsets = records.take(codes), offsets_of(np.array(list(map(len, individuals))))
        if not np.diff(offsets).all() or (malformed(prefix["arity"], offsets)).any():
            raise ModelError("An individual's nodes do not make exactly one tree.")
        postfix = in_postfix_order(prefix, offsets)
        trees = [postfix[first:stop] for first, stop in pairwise(offsets.tolist())]
        if not is_typed and any(map(needs_types, symbols)):
            for tree in trees:
                infer_types(tree)
        return [Tree(tree, self._scope.labels) for tree in trees]

    def _records(self, nodes: list[Any]) -> tuple[Records, list[Symbol]]:
        """Returns a record for each node, and the symbols of all but the many plain numbers."""
        is_plain = np.array([type(getattr(node, "value", None)) is float for node in nodes])
        others, labels = list(compress(nodes, ~is_plain)), self._scope.labels
        symbols = [self._function(n) if n.arity else self._terminal(n) for n in others]
        known = records_of([*symbols, constant_symbol(None, 0.0)])
        known["arity"][:-1] = [node.arity for node in others]
        known["label"][:-1] = [symbol.number_in(labels) for symbol in symbols]
        records = known.take(np.where(is_plain, -1, np.cumsum(~is_plain) - 1))
        records["value"][is_plain] = values = [node.value for node in compress(nodes, is_plain)]
        first = labels.extend(list(map(repr, values)), values)
        records["label"][is_plain] = first + np.arange(len(values))
        return records, symbols

    def constant_in_place_of(self, old: Any, value: float) -> Any:
        return self._constant(old.ret, value)

    def _constant(self, ret: type, value: float) -> Any:
        """Returns a terminal of that type, which is ephemeral if the set has such."""
        if ret not in self._ephemerals:
            offered = (each for each in self._pset.terminals.get(ret, ()) if each.ret is ret)
            self._ephemerals[ret] = next((each for each in offered if isinstance(each, type)), None)
        if not (kind := self._ephemerals[ret]) or (isinstance(value, bool) and ret is not bool):
            from deap.gp import Terminal

            return Terminal(value, False, ret)
        # Calling the class would draw from the user's random state.
        constant: Any = object.__new__(kind)
        constant.value = value
        return constant

    def offered(self) -> Iterator[Symbol]:
        """Yields the set's primitives that take numbers and give one."""
        number = float if self._types else object
        for each in self._pset.primitives.get(number, ()):
            if (
                {each.ret, *each.args} == {number}
                and each.arity <= 2
                and each.name in self._pset.context
                and each.name not in self._adfs
                and (symbol := self._primitives.if_known(each.name, *self._described(each)))
            ):
                yield symbol

    def write(self, tree: Tree) -> list[Any]:
        """Returns DEAP's own nodes for any tree over the set."""
        pset, names, nodes = self._pset, tree.spellings(), []
        types = {code: kind for kind, code in self._types.items()}
        for node in prefix_order(tree.nodes).tolist():
            op, kind, value = tree.nodes[["op", "type", "value"]][node].tolist()
            if op != CONSTANT:
                nodes.append(pset.mapping[names[node]])
                continue
            ret = types.get(kind, object)
            plain = bool(value) if kind == BOOLEAN else int(value) if ret is int else value
            nodes.append(self._constant(ret, plain))
        return nodes

    def _function(self, primitive: Any) -> Symbol:
        name = primitive.name
        if name not in self._functions:
            if name not in self._pset.context or _was_compiled(self._pset.context[name]):
                raise ModelError(
                    f"The primitive {name!r} is not in `pset`. If it is an ADF, pass the whole "
                    "individual, and as `pset` the list that compileADF takes."
                )
            self._functions[name] = self._primitives.symbol(name, *self._described(primitive))
        return self._functions[name]

    def _described(self, primitive: Any) -> tuple[OwnFunction, bool]:
        """Returns its function as we call it, and whether the dialect knows its name."""
        own = OwnFunction(self._pset.context[primitive.name], primitive.args)
        return own, primitive.name in self._scope.dialect.functions

    def _terminal(self, terminal: Any) -> Symbol:
        label, value = None, getattr(terminal, "value", terminal)
        if isinstance(value, str):
            if value in self._pset.arguments:
                return variable_symbol(value, self._pset.arguments.index(value))
            label, value = value, self._pset.context.get(value)
        number: Any = value.item() if isinstance(value, np.generic) else value
        if not isinstance(number, Real):
            raise ModelError(
                f"The terminal {terminal.name!r} is not an argument or a number of `pset`."
            )
        value = number if isinstance(number, bool) else float(number)
        return constant_symbol(label or repr(number), value)


def _was_compiled(function: Any) -> bool:
    """Returns whether a function is an ADF that compileADF left in a set, with its globals."""
    return getattr(function, "__globals__", {}).get("__builtins__", True) is None

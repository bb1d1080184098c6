"""DEAP individuals, through their own nodes. Text would lose the ephemeral constants."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from numbers import Real
from typing import Any

import numpy as np

from permprune._adapters.common import Call, surviving
from permprune._adapters.copies import check_nodes
from permprune._adapters.own_functions import OwnFunction, Primitives, check_suspects, value_of
from permprune._errors import ModelError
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
from permprune_core.trees.arrays import Floats, offsets_of
from permprune_core.trees.definition import as_definition
from permprune_core.trees.operators import CONSTANT, OWN
from permprune_core.trees.progress import without_collection
from permprune_core.trees.tree import BOOLEAN, NUMBER, Batch, Tree, prefix_order
from permprune_cpu.formulas import node_values

_COPIES_CHECKED = 2


def prune_deap(
    individuals: list[Any], call: Call, adfs: Sequence[tuple[Any, Any]] = ()
) -> tuple[list[Any], list[Any]]:
    """`adfs` are the trees that they may call, each with its set. One may call those after it."""
    pset = call.pset
    if not hasattr(pset, "context"):
        raise ModelError("DEAP individuals need their primitive set: pass pset=...")
    names = list(pset.arguments)
    same_names = set(getattr(call.X, "columns", ())) == set(names)
    call = call.by_position(len(names), names if same_names else None)
    loss = "zero-one" if pset.ret is bool else "squared"
    request = call.request("deap", len(names), loss=loss, columns=names)

    if not individuals:
        return [], []

    reader = _Reader(
        pset, request.scope, Primitives(request.scope, call), _adfs(adfs, request.scope, call)
    )
    request.trees = reader.read(individuals)
    check_suspects(request.trees, reader.primitives.suspects, request)
    results = call.run(request, reader.offered() if call.refines else ())
    changed = [at for at, result in enumerate(results) if result.status != "unchanged"]
    trees = (results[at]._trees().after for at in changed)
    check_suspects(trees, reader.primitives.suspects, request)

    with without_collection():
        if call.refines:
            programs = [reader.nodes_of(results[at]._trees().after) for at in changed]
        else:
            programs = surviving(
                results, individuals, lambda old, value: _constant(pset, old.ret, value)
            )
            programs = [programs[at] for at in changed]
        new_nodes = dict(zip(changed, programs, strict=True))
        copies = [_copy(individual, new_nodes.get(at)) for at, individual in enumerate(individuals)]

    # Pruning may run in every generation, and treats all individuals alike, so a few stand for all.
    if checked := changed if call.refines else changed[:_COPIES_CHECKED]:
        for at, tree in zip(checked, reader.read([copies[at] for at in checked]), strict=True):
            check_nodes(results[at], tree)
    return copies, results


def _copy(individual: Any, nodes: list[Any] | None) -> Any:
    """With these nodes, if it has changed. Like DEAP's own copies, it shares the node objects."""
    from deap import base, gp

    fitness: Any = getattr(individual, "fitness", None)
    is_plain = (
        vars(individual).keys() == {"fitness"}
        and type(individual).__deepcopy__ is gp.PrimitiveTree.__deepcopy__
        and getattr(type(fitness), "__deepcopy__", None) is base.Fitness.__deepcopy__
        and vars(fitness).keys() <= {"wvalues"}
    )
    if is_plain:  # what `deepcopy` would make, without the cost of the constructors
        twin: Any = list.__new__(type(individual))
        twin.extend(individual if nodes is None else nodes)
        twin.fitness = object.__new__(type(fitness))
        twin.fitness.wvalues = fitness.wvalues if nodes is None else ()
        return twin
    twin = copy.deepcopy(individual)
    if nodes is not None:
        list.__setitem__(twin, slice(None), nodes)
        if fitness is not None:
            del twin.fitness.values
    return twin


def _adfs(adfs: Sequence[tuple[Any, Any]], scope: Scope, call: Call) -> dict[str, Symbol]:
    """Each as an operator of the user's own."""
    symbols: dict[str, Symbol] = {}
    for individual, pset in reversed(adfs):
        if not pset.arguments:
            raise ModelError(f"The ADF {pset.name!r} takes no arguments, so DEAP cannot call it.")
        primitives = Primitives(scope, call, can_watch=False)
        [tree] = _Reader(pset, scope, primitives, symbols).read([individual])
        arity, known = len(pset.arguments), list(scope.own_functions)
        body = as_definition(tree.nodes, arity, known)
        scope.own_functions.append(body or partial(value_of, Batch.of_one(tree, known)))
        symbols[pset.name] = own_symbol(pset.name, arity, len(known))
    return symbols


class _Reader:
    def __init__(
        self, pset: Any, scope: Scope, primitives: Primitives, adfs: Mapping[str, Symbol]
    ) -> None:
        self._pset, self._scope, self.primitives = pset, scope, primitives
        self._adfs, self._functions = set(adfs), dict(adfs)
        self._types: dict[type, int] = {}  # stays empty for a set without types

    def read(self, individuals: list[Any]) -> list[Tree]:
        """A population shares most of its node objects, so each is looked at once."""
        nodes = list(chain.from_iterable(individuals))
        identities = np.fromiter(map(id, nodes), np.uint64, len(nodes))
        _, firsts, codes = np.unique(identities, return_index=True, return_inverse=True)
        distinct = [nodes[first] for first in firsts.tolist()]
        symbols = [self._function(n) if n.arity else self._terminal(n) for n in distinct]
        records = records_of(symbols)
        records["arity"] = [node.arity for node in distinct]
        records["label"] = [symbol.number_in(self._scope.labels) for symbol in symbols]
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

    def offered(self) -> Iterator[Symbol]:
        """The set's primitives that take numbers and give one."""
        number = float if self._types else object
        for each in self._pset.primitives.get(number, ()):
            if (
                {each.ret, *each.args} == {number}
                and each.arity <= 2
                and each.name in self._pset.context
                and each.name not in self._adfs
            ):
                own = OwnFunction(self._pset.context[each.name], each.args)
                is_usual = each.name in self._scope.dialect.functions
                if symbol := self.primitives.if_known(each.name, own, is_usual):
                    yield symbol

    def nodes_of(self, tree: Tree) -> list[Any]:
        """DEAP's own, for any tree over the set."""
        pset, names, nodes = self._pset, tree.spellings(), []
        types = {code: kind for kind, code in self._types.items()}
        for node in prefix_order(tree.nodes).tolist():
            op, kind, value = tree.nodes[["op", "type", "value"]][node].tolist()
            if op != CONSTANT:
                nodes.append(pset.mapping[names[node]])
                continue
            ret = types.get(kind, object)
            plain = bool(value) if kind == BOOLEAN else int(value) if ret is int else value
            nodes.append(_constant(pset, ret, plain))
        return nodes

    def _function(self, primitive: Any) -> Symbol:
        name = primitive.name
        if name not in self._functions:
            if name not in self._pset.context or _was_compiled(self._pset.context[name]):
                raise ModelError(
                    f"The primitive {name!r} is not in `pset`. If it is an ADF, pass the whole "
                    "individual, and as `pset` the list that compileADF takes."
                )
            own = OwnFunction(self._pset.context[name], primitive.args)
            is_usual = name in self._scope.dialect.functions
            self._functions[name] = self.primitives.symbol(name, own, is_usual)
        return self._functions[name]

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
        return constant_symbol(
            label or repr(number), bool(number) if isinstance(number, bool) else float(number)
        )


def _was_compiled(function: Any) -> bool:
    """compileADF leaves its last individual's ADFs in the sets. Their globals are a set's own."""
    return getattr(function, "__globals__", {}).get("__builtins__", True) is None


def _constant(pset: Any, ret: type, value: float) -> Any:
    from deap.gp import Terminal

    offered = [each for each in pset.terminals.get(ret, ()) if each.ret is ret]
    ephemerals = [each for each in offered if isinstance(each, type)]
    if not ephemerals or (isinstance(value, bool) and ret is not bool):
        return Terminal(value, False, ret)
    # Calling the class would draw from the user's random state.
    constant: Any = object.__new__(ephemerals[0])
    constant.value = value
    return constant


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

"""DEAP individuals, through their own nodes. Text would lose the ephemeral constants."""

import copy
import operator
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from permprune._adapters.common import Call, surviving
from permprune._adapters.own_functions import OwnFunction, check_operators
from permprune._errors import ModelError
from permprune._results import PruneResult
from permprune_core.errors import TreeError
from permprune_core.text.builder import (
    Symbol,
    build_from_prefix,
    constant_symbol,
    own_symbol,
    variable_symbol,
)
from permprune_core.text.dialect import Scope
from permprune_core.tree import BOOLEAN, NUMBER, Tree

_NEED_NO_CHECK = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
}


def prune_deap(individuals: list[Any], call: Call) -> tuple[list[Any], list[PruneResult]]:
    pset = call.pset
    if not hasattr(pset, "context"):
        raise ModelError("DEAP individuals need their primitive set: pass pset=...")
    names = list(pset.arguments)
    same_names = set(getattr(call.X, "columns", ())) == set(names)
    call = call.by_position(len(names), names if same_names else None)
    loss = "zero-one" if pset.ret is bool else "squared"
    request = call.request("deap", len(names), loss=loss, columns=names)

    reader = _Reader(pset, request.scope, call)
    request.trees = [reader.read(individual) for individual in individuals]
    check_operators(request.trees, reader.checked, request)
    results = call.run(request)
    check_operators([r._origin.trees(r)[1] for r in results if r.edits], reader.checked, request)

    copies = [copy.deepcopy(individual) for individual in individuals]  # they share their nodes
    for twin, result in zip(copies, results, strict=True):
        if result.edits:
            list.__setitem__(twin, slice(None), surviving(result, twin, partial(_constant, pset)))
            if hasattr(twin, "fitness"):
                del twin.fitness.values
    return copies, results


class _Reader:
    def __init__(self, pset: Any, scope: Scope, call: Call) -> None:
        self._pset, self._scope, self._call = pset, scope, call
        self._functions: dict[str, Symbol] = {}
        self._types: dict[type, int] = {float: NUMBER, bool: BOOLEAN}
        self.checked: dict[str, OwnFunction] = {}

    def read(self, individual: Any) -> Tree:
        types = None
        if any(node.ret is not object for node in individual):
            types = [self._types.setdefault(node.ret, len(self._types)) for node in individual]
        prefix = [
            (self._function(node) if node.arity else self._terminal(node), node.arity)
            for node in individual
        ]
        try:
            return build_from_prefix(prefix, self._scope.labels, types)
        except TreeError as error:
            raise ModelError(error.message) from None

    def _function(self, primitive: Any) -> Symbol:
        name, scope = primitive.name, self._scope
        if name in self._functions:
            return self._functions[name]
        if name not in self._pset.context:
            raise ModelError(f"The primitive {name!r} is not in `pset`, or is an ADF.")
        function = self._pset.context[name]
        own = OwnFunction(function, primitive.args)
        known = name in scope.operators or name in scope.dialect.functions
        if (
            known
            and not self._call.uses_own(name)
            and scope.function(name).operator.takes(primitive.arity)
        ):
            self._functions[name] = scope.function(name)
            if _NEED_NO_CHECK.get(name) is not function or name in scope.operators:
                self.checked[name] = own
        else:
            self._functions[name] = own_symbol(name, primitive.arity, len(scope.own_functions))
            scope.own_functions.append(own)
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


def _constant(pset: Any, replaced: Any, value: float) -> Any:
    from deap.gp import Terminal

    offered = [each for each in pset.terminals.get(replaced.ret, ()) if each.ret is replaced.ret]
    ephemerals = [each for each in offered if isinstance(each, type)]
    if not ephemerals or (isinstance(value, bool) and replaced.ret is not bool):
        return Terminal(value, False, replaced.ret)
    # Calling the class would draw from the user's random state.
    constant: Any = object.__new__(ephemerals[0])
    constant.value = value
    return constant

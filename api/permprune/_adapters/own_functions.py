"""A model's own Python functions: calling them, and finding out by trials what they compute."""

import copy
import hashlib
import itertools
import operator
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from permprune._adapters.tracing import traced
from permprune._errors import ModelError
from permprune._requests import EvaluateRequest, JudgedRequest
from permprune_core.calls.expected import agreeing, related_meanings, rule_text
from permprune_core.pruning.formulas.probes import make_probes
from permprune_core.text.builder import (
    Symbol,
    build_from_prefix,
    function_symbol,
    own_symbol,
    variable_symbol,
)
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.definition import Definition
from permprune_core.trees.operators import FUNCTIONS, TABLE, Meaning, Protection, meaning_of
from permprune_core.trees.tree import Batch, Labels, Tree
from permprune_cpu.formulas import call, guarded, node_values

_TOLERANCE = 1e-9
_AWKWARD = (0.0, 1.0, -1.0, 0.5, -2.5, 1e-4, 1e-9, 800.0, 1e200, np.inf, np.nan)
_MOST_TRIALS = 400
_PLAIN = np.array([0, 1, -1, 0.5, -2.5, 3])
_EXTREME = np.array([-0.0, 1e-4, 1e-9, 800, -800, 1e200, -1e200, 1e-200, np.inf, -np.inf, np.nan])
# Protected operators switch at powers of ten, with < or with <=.
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(-30, 31)])
_EDGES = np.sort([5e-324, *_POWERS, *np.nextafter(_POWERS, 0), *np.nextafter(_POWERS, np.inf)])
_RANDOM_TRIALS = 300
_QUICK_TRIALS = 36
_MOST_TRIED_IN_FULL = 4  # operands

_KNOWN: dict[int, str] = {  # by identity
    **{id(getattr(operator, name)): name for name in ("add", "sub", "mul", "neg")},
    **{id(op.numpy): name for name, op in reversed(FUNCTIONS.items()) if not op.protection},
}
# A loop brings the same functions in every generation, and trying them takes longer than pruning.
_ON_COLUMNS: WeakKeyDictionary[Any, dict[tuple[type, ...], bool]] = WeakKeyDictionary()
_MEANINGS: dict[bytes, Meaning] = {}  # by a digest of the results, as a function may change


class OwnFunction:
    """Takes and gives float64 columns, whether the function works on columns or on numbers."""

    def __init__(
        self, function: Callable[..., Any], types: Sequence[type], on_columns: bool = False
    ) -> None:
        self.function, self._known_on_columns = function, on_columns
        self._types = [kind if kind in (bool, int) else float for kind in types]
        self.arity, self.takes_floats = len(types), set(self._types) == {float}

    def as_it_takes(self, operands: Floats) -> Floats:
        """Cuts each operand's vector down to what its type can hold."""
        with np.errstate(invalid="ignore"):
            pairs = zip(operands, self._types, strict=True)
            return np.array([vector.astype(kind) for vector, kind in pairs], dtype=np.float64)

    def __call__(self, *columns: Floats) -> Floats:
        return self.tried(*columns)[0]

    def tried(self, *columns: Floats) -> tuple[Floats, Bools]:
        """Returns the results, and where the function raised an arithmetic error, giving NaN."""
        with np.errstate(all="ignore"):
            if self._known_on_columns or self._works_on_columns:
                return self._on_columns(columns), np.zeros(len(columns[0]), dtype=np.bool_)
            return self._on_numbers(columns)

    def _on_columns(self, columns: Sequence[Floats]) -> Floats:
        # Copies, because some functions write into their arguments.
        arguments = [column.astype(kind) for column, kind in zip(columns, self._types, strict=True)]
        return np.broadcast_to(np.asarray(self.function(*arguments), np.float64), columns[0].shape)

    def _on_numbers(self, columns: Sequence[Floats]) -> tuple[Floats, Bools]:
        results, raised = np.full(len(columns[0]), np.nan), np.zeros(len(columns[0]), np.bool_)
        for row, numbers in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
            try:
                value = self.function(*map(operator.call, self._types, numbers))
                results[row] = np.nan if isinstance(value, complex) else value
            except (ArithmeticError, ValueError):
                raised[row] = True
        return results, raised

    @cached_property
    def _works_on_columns(self) -> bool:
        try:
            known = _ON_COLUMNS.setdefault(self.function, {})
        except TypeError:  # not every callable can be hashed and weakly referred to
            known = {}
        if (types := tuple(self._types)) not in known:
            known[types] = self._treats_columns_as_numbers()
        return known[types]

    def _treats_columns_as_numbers(self) -> bool:
        """Returns whether columns get what numbers do, which catching ZeroDivisionError breaks."""
        trials = itertools.product(_AWKWARD, repeat=len(self._types))
        columns = list(np.array(list(itertools.islice(trials, _MOST_TRIALS))).T)
        try:
            together = self._on_columns(columns)
        except Exception:  # whatever the user's code makes of an array
            return False
        try:
            apart, raised = self._on_numbers(columns)
        except Exception:
            return True
        return bool((agreeing(together, apart, _TOLERANCE) | raised).all())


def value_of(one_tree: Batch, *columns: Floats) -> Floats:
    """Lets a tree serve as a function, where it cannot be a definition."""
    return node_values(np.array(columns), one_tree)[-1]


def check_suspects(
    trees: Iterable[Tree], own: Mapping[str, OwnFunction], request: JudgedRequest | EvaluateRequest
) -> None:
    """Holds each node of these names to the model's own function, on the rows and the probes.

    Both get the same operands, so a last bit cannot grow into a false alarm on its way to the root.
    """
    if not own:
        return
    table = request.tables["validation"]
    X = np.vstack([table.X, make_probes(table, getattr(request, "seed", 0)).X])
    for tree in trees:
        for name, op, operands, ours in operations(tree, request.scope, X, own):
            theirs, raised = own[name].tried(*operands)
            if not (agreeing(ours, theirs, _TOLERANCE) | raised).all():
                ours, theirs, operands = ours[~raised], theirs[~raised], operands[:, ~raised]
                raise ModelError(_mismatch(name, TABLE[op].name, operands, ours, theirs))


def operations(
    tree: Tree, scope: Scope, X: Floats, names: Container[str]
) -> Iterator[tuple[str, int, Floats, Floats]]:
    """Yields each call of these names on the rows: its name, operator, operands and results."""
    batch = Batch.of_one(tree, scope.own_functions)
    values, links, spelt = node_values(X.T, batch), batch.links, tree.spellings()
    for node, (op, arity) in enumerate(tree.nodes[["op", "arity"]].tolist()):
        if arity and (name := str(spelt[node])) in names:
            yield name, op, values[links.children[links.first_child[node] :][:arity]], values[node]


def _mismatch(name: str, read_as: str, operands: Floats, ours: Floats, theirs: Floats) -> str:
    row = np.argmin(agreeing(ours, theirs, _TOLERANCE))
    arguments = ", ".join(f"{operand:g}" for operand in operands[:, row])
    message = (
        f"Our predictions differ from the model's own because of the operator {name!r}: "
        f"{name}({arguments}) is {theirs[row]:g} in the model, but {ours[row]:g} as we read it. "
        f'To call the model\'s own function, pass operators={{"{name}": "own"}}.'
    )
    arity = len(operands)
    leaves = [(variable_symbol(k, k), 0) for k in range(arity)]
    for meaning in related_meanings(read_as):
        tree = build_from_prefix([(function_symbol(name, meaning), arity), *leaves], Labels())
        if agreeing(node_values(operands, Batch.pack([tree.nodes]))[-1], theirs, _TOLERANCE).all():
            return f"{message} On these rows it equals {rule_text(meaning)}, which is faster."
    return message


class Primitives:
    """Finds the operator of ours that each of a model's primitives is, or else calls its function.

    `suspects` are read by their names although they failed a trial, so they need watching. Where
    that cannot be done, the model's own function is called instead.
    """

    def __init__(self, scope: Scope, options: Mapping[str, Any], can_watch: bool = True) -> None:
        self._scope, self._options, self._can_watch = scope, options, can_watch
        self.suspects: dict[str, OwnFunction] = {}

    def symbol(self, name: str, own: OwnFunction, has_usual_meaning: bool) -> Symbol:
        scope, is_declared = self._scope, name in self._scope.operators
        if (self._options.get("operators") or {}).get(name) == "own":
            return self._calling(name, own)
        named = scope.function(name) if is_declared or has_usual_meaning else None
        if named is None or not named.operator.takes(own.arity):
            behaviour = _Behaviour(own)
            if meaning := behaviour.meaning():
                return function_symbol(name, meaning)
            return self._calling(name, behaviour.definition() or own)
        if _KNOWN.get(id(own.function)) == named.operator.name:
            return named

        trial = _Behaviour(own)
        agrees = trial.agrees(scope.operators.get(name, Meaning(named.operator, named.protection)))
        if agrees.all():
            return named
        # Another kind of protection is no redefinition, so it needs no word from the user.
        if not is_declared and agrees[trial.is_plain].all() and (meaning := trial.meaning()):
            return function_symbol(name, meaning)
        if not self._can_watch:
            return self._calling(name, own)
        self.suspects[name] = own
        return named

    def if_known(self, name: str, own: OwnFunction, has_usual_meaning: bool) -> Symbol | None:
        """Returns the symbol of a primitive that no tree uses yet, if it is surely one of ours."""
        scope = copy.copy(self._scope)
        scope.own_functions = list(scope.own_functions)
        apart = Primitives(scope, self._options)
        symbol = apart.symbol(name, own, has_usual_meaning)
        is_known = not apart.suspects and symbol.operator.name != "own"
        return symbol if is_known and not symbol.operator.boolean else None

    def _calling(self, name: str, own: OwnFunction | Definition) -> Symbol:
        self._scope.own_functions.append(own)
        return own_symbol(name, own.arity, len(self._scope.own_functions) - 1)


class _Behaviour:
    """What a function gives on the trial operands."""

    def __init__(self, own: OwnFunction) -> None:
        self._own = own
        self._operands = own.as_it_takes(_trial_operands(own.arity))
        self.is_plain = np.isin(self._operands, _PLAIN).all(axis=0)
        self._results, self._raised = _tried(own, self._operands)

    def agrees(self, meaning: Meaning | Definition, trials: int | None = None) -> Bools:
        """Compares trial by trial. An error agrees with any result that is not finite."""
        ours = _computed(meaning, self._operands[:, :trials])
        theirs, raised = self._results[:trials], self._raised[:trials]
        close = np.isclose(ours, theirs, rtol=_TOLERANCE, atol=0, equal_nan=True)
        return np.where(raised, ~np.isfinite(ours), close)

    def meaning(self) -> Meaning | None:
        """Returns the operator of ours that agrees in every trial, if any."""
        if self._raised.all():
            return None
        trials = (self._operands, self._results, self._raised)
        digest = hashlib.sha1(b"".join(each.tobytes() for each in trials)).digest()
        for meaning in [_MEANINGS[digest]] if digest in _MEANINGS else self._candidates():
            if self.agrees(meaning, _QUICK_TRIALS).all() and self.agrees(meaning).all():
                _MEANINGS[digest] = meaning
                return meaning
        return None

    def definition(self) -> Definition | None:
        """Returns the function as a formula, if it can be traced and that agrees in every trial."""
        found = traced(self._own.function, self._own.arity) if self._own.takes_floats else None
        return found if found and not self._raised.all() and self.agrees(found).all() else None

    def _candidates(self) -> Iterator[Meaning]:
        for name, candidate in FUNCTIONS.items():
            if candidate.arity == self._own.arity and not candidate.protection:
                yield meaning_of(name)
        # The threshold is the last edge, going up from 0, at which the result is still the same.
        edges = np.append(0.0, _EDGES)
        results, _ = _tried(self._own, np.array([*[0 * edges + 3] * (self._own.arity - 1), edges]))
        last = int(np.argmin(results == results[0])) - 1
        if last >= 0 and (last == 0 or np.nextafter(edges[last], np.inf) == edges[last + 1]):
            for name, candidate in FUNCTIONS.items():
                if candidate.arity == self._own.arity and candidate.protection:
                    yield meaning_of(name, float(edges[last]), float(results[0]))


def _tried(own: OwnFunction, operands: Floats) -> tuple[Floats, Bools]:
    with suppress(Exception):  # whatever the user's code makes of operands that it never gets
        return own.tried(*operands)
    return np.full(operands.shape[1], np.nan), np.full(operands.shape[1], True)


def _computed(meaning: Meaning | Definition, operands: Floats) -> Floats:
    if isinstance(meaning, Definition):
        return call(meaning, list(operands))
    rule = meaning.protection or Protection(0.0, 0.0)
    return guarded(meaning.operator, list(operands), rule.threshold, rule.fallback)


@cache
def _trial_operands(arity: int) -> Floats:
    """Returns a vector for each operand, with the plain cases first."""
    rng, special = np.random.default_rng(0), np.concatenate([_PLAIN, _EXTREME])
    trials: list[Any] = []
    if arity <= _MOST_TRIED_IN_FULL:
        trials += itertools.product(_PLAIN, repeat=arity)
        for slot, other in itertools.product(range(arity), (1, -2.5)):
            edges = np.full((2 * len(_EDGES), arity), float(other))
            edges[:, slot] = [*_EDGES, *-_EDGES]
            trials += list(edges)
    shape = (_RANDOM_TRIALS, arity)
    trials += list(
        itertools.product(special, repeat=arity) if arity < 3 else rng.choice(special, shape)
    )
    trials += list(rng.normal(size=shape) * 10.0 ** rng.integers(-2, 4, shape))
    return np.array(trials).T

"""A model's own Python functions: calling them on columns, and checking ours against them."""

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from permprune._errors import ModelError
from permprune._requests import JudgedRequest
from permprune_core.calls.diagnosis import agreeing, related_meanings, rule_text
from permprune_core.pruning.formulas.probes import make_probes
from permprune_core.text.builder import build_from_prefix, function_symbol, variable_symbol
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.operators import TABLE
from permprune_core.trees.tree import Batch, Labels, Tree
from permprune_cpu.formulas import node_values

TOLERANCE = 1e-9
_AWKWARD = (0.0, 1.0, -1.0, 0.5, -2.5, 1e-4, 1e-9, 800.0, 1e200, np.inf, np.nan)
_MOST_TRIALS = 400


class OwnFunction:
    """Takes and gives float64 columns, whether the function works on columns or on numbers."""

    def __init__(
        self, function: Callable[..., Any], types: Sequence[type], on_columns: bool = False
    ) -> None:
        self.function, self._known_on_columns = function, on_columns
        self._types = [kind if kind in (bool, int) else float for kind in types]
        self.arity = len(types)

    def as_it_takes(self, operands: Floats) -> Floats:
        """With each operand's vector cut down to what its type can hold."""
        with np.errstate(invalid="ignore"):
            pairs = zip(operands, self._types, strict=True)
            return np.array([vector.astype(kind) for vector, kind in pairs], dtype=np.float64)

    def __call__(self, *columns: Floats) -> Floats:
        return self.tried(*columns)[0]

    def tried(self, *columns: Floats) -> tuple[Floats, Bools]:
        """The results, and where the function raised an arithmetic error, which counts as NaN."""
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
        """Catching ZeroDivisionError, for one, protects numbers but not columns."""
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
        return bool((agreeing(together, apart, TOLERANCE) | raised).all())


def value_of(one_tree: Batch, *columns: Floats) -> Floats:
    """Lets a tree serve as a function, where it cannot be a definition."""
    return node_values(np.array(columns), one_tree)[-1]


def check_suspects(
    trees: Iterable[Tree], own: Mapping[str, OwnFunction], request: JudgedRequest
) -> None:
    """Hold each node of these names to the model's own function, on the rows and the probes.

    Both get the same operands, so a last bit cannot grow into a false alarm on its way to the root.
    """
    if not own:
        return
    table = request.data.table()
    columns = np.vstack([table.X, make_probes(table, request.seed).X]).T
    for tree in trees:
        batch = Batch.of_one(tree, request.scope.own_functions)
        values, links = node_values(columns, batch), batch.links
        names = list(map(str, tree.spellings()))
        for node, (op, arity) in enumerate(tree.nodes[["op", "arity"]].tolist()):
            name = names[node]
            if arity and name in own:
                operands = values[links.children[links.first_child[node] :][:arity]]
                theirs, raised = own[name].tried(*operands)
                if not (agreeing(values[node], theirs, TOLERANCE) | raised).all():
                    kept = (operands[:, ~raised], values[node][~raised], theirs[~raised])
                    raise ModelError(_mismatch(name, TABLE[op].name, *kept))


def _mismatch(name: str, read_as: str, operands: Floats, ours: Floats, theirs: Floats) -> str:
    row = np.argmin(agreeing(ours, theirs, TOLERANCE))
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
        if agreeing(node_values(operands, Batch.pack([tree.nodes]))[-1], theirs, TOLERANCE).all():
            return f"{message} On these rows it equals {rule_text(meaning)}, which is faster."
    return message

"""Gives the search a column that lies far from 0 as its distance from a round value nearby."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from permprune_core.algebra.expressions import Expression, Head, nodes_of, number, pinned, rebuilt
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.fitting.descent import exponents
from permprune_core.searching.known import Input
from permprune_core.searching.products import call
from permprune_core.searching.score import are_simple
from permprune_core.searching.tuning import (
    FAR_FROM_ZERO,
    LARGEST_PLAIN_EXPONENT,
    MOST_VARIABLES,
    VERY_FAR_FROM_ZERO,
)
from permprune_core.trees.arrays import Bools, offsets_of
from permprune_core.trees.operators import CODES, VARIABLE
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, are_constants, columns_read

_REACH = 0.25  # how far below the least value an origin may lie, in ranges


class Shifted(NamedTuple):
    column: int
    origin: float


@dataclass(frozen=True)
class Zeros:
    """The columns that the search sees. One that is far from 0 may be there twice."""

    columns: list[Shifted]

    @classmethod
    def of(cls, table: Table, can_shift: bool) -> Self:
        columns, room = list[Shifted](), MOST_VARIABLES - table.X.shape[1]
        for column, (low, high) in enumerate(table.limits.T.tolist()):
            distance = max(low, -high) / (high - low) if can_shift and low < high else 0
            is_twice = FAR_FROM_ZERO < distance <= VERY_FAR_FROM_ZERO and room > 0
            room -= is_twice
            if distance <= VERY_FAR_FROM_ZERO:
                columns.append(Shifted(column, 0.0))
            if is_twice or distance > VERY_FAR_FROM_ZERO:
                columns.append(Shifted(column, _roundest(low - _REACH * (high - low), low)))
        return cls(columns)

    def applied_to(self, table: Table) -> Table:
        columns, origins = map(np.array, zip(*self.columns, strict=True))
        narrow = table.narrowed(columns)
        return replace(narrow, X=narrow.X - origins)

    @property
    def inputs(self) -> list[Input]:
        """Returns for each of the search's columns those that hold the same quantity."""
        as_given = {each.column: at for at, each in enumerate(self.columns) if not each.origin}
        last = {each.column: at for at, each in enumerate(self.columns)}
        return [Input(as_given.get(each.column), last[each.column]) for each in self.columns]

    def are_misused(self, batch: Batch) -> Bools:
        """Returns whether each formula only mimics, with a far column, what the near one can say.

        That is an exponential by a huge power, or a phase by the last digits of a frequency.
        """
        far = [own.as_given for own in self.inputs if own.as_given not in (None, own.from_nearby)]
        nodes = batch.nodes
        is_far = (nodes["op"] == VARIABLE) & np.isin(nodes["column"], np.array(far, np.int64))
        is_huge = exponents(batch) & (np.abs(nodes["value"]) > LARGEST_PLAIN_EXPONENT)
        counts = [offsets_of(own) for own in (is_far, are_constants(nodes) & ~are_simple(batch))]
        has_far, has_fitted = (own[1:] > own[batch.start] for own in counts)
        is_a_wave = np.isin(nodes["op"], [CODES["sin"], CODES["cos"]])
        is_misused = has_far & ((is_a_wave & has_fitted) | np.roll(is_huge, 1))
        return np.logical_or.reduceat(is_misused, batch.offsets[:-1])

    def restored(self, tree: Expression, simplifier: Simplifier) -> Expression:
        """Returns a formula of the search's columns as one of the table's.

        One that reads a column in both ways may be simpler without the origin.
        """
        read = [self.columns[at].column for at in columns_read(nodes_of(tree))]
        forms = [self._restored(tree, pinned)]
        if len(set(read)) < len(read):
            forms.append(simplifier.simplified(self._restored(tree, number)))
        return min(forms, key=lambda each: each.size)

    def _restored(self, tree: Expression, as_origin: Callable[[float], Expression]) -> Expression:
        def node(head: Head, *operands: Expression) -> Expression:
            if head.op != VARIABLE:
                return Expression(head, *operands)
            column, origin = self.columns[head.column]
            variable = Expression(Head(VARIABLE, column=column))
            return call("sub", variable, as_origin(origin)) if origin else variable

        return rebuilt(tree, node)


def _roundest(low: float, high: float) -> float:
    """Returns the number with the fewest digits between the two."""
    places = -math.ceil(math.log10(max(abs(low), abs(high))))
    while not low <= (found := round(math.floor(high * 10.0**places) / 10.0**places, places)):
        places += 1
    return min(found, high)

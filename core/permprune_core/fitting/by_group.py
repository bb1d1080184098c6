"""Starts for a form with parameters for each group, from fits of the form that they share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.fitting.form import Form, Hint
from permprune_core.text.builder import joined_records
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.operators import CODES
from permprune_core.trees.table import Table
from permprune_core.trees.tree import LABEL

Solver = Callable[[Form, Table], Floats]


@dataclass(frozen=True)
class SharedForm:
    """A form with one parameter in place of each family, such as `Vm[treated]` and the rest."""

    form: Form
    shared: Form
    families: Ints  # for each parameter of the form, its place in the shared one
    conditions: dict[int, int]  # for each parameter that has one: the node that picks its rows

    @classmethod
    def of(cls, form: Form) -> Self | None:
        """Returns it, or None if the form has no such family."""
        tree, places = form.problem.batch, form.problem.places
        nodes, firsts, conditions = tree.nodes.copy(), np.arange(len(form)), dict[int, int]()
        is_kept = np.ones(len(nodes), dtype=np.bool_)
        for node in np.flatnonzero(nodes["op"] == CODES["piecewise"]).tolist():
            values, tests = np.reshape(tree.operands(np.array([node])), (-1, 2)).T
            if (places[values] >= 0).all() and (nodes["type"][tests - 2] == LABEL).all():
                firsts[places[values]] = places[values[0]]
                conditions |= zip(places[values].tolist(), tests.tolist(), strict=True)
                is_kept[values[0] + 1 : node + 1] = False
        if not conditions:
            return None
        kept, families = np.unique(firsts, return_inverse=True)
        hints = [Hint(form.starts[at], form.lows[at], form.highs[at]) for at in kept]
        own = tree.holding([joined_records(nodes[is_kept].tolist())], tree.ids)
        numbers = np.append(families, -1)[places[is_kept]]
        shared = Form.of(own, numbers, list(map(str, range(len(kept)))), hints, form.is_named)
        return cls(form, shared, np.argsort(list(map(int, shared.names)))[families], conditions)

    def starts(self, backend: Backend, table: Table, solve: Solver) -> Floats:
        """Returns the values that suit all the rows, and those that suit each group alone."""
        pooled = solve(self.shared, table)
        starts = np.tile(pooled[self.families], (2, 1))
        if max(self.conditions) < self.form.linear:  # those are solved for
            return starts[:1]
        cells, numbers = np.unique(self._users(backend, table), axis=1, return_inverse=True)
        alone, near = np.tile(pooled, (cells.shape[1], 1)), replace(self.shared, starts=pooled)
        for cell in np.flatnonzero(np.bincount(numbers) > len(near)).tolist():
            alone[cell] = solve(near, table.select(numbers == cell))
        for place in np.flatnonzero(cells.any(axis=1)).tolist():
            starts[1, place] = np.median(alone[cells[place], self.families[place]])
        return starts

    def _users(self, backend: Backend, table: Table) -> Bools:
        """Returns for each parameter whether each row depends on it."""
        users, nodes = np.ones((len(self.form), len(table)), np.bool_), [*self.conditions.values()]
        rows, tree = backend.load_points(table.X), self.form.problem.batch
        users[list(self.conditions)] = backend.node_values(rows, tree, np.array(nodes)) != 0
        return users

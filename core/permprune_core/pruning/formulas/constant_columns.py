"""Rows in which a column never varies cannot judge a term that reads it, however small it looks.

So an edit must leave the formula's response to such columns as it is, at every scale.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from permprune_core.backend.steps import Backend, Rows
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Bools, Floats, are_covered, offsets_of
from permprune_core.trees.edits import Edits
from permprune_core.trees.errors import Notice, notice, quoted
from permprune_core.trees.operators import CODES, VARIABLE
from permprune_core.trees.splitmix import Stream, random_words, stream_key
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

_SCALES = np.tile(10.0 ** np.array([-9, -6, -3, -1, 0, 1, 2, 3, 4, 6, 9, 12, 18, 24, 48, 96]), 4)
_MOST_CHANGE = 0.05  # of the response
_ROUNDING = 1e-12  # of the values that were added on the way
_ADDITIVE = [CODES[name] for name in ("add", "sub")]
_NAMED_IN_A_WARNING = 5


@dataclass(frozen=True)
class ConstantColumns:
    backend: Backend
    is_constant: Bools
    rows: Rows  # some of the table's, and then those again with the constant columns moved
    moves: Floats  # the furthest in each of the latter

    @classmethod
    def of(cls, backend: Backend, table: Table, batch: Batch, seed: int) -> Self | None:
        """Makes rows in which such columns move, or returns None if no tree reads one."""
        is_constant = table.is_constant
        if not _reads(batch, is_constant).any():
            return None
        columns, count = np.flatnonzero(is_constant), len(_SCALES)
        words = random_words(stream_key(seed, Stream.MOVES), table.column_numbers[columns], count).T
        factors = (1 + (words >> np.uint64(11)) * 2.0**-53) * np.where(words % 2, 1, -1)
        still = table.X[np.linspace(0, len(table) - 1, count).astype(np.int64)]
        moved = still.copy()
        with np.errstate(all="ignore"):
            moves = _SCALES[:, None] * factors * np.fmax(np.abs(still[:, columns]), 1)
            moved[:, columns] += moves
        rows = backend.load_points(np.vstack([still, moved]))
        return cls(backend, is_constant, rows, np.abs(moves).max(axis=1))

    def unjudged(self, batch: Batch, edits: Edits, identical: Bools) -> Bools:
        """Returns whether each edit changes what the rows cannot show."""
        values = self.backend.node_values(self.rows, batch)
        so_far = offsets_of(_reads(batch, self.is_constant))
        reads = so_far[1:] > so_far[batch.start]
        some = np.flatnonzero(reads[edits.node])
        own = edits[some]
        new = np.where(own.hoists[:, None], values[own.source], own.value[:, None])
        unjudged = _masked(batch, reads, values)[edits.node] & ~identical
        unjudged[some] |= ~self._respond_alike(values[own.node], new)
        return unjudged

    def respond_alike(self, before: Batch, after: Batch) -> Bools:
        """Returns whether each tree of `after` responds as the one at its id in `before` does."""
        values = self.backend.predict(self.rows, Batch.joined([before, after]))
        return self._respond_alike(values[after.ids], values[len(before) :])

    @np.errstate(all="ignore")
    def _respond_alike(self, before: Floats, after: Floats) -> Bools:
        (still, moved), (new_still, new_moved) = np.hsplit(before, 2), np.hsplit(after, 2)
        response, new_response = moved - still, new_moved - new_still
        # In (x + c) - c, a large c rounds x away, but never by more than x itself.
        size = np.abs(new_still)
        rounding = np.fmin(4 * size, _ROUNDING * (size + self.moves))
        differs = np.abs(new_response - response) > _MOST_CHANGE * np.abs(response) + rounding
        differs |= np.isfinite(response) & ~np.isfinite(new_response)
        return np.asarray(~differs.any(axis=1))


def _reads(batch: Batch, is_constant: Bools) -> Bools:
    is_variable = batch.nodes["op"] == VARIABLE
    return is_variable & is_constant[np.where(is_variable, batch.nodes["column"], 0)]


def _masked(batch: Batch, reads: Bools, values: Floats) -> Bools:
    """Marks the nodes of `a` in `a * c`, where the rows show nothing of `a` as `c` is always 0."""
    parent, children = batch.links.parent, batch.links.children
    is_zero = reads & ~values[:, : len(_SCALES)].any(axis=1)
    zeros = children[is_zero[children] & ~np.isin(batch.nodes["op"][parent[children]], _ADDITIVE)]
    siblings = children[np.isin(parent[children], parent[zeros])]
    return are_covered(batch.start[siblings], siblings + 1, len(batch.nodes))


def about_constant_columns(
    batch: Batch, table: Table, scope: Scope
) -> Iterator[tuple[int, Notice]]:
    reads = _reads(batch, table.is_constant)
    for position in np.unique(batch.tree[reads]).tolist():
        tree, own = batch.tree_at(position), slice(*batch.offsets[position : position + 2])
        columns = np.unique(tree.nodes["column"][reads[own]])[:_NAMED_IN_A_WARNING].tolist()
        names = ", ".join(quoted(scope.variable_name(tree, column)) for column in columns)
        message = (
            f"The validation rows never vary in {names}, so they cannot judge the terms that read "
            "it. Add rows in which it varies, or give its value in `constants` if it never does."
        )
        yield position, notice("constant_column", message)

"""Finds formulas' poles and NaNs inside the range of the data, and says whether they are new."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from permprune_core.algebra.expressions import batch_of, number
from permprune_core.backend.steps import Backend, Rows
from permprune_core.fitting.goals import sample_of, shuffled
from permprune_core.pruning.formulas.divisors import (
    among,
    divisors,
    points_near_zeros,
    tangents_angles,
    with_bodies,
)
from permprune_core.refining.context import Context, outputs_on
from permprune_core.refining.options import LARGEST_CHECKED, POINTS_AT_THE_END
from permprune_core.trees.arrays import Bools, Floats, Records, even_tiles
from permprune_core.trees.operators import CODES
from permprune_core.trees.splitmix import Stream, random_words, stream_key
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, columns_read

_IS_TAME = among("constant variable add sub mul neg aq sin cos tanh atan abs square cube max min")
# How many times further from the targets' middle an output may be than before, or than their range.
_WILD, _WILD_NEAR_A_POLE = 3.0, 1.5
_MOST_POLES_APPROACHED = 6
# Each zoom comes 15 times closer. Any closer, and the rounding of 0 / 0 could pass for a pole.
_ZOOMS, _ZOOMS_TO_LOCATE = 4, 6


@np.errstate(all="ignore")
def points_within(table: Table, count: int, seed: int) -> Floats:
    """Returns seeded points within the columns' limits, many on faces, on corners or near 0."""
    limits = table.limits
    words = random_words(stream_key(seed, Stream.RANGE), table.column_numbers, count).T
    shares = (words >> np.uint64(11)) * 2.0**-53
    corners, faces = slice(count // 8), slice(count // 8, count // 2)
    shares[corners], shares[faces] = shares[corners] > 0.5, np.clip(2 * shares[faces] - 0.5, 0, 1)
    points = limits[0] * (1 - shares) + limits[1] * shares
    small = slice(count // 2, count * 5 // 8)
    shrinks = (limits[0] < 0) & (limits[1] > 0) & (words[small] % 2 == 0)
    points[small] *= np.where(shrinks, 0.1 ** (1 + words[small] // 2 % 4), 1)
    return points


class Pole(NamedTuple):
    divisor: Records
    point: Floats  # values of the divisor's columns, in order, at which it is 0


class Behaviour(NamedTuple):
    """What a tree does on some points. A pole's key says on which side of it each point lies."""

    outputs: Floats
    poles: dict[bytes, Records]  # with their divisors


class RangeCheck:
    """Compares formulas on some points with the submitted trees that have their ids."""

    def __init__(
        self,
        backend: Backend,
        points: Floats,
        submitted: Batch,
        pruned: Batch,
        targets: Floats | None,
    ) -> None:
        self.backend, self.points, self.submitted = backend, points, submitted
        self.targets = targets  # their least and greatest, unless outputs are on another scale
        self._rows = backend.tests.load(Table(points))
        found = _behaviours(backend, self._rows, Batch.joined([submitted, pruned]))
        self._known = [  # a pole that pruning only moved is not new
            Behaviour(before.outputs, before.poles and before.poles | after.poles)
            for before, after in zip(found[: len(pruned)], found[len(pruned) :], strict=True)
        ]

    def passes(self, batch: Batch, closely: bool = False, may_be_wild: bool = False) -> Bools:
        """Returns whether each is tame, and has no new pole or NaN.

        With `closely`, a known pole such as that of `sin(x) / x` must be no stronger either. With
        `may_be_wild`, outputs need only be finite.
        """
        passes, targets = _are_always_tame(batch), None if may_be_wild else self.targets
        doubtful = np.flatnonzero(~passes)
        found = _behaviours(self.backend, self._rows, batch.take(doubtful))
        with_poles: dict[int, dict[int, Behaviour]] = {}
        for at, own in zip(doubtful.tolist(), found, strict=True):
            known = self._known[batch.ids[at]]
            has_no_new_pole = own.poles.keys() <= known.poles.keys()
            passes[at] = has_no_new_pole and are_tame(own.outputs, known.outputs, targets)
            if closely and passes[at] and own.poles:
                with_poles.setdefault(int(batch.ids[at]), {})[at] = own
        for id_, trees in with_poles.items():
            poles = {signs: nodes for own in trees.values() for signs, nodes in own.poles.items()}
            passes[list(trees)] = self._tame_near(poles, id_, batch.take(np.array(list(trees))))
        return passes

    def _tame_near(self, poles: dict[bytes, Records], id_: int, trees: Batch) -> Bools:
        near = [
            points_near_zeros(self.backend, trees.holding([divisor]), self.points, signs, _ZOOMS)
            for signs, divisor in list(poles.items())[:_MOST_POLES_APPROACHED]
        ]
        both = Batch.joined([self.submitted.take(np.array([id_])), trees])
        outputs = outputs_on(self.backend, both, np.vstack([self.points[:1], *near]))
        return are_tame(outputs[1:], outputs[0], self.targets, _WILD_NEAR_A_POLE)


def free_of_poles(
    backend: Backend, table: Table, count: int, seed: int, categories: Collection[int] = ()
) -> RangeCheck:
    """Returns the check that a formula of the id 0 has no pole or NaN within the table's ranges."""
    points, rows = points_within(table, count, seed), np.resize(shuffled(len(table), seed), count)
    for column in categories:  # there is nothing between two of them
        points[:, column] = table.X[rows, column]
    zero = batch_of([number(0.0)], [0], Batch.pack([]))  # beside it, every pole is new
    return RangeCheck(backend, points, zero, zero, None)


@np.errstate(all="ignore")
def are_tame(outputs: Floats, before: Floats, targets: Floats | None, wild: float = _WILD) -> Bools:
    """Returns whether each vector of outputs is finite and not wild, beside those `before`."""
    is_wild = np.isfinite(before) & ~np.isfinite(outputs)
    if targets is not None:
        middle, usual = targets.mean(), targets[1] - targets[0]
        is_wild |= np.abs(outputs - middle) > wild * np.maximum(np.abs(before - middle), usual)
    return np.asarray(~is_wild.any(axis=-1))


def poles_between(context: Context, batch: Batch, is_wanted: Bools) -> list[Pole | None]:
    """Returns for each wanted tree a place between two rows where its output runs away."""
    backend, targets = context.backend, context.target_limits
    found: list[Pole | None] = [None] * len(batch)
    if targets is None or not is_wanted.any():  # in a logit, a pole is only one more boundary
        return found
    X = sample_of(context.pooled, POINTS_AT_THE_END, context.options.seed)[0].X
    is_small = batch.lengths <= LARGEST_CHECKED
    trees = np.flatnonzero(is_wanted & is_small & ~_are_always_tame(batch))
    behaviours = _behaviours(backend, backend.tests.load(Table(X)), batch.take(trees))
    for at, own in zip(trees.tolist(), behaviours, strict=True):
        found[at] = _first_pole(backend, X, batch.take(np.array([at])), own, targets)
    return found


@np.errstate(all="ignore")
def _first_pole(
    backend: Backend, X: Floats, tree: Batch, behaviour: Behaviour, targets: Floats
) -> Pole | None:
    """Returns the first zero of a divisor near which the tree's output is wild."""
    middle = targets.mean()
    usual = np.fmax(targets[1] - targets[0], np.median(np.abs(behaviour.outputs - middle)))
    for signs, divisor in list(behaviour.poles.items())[:_MOST_POLES_APPROACHED]:
        near = points_near_zeros(backend, tree.holding([divisor]), X, signs, _ZOOMS_TO_LOCATE)
        if len(near):
            distances = np.nan_to_num(np.abs(outputs_on(backend, tree, near)[0] - middle))
            if distances.max() > _WILD * usual:
                return Pole(divisor, near[distances.argmax(), columns_read(divisor)])
    return None


def _are_always_tame(batch: Batch) -> Bools:
    return np.logical_and.reduceat(_IS_TAME[batch.nodes["op"]], batch.offsets[:-1])


def _behaviours(backend: Backend, rows: Rows, batch: Batch) -> list[Behaviour]:
    """Returns each tree's outputs on the rows, and its divisors that change sign there."""
    found: list[Behaviour] = []
    for tile in with_bodies(batch).tiles(backend.vectors_per_tile(rows.count)):
        evaluation = backend.formulas.evaluate(rows, tile, None)
        # Each download waits for the device, so the outputs come with the divisors.
        own, first_angle = list[Behaviour](), len(tile) + len(plain := divisors(tile))
        nodes = np.concatenate([tile.roots, plain, tangents_angles(tile)])
        for part in even_tiles(len(nodes), backend.vectors_per_tile(rows.count)):
            values, places = backend.formulas.node_values(evaluation, nodes[part]), np.r_[part]
            own += (Behaviour(each, {}) for each in values[places < len(tile)])
            values, places = values[places >= len(tile)], places[places >= len(tile)]
            for at, signs in _crossings(values, places >= first_angle):
                node = nodes[places[at]]
                divisor = tile.nodes[tile.start[node] : node + 1]
                if places[at] >= first_angle:  # a tangent divides by the cosine
                    divisor = tile.nodes[tile.start[node] : node + 2].copy()
                    divisor["op"][-1] = CODES["cos"]
                own[tile.tree[node]].poles[signs] = divisor
        found += own
    return found


def _crossings(values: Floats, are_angles: Bools) -> Iterator[tuple[int, bytes]]:
    """Yields each vector that reaches 0, with its signs, of which the first is made positive."""
    with np.errstate(all="ignore"):
        values[are_angles] = np.cos(values[are_angles])
    signs = (values > 0).astype(np.int8) - (values < 0)
    for place in np.flatnonzero((values <= 0).any(axis=1) & (values >= 0).any(axis=1)).tolist():
        own = signs[place]
        yield place, (own * own[np.abs(own).argmax()]).tobytes()

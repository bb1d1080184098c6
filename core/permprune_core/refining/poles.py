"""Finds formulas' poles and NaNs inside the range of the data, and says whether they are new."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from permprune_core.backend.steps import Backend, Rows
from permprune_core.pruning.formulas.divisors import (
    among,
    divisors,
    points_near_zeros,
    tangents_angles,
    with_bodies,
)
from permprune_core.trees.arrays import Bools, Floats, Records, even_tiles
from permprune_core.trees.operators import CODES
from permprune_core.trees.splitmix import Stream, random_words, stream_key
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

_IS_TAME = among("constant variable add sub mul neg aq sin cos tanh atan abs square cube max min")
# How many times further from the targets' middle an output may be than before, or than their range.
_WILD, _WILD_NEAR_A_POLE = 3.0, 1.5
_MOST_POLES_APPROACHED = 6
# Each zoom comes 15 times closer. Any closer, and the rounding of 0 / 0 could pass for a pole.
_ZOOMS, _ZOOMS_TO_LOCATE = 4, 6


@np.errstate(all="ignore")
def points_within(table: Table, count: int, seed: int) -> Floats:
    """Seeded points between each column's limits. Many lie on the faces and corners, or near 0."""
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


@dataclass(frozen=True)
class Behaviour:
    """A pole is known by the side of it on which each point lies, and comes with its divisor."""

    outputs: Floats
    poles: dict[bytes, Records]


@dataclass(frozen=True)
class RangeCheck:
    """The trees of `submitted`, and the list, go by id."""

    backend: Backend
    points: Floats
    rows: Rows
    submitted: Batch
    known: list[Behaviour]
    targets: Floats | None  # their least and greatest, unless outputs are on another scale

    @classmethod
    def of(
        cls,
        backend: Backend,
        points: Floats,
        submitted: Batch,
        pruned: Batch,
        targets: Floats | None,
    ) -> Self:
        """A pole that pruning only moved is not new."""
        rows = backend.tests.load(Table(points))
        found = _behaviours(backend, rows, Batch.joined([submitted, pruned]))
        known = [
            Behaviour(before.outputs, before.poles and before.poles | after.poles)
            for before, after in zip(found[: len(pruned)], found[len(pruned) :], strict=True)
        ]
        return cls(backend, points, rows, submitted, known, targets)

    def passes(self, batch: Batch, closely: bool = False) -> Bools:
        """`closely` also looks whether a known pole, as of sin(x) / x, has got stronger."""
        passes = _are_always_tame(batch)
        doubtful = np.flatnonzero(~passes)
        found = _behaviours(self.backend, self.rows, batch.take(doubtful))
        with_poles: dict[int, dict[int, Behaviour]] = {}
        for at, own in zip(doubtful.tolist(), found, strict=True):
            known = self.known[batch.ids[at]]
            has_no_new_pole = own.poles.keys() <= known.poles.keys()
            passes[at] = has_no_new_pole and are_tame(own.outputs, known.outputs, self.targets)
            if closely and passes[at] and own.poles:
                with_poles.setdefault(int(batch.ids[at]), {})[at] = own
        for id_, trees in with_poles.items():
            poles = {signs: nodes for own in trees.values() for signs, nodes in own.poles.items()}
            passes[list(trees)] = self._tame_near(poles, id_, batch.take(np.array(list(trees))))
        return passes

    def _tame_near(self, poles: dict[bytes, Records], id_: int, trees: Batch) -> Bools:
        backend, near = self.backend, [self.points[:1]]
        for signs, nodes in list(poles.items())[:_MOST_POLES_APPROACHED]:
            near.append(
                points_near_zeros(backend, trees.holding([nodes]), self.points, signs, _ZOOMS)
            )
        rows = backend.tests.load(Table(np.vstack(near)))
        both = Batch.joined([self.submitted.take(np.array([id_])), trees])
        outputs = backend.tests.predictions(rows, backend.formulas.outputs(rows, both))
        return are_tame(outputs[1:], outputs[0], self.targets, _WILD_NEAR_A_POLE)


@np.errstate(all="ignore")
def are_tame(outputs: Floats, before: Floats, targets: Floats | None, wild: float = _WILD) -> Bools:
    """For each vector of outputs, on points where the submitted tree gave `before`."""
    is_wild = np.isfinite(before) & ~np.isfinite(outputs)
    if targets is not None:
        middle, usual = targets.mean(), targets[1] - targets[0]
        is_wild |= np.abs(outputs - middle) > wild * np.maximum(np.abs(before - middle), usual)
    return np.asarray(~is_wild.any(axis=-1))


@dataclass(frozen=True)
class Pole:
    divisor: Records
    point: Floats  # a row that lies on it


def poles_between(backend: Backend, X: Floats, batch: Batch, targets: Floats) -> list[Pole | None]:
    """For each tree, a place on the line between two of these rows where its output runs away."""
    found: list[Pole | None] = [None] * len(batch)
    doubtful = np.flatnonzero(~_are_always_tame(batch))
    behaviours = _behaviours(backend, backend.tests.load(Table(X)), batch.take(doubtful))
    for at, own in zip(doubtful.tolist(), behaviours, strict=True):
        tree = batch.take(np.array([at]))
        for signs, nodes in list(own.poles.items())[:_MOST_POLES_APPROACHED]:
            divisor = tree.holding([nodes])
            near = points_near_zeros(backend, divisor, X, signs, _ZOOMS_TO_LOCATE)
            if (point := _runaway(backend, tree, near, own.outputs, targets)) is not None:
                found[at] = Pole(nodes, point)
                break
    return found


def _runaway(
    backend: Backend, tree: Batch, points: Floats, on_rows: Floats, targets: Floats
) -> Floats | None:
    """The point whose output is furthest from the targets, if that is wild."""
    if not len(points):
        return None
    rows, middle = backend.tests.load(Table(points)), targets.mean()
    [outputs] = backend.tests.predictions(rows, backend.formulas.outputs(rows, tree))
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(outputs - middle))
        usual = np.fmax(targets[1] - targets[0], np.median(np.abs(on_rows - middle)))
        return points[distances.argmax()] if distances.max() > _WILD * usual else None


def _are_always_tame(batch: Batch) -> Bools:
    return np.logical_and.reduceat(_IS_TAME[batch.nodes["op"]], batch.offsets[:-1])


def _behaviours(backend: Backend, rows: Rows, batch: Batch) -> list[Behaviour]:
    found: list[Behaviour] = []
    for tile in with_bodies(batch).tiles(backend.vectors_per_tile(rows.count)):
        evaluation = backend.formulas.evaluate(rows, tile, None)
        own = [Behaviour(each, {}) for each in backend.tests.predictions(rows, evaluation.outputs)]
        angles = tangents_angles(tile)
        for nodes in (divisors(tile), angles):
            for part in even_tiles(len(nodes), backend.vectors_per_tile(rows.count)):
                values = backend.formulas.node_values(evaluation, nodes[part])
                for place, signs in _crossings(values, nodes is angles):
                    node = nodes[part][place]
                    part_of = tile.nodes[tile.start[node] : node + 1 + (nodes is angles)]
                    own[tile.tree[node]].poles[signs] = (
                        _cosine(part_of) if nodes is angles else part_of
                    )
        found += own
    return found


def _cosine(tangent: Records) -> Records:
    nodes = tangent.copy()
    nodes["op"][-1] = CODES["cos"]
    return nodes


def _crossings(values: Floats, are_angles: bool) -> Iterator[tuple[int, bytes]]:
    """Each vector that reaches 0, with its signs, of which the first is made positive."""
    with np.errstate(all="ignore"):
        values = np.cos(values) if are_angles else values
    signs = (values > 0).astype(np.int8) - (values < 0)
    for place in np.flatnonzero((values <= 0).any(axis=1) & (values >= 0).any(axis=1)).tolist():
        own = signs[place]
        yield place, (own * own[np.abs(own).argmax()]).tobytes()

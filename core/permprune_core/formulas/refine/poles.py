"""Finds the formulas that have a pole or a NaN, inside the range of the data, that is new."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from permprune_core.arrays import Bools, Floats, Records, even_tiles
from permprune_core.backend import Backend, Rows
from permprune_core.definition import inlined
from permprune_core.formulas.refine.divisors import among, divisors, points_near_zeros
from permprune_core.operators import OWN
from permprune_core.stats.splitmix import Stream, random_words, stream_key
from permprune_core.table import Table
from permprune_core.tree import Batch
from permprune_core.work import Work

_IS_TANGENT = among("tan")
_IS_TAME = among("constant variable add sub mul neg aq sin cos tanh atan abs square cube max min")
# How many times further from the targets' middle an output may be than before, or than their range.
_WILD, _WILD_NEAR_A_POLE = 3.0, 1.5
_MOST_POLES_APPROACHED = 6
_LARGEST_WRITTEN_OUT = 2000  # nodes


@np.errstate(all="ignore")
def points_within(limits: Floats, count: int, seed: int) -> Floats:
    """Seeded points between each column's limits. Many lie on the faces and corners, or near 0."""
    words = random_words(stream_key(seed, Stream.RANGE), np.arange(limits.shape[1]), count).T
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
    ) -> Work[Self]:
        """A pole that pruning only moved is not new."""
        rows = backend.tests.load(Table(points))
        found = yield from _behaviours(backend, rows, Batch.joined([submitted, pruned]))
        known = [
            Behaviour(before.outputs, before.poles and before.poles | after.poles)
            for before, after in zip(found[: len(pruned)], found[len(pruned) :], strict=True)
        ]
        return cls(backend, points, rows, submitted, known, targets)

    def passes(self, batch: Batch, closely: bool = False) -> Work[Bools]:
        """`closely` also looks whether a known pole, as of sin(x) / x, has got stronger."""
        passes = np.logical_and.reduceat(_IS_TAME[batch.nodes["op"]], batch.offsets[:-1])
        doubtful = np.flatnonzero(~passes)
        found = yield from _behaviours(self.backend, self.rows, batch.take(doubtful))
        with_poles: dict[int, dict[int, Behaviour]] = {}
        for at, own in zip(doubtful.tolist(), found, strict=True):
            known = self.known[batch.ids[at]]
            passes[at] = own.poles.keys() <= known.poles.keys() and self._is_tame(
                own.outputs, known.outputs, _WILD
            )
            if closely and passes[at] and own.poles:
                with_poles.setdefault(int(batch.ids[at]), {})[at] = own
        for id_, trees in with_poles.items():
            poles = {signs: nodes for own in trees.values() for signs, nodes in own.poles.items()}
            passes[list(trees)] = yield from self._tame_near(
                poles, id_, batch.take(np.array(list(trees)))
            )
        return passes

    def _tame_near(self, poles: dict[bytes, Records], id_: int, trees: Batch) -> Work[list[bool]]:
        backend, near = self.backend, [self.points[:1]]
        for signs, nodes in list(poles.items())[:_MOST_POLES_APPROACHED]:
            near.append(
                (yield from points_near_zeros(backend, trees.holding([nodes]), self.points, signs))
            )
        rows = backend.tests.load(Table(np.vstack(near)))
        both = Batch.joined([self.submitted.take(np.array([id_])), trees])
        before, *after = backend.tests.predictions(
            rows, (yield from backend.formulas.outputs(rows, both))
        )
        return [self._is_tame(outputs, before, _WILD_NEAR_A_POLE) for outputs in after]

    @np.errstate(all="ignore")
    def _is_tame(self, outputs: Floats, before: Floats, wild: float) -> bool:
        """On some points, where the submitted tree gave `before`."""
        if (np.isfinite(before) & ~np.isfinite(outputs)).any():
            return False
        if self.targets is None:
            return True
        middle, usual = self.targets.mean(), self.targets[1] - self.targets[0]
        return not (
            np.abs(outputs - middle) > wild * np.maximum(np.abs(before - middle), usual)
        ).any()


def _behaviours(backend: Backend, rows: Rows, batch: Batch) -> Work[list[Behaviour]]:
    found: list[Behaviour] = []
    for tile in _with_bodies(batch).tiles(backend.vectors_per_tile(rows.count)):
        evaluation = yield from backend.formulas.evaluate(rows, tile, None)
        own = [Behaviour(each, {}) for each in backend.tests.predictions(rows, evaluation.outputs)]
        angles = np.flatnonzero(_IS_TANGENT[tile.nodes["op"]]) - 1
        for nodes in (divisors(tile), angles):
            for part in even_tiles(len(nodes), backend.vectors_per_tile(rows.count)):
                values = yield from backend.formulas.node_values(evaluation, nodes[part])
                for place, signs in _crossings(values, nodes is angles):
                    node = nodes[part][place]
                    own[tile.tree[node]].poles[signs] = tile.nodes[tile.start[node] : node + 1]
        found += own
    return found


def _with_bodies(batch: Batch) -> Batch:
    """So that the divisors inside the user's own operators show."""
    if OWN not in batch.nodes["op"]:
        return batch
    trees = [batch.tree_at(at).nodes for at in range(len(batch))]
    whole = (inlined(nodes, batch.own_functions, _LARGEST_WRITTEN_OUT) for nodes in trees)
    return batch.holding(
        [old if new is None else new for old, new in zip(trees, whole, strict=True)], batch.ids
    )


def _crossings(values: Floats, are_angles: bool) -> Iterator[tuple[int, bytes]]:
    """Each vector that reaches 0, with its signs, of which the first is made positive."""
    with np.errstate(all="ignore"):
        values = np.cos(values) if are_angles else values
    signs = (values > 0).astype(np.int8) - (values < 0)
    for place in np.flatnonzero((values <= 0).any(axis=1) & (values >= 0).any(axis=1)).tolist():
        own = signs[place]
        yield place, (own * own[np.abs(own).argmax()]).tobytes()

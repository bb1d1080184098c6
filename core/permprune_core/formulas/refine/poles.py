"""Finds the formulas that have a pole or a NaN, inside the range of the data, that is new."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from permprune_core.arrays import Bools, Floats, Ints, even_tiles
from permprune_core.backend import Backend, Rows
from permprune_core.formulas.refine.vocabulary import ROLES
from permprune_core.operators import CONSTANT
from permprune_core.stats.splitmix import Stream, random_words, stream_key
from permprune_core.table import Table
from permprune_core.tree import Batch
from permprune_core.work import Work


def _among(names: str) -> Bools:
    return np.isin(ROLES, names.split())


# Where its last operand is 0, each of these has a pole. So has a power whose exponent is negative.
_DIVIDES = _among("div inv log log2 log10 log2_abs log10_abs")
_IS_POWER, _IS_TANGENT, _IS_PRODUCT = _among("pow pow_abs"), _among("tan"), _among("mul")
_IS_ZERO_WITH_FIRST = _among("div aq neg abs square cube sqrt cbrt pow pow_abs")
_IS_TAME = _among("constant variable add sub mul neg aq sin cos tanh atan abs square cube max min")
_WILD = 3.0  # how many times its own range an output may leave the expected one by


@np.errstate(all="ignore")
def points_within(limits: Floats, count: int, seed: int) -> Floats:
    """Seeded points between each column's limits. Many lie on its faces and corners."""
    words = random_words(stream_key(seed, Stream.RANGE), np.arange(limits.shape[1]), count)
    shares = ((words >> np.uint64(11)) * 2.0**-53).T
    corners, faces = slice(count // 8), slice(count // 8, count // 2)
    shares[corners], shares[faces] = shares[corners] > 0.5, np.clip(2 * shares[faces] - 0.5, 0, 1)
    return limits[0] * (1 - shares) + limits[1] * shares


@dataclass(frozen=True)
class Behaviour:
    """A pole is known by the side of it on which each point lies."""

    outputs: Floats
    poles: set[bytes]

    def adds_to(self, other: "Behaviour") -> bool:
        new_gaps = ~np.isfinite(self.outputs) & np.isfinite(other.outputs)
        return bool(self.poles - other.poles or new_gaps.any())


@dataclass(frozen=True)
class RangeCheck:
    """The lists go by a tree's id."""

    backend: Backend
    rows: Rows
    known: list[Behaviour]
    pruning_is_safe: Bools

    @classmethod
    def of(cls, backend: Backend, points: Floats, submitted: Batch, pruned: Batch) -> Work[Self]:
        """A pole that pruning only moved is not new."""
        rows = backend.tests.load(Table(points))
        found = yield from _behaviours(backend, rows, Batch.joined([submitted, pruned]))
        known, is_safe = [], []
        for before, after in zip(found[: len(pruned)], found[len(pruned) :], strict=True):
            known.append(Behaviour(before.outputs, before.poles and before.poles | after.poles))
            is_safe.append(not after.adds_to(known[-1]))
        return cls(backend, rows, known, np.array(is_safe))

    def passes(self, batch: Batch, expected: Floats | None = None) -> Work[Bools]:
        """Given the `expected` least and greatest output, a spike far beyond those fails too."""
        passes = np.logical_and.reduceat(_IS_TAME[batch.nodes["op"]], batch.offsets[:-1])
        doubtful = np.flatnonzero(~passes)
        if len(doubtful):
            found = yield from _behaviours(self.backend, self.rows, batch.take(doubtful))
            for position, own in zip(doubtful.tolist(), found, strict=True):
                known = self.known[batch.ids[position]]
                is_wild = expected is not None and _is_wild(own, np.append(known.outputs, expected))
                passes[position] = not (is_wild or own.adds_to(known))
        return passes


@np.errstate(all="ignore")
def _is_wild(own: Behaviour, usual: Floats) -> bool:
    low, high = np.fmin.reduce(usual), np.fmax.reduce(usual)
    room = _WILD * (high - low)
    return bool(((own.outputs < low - room) | (own.outputs > high + room)).any())


def _behaviours(backend: Backend, rows: Rows, batch: Batch) -> Work[list[Behaviour]]:
    found: list[Behaviour] = []
    for tile in batch.tiles(backend.vectors_per_tile(rows.count)):
        evaluation = yield from backend.formulas.evaluate(rows, tile, None)
        own = [
            Behaviour(each, set()) for each in backend.tests.predictions(rows, evaluation.outputs)
        ]
        angles = np.flatnonzero(_IS_TANGENT[tile.nodes["op"]]) - 1
        for nodes in (_divisors(tile), angles):
            for part in even_tiles(len(nodes), backend.vectors_per_tile(rows.count)):
                values = yield from backend.formulas.node_values(evaluation, nodes[part])
                for place, sides in _crossings(values, nodes is angles):
                    own[tile.tree[nodes[part][place]]].poles.add(sides)
        found += own
    return found


def _crossings(values: Floats, are_angles: bool) -> Iterator[tuple[int, bytes]]:
    """Each vector that reaches 0, with its signs, of which the first is made positive."""
    with np.errstate(all="ignore"):
        values = np.cos(values) if are_angles else values
    signs = (values > 0).astype(np.int8) - (values < 0)
    for place in np.flatnonzero((values <= 0).any(axis=1) & (values >= 0).any(axis=1)).tolist():
        own = signs[place]
        yield place, (own * own[np.abs(own).argmax()]).tobytes()


def _divisors(batch: Batch) -> Ints:
    """The nodes whose zeros are poles. A product's are its factors', which may only touch 0."""
    op, links = batch.nodes["op"], batch.links
    children = links.children
    parents, is_first = links.parent[children], links.slot[children] == 0
    exponent = batch.nodes[parents - 1]
    may_be_negative = (exponent["op"] != CONSTANT) | (exponent["value"] < 0)
    is_divisor = _DIVIDES[op[parents]] & ~(is_first & (batch.nodes["arity"][parents] > 1))
    is_divisor |= _IS_POWER[op[parents]] & is_first & may_be_negative
    inherits = _IS_PRODUCT[op[parents]] | (_IS_ZERO_WITH_FIRST[op[parents]] & is_first)

    # Each node looks ever further up the chain of those that it inherits from.
    found, source = np.zeros(len(op), dtype=np.bool_), np.arange(len(op))
    found[children], source[children[inherits]] = is_divisor, parents[inherits]
    for _ in range(int(batch.depth.max()).bit_length()):
        found |= found[source]
        source = source[source]
    return np.flatnonzero(found & (op != CONSTANT) & ~_IS_PRODUCT[op] & ~_IS_ZERO_WITH_FIRST[op])

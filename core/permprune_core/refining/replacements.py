"""Estimates, for many replacements of a tree's nodes, the loss once its constants are refitted.

Near the present tree, changing a node's values moves the output by the node's slope times the
change. So the best `a * e + b` for a stand-in `e` follows from a regression, and what the other
constants could make up for follows from projecting the residual off their derivatives.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from permprune_core.algebra.vocabulary import ROLES, Vocabulary
from permprune_core.backend.steps import LEADING_VECTORS, Problem
from permprune_core.fitting.descent import normalised
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.tree import NUMBER

_MOST_NODES, _DESCENDANTS = 96, 8
_SHORTLIST = 6  # for each node
FIRST_PRODUCTS = 4  # of a stand-in: those before the derivatives
_MOST_GROWTH = 6  # nodes
_RIDGE = 1e-7
_IS_SUM, _IS_PRODUCT = np.isin(ROLES, ["add", "sub", "neg"]), np.isin(ROLES, ["mul", "div", "neg"])
_IS_AQ = np.equal(ROLES, "aq")
# The stand-ins of a node are itself, some descendants, and then the bank, which starts with 1.
_SELF, _CHILDREN, _UNIT = 0, slice(1, 3), 1 + _DESCENDANTS


class Form(IntEnum):
    PLAIN = 0  # e
    SCALED = 1  # a * e
    SHIFTED = 2  # e + b
    BOTH = 3  # a * e + b
    ADDED = 4  # the node itself + a * e


class Replacements(NamedTuple):
    """A source is a node, or `-1 - place` in the bank."""

    node: Ints
    source: Ints
    form: Ints
    a: Floats
    b: Floats
    saved: Ints
    loss: Floats


@dataclass(frozen=True)
class Neighbourhood:
    """One tree, and the stand-ins that are tried for each of some of its nodes."""

    problem: Problem
    vocabulary: Vocabulary
    bank_sizes: Ints
    may_grow: bool

    @cached_property
    def nodes(self) -> Ints:
        batch = self.problem.batch
        is_tried = (batch.nodes["type"] == NUMBER) & (
            self.may_grow | (batch.nodes["op"] != CONSTANT)
        )
        nodes = is_tried.nonzero()[0]
        if len(nodes) <= _MOST_NODES:
            return nodes
        by_size = nodes[np.argsort(-batch.size[nodes], kind="stable")]
        return np.sort(
            by_size[np.arange(_MOST_NODES) * min(len(nodes), 2 * _MOST_NODES) // _MOST_NODES]
        )

    @cached_property
    def stand_ins(self) -> tuple[Ints, Ints]:
        """For each node, their sources and their sizes, with 0 for any that is not tried."""
        batch, nodes = self.problem.batch, self.nodes[:, None]
        size, everything = batch.size, np.arange(len(batch.nodes))
        is_wanted = (batch.nodes["type"] == NUMBER) & (batch.nodes["op"] != CONSTANT)
        is_within = (everything <= nodes) & (everything >= batch.start[nodes]) & is_wanted
        is_within[np.arange(len(nodes)), self.nodes] = True
        highest = np.where(is_within, batch.depth, len(size)).argsort(kind="stable")[:, :_UNIT]

        sources = np.zeros((len(nodes), _UNIT + len(self.bank_sizes)), dtype=np.int64)
        sizes = np.zeros_like(sources)
        sources[:, : highest.shape[1]] = highest
        sizes[:, : highest.shape[1]] = size[highest] * np.take_along_axis(is_within, highest, 1)
        sources[:, _UNIT:] = -1 - np.arange(len(self.bank_sizes))
        fits = self.bank_sizes <= size[nodes] + (2 if self.may_grow else -1)
        sizes[:, _UNIT:], sizes[:, _UNIT] = self.bank_sizes * fits, 1
        return sources, sizes

    def pairs(self) -> tuple[Ints, Ints]:
        sources, sizes = self.stand_ins
        return self.nodes[sizes.nonzero()[0]], sources[sizes > 0]

    @np.errstate(all="ignore")
    def shortlist(self, gram: Floats, products: Floats, slack: float, price: float) -> Replacements:
        """For each node its best few, by the squared error before any refitting.

        `products` has the first four of each of `pairs`.
        """
        sources, sizes = self.stand_ins
        place = np.zeros_like(sizes)
        place[sizes > 0] = np.arange(len(products))
        a, b, error = _regressions(gram[1, 1], *products.T[:, place])
        saved = self._savings()
        error[(saved < (-_MOST_GROWTH if self.may_grow else 1)) | ~np.isfinite(error)] = np.inf

        # A node's own children and its mean may be made up for, however poor they look alone.
        rank = np.log(error + slack) - price * saved
        for always in (rank[:, _CHILDREN, Form.PLAIN], rank[:, _UNIT, Form.SCALED]):
            always -= np.where(np.isfinite(always), np.inf, 0)
        best = rank.reshape(len(rank), sizes.shape[1] * len(Form)).argsort(kind="stable")[
            :, :_SHORTLIST
        ]
        node, (stand_in, form) = np.arange(len(rank))[:, None], np.divmod(best, len(Form))
        figures: list[Any] = [each[node, stand_in, form] for each in (a, b, saved, error)]
        nodes = self.nodes[:, None].repeat(_SHORTLIST, axis=1)
        return Replacements(nodes, sources[node, stand_in], form, *figures)

    def pairs_of(self, shortlist: Replacements) -> tuple[Ints, Ints]:
        """For each node: itself, the constant 1, and then the stand-ins on its shortlist."""
        nodes = self.nodes[:, None]
        sources = np.hstack([nodes, np.full_like(nodes, -1), shortlist.source])
        return self.nodes.repeat(sources.shape[1]), sources.ravel()

    @np.errstate(all="ignore")
    def refitted(self, shortlist: Replacements, gram: Floats, products: Floats) -> Replacements:
        """Those that are possible, with the error after refitting. `products` are of `pairs_of`."""
        error, free = shortlist.loss, len(self.problem.free)
        if free:
            along = products[:, FIRST_PRODUCTS : FIRST_PRODUCTS + free].reshape(
                -1, 2 + _SHORTLIST, free
            )
            a, b, form = (each[:, :, None] for each in (shortlist.a, shortlist.b, shortlist.form))
            sides = (
                gram[1, LEADING_VECTORS : LEADING_VECTORS + free]
                - a * along[:, 2:]
                - b * along[:, 1:2]
            )
            sides += np.where(form == Form.ADDED.value, 0, along[:, :1])
            error = self._after_refitting(gram, sides, error)
        kept = np.isfinite(shortlist.loss)
        return Replacements._make(each[kept] for each in shortlist._replace(loss=error))

    @cached_property
    def _remaining(self) -> Bools:
        """For each node, which free constants lie outside it."""
        free, nodes = self.problem.free, self.nodes[:, None]
        return (free > nodes) | (free < self.problem.batch.start[nodes])

    def _meets_a_constant(self, passes: Bools) -> Bools:
        """Whether each node is in one sum or product with a constant, into which another merges."""
        parent = self.problem.batch.links.parent
        top = np.where(passes & (parent >= 0), parent, np.arange(len(parent)))
        for _ in range(4):
            top = top[top]
        return ((top[self.nodes, None] == top[self.problem.free]) & self._remaining).any(axis=1)

    def _savings(self) -> Ints:
        """For each node, stand-in and form: about how many nodes go, once algebra has followed."""
        batch, (_, sizes), operators = self.problem.batch, self.stand_ins, self.vocabulary.operators
        above, never = batch.nodes["op"][batch.links.parent], -(2**30)
        has_factor = self._meets_a_constant(
            _IS_PRODUCT[above] | (_IS_AQ[above] & (batch.links.slot == 0))
        )
        has_offset = self._meets_a_constant(_IS_SUM[above])
        scale = np.where(has_factor, 0, -2) if "mul" in operators else np.full(len(sizes), never)
        shift = (
            np.where(has_offset, 0, -2)
            if operators.keys() & {"add", "sub"}
            else np.full(len(sizes), never)
        )
        size = batch.size[self.nodes]
        added = -3 - size if operators.keys() >= {"add", "mul"} else size + never
        by_form = np.array([0 * size, scale, shift, np.minimum(scale + shift, -2), added]).T
        saved = (size[:, None] - sizes)[:, :, None] + by_form[:, None, :]
        saved[sizes == 0] = never
        saved[:, _SELF, [Form.PLAIN, Form.ADDED]] = saved[:, _UNIT] = never
        saved[has_factor, _SELF, Form.SCALED] = saved[has_offset, _SELF, Form.SHIFTED] = never
        is_constant = batch.nodes["op"][self.nodes] == CONSTANT
        saved[is_constant, _SELF] = never
        saved[:, _UNIT, Form.SCALED] = np.where(
            is_constant, never, size - 1 + 2 * (has_factor | has_offset)
        )
        return saved

    def _after_refitting(self, gram: Floats, sides: Floats, error: Floats) -> Floats:
        order = len(self.problem.free)
        matrix, _, factors = normalised(gram[: order + LEADING_VECTORS, : order + LEADING_VECTORS])
        remaining = self._remaining
        matrices = matrix * (remaining[:, :, None] & remaining[:, None, :]) + _RIDGE * np.eye(order)
        sides = sides * (factors * remaining)[:, None, :]
        steps = sides @ np.linalg.inv(matrices)
        refitted = np.maximum(error - (steps * sides).sum(axis=2), 0)

        # The derivative by a constant that multiplies the node changes with it. The further such a
        # constant would have to move, the less of the gain is real.
        values = self.problem.batch.nodes["value"][self.problem.free]
        moves = np.square(steps * np.where(self._interacting(), factors / values, 0)[:, None, :])
        doubt = np.fmin(moves.sum(axis=2), 1)
        return np.fmin(error, refitted + doubt * np.maximum(error - gram[1, 1], 0))

    def _interacting(self) -> Bools:
        """For each node and free constant, whether they first meet in anything but a sum."""
        batch, free = self.problem.batch, self.problem.free
        low, high = np.minimum(self.nodes[:, None], free), np.maximum(self.nodes[:, None], free)
        holds_both = (np.arange(len(batch.nodes)) >= high[:, :, None]) & (
            batch.start <= low[:, :, None]
        )
        return ~_IS_SUM[batch.nodes["op"][holds_both.argmax(axis=2)]]


def _regressions(
    rr: float, ee: Floats, es: Floats, ev: Floats, er: Floats
) -> tuple[Floats, Floats, Floats]:
    """The best `a` and `b`, and the squared error, for each node, stand-in and form.

    A name is an inner product: of the residuals `r`, the slope `s`, the effects `e` of the stand-in
    and `v` of the node, and the target `t = r + v`.
    """
    et = er + ev
    ss, st = ee[:, _UNIT, None], et[:, _UNIT, None]
    tt = rr + (2 * er + ev)[:, _SELF, None]
    a, b = np.ones((*ee.shape, len(Form))), np.zeros((*ee.shape, len(Form)))
    a[..., Form.SCALED], a[..., Form.ADDED] = et / ee, er / ee
    a[..., Form.BOTH] = (et - es * (st / ss)) / (ee - es * (es / ss))
    b[..., Form.SHIFTED], b[..., Form.BOTH] = (st - es) / ss, (st - a[..., Form.BOTH] * es) / ss
    ee, es, et, ss, st, tt = (each[..., None] for each in (ee, es, et, ss, st, tt))
    error = tt + a * (a * ee - 2 * et + 2 * b * es) + b * (b * ss - 2 * st)
    error[..., Form.ADDED] = rr - a[..., Form.ADDED] * er
    return a, b, np.maximum(error, 0)

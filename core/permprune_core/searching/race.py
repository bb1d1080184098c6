"""Fits all the moves of a round at once, on a few rows first, and ranks them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from permprune_core.algebra.expressions import Expression
from permprune_core.backend.steps import Pace, Problem, Starts
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import Goal
from permprune_core.searching.score import are_simple, costs, misfits
from permprune_core.searching.tuning import Tuning
from permprune_core.trees.arrays import Floats, Ints, joined_ranges, offsets_of
from permprune_core.trees.tree import NODE, Batch


class Move(NamedTuple):
    """Puts `new` in the place of a node. Each start has values for the last constants of `new`."""

    node: int
    new: Expression
    starts: Floats | None = None


class Parent(NamedTuple):
    id: int
    tree: Expression
    moves: list[Move]


@dataclass(frozen=True)
class Ranking:
    """Of one parent's moves. Those that dropped out have an infinite misfit."""

    misfits: Floats
    costs: Floats
    fitted: Batch
    first: int  # the position in `fitted` of the first move


def race(
    samples: Sequence[Goal], parents: list[Parent], like: Batch, tuning: Tuning
) -> list[Ranking]:
    """Each heat has its sample."""
    batch, ends = _spliced(parents, like)
    problem = problem_of(
        batch, tuning.holds_simple_constants and are_simple(batch), tuning.most_constants
    )
    starts = _starts(problem, [move for parent in parents for move in parent.moves], ends)
    owners = np.arange(len(parents)).repeat([len(parent.moves) for parent in parents])
    cost, constants = costs(batch)[0], problem.constants(starts.constants.shape[1])
    if tuning.settling_steps:
        leading = samples[0].X.shape[1] // 2 + 1  # a product's constants
        pace = Pace(tuning.settling_steps, 0, tuning.heats[0][1].damping, leading)
        starts = Starts(starts.trees, samples[0].descend(problem, starts, pace)[0])
    for goal, (_, pace) in zip(samples, tuning.heats, strict=True):
        found = goal.descend(problem, starts, pace)
        losses = found.losses + goal.slack[batch.ids[starts.trees]]
        own = misfits(losses, 1.0, np.zeros(len(losses), np.int64), 1)
        places, misfit = _places(starts.trees, own), np.full(len(batch), np.inf)
        best = starts.trees[places == 0]
        misfit[best], constants[best] = own[places == 0], found.constants[places == 0]
        is_kept = _places(owners, misfit + goal.node_price * cost) < tuning.moves_kept
        kept = (places < tuning.starts_kept) & is_kept[starts.trees] & np.isfinite(own)
        if not kept.any():
            break
        starts = Starts(starts.trees[kept], found.constants[kept])
    fitted, firsts = problem.holding(constants), offsets_of(np.bincount(owners)).tolist()
    return [Ranking(misfit[a:b], cost[a:b], fitted, a) for a, b in pairwise(firsts)]


def _spliced(parents: list[Parent], like: Batch) -> tuple[Batch, Ints]:
    """Each move's tree, and where its new part ends. Joining bytes is far quicker than linking."""
    pieces, figures, width = list[bytes](), [], NODE.itemsize
    for id_, tree, moves in parents:
        code, sizes = tree.code, np.frombuffer(tree.code, NODE)["size"].tolist()
        for node, new, _ in moves:
            start = node + 1 - sizes[node]
            pieces += (code[: start * width], new.code, code[(node + 1) * width :])
            figures.append((id_, start, new.size, sizes[node], tree.size - node - 1))
    ids, before, added, removed, after = np.array(figures).T
    nodes = np.frombuffer(bytearray().join(pieces), NODE)
    offsets = offsets_of(before + added + after)
    ends = offsets[:-1] + before + added
    later = joined_ranges(ends, after)
    is_ancestor = nodes["size"][later] > later + 1 - ends.repeat(after)
    nodes["size"][later] += is_ancestor * (added - removed).repeat(after)
    return like.with_trees(nodes, offsets, ids), ends


def _starts(problem: Problem, moves: list[Move], ends: Ints) -> Starts:
    counts = np.array([1 if move.starts is None else len(move.starts) for move in moves])
    trees, firsts = np.arange(len(moves)).repeat(counts), offsets_of(counts).tolist()
    constants = problem.constants(int(problem.counts.max()))[trees]
    stops = (problem.free.searchsorted(ends) - offsets_of(problem.counts)[:-1]).tolist()
    for move, first, stop in zip(moves, firsts, stops, strict=False):
        if move.starts is not None:
            count, width = move.starts.shape
            constants[first : first + count, stop - width : stop] = move.starts
    return Starts(trees, constants)


def _places(groups: Ints, values: Floats) -> Ints:
    """Each value's rank within its group, from 0. The groups are in order."""
    places = np.empty_like(groups)
    places[np.lexsort((values, groups))] = np.arange(len(groups)) - groups.searchsorted(groups)
    return places

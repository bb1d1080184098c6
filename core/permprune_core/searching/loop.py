"""The loop of every search: archive some formulas, pick parents, race their moves, and repeat."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from permprune_core.algebra.expressions import Expression, batch_of, expression_of
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import Vocabulary
from permprune_core.backend.steps import Problem, SolverOptions, Starts
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import Goal
from permprune_core.searching.score import are_simple, costs, is_straight, misfits
from permprune_core.searching.tuning import LAST_FIT, LEAST_GAIN, SAME_MISFIT, WORTH_A_PLACE, Tuning
from permprune_core.trees.arrays import Bools, Floats, Ints, Records, joined_ranges, offsets_of
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import NODE, Batch


class Move(NamedTuple):
    """Puts `new` in the place of a node. Each start has values for the last constants of `new`."""

    node: int
    new: Expression
    starts: Floats | None = None


class Parent(NamedTuple):
    search: "Search"
    tree: Expression
    moves: list[Move]


class Ranking(NamedTuple):
    """How one parent's moves did in a race. Those that dropped out have an infinite misfit."""

    misfits: Floats
    costs: Floats
    fitted: Batch


class Archived(NamedTuple):
    nodes: Records
    misfit: float
    cost: float
    is_safe: bool  # from new poles


@dataclass(eq=False)
class Search(ABC):
    """One archive of formulas. A subclass says which moves lead from one formula to others."""

    loop: "Loop"
    id: int
    vocabulary: Vocabulary
    positive_columns: Collection[int]
    newcomers: list[Expression]  # they join the archive in the next round

    def __post_init__(self) -> None:
        self.simplifier = Simplifier(self.vocabulary, self.positive_columns)
        self.archive: dict[Hashable, Archived] = {}
        self._past_parents: set[Hashable] = set()
        self._best_scores: list[list[float]] = []  # by round, and then by the price of a node
        self._most_nodes = max((each.size for each in self.newcomers), default=1)

    @abstractmethod
    def parent(self, nodes: Records, sample: Goal) -> Parent:
        """Returns that formula with its moves."""

    @abstractmethod
    def offspring(self, parent: Parent, ranking: Ranking) -> list[Expression]:
        """Returns the formulas that the parent's best moves lead to."""

    def parents(self, sample: Goal) -> list[Parent]:
        return [self.parent(nodes, sample) for nodes in self.next_parents()]

    def written_newcomers(self) -> list[Expression]:
        """Returns the newcomers in the user's operators."""
        return self.newcomers

    def move_to(self, loop: "Loop") -> None:
        """Goes on under another goal, with the front's formulas and the rounds that are left."""
        kept, self.loop = list(map(expression_of, self.front())), loop
        self.archive, self._past_parents = {}, set()
        self._best_scores = [[math.inf] * len(each) for each in self._best_scores]
        loop.admit([self] * len(kept), kept)

    def best(self, price: float = 1) -> Archived | None:
        safe = (each for each in self.archive.values() if each.is_safe)
        return min(safe, key=lambda each: self.score(each, price), default=None)

    def next_parents(self) -> Iterator[Records]:
        """Yields the best unused formula at each price of a node, for as long as rounds gain."""
        tuning, history = self.loop.tuning, self._best_scores
        least_size = 3 if tuning.shrinkage else 1
        safe = {k: f for k, f in self.archive.items() if f.is_safe and len(f.nodes) >= least_size}
        rankings = [
            {key: self.score(each, price) for key, each in safe.items()}
            for price in tuning.parent_prices
        ]
        history.append([min(ranking.values(), default=0) for ranking in rankings])
        if len(history) > tuning.most_rounds:
            return
        recent = history[-1 - tuning.patience :]
        if (
            len(history) <= tuning.patience
            or np.subtract(recent[0], recent[-1]).max() >= LEAST_GAIN
        ):
            for ranking in rankings:
                yield from self._best_unused(ranking)
        if tuning.shrinkage:  # one line of parents goes ever further down in size, even past poles
            most = self._most_nodes
            small = {k: f.misfit for k, f in self.archive.items() if 3 < len(f.nodes) <= most}
            found = self._best_unused(small)
            self._most_nodes = int(len(found[0]) * tuning.shrinkage) if found else 0
            yield from found

    def _best_unused(self, ranking: dict[Hashable, float]) -> list[Records]:
        if not (waiting := [key for key in ranking if key not in self._past_parents]):
            return []
        self._past_parents.add(best := min(waiting, key=ranking.__getitem__))
        return [self.archive[best].nodes]

    def score(self, formula: Archived, price: float = 1) -> float:
        """Returns the score in nodes, if a node costs that multiple of its usual price."""
        return formula.misfit / (price * self.loop.goal.node_price) + formula.cost

    def finalists(self, parent: Parent, ranking: Ranking) -> Iterator[int]:
        """Yields the best move within each limit on size, but none that fits as an earlier one."""
        misfit, price = ranking.misfits.copy(), self.loop.goal.node_price
        for share in self.loop.tuning.finalist_sizes:
            is_small = ranking.fitted.lengths <= share * parent.tree.size
            scores = np.where(is_small, misfit + price * ranking.costs, math.inf)
            if scores[best := int(scores.argmin())] < math.inf:
                misfit[np.abs(misfit - misfit[best]) < SAME_MISFIT] = math.inf
                yield best

    def front(self, only_straight: bool = False) -> list[Records]:
        """Returns each formula that fits better than all smaller ones, or than all cheaper ones."""
        kept: dict[bytes, Records] = {}
        offered = [f for f in self.archive.values() if not only_straight or is_straight(f.nodes)]
        for measure in (lambda each: len(each.nodes), lambda each: each.cost):
            least = math.inf
            for each in sorted(offered, key=lambda f: (measure(f), f.misfit)):
                if each.is_safe and each.misfit < least - WORTH_A_PLACE:
                    kept[each.nodes.tobytes()], least = each.nodes, each.misfit
        return list(kept.values())


@dataclass(frozen=True)
class Loop:
    """Runs several searches in step, so that the kernels get whole batches."""

    goal: Goal
    tuning: Tuning
    are_safe: Callable[[Batch], Bools]  # from new poles
    like: Batch  # has the labels and the functions that the formulas refer to
    seed: int

    def run(self, searches: list[Search]) -> None:
        """Runs rounds until no search has a parent left."""
        self.archive(searches)
        while searches:
            searches = self.step(searches)

    def step(self, searches: list[Search]) -> list[Search]:
        """Runs one round, and returns the searches that had a parent in it."""
        samples = self._samples
        parents = [parent for search in searches for parent in search.parents(samples[0])]
        if not (parents := [parent for parent in parents if parent.moves]):
            return []
        for parent, ranking in zip(parents, self._race(samples, parents), strict=True):
            parent.search.newcomers += parent.search.offspring(parent, ranking)
            checkpoint()
        self.archive(searches := list(dict.fromkeys(parent.search for parent in parents)))
        return searches

    @cached_property
    def _samples(self) -> list[Goal]:
        return [self.goal.sample(rows, self.seed) for rows, _ in self.tuning.stages]

    def archive(self, searches: list[Search]) -> None:
        """Fits the searches' newcomers on all the rows, and adds them to the archives."""
        owners, trees = list[Search](), list[Expression]()
        for search in searches:
            distinct = {tree.code: tree for tree in search.written_newcomers()}
            owners += [search] * len(distinct)
            trees += distinct.values()
            search.newcomers = []
        if trees:
            self.admit(owners, trees)

    def admit(self, owners: list[Search], trees: list[Expression]) -> None:
        """Fits formulas that are in the user's operators, and archives each with its owner."""
        goal, batch = self.goal, batch_of(trees, [search.id for search in owners], self.like)
        problem = problem_of(batch, self.tuning.holds_simple_constants and are_simple(batch))
        fitted = goal.fit(problem, LAST_FIT.steps, LAST_FIT.gain)
        cost, counts = costs(fitted.batch)
        losses, slack = fitted.loss, goal.slack[batch.ids]
        misfit = misfits(losses + slack, goal.constant_losses[batch.ids] + slack, counts, goal.rows)
        is_safe = self.are_safe(fitted.batch)
        for at in np.flatnonzero(np.isfinite(misfit)).tolist():
            nodes = fitted.batch.tree_at(at).nodes
            new = Archived(nodes, float(misfit[at]), float(cost[at]), is_safe[at])
            # Of formulas that cost the same and fit alike, only the first is kept.
            key = new.cost, new.is_safe, round(new.misfit / goal.node_price / LEAST_GAIN)
            owners[at].archive.setdefault(key, new)

    def _race(self, samples: list[Goal], parents: list[Parent]) -> list[Ranking]:
        """Fits all the moves at once. Each stage has its sample of rows, and drops the worst."""
        tuning, (batch, ends) = self.tuning, _spliced(parents, self.like)
        is_held = tuning.holds_simple_constants and are_simple(batch)
        problem = problem_of(batch, is_held, tuning.most_constants)
        starts = _starts(problem, [move for parent in parents for move in parent.moves], ends)
        owners = np.arange(len(parents)).repeat([len(parent.moves) for parent in parents])
        cost, constants = costs(batch)[0], problem.constants(starts.constants.shape[1])
        if tuning.settling_steps:
            leading = samples[0].X.shape[1] // 2 + 1  # a product's constants
            solver = SolverOptions(tuning.settling_steps, 0, tuning.stages[0][1].damping, leading)
            starts = Starts(starts.trees, samples[0].descend(problem, starts, solver)[0])
        for goal, (_, solver) in zip(samples, tuning.stages, strict=True):
            found = goal.descend(problem, starts, solver)
            own = misfits(found.losses + goal.slack[batch.ids[starts.trees]], 1.0, 0, 1)
            places, misfit = places_by_owner(starts.trees, own), np.full(len(batch), np.inf)
            best = starts.trees[places == 0]
            misfit[best], constants[best] = own[places == 0], found.constants[places == 0]
            is_kept = places_by_owner(owners, misfit + goal.node_price * cost) < tuning.moves_kept
            kept = (places < tuning.starts_kept) & is_kept[starts.trees] & np.isfinite(own)
            if not kept.any():
                break
            starts = Starts(starts.trees[kept], found.constants[kept])
        fitted, firsts = problem.holding(constants), offsets_of(np.bincount(owners)).tolist()
        return [
            Ranking(misfit[a:b], cost[a:b], fitted.tile(slice(a, b))) for a, b in pairwise(firsts)
        ]


def _spliced(parents: list[Parent], like: Batch) -> tuple[Batch, Ints]:
    """Returns each move's tree, and where its new part ends. It joins bytes, for speed."""
    pieces, figures, width = list[bytes](), [], NODE.itemsize
    for search, tree, moves in parents:
        code, sizes = tree.code, np.frombuffer(tree.code, NODE)["size"].tolist()
        for node, new, _ in moves:
            start = node + 1 - sizes[node]
            pieces += (code[: start * width], new.code, code[(node + 1) * width :])
            figures.append((search.id, start, new.size, sizes[node], tree.size - node - 1))
    ids, before, added, removed, after = np.array(figures).T
    nodes = np.frombuffer(bytearray().join(pieces), NODE)
    offsets = offsets_of(before + added + after)
    ends = offsets[:-1] + before + added
    later = joined_ranges(ends, after)
    is_ancestor = nodes["size"][later] > later + 1 - ends.repeat(after)
    nodes["size"][later] += is_ancestor * (added - removed).repeat(after)
    return like.with_trees(nodes, offsets, ids), ends


def _starts(problem: Problem, moves: list[Move], ends: Ints) -> Starts:
    """Returns each move's own starts or, if it has none, the constants that it came with."""
    counts = np.array([1 if move.starts is None else len(move.starts) for move in moves])
    trees, firsts = np.arange(len(moves)).repeat(counts), offsets_of(counts).tolist()
    constants = problem.constants(int(problem.counts.max()))[trees]
    stops = (problem.free.searchsorted(ends) - offsets_of(problem.counts)[:-1]).tolist()
    for move, first, stop in zip(moves, firsts, stops, strict=False):
        if move.starts is not None:
            count, width = move.starts.shape
            constants[first : first + count, stop - width : stop] = move.starts
    return Starts(trees, constants)


def places_by_owner(owners: Ints, values: Floats) -> Ints:
    """Returns each value's rank among those of its owner, from 0. The owners are in order."""
    places = np.empty_like(owners)
    places[np.lexsort((values, owners))] = np.arange(len(owners)) - owners.searchsorted(owners)
    return places

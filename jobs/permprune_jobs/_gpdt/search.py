"""The steady-state search: breed a batch, score it in one call, and insert it in order."""

import heapq
from collections.abc import Callable
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np

from permprune_core.trees.arrays import Floats, even_tiles
from permprune_jobs._gpdt.fitness import bits, data_bits, fitnesses, structure_bits
from permprune_jobs._gpdt.settings import GPDTSettings
from permprune_jobs._gpdt.trees import LEAF, Genes, LeafCounter, Shape, Space
from permprune_jobs._inputs import Progress

_TRIES_PER_CHILD = 20  # a small space can run out of new trees
_INITIAL_LEVELS = (2, 4)
_PLAIN_WEIGHT, _BOLD_WEIGHT, _JUDGING_WEIGHT = 1.0, 3.0, 1.8
_UNEXPLAINED_SHARE = 1 / 3  # a first tree that leaves no more is good enough


class _Individual(NamedTuple):
    merit: float  # minus the fitness, so that a heap has the worst on top
    birth: int  # of equals, the oldest goes first
    tree: Genes
    shape: Shape


class _Breeder:
    def __init__(self, space: Space, settings: GPDTSettings) -> None:
        self._space, self._settings, self._rng = space, settings, Random(settings.seed)
        self._seen: set[Genes] = set()

    def founder(self) -> Genes:
        levels = self._rng.randint(*_INITIAL_LEVELS)
        return self._space.random_tree(levels, self._settings.node_limit, self._rng)

    def offspring(self, count: int, population: list[_Individual]) -> list[Genes]:
        space, settings, rng = self._space, self._settings, self._rng
        wheel = list(accumulate(-1 / each.merit for each in population))

        def child() -> Genes:
            mother, father = rng.choices(population, cum_weights=wheel, k=2)
            tree = mother.tree
            if rng.random() < settings.crossover:
                tree = space.crossed(tree, mother.shape, father.tree, father.shape, rng)
            if rng.random() < settings.mutation:
                tree = space.mutated(tree, settings.x, rng)
            return tree if len(tree) <= settings.node_limit else mother.tree

        return self.new_trees(count, child)

    def new_trees(self, count: int, make: Callable[[], Genes]) -> list[Genes]:
        found: list[Genes] = []
        for _ in range(count * _TRIES_PER_CHILD):
            if (tree := make()) not in self._seen:
                found.append(tree)
                if not self._settings.duplicates:
                    self._seen.add(tree)
                if len(found) == count:
                    break
        return found


class TreeSearch:
    """Spends one budget of evaluations, and keeps the history that `GPDTResult` gives."""

    def __init__(
        self, counter: LeafCounter, settings: GPDTSettings, progress: Progress | None
    ) -> None:
        self._count, self._space = counter.count, counter.space
        self._settings, self._progress = settings, progress
        self.evaluations = 0
        self.history: list[tuple[int, float, float]] = []

    def run(self) -> Genes:
        """Returns the best tree, under the given weight of the data or else one that it chooses.

        At a weight of 1 the search is quick and fits no noise, but it cannot reach a split that
        pays only through those below it. A greater weight can, and also fits noise, so it must
        prove itself.
        """
        settings = self._settings
        if settings.data_weight:
            return self._evolve(settings.data_weight, [])
        plain = self._evolve(_PLAIN_WEIGHT, [self._grow()])
        counts = self._count([plain])
        as_one_leaf = data_bits(settings.fitness, counts.sum(axis=0, keepdims=True))
        is_enough = data_bits(settings.fitness, counts) <= _UNEXPLAINED_SHARE * as_one_leaf
        if is_enough or self.evaluations == settings.evaluations:
            return plain
        rivals = [plain, self._evolve(_BOLD_WEIGHT, [])]
        return rivals[int(self._score(rivals, _JUDGING_WEIGHT).argmin())]

    def _score(self, trees: list[Genes], weight: float) -> Floats:
        counts = self._count(trees)
        return fitnesses(self._settings.fitness, weight, self._space.attributes, trees, counts)

    def _evolve(self, weight: float, given: list[Genes]) -> Genes:
        """Evolves a new population, with the `given` trees among its founders."""
        settings, breeder = self._settings, _Breeder(self._space, self._settings)
        wanted = min(settings.population, settings.evaluations - self.evaluations)
        batch = given + breeder.new_trees(wanted - len(given), breeder.founder)
        population: list[_Individual] = []
        best, best_merit, best_birth = batch[0], -np.inf, 0
        while batch:
            # Rounding makes equal sums equal, in whatever order their leaves came.
            merits = (-self._score(batch, weight)).round(9).tolist()
            for tree, merit in zip(batch, merits, strict=True):
                self.evaluations += 1
                is_full = len(population) == settings.population
                if is_full and merit < population[0].merit:
                    continue
                child = _Individual(merit, self.evaluations, tree, self._space.shape(tree))
                (heapq.heapreplace if is_full else heapq.heappush)(population, child)
                if merit > best_merit:
                    best, best_merit, best_birth = tree, merit, self.evaluations
            mean = -sum(each.merit for each in population) / len(population)
            self.history.append((self.evaluations, -best_merit, mean))
            if self._progress:
                self._progress(self.evaluations, settings.evaluations)
            if settings.patience and self.evaluations - best_birth >= settings.patience:
                break
            wanted = min(settings.batch, settings.evaluations - self.evaluations)
            batch = breeder.offspring(wanted, population)
        return best

    def _grow(self) -> Genes:
        """Grows a founder greedily, as chance alone is slow to build a large tree.

        Each level costs an evaluation per attribute, and all of them at most half of the budget.
        """
        space, settings = self._space, self._settings
        tree: Genes = (LEAF,)
        while 0 < space.attributes <= settings.evaluations // 2 - self.evaluations:
            self.evaluations += space.attributes
            savings = self._savings(tree)
            choices, room = [LEAF] * len(savings), settings.node_limit - len(tree)
            for leaf in np.argsort(-savings.max(axis=1), kind="stable").tolist():
                best = int(savings[leaf].argmax())
                if savings[leaf, best] > 0 and space.arity[best] <= room:
                    choices[leaf], room = best, room - space.arity[best]
            if max(choices) == LEAF:
                break
            tree = self._split_leaves(tree, choices)
        return tree

    def _savings(self, tree: Genes) -> Floats:
        """Returns the bits saved by each leaf and attribute. A repeated one parts no rows."""
        space, leaves, columns = self._space, tree.count(LEAF), []
        for part in even_tiles(space.attributes, self._settings.batch):
            tried = range(space.attributes)[part]
            counts = self._count([self._split_leaves(tree, [each] * leaves) for each in tried])
            ends = np.cumsum([leaves * space.arity[each] for each in tried])
            for own_counts in np.split(counts, ends[:-1]):
                by_leaf = own_counts.reshape(leaves, -1, counts.shape[1])
                price = structure_bits(1, by_leaf.shape[1] - 1, space.attributes, counts.shape[1])
                columns.append(bits(by_leaf.sum(axis=1)) - bits(by_leaf).sum(axis=1) - price)
        return np.column_stack(columns).round(9)

    def _split_leaves(self, tree: Genes, choices: list[int]) -> Genes:
        """Splits each leaf on the attribute that was chosen for it, unless that is LEAF."""
        stumps = ((choice, *[LEAF] * self._space.arity[choice]) for choice in choices)
        return tuple(new for gene in tree for new in (next(stumps) if gene == LEAF else (gene,)))

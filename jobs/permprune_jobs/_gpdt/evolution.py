"""The steady-state loop: breed a batch, score it in one call, and insert it in order."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from random import Random
from typing import NamedTuple

from permprune_core.trees.arrays import Floats
from permprune_jobs._gpdt.fitness import fitnesses
from permprune_jobs._gpdt.settings import GPDTSettings
from permprune_jobs._gpdt.trees import Genes, Shape, Space
from permprune_jobs._service import Progress

_TRIES_PER_CHILD = 20  # a small space can run out of new trees
_INITIAL_LEVELS = (2, 4)

LeafCounter = Callable[[Sequence[Genes]], Floats]


class _Individual(NamedTuple):
    merit: float  # minus the fitness, so that a heap has the worst on top
    birth: int  # of equals, the oldest goes first
    tree: Genes
    shape: Shape


class Step(NamedTuple):
    evaluations: int
    best_fitness: float
    mean_fitness: float


@dataclass(frozen=True)
class Evolved:
    best: Genes
    history: list[Step]

    @property
    def evaluations(self) -> int:
        return self.history[-1].evaluations


class _Breeder:
    def __init__(self, space: Space, settings: GPDTSettings) -> None:
        self._space, self._settings, self._rng = space, settings, Random(settings.seed)
        self._seen: set[Genes] = set()

    def founders(self, count: int) -> list[Genes]:
        rng, limit = self._rng, self._settings.node_limit
        return self._new(
            count, lambda: self._space.random_tree(rng.randint(*_INITIAL_LEVELS), limit, rng)
        )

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

        return self._new(count, child)

    def _new(self, count: int, make: Callable[[], Genes]) -> list[Genes]:
        if self._settings.duplicates:
            return [make() for _ in range(count)]
        found: list[Genes] = []
        for _ in range(count * _TRIES_PER_CHILD):
            if (tree := make()) not in self._seen:
                self._seen.add(tree)
                found.append(tree)
                if len(found) == count:
                    break
        return found


def evolve(
    count_leaves: LeafCounter,
    space: Space,
    settings: GPDTSettings,
    progress: Progress,
    given: Sequence[Genes] = (),
) -> Evolved:
    """The `given` trees are among the founders."""
    assert settings.data_weight
    breeder = _Breeder(space, settings)
    population: list[_Individual] = []
    history: list[Step] = []
    batch = [*given, *breeder.founders(min(settings.population, settings.evaluations) - len(given))]
    evaluations, best = 0, None
    while batch:
        scores = fitnesses(
            settings.fitness, settings.data_weight, space.attributes, batch, count_leaves(batch)
        )
        # Rounding makes equal sums equal, in whatever order their leaves came.
        for tree, merit in zip(batch, (-scores).round(9).tolist(), strict=True):
            evaluations += 1
            full = len(population) == settings.population
            if full and merit < population[0].merit:
                continue
            child = _Individual(merit, evaluations, tree, space.shape(tree))
            (heapq.heapreplace if full else heapq.heappush)(population, child)
            best = child if best is None or merit > best.merit else best
        assert best is not None
        mean = -sum(each.merit for each in population) / len(population)
        history.append(Step(evaluations, -best.merit, mean))
        progress(evaluations, settings.evaluations)
        if settings.patience and evaluations - best.birth >= settings.patience:
            break
        wanted = min(settings.batch, settings.evaluations - evaluations)
        batch = breeder.offspring(wanted, population)
    assert best is not None
    return Evolved(best.tree, history)

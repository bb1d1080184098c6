"""The search that runs when no weight is given for the data against the tree's size.

At a weight of 1 the search is quick and fits no noise, but it cannot reach a split that pays only
through the splits below it. A greater weight can, and also fits noise, so it must prove itself.
"""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np

from permprune_core.trees.arrays import Floats, even_tiles
from permprune_jobs._gpdt.fitness import bits, data_bits, fitnesses, structure_bits
from permprune_jobs._gpdt.settings import GPDTSettings
from permprune_jobs._gpdt.trees import LEAF, Genes, Shape, Space
from permprune_jobs._service import Progress

_TRIES_PER_CHILD = 20  # a small space can run out of new trees
_INITIAL_LEVELS = (2, 4)

LeafCounter = Callable[[Sequence[Genes]], Floats]
_PLAIN_WEIGHT, _BOLD_WEIGHT, _JUDGING_WEIGHT = 1.0, 3.0, 1.8
_UNEXPLAINED_SHARE = 1 / 3  # a first tree that leaves no more is good enough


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


def grow(count_leaves: LeafCounter, space: Space, settings: GPDTSettings) -> tuple[Genes, int]:
    """The tree, and the evaluations spent: one per attribute and level, and at most half of all."""
    tree: Genes = (LEAF,)
    spent = 0
    while space.attributes and spent + space.attributes <= settings.evaluations // 2:
        spent += space.attributes
        savings = _savings(count_leaves, space, tree, settings.batch)
        choices, room = [LEAF] * len(savings), settings.node_limit - len(tree)
        for leaf in np.argsort(-savings.max(axis=1), kind="stable").tolist():
            best = int(savings[leaf].argmax())
            if savings[leaf, best] > 0 and space.arity[best] <= room:
                choices[leaf], room = best, room - space.arity[best]
        if max(choices) == LEAF:
            break
        tree = _split(space, tree, choices)
    return tree, spent


def _savings(count_leaves: LeafCounter, space: Space, tree: Genes, batch: int) -> Floats:
    """In bits, for each leaf and attribute. One that is repeated parts no rows, and so loses."""
    leaves, columns = tree.count(LEAF), []
    for part in even_tiles(space.attributes, batch):
        tried = range(space.attributes)[part]
        counts = count_leaves([_split(space, tree, [each] * leaves) for each in tried])
        ends = np.cumsum([leaves * space.arity[each] for each in tried])
        for own_counts in np.split(counts, ends[:-1]):
            by_leaf = own_counts.reshape(leaves, -1, counts.shape[1])
            price = structure_bits(1, by_leaf.shape[1] - 1, space.attributes, counts.shape[1])
            columns.append(bits(by_leaf.sum(axis=1)) - bits(by_leaf).sum(axis=1) - price)
    return np.column_stack(columns).round(9)


def _split(space: Space, tree: Genes, choices: list[int]) -> Genes:
    """Each leaf gives way to its choice."""
    stumps = ((choice, *[LEAF] * space.arity[choice]) for choice in choices)
    return tuple(new for gene in tree for new in (next(stumps) if gene == LEAF else (gene,)))


def search(
    count_leaves: LeafCounter, space: Space, settings: GPDTSettings, progress: Progress
) -> Evolved:
    total = settings.evaluations
    if settings.data_weight:
        return evolve(count_leaves, space, settings, progress)

    def run(weight: float, done: int, *given: Genes) -> Evolved:
        own = settings.model_copy(update={"data_weight": weight, "evaluations": total - done})
        found = evolve(count_leaves, space, own, lambda n, _: progress(done + n, total), given)
        steps = [step._replace(evaluations=done + step.evaluations) for step in found.history]
        return Evolved(found.best, steps)

    grown, spent = grow(count_leaves, space, settings)
    plain = run(_PLAIN_WEIGHT, spent, grown)
    counts, done = count_leaves([plain.best]), plain.evaluations
    as_one_leaf = data_bits(settings.fitness, counts.sum(axis=0, keepdims=True))
    if done == total or data_bits(settings.fitness, counts) <= _UNEXPLAINED_SHARE * as_one_leaf:
        return plain
    bold = run(_BOLD_WEIGHT, done)
    rivals = [plain.best, bold.best]
    scores = fitnesses(
        settings.fitness, _JUDGING_WEIGHT, space.attributes, rivals, count_leaves(rivals)
    )
    return Evolved(rivals[int(scores.argmin())], plain.history + bold.history)

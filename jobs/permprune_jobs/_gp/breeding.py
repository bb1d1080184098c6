"""What the presets differ in: how trees are made, and which count as fit. This is Rockett's way."""

from collections.abc import Callable
from operator import attrgetter
from random import Random
from typing import NamedTuple

from permprune_jobs._gp.settings import GPSettings
from permprune_jobs._gp.trees import Alphabet, Expression


class Individual(NamedTuple):
    fitness: float  # less is fitter
    tree: Expression
    scaling: tuple[float, float] = (0.0, 1.0)  # the model is `offset + factor * tree`


BY_FITNESS = attrgetter("fitness")
SizeOf = Callable[[Expression], int]  # the nodes of a tree as it will be written


class Breeder:
    def __init__(self, alphabet: Alphabet, settings: GPSettings, size_of: SizeOf) -> None:
        self.alphabet, self.settings, self.size_of = alphabet, settings, size_of
        self.rng = Random(settings.seed)

    def fits(self, tree: Expression) -> bool:
        return self.size_of(tree) <= self.settings.node_limit

    def founders(self, count: int) -> list[Expression]:
        return [self.founder(self.settings.node_limit) for _ in range(count)]

    def founder(self, largest: int) -> Expression:
        while True:
            tree = self.alphabet.random_of_size(self.rng.randint(1, largest), self.rng)
            if self.fits(tree):
                return tree

    def individual(self, tree: Expression, loss: float, scaling: tuple[float, float]) -> Individual:
        return Individual(loss, tree, scaling)

    def survivors(self, ranked: list[Individual], count: int) -> list[Individual]:
        return ranked[:count]

    def best(self, ranked: list[Individual]) -> Individual:
        return ranked[0]

    def parent(self, population: list[Individual], rivals: int) -> Expression:
        return min(self.rng.choices(population, k=rivals), key=BY_FITNESS).tree

    def child(self, population: list[Individual]) -> Expression:
        mother, father = self.parent(population, 2), self.parent(population, 2)
        child = self.alphabet.crossed(mother, father, self.settings.internal_share, self.rng)
        child = self.alphabet.mutated(child, self.settings.mutation_depth, self.rng)
        return child if self.fits(child) else self.rng.choice((mother, father))

"""What the presets differ in: how trees are made, and which count as fit. This is Rockett's way."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter, countOf
from random import Random
from typing import NamedTuple

import numpy as np

from permprune_core.fitting.goals import price_of_a_node
from permprune_core.refining.settings import ROWS_TO_FIT_AND_TEST
from permprune_core.searching.score import misfits
from permprune_core.text.dialects.packed_codes import NEXT_CONSTANT
from permprune_jobs._gp.settings import GPSettings
from permprune_jobs._gp.trees import Alphabet, Expression, constant
from permprune_jobs._rows import Dataset

_LARGEST_FOUNDER = 12
_RIVALS = 4
_CROSSOVER_SHARE = 0.3
_TRIES = 10  # to breed a formula that is new
# Prices are in units of log(rows) / rows. The search's are low, so that it can pass through curves.
_SEARCH_PRICES = {"add": 0.0, "sub": 0.0, "mul": 0.5}  # 1 for any other operator
_SEARCH_LEAF_PRICE = 0.5
# The final choice is wary of curves: far more are tried than straight terms, so more fit by chance.
_LEAF_PRICE, _CURVE_PRICE = 0.3, 3.0
_STRAIGHT = ("add", "sub", "neg")
_EXACT = 1e-24  # of the target's mean square: smaller losses differ only by rounding
_SURVIVORS_OF_ONE_SIZE = 6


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


class TableBreeder(Breeder):
    def __init__(
        self, alphabet: Alphabet, settings: GPSettings, size_of: SizeOf, rows: Dataset
    ) -> None:
        super().__init__(alphabet, settings, size_of)
        self._rows, self._bred = rows, set[tuple[int, ...]]()
        self._least_loss = max(_EXACT * float(np.square(rows.y).mean()), 1e-300)
        self._variance = float(rows.y.var()) + self._least_loss
        self._unit_price = math.log(len(rows)) / len(rows)
        leaves = alphabet.width + 1
        self._prices = [_SEARCH_PRICES.get(n, 1) for n in alphabet.names] + [
            _SEARCH_LEAF_PRICE
        ] * leaves
        self._final_prices = [_CURVE_PRICE * (n not in _STRAIGHT) for n in alphabet.names] + [
            _LEAF_PRICE
        ] * leaves
        self._champion: tuple[float, Individual] | None = None
        self._names = [alphabet.names[code] for code in alphabet.chosen]
        self._binary = [alphabet.names[c] for c in alphabet.chosen if alphabet.arity[c] == 2]

    def founders(self, count: int) -> list[Expression]:
        lines = self._straight_lines()[: count // 2]
        return lines + [self.founder(_LARGEST_FOUNDER) for _ in range(count - len(lines))]

    def _straight_lines(self) -> list[Expression]:
        """In the best column, the best two, and so on, by forward selection."""
        if not {"add", "mul"} <= set(self._names):
            return []
        X, y = self._rows.X - self._rows.X.mean(axis=0), self._rows.y - self._rows.y.mean()
        least, lines = 1e-12 * np.square(X).sum(axis=0), list[Expression]()
        while (is_left := (squares := np.square(X).sum(axis=0)) > least).any():
            gains = np.square((X * y[:, None]).sum(axis=0)) / np.where(is_left, squares, 1)
            best = int(np.where(is_left, gains, -1).argmax())
            line = self.alphabet.variable(best)
            line = self.alphabet.call("add", lines[-1], self._scaled(line)) if lines else line
            if not self.fits(line):
                break
            lines.append(line)
            X = X - X[:, [best]] * (X * X[:, [best]]).sum(axis=0) / squares[best]
        return lines

    def individual(self, tree: Expression, loss: float, scaling: tuple[float, float]) -> Individual:
        """Its fitness is the length of its description, for each row."""
        misfit = math.log(loss + self._least_loss)
        price = sum(map(self._prices.__getitem__, tree.codes))
        individual = Individual(misfit + self._unit_price * price, tree, scaling)
        length = misfit + self._unit_price * self._final_price(tree)
        if (rows := len(self._rows)) < ROWS_TO_FIT_AND_TEST:  # its constants could fit them all
            fitted = len(tree.constants) + 2 * self.settings.linear_scaling
            misfit = float(misfits(loss + self._least_loss, self._variance, fitted, rows))
            length = misfit + price_of_a_node(rows) / rows * self._final_price(tree)
        if self._champion is None or length < self._champion[0]:
            self._champion = length, individual
        return individual

    def _final_price(self, tree: Expression) -> float:
        """A product with a constant is no curve."""
        scalings = countOf(pairwise(tree.codes), (self.alphabet.names.index("mul"), NEXT_CONSTANT))
        return sum(map(self._final_prices.__getitem__, tree.codes)) - _CURVE_PRICE * scalings

    def best(self, ranked: list[Individual]) -> Individual:
        assert self._champion
        return self._champion[1]

    def survivors(self, ranked: list[Individual], count: int) -> list[Individual]:
        """The best few of each size come first, so that small ideas stay beside the large."""
        seen = Counter[int]()
        fitnesses = set[float]()
        leaders, others = list[Individual](), list[Individual]()
        for individual in ranked:
            size, fitness = len(individual.tree.codes), round(individual.fitness, 4)
            is_new = fitness not in fitnesses
            fitnesses.add(fitness)
            seen[size] += is_new
            (leaders if is_new and seen[size] <= _SURVIVORS_OF_ONE_SIZE else others).append(
                individual
            )
        return (leaders + others)[:count]

    def child(self, population: list[Individual]) -> Expression:
        for _ in range(_TRIES):
            mother = self.parent(population, _RIVALS)
            if self.rng.random() < _CROSSOVER_SHARE:
                father = self.parent(population, _RIVALS)
                child = self.alphabet.crossed(
                    mother, father, self.settings.internal_share, self.rng
                )
            else:
                child = self._mutated(mother)
            if tuple(child.codes) not in self._bred and self.fits(child):
                self._bred.add(tuple(child.codes))
                return child
        return mother

    def _mutated(self, tree: Expression) -> Expression:
        rng, alphabet = self.rng, self.alphabet
        node = 0 if rng.random() < 0.15 else rng.randrange(len(tree.codes))
        old = alphabet.subtree(tree, node)
        match rng.choices(("wrap", "swap", "hoist", "regrow"), (5, 2, 2, 1))[0]:
            case "wrap":
                new = self._wrapped(old)
            case "swap":
                new = self._swapped(old)
            case "hoist":
                new = alphabet.subtree(old, rng.randrange(len(old.codes)))
            case _:
                new = alphabet.random_within_depth(self.settings.mutation_depth, rng)
        return alphabet.grafted(tree, node, new)

    def _wrapped(self, tree: Expression) -> Expression:
        """As an operand of a new operator."""
        rng = self.rng
        name = rng.choice(self._binary if self._binary and rng.random() < 0.6 else self._names)
        if name not in self._binary:
            return self.alphabet.call(name, self._scaled(tree) if rng.random() < 0.35 else tree)
        other = self._terminal()
        if rng.random() < 0.3:
            other = self._wrapped(other)
        if name in ("add", "sub") and other.codes != [NEXT_CONSTANT] and rng.random() < 0.5:
            other = self._scaled(other)
        return self.alphabet.call(name, *((tree, other) if rng.random() < 0.7 else (other, tree)))

    def _swapped(self, tree: Expression) -> Expression:
        """With another root of the same arity."""
        alphabet = self.alphabet
        arity = alphabet.arity[tree.codes[0]]
        if not arity:
            return self._terminal()
        alike = [code for code in alphabet.chosen if alphabet.arity[code] == arity]
        return Expression([self.rng.choice(alike), *tree.codes[1:]], tree.constants)

    def _terminal(self) -> Expression:
        if self.rng.random() < 0.7:
            return self.alphabet.variable(self.rng.randrange(self.alphabet.width))
        return constant(self.rng.uniform(-3, 3))

    def _scaled(self, tree: Expression) -> Expression:
        if "mul" not in self._names:
            return tree
        return self.alphabet.call("mul", constant(self.rng.uniform(-0.5, 0.5)), tree)

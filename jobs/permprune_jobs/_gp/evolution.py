"""Each preset's way to breed and rank trees, and the generation loop that uses it."""

import math
from collections import Counter
from itertools import pairwise
from operator import attrgetter, countOf
from random import Random
from typing import Any, NamedTuple

import numpy as np

from permprune_core.fitting.goals import price_of_a_node
from permprune_core.refining.options import ROWS_TO_FIT_AND_TEST
from permprune_core.searching.score import misfits
from permprune_core.text.dialects.packed import NEXT_CONSTANT
from permprune_core.trees.table import Table
from permprune_jobs._gp.settings import GPSettings
from permprune_jobs._gp.trees import PackedTree, constant
from permprune_jobs._gp.units import Units
from permprune_jobs._inputs import Progress, Service, without_errors

_MOST_FITTED_ROWS = 1000  # from a longer table, a search that fits constants takes a sample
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

BY_FITNESS = attrgetter("fitness")
Scaling = tuple[float, float]  # the model is `offset + factor * tree`


class Individual(NamedTuple):
    fitness: float  # less is fitter
    tree: PackedTree
    scaling: Scaling


class Breeder:
    """Breeds as in Rockett (2018), where the fitness is the loss."""

    def __init__(self, rows: Table, settings: GPSettings, units: Units) -> None:
        self.rows, self.settings, self.units = rows, settings, units
        self.alphabet, self.rng = units.alphabet, Random(settings.seed)

    def fits(self, tree: PackedTree) -> bool:
        return self.units.written_size(tree) <= self.settings.node_limit

    def founders(self, count: int) -> list[PackedTree]:
        return [self.founder(self.settings.node_limit) for _ in range(count)]

    def founder(self, largest: int) -> PackedTree:
        while True:
            tree = self.alphabet.random_of_size(self.rng.randint(1, largest), self.rng)
            if self.fits(tree):
                return tree

    def individual(self, tree: PackedTree, loss: float, scaling: Scaling = (0, 1)) -> Individual:
        return Individual(loss, tree, scaling)

    def survivors(self, ranked: list[Individual], count: int) -> list[Individual]:
        return ranked[:count]

    def best(self, ranked: list[Individual]) -> Individual:
        return ranked[0]

    def parent(self, population: list[Individual], rivals: int) -> PackedTree:
        return min(self.rng.choices(population, k=rivals), key=BY_FITNESS).tree

    def child(self, population: list[Individual]) -> PackedTree:
        mother, father = self.parent(population, 2), self.parent(population, 2)
        child = self.alphabet.crossed(mother, father, self.settings.internal_share, self.rng)
        child = self.alphabet.mutated(child, self.settings.mutation_depth, self.rng)
        return child if self.fits(child) else self.rng.choice((mother, father))


class TableBreeder(Breeder):
    """Breeds for users' tables: small steps, a price on size, and no formula bred twice."""

    def __init__(self, rows: Table, settings: GPSettings, units: Units) -> None:
        super().__init__(rows, settings, units)
        alphabet, self._y = self.alphabet, np.asarray(rows.y)
        self._bred = set[tuple[int, ...]]()
        self._least_loss = max(_EXACT * float(np.square(self._y).mean()), 1e-300)
        self._variance = float(self._y.var()) + self._least_loss
        self._unit_price = math.log(len(rows)) / len(rows)
        self._prices = [_SEARCH_PRICES.get(name, 1) for name in alphabet.names]  # by code
        self._prices += [_SEARCH_LEAF_PRICE] * (alphabet.width + 1)
        self._final_prices = [0 if name in _STRAIGHT else _CURVE_PRICE for name in alphabet.names]
        self._final_prices += [_LEAF_PRICE] * (alphabet.width + 1)
        self._champion: tuple[float, Individual] | None = None
        self._names = [alphabet.names[code] for code in alphabet.chosen]
        self._binary = [alphabet.names[c] for c in alphabet.chosen if alphabet.arity[c] == 2]

    def founders(self, count: int) -> list[PackedTree]:
        lines = self._straight_lines()[: count // 2]
        return lines + [self.founder(_LARGEST_FOUNDER) for _ in range(count - len(lines))]

    def _straight_lines(self) -> list[PackedTree]:
        """Returns lines in the best column, the best two, and so on, by forward selection."""
        if not {"add", "mul"} <= set(self._names):
            return []
        X, y = self.rows.X - self.rows.X.mean(axis=0), self._y - self._y.mean()
        least, lines = 1e-12 * np.square(X).sum(axis=0), list[PackedTree]()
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

    def individual(self, tree: PackedTree, loss: float, scaling: Scaling = (0, 1)) -> Individual:
        """Takes the description length per row as the fitness, and keeps track of the champion."""
        misfit = math.log(loss + self._least_loss)
        price = sum(map(self._prices.__getitem__, tree.codes))
        individual = Individual(misfit + self._unit_price * price, tree, scaling)
        length = misfit + self._unit_price * self._final_price(tree)
        if (rows := len(self.rows)) < ROWS_TO_FIT_AND_TEST:  # its constants could fit them all
            fitted = len(tree.constants) + 2 * self.settings.linear_scaling
            misfit = float(misfits(loss + self._least_loss, self._variance, fitted, rows))
            length = misfit + price_of_a_node(rows) / rows * self._final_price(tree)
        if self._champion is None or length < self._champion[0]:
            self._champion = length, individual
        return individual

    def _final_price(self, tree: PackedTree) -> float:
        """Sums the nodes' prices, where a product with a constant is no curve."""
        scalings = countOf(pairwise(tree.codes), (self.alphabet.names.index("mul"), NEXT_CONSTANT))
        return sum(map(self._final_prices.__getitem__, tree.codes)) - _CURVE_PRICE * scalings

    def best(self, ranked: list[Individual]) -> Individual:
        assert self._champion
        return self._champion[1]

    def survivors(self, ranked: list[Individual], count: int) -> list[Individual]:
        """Takes the best few of each size first, so that small ideas stay beside the large."""
        seen = Counter[int]()
        fitnesses = set[float]()
        leaders, others = list[Individual](), list[Individual]()
        for individual in ranked:
            size, fitness = len(individual.tree.codes), round(individual.fitness, 4)
            is_new = fitness not in fitnesses
            fitnesses.add(fitness)
            seen[size] += is_new
            leads = is_new and seen[size] <= _SURVIVORS_OF_ONE_SIZE
            (leaders if leads else others).append(individual)
        return (leaders + others)[:count]

    def child(self, population: list[Individual]) -> PackedTree:
        for _ in range(_TRIES):
            mother = self.parent(population, _RIVALS)
            if self.rng.random() < _CROSSOVER_SHARE:
                father, share = self.parent(population, _RIVALS), self.settings.internal_share
                child = self.alphabet.crossed(mother, father, share, self.rng)
            else:
                child = self._mutated(mother)
            if tuple(child.codes) not in self._bred and self.fits(child):
                self._bred.add(tuple(child.codes))
                return child
        return mother

    def _mutated(self, tree: PackedTree) -> PackedTree:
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

    def _wrapped(self, tree: PackedTree) -> PackedTree:
        """Makes the tree an operand of a new operator."""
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

    def _swapped(self, tree: PackedTree) -> PackedTree:
        """Gives the tree another root of the same arity."""
        alphabet = self.alphabet
        arity = alphabet.arity[tree.codes[0]]
        if not arity:
            return self._terminal()
        alike = [code for code in alphabet.chosen if alphabet.arity[code] == arity]
        return PackedTree([self.rng.choice(alike), *tree.codes[1:]], tree.constants)

    def _terminal(self) -> PackedTree:
        if self.rng.random() < 0.7:
            return self.alphabet.variable(self.rng.randrange(self.alphabet.width))
        return constant(self.rng.uniform(-3, 3))

    def _scaled(self, tree: PackedTree) -> PackedTree:
        if "mul" not in self._names:
            return tree
        return self.alphabet.call("mul", constant(self.rng.uniform(-0.5, 0.5)), tree)


def evolve(
    service: Service, rows: Table, settings: GPSettings, progress: Progress | None = None
) -> PackedTree:
    """Returns the best formula that evolves on the rows, in their own units."""
    units = Units(rows, settings)
    rows = units.applied(rows)
    if settings.fit_steps and len(rows) > _MOST_FITTED_ROWS:
        order = np.random.default_rng(settings.seed).permutation(len(rows))
        rows = rows.take(order[:_MOST_FITTED_ROWS])
    breeder = (TableBreeder if settings.preset == "table" else Breeder)(rows, settings, units)

    elite = min(round(settings.elitism * settings.population), settings.population - 1)
    offspring = breeder.founders(min(settings.population, settings.evaluations))
    population: list[Individual] = []
    evaluations = generation = 0
    while offspring:
        survivors = breeder.survivors(population, settings.population - len(offspring))
        population = survivors + _score(service, breeder, offspring)
        evaluations += len(offspring)
        generation += 1
        wanted = min(settings.population - elite, settings.evaluations - evaluations)
        if wanted and settings.prune_every and generation % settings.prune_every == 0:
            population = _prune(service, breeder, population)
        population.sort(key=BY_FITNESS)
        offspring = [breeder.child(population) for _ in range(wanted)]
        if progress:
            progress(evaluations, settings.evaluations)
    best = breeder.best(population)
    return units.restored(best.tree, best.scaling)


def _score(service: Service, breeder: Breeder, trees: list[PackedTree]) -> list[Individual]:
    """Evaluates the trees in one call. Each keeps the constants that were fitted for it."""
    options = breeder.settings.model_dump(include={"fit_steps", "linear_scaling"})
    packed = [tree.packed() for tree in trees]
    results = service.evaluate(packed, breeder.rows, **options, **breeder.alphabet.reading)
    scored = []
    for tree, result in zip(trees, without_errors(results), strict=True):
        fitted: Any = result.constants
        if fitted is None:
            scored.append(breeder.individual(tree, _or_worst(result.loss)))
        elif None in fitted:
            scored.append(breeder.individual(tree, math.inf))
        else:
            offset, factor, *own = fitted if options["linear_scaling"] else (0.0, 1.0, *fitted)
            refitted = PackedTree(tree.codes, own)
            scored.append(breeder.individual(refitted, _or_worst(result.loss), (offset, factor)))
    return scored


def _prune(service: Service, breeder: Breeder, population: list[Individual]) -> list[Individual]:
    """Prunes on the training rows, so that the validation rows stay unseen until the end."""
    settings, packed = breeder.settings, [each.tree.packed() for each in population]
    # Without its scaling, a tree's loss says nothing.
    rule = "identical" if settings.linear_scaling else settings.rule
    options = {"rule": rule, "seed": settings.seed, **breeder.alphabet.reading}
    results: list[Any] = without_errors(service.prune(packed, breeder.rows, None, **options))
    trees = [PackedTree(r.tree["codes"], list(map(float, r.tree["constants"]))) for r in results]
    if settings.linear_scaling:
        return _score(service, breeder, trees)
    pairs = zip(trees, results, strict=True)
    return [breeder.individual(tree, _or_worst(result.loss_after)) for tree, result in pairs]


def _or_worst(loss: float | None) -> float:
    return math.inf if loss is None else loss

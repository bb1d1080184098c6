"""Moves that bring a shape into a formula. Thousands are screened by linear least squares."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from permprune_core.algebra.expressions import Expression, batch_of, nodes_of, number
from permprune_core.algebra.parts import factors_of, terms_of
from permprune_core.backend.steps import Outputs, Regressions
from permprune_core.fitting.goals import Goal
from permprune_core.fitting.waves import most_cycles_resolved, strongest_cycles
from permprune_core.searching import tuning
from permprune_core.searching.loop import Move
from permprune_core.searching.products import Products, call, power_of
from permprune_core.searching.score import costs
from permprune_core.searching.shapes import (
    NARROW_PEAKS,
    PARTNERS,
    SHAPES,
    SLOW_CYCLES,
    Shape,
    Span,
    waves,
)
from permprune_core.searching.templates import filled, is_writable
from permprune_core.trees.arrays import Floats, Ints, offsets_of
from permprune_core.trees.operators import CONSTANT, VARIABLE
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch

_ONE, _LIKE = number(1.0), Batch.pack([])
_PLACEHOLDERS = {"p": number(np.pi), "q": number(np.e)}
_FEWEST_VALUES, _BINS = 4, 12
_RUNS, _FEWEST_RUNS = (4, 8, 16, 32), 32  # a wider peak is on the grid
_COLLINEAR = 1e-9


class Argument(NamedTuple):
    tree: Expression
    values: Floats  # on all the goal's rows
    columns: frozenset[int]

    @property
    def clock(self) -> Floats:
        return np.asarray((self.values - self.values.min()) / np.ptp(self.values))

    @property
    def is_far(self) -> bool:
        """Returns whether it is so far from 0 that a frequency could pass for a phase."""
        return bool(np.abs(self.values).min() > tuning.FAR_FROM_ZERO * np.ptp(self.values))


class Setting(NamedTuple):
    """A sum of some terms and of a carrier times the shape, each with a free factor."""

    terms: tuple[Expression, ...]
    carrier: Expression
    kind: str = ""  # of the settings of one kind, each shape keeps only its best


class Bank:
    """Shapes of one argument at every point of their grids, with their values on the sample."""

    @np.errstate(all="ignore")
    def __init__(self, sample: Goal, argument: Argument, shapes: Sequence[Shape]) -> None:
        span, self.argument = Span(np.unique(argument.values)), argument
        self.shapes = [each for each in shapes if span.low >= 0 or not each.needs_no_sign]
        forms = [filled(each.text, {"u": argument.tree} | _PLACEHOLDERS) for each in self.shapes]
        grids = [[a.ravel() for a in np.broadcast_arrays(*each.grid(span))] for each in self.shapes]
        # The nudge keeps a value of a grid from being taken for a part of the form.
        self._grids = [np.transpose(grid or [np.zeros(1)]) * (1 + tuning.NUDGE) for grid in grids]
        self.firsts = offsets_of(np.array(list(map(len, self._grids))))
        plain = batch_of(forms, [0] * len(forms), _LIKE)
        self.costs, owners = costs(plain)[0], np.arange(len(forms)).repeat(np.diff(self.firsts))
        batch = plain.take(owners)
        places = [batch.nodes["value"] == each.head.value for each in _PLACEHOLDERS.values()]
        for at, is_place in enumerate(places):
            own = np.concatenate([grid[:, min(at, grid.shape[1] - 1)] for grid in self._grids])
            batch.nodes["value"][is_place] = own[batch.tree[is_place]]
        self.outputs: Outputs = sample.backend.formulas.outputs(sample.targets.rows, batch)

    def formula(self, shape: int, point: int) -> Expression:
        values = map(number, self._grids[shape][point].tolist())
        parts = dict(zip(_PLACEHOLDERS, values, strict=False))
        return filled(self.shapes[shape].text, {"u": self.argument.tree} | parts)


class Hit(NamedTuple):
    """The best point of a shape's grid, in the best setting of one kind."""

    loss: float
    cost: float
    bank: Bank
    setting: Setting
    shape: int
    point: int


class Trial(NamedTuple):
    """A bank, and the settings in which to try it."""

    bank: Bank
    settings: list[Setting]

    def hits(self, totals: Floats, falls: Floats) -> Iterator[Hit]:
        """Yields the hits, from each setting's sum of squares and its fall by each output."""
        bank, settings = self
        # They are rounded, so that back ends whose last bits differ pick alike.
        shares = (falls / np.fmax(totals, 1e-300)[:, None]).astype(np.float32)
        best = np.maximum.reduceat(shares, bank.firsts[:-1], axis=1)
        losses = totals[:, None] * np.fmax(1 - best, 1e-6)
        kinds = np.array([each.kind for each in settings])
        for kind in dict.fromkeys(kinds.tolist()):
            own = np.flatnonzero(kinds == kind)
            setting = settings[own[0]]
            cost = sum(
                each.size + 3 for each in (*setting.terms, setting.carrier) if each is not _ONE
            )
            for shape, at in enumerate(own[losses[own].argmin(axis=0)].tolist()):
                if best[at, shape] > 0:
                    point = int(shares[at, bank.firsts[shape] : bank.firsts[shape + 1]].argmax())
                    figures = losses[at, shape], cost + bank.costs[shape]
                    yield Hit(*figures, bank, settings[at], shape, point)


class Screen:
    """Finds the shapes that best complete a formula, for one goal."""

    def __init__(self, goal: Goal, products: Products, seed: int) -> None:
        self.goal, self._products = goal, products
        self._sample = goal.sample(tuning.SCREENED_ROWS, seed)
        self._y, self._scales = _as_least_squares(self._sample)
        self._arguments = _arguments(goal, products)
        self._banks, self._clocks = list[Bank](), list[tuple[Argument, float]]()
        for each in self._arguments:
            most = 0 if each.is_far else most_cycles_resolved(each.clock)
            cycles = SLOW_CYCLES[: SLOW_CYCLES.searchsorted(most)]
            self._banks.append(
                self._bank(each, (*SHAPES, *waves(cycles)) if len(cycles) else SHAPES)
            )
            if len(each.columns) == 1 and most > SLOW_CYCLES[-1]:
                self._clocks.append((each, most))
        self._values: dict[bytes, Floats] = {}
        self._bases: dict[tuple[bytes, ...], Floats] = {}

    def first_moves(self) -> list[Move]:
        """Returns shapes alone, and in a sum or a product with one plain partner."""
        trials, variables = list[Trial](), self._products.vocabulary.variables
        for bank in [*self._banks, *self._fast_waves(number(0.0))]:
            own = bank.argument.columns
            partners = [(each, str(at)) for at, each in enumerate(variables) if at not in own]
            if len(variables) <= 2 and len(own) == 1:
                partners += self._partners(bank.argument)
            settings = [Setting((), _ONE, "alone"), Setting((_ONE,), _ONE, "on a level")]
            for partner, kind in partners:
                settings.append(Setting((_ONE, partner), _ONE, f"plus {kind}"))
                settings.append(Setting((_ONE,), partner, f"times {kind}"))
            trials.append(Trial(bank, settings))
        return self._best(self._hits(trials), tuning.FIRST_SHAPE_MOVES)

    def moves(self, tree: Expression) -> list[Move]:
        """Returns the formula with a shape as a new term, or as a factor of one that it has."""
        factors = [_varying_factors(term) for _, term in terms_of(tree)]
        factors = [own for own in factors if own]
        terms, trials = tuple(map(_product, factors)), list[Trial]()
        for bank in [*self._banks, *self._fast_waves(tree)]:
            settings = {((_ONE, *terms), _ONE): None}
            for at, own in enumerate(factors[: tuning.MOST_TERMS_SCREENED]):
                apart = [each for each in own if bank.argument.columns.isdisjoint(_read(each[0]))]
                for carrier in (terms[at], _product(apart)):
                    settings[(_ONE, *terms), carrier] = None
                    settings[(_ONE, *terms[:at], *terms[at + 1 :]), carrier] = None
            distinct = {(*(t.code for t in ts), c.code): (ts, c) for ts, c in settings}.values()
            trials.append(Trial(bank, [Setting(*own, str(at)) for at, own in enumerate(distinct)]))
        return self._best(self._hits(trials), tuning.SHAPE_MOVES)

    def narrow_peaks(self, tree: Expression) -> Iterator[Expression]:
        """Yields the formula with a peak at any short run of rows that it clearly misses.

        Such a peak may lie between the sample's rows, so this looks at them all.
        """
        left, (_, scales) = self._left_by(tree), _as_least_squares(self.goal)
        least = tuning.CLEAR_PEAK * self.goal.node_price * (left @ left)
        for argument in (each for each in self._arguments if len(each.columns) == 1):
            order = argument.values.argsort(kind="stable")
            gain, height, run = _most_missed_run(left[order], scales[order])
            low, high = argument.values[order[run]][[0, -1]].tolist()
            for text in NARROW_PEAKS if gain > least and low < high else ():
                if is_writable(text, self._products.vocabulary):
                    own = {"c": height, "p": (low + high) / 2, "q": (2 / (high - low)) ** 2}
                    parts = {name: number(each * (1 + tuning.NUDGE)) for name, each in own.items()}
                    yield filled(text, parts | {"a": tree, "u": argument.tree})

    @np.errstate(all="ignore")
    def _left_by(self, tree: Expression) -> Floats:
        """Returns the formula's scaled residuals on all the goal's rows."""
        goal, (y, scales) = self.goal, _as_least_squares(self.goal)
        [outputs] = goal.backend.predict(goal.targets.rows, batch_of([tree], [0], _LIKE))
        return np.asarray(np.nan_to_num((y - outputs) * scales, posinf=0, neginf=0))

    def _bank(self, argument: Argument, shapes: Sequence[Shape]) -> Bank:
        writable = [each for each in shapes if is_writable(each.text, self._products.vocabulary)]
        checkpoint()
        return Bank(self._sample, argument, writable or SHAPES[:1])

    def _partners(self, argument: Argument) -> Iterator[tuple[Expression, str]]:
        bank = self._bank(argument, PARTNERS)
        for at, count in enumerate(np.diff(bank.firsts).tolist()):
            yield from ((bank.formula(at, point), bank.shapes[at].text) for point in range(count))

    @np.errstate(all="ignore")
    def _fast_waves(self, tree: Expression) -> Iterator[Bank]:
        """Yields waves at the frequencies that stand out in what the formula leaves."""
        if not is_writable("sin(u)", self._products.vocabulary):
            return
        left = self._left_by(tree)
        for argument, most in self._clocks:
            cycles = strongest_cycles(argument.clock, left, math.ceil(most))
            if ((cycles := cycles[cycles < most][: tuning.FREQUENCIES]) > SLOW_CYCLES[-1]).any():
                yield self._bank(argument, waves(cycles))

    def _hits(self, trials: list[Trial]) -> list[Hit]:
        if not trials:
            return []
        settings = [each for trial in trials for each in trial.settings]
        self._values_of([tree for each in settings for tree in (each.carrier, *each.terms)])
        sets, totals = zip(*map(self._regressions, trials), strict=True)
        falls = self.goal.backend.fitting.regress(self._sample.targets.rows, sets)
        return list(chain.from_iterable(map(Trial.hits, trials, totals, falls)))

    @np.errstate(all="ignore")
    def _regressions(self, trial: Trial) -> tuple[Regressions, Floats]:
        """Returns one for each setting, and the sum of squares that its terms alone leave."""
        values = self._values_of([each.carrier for each in trial.settings])
        vectors, totals = list[Floats](), list[float]()
        carriers = _of_unit_size(values * self._scales)
        for setting, carrier in zip(trial.settings, carriers, strict=True):
            left, *basis = self._residuals_and_basis(setting.terms)
            vectors.append(carrier * np.array([carrier, left, *basis]))
            totals.append(left @ left)
        firsts = offsets_of(np.array(list(map(len, vectors))))
        checkpoint()
        return Regressions(trial.bank.outputs, firsts, np.vstack(vectors)), np.array(totals)

    def _values_of(self, trees: Sequence[Expression]) -> Floats:
        """Returns their values on the sample, with 0 for any that is not finite."""
        if new := {each.code: each for each in trees if each.code not in self._values}:
            batch = batch_of(list(new.values()), [0] * len(new), _LIKE)
            found = self.goal.backend.predict(self._sample.targets.rows, batch)
            self._values.update(zip(new, np.nan_to_num(found, posinf=0, neginf=0), strict=True))
        return np.array([self._values[each.code] for each in trees]).reshape(-1, len(self._y))

    def _residuals_and_basis(self, terms: tuple[Expression, ...]) -> Floats:
        """Returns what the terms leave of the targets, and then an orthonormal basis of them."""
        if (key := tuple(each.code for each in terms)) not in self._bases:
            columns = _of_unit_size(self._values_of(terms) * self._scales)
            _, strengths, basis = np.linalg.svd(columns, full_matrices=False)
            basis, y = basis[strengths > _COLLINEAR], self._y * self._scales
            self._bases[key] = np.vstack([y - basis @ y @ basis, basis])
        return self._bases[key]

    @np.errstate(all="ignore")
    def _best(self, hits: list[Hit], count: int) -> list[Move]:
        """Returns the hits that rank best at some price, each with an offset and without."""
        if not hits:
            return []
        losses, cost = np.array([each[:2] for each in hits]).T
        misfits = np.log(losses).astype(np.float32)
        prices = np.array(tuning.SHAPE_PRICES)[:, None] * self._sample.node_price
        ranks = (misfits + prices * cost).argsort(kind="stable").argsort().min(axis=0)
        hits = [hits[at] for at in ranks.argsort(kind="stable")[:count].tolist()]
        sums = list[tuple[Expression, ...]]()
        for hit in hits:
            shape, (terms, carrier, _) = hit.bank.formula(hit.shape, hit.point), hit.setting
            new = shape if carrier is _ONE else call("mul", carrier, shape)
            sums += [(*terms, new), (*terms[1:], new)] if terms else [(new,)]
        return [Move(0, tree) for tree in self._fitted(sums)]

    def _fitted(self, sums: list[tuple[Expression, ...]]) -> Iterator[Expression]:
        """Yields each sum with the factors of least squares."""
        counts = np.array(list(map(len, sums)))
        is_used = np.arange(counts.max()) < counts[:, None]
        columns = np.zeros((*is_used.shape, len(self._y)))
        columns[is_used] = self._values_of([term for own in sums for term in own]) * self._scales
        sizes = np.fmax(np.abs(columns).max(axis=2), 1e-300)
        columns /= sizes[:, :, None]
        normal = columns @ columns.swapaxes(1, 2) + _COLLINEAR * np.eye(counts.max())
        factors = np.linalg.solve(normal, columns @ (self._y * self._scales)[:, None])[:, :, 0]
        for terms, own in zip(sums, (factors / sizes).tolist(), strict=True):
            pairs = zip(map(number, own), terms, strict=False)
            scaled = (
                factor if term is _ONE else call("mul", factor, term) for factor, term in pairs
            )
            yield reduce(lambda left, right: call("add", left, right), scaled)


def _as_least_squares(goal: Goal) -> tuple[Floats, Floats]:
    """Returns targets, and a factor for each row's error, whose squares stand in for the loss."""
    squares = goal.as_least_squares()
    return squares.values[0], np.sqrt(squares.weights[0])


@np.errstate(all="ignore")
def _most_missed_run(left: Floats, scales: Floats) -> tuple[float, float, slice]:
    """Returns the short run of rows that gains most by an offset, with that gain and offset."""
    best = 0.0, 0.0, slice(0, 1)
    pulls, weights = (np.append(0, each.cumsum()) for each in (left * scales, scales * scales))
    for count in (each for each in _RUNS if each * _FEWEST_RUNS <= len(left)):
        pull, weight = (each[count:] - each[:-count] for each in (pulls, weights))
        gains = np.nan_to_num(pull * pull / weight, posinf=0).astype(np.float32)
        if gains[first := int(gains.argmax())] > best[0]:
            best = (
                float(gains[first]),
                float(pull[first] / weight[first]),
                slice(first, first + count),
            )
    return best


def _of_unit_size(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.fmax(np.abs(vectors).max(axis=1, keepdims=True), 1e-300))


def _varying_factors(term: Expression) -> list[tuple[Expression, float]]:
    return [(base, power) for base, power in factors_of(term) if base.head.op != CONSTANT]


def _product(factors: list[tuple[Expression, float]]) -> Expression:
    product = _ONE
    for base, power in factors:
        own = power_of(base, abs(power))
        product = (
            own
            if product is _ONE and power > 0
            else call("mul" if power > 0 else "div", product, own)
        )
    return product


def _read(tree: Expression) -> Ints:
    nodes = nodes_of(tree)
    return np.asarray(nodes["column"][nodes["op"] == VARIABLE])


@np.errstate(all="ignore")
def _arguments(goal: Goal, products: Products) -> list[Argument]:
    """Returns the columns, and the most telling products, differences and ratios of two."""
    X, variables = goal.X, products.vocabulary.variables
    alone = [Argument(each, X[:, at], frozenset([at])) for at, each in enumerate(variables)]
    alone = [each for each in alone if len(np.unique(each.values)) >= _FEWEST_VALUES]
    pairs = []
    for (a, first, own), (b, second, other) in combinations(alone, 2):
        pairs.append(Argument(call("mul", a, b), first * second, own | other))
        if "sub" in products.vocabulary.operators:
            pairs.append(Argument(call("sub", a, b), first - second, own | other))
        if other <= set(products.positive) and "div" in products.vocabulary.operators:
            pairs.append(Argument(call("div", a, b), first / second, own | other))
    pairs = [each for each in pairs if np.isfinite(np.ptp(each.values))]
    pairs = [each for each in pairs if len(np.unique(each.values)) >= _FEWEST_VALUES]
    ranks = goal.values[0].argsort(kind="stable").argsort()
    bins = np.arange(len(ranks)) * _BINS // len(ranks)

    def explained(argument: Argument) -> float:
        in_order = ranks[argument.values.argsort(kind="stable")]
        return float(np.nansum(np.square(np.bincount(bins, in_order)) / np.bincount(bins)))

    return alone + sorted(pairs, key=explained, reverse=True)[: tuning.MOST_PRODUCTS_SCREENED]

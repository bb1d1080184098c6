"""A formula to be fitted as it stands: its parameters, and starting values for them."""

import itertools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from permprune_core.backend.steps import Problem
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import Goal
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.losses import CLASS_LOSSES
from permprune_core.trees.operators import CONSTANT, PLAIN_FORMS, TABLE
from permprune_core.trees.tree import Batch

MOST_PARAMETERS = 100
_NAME = re.compile(r"[^\W\d][\w.]*(?:\(\))?")  # as in pi, or in Excel's PI()
_NONLINEAR = 2  # a degree
_ALIKE = {"add", "sub", "max", "min", "max_first", "min_first", "lt", "le", "gt", "ge"}
_POWERS = {"neg": 1, "abs": 1, "relu": 1, "inv": -1, "square": 2, "cube": 3, "sqrt": 0.5}
_WAVES = {"sin", "cos", "tan"}
_SPREADS = (0.7, 2.0, 4.0)  # of the equations' errors; each guess takes one
_NEGATIVE, _ON_A_ROW = 0.3, 0.7  # shares of the guesses


class Hint(NamedTuple):
    """What the user has said of a parameter."""

    start: float = math.nan
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Form:
    """The parameters that the output is linear in come first, so that they can be fitted alone."""

    problem: Problem
    names: list[str]
    linear: int
    starts: Floats  # NaN where none was given
    lows: Floats
    highs: Floats
    is_named: bool  # if not, the parameters are the formula's own numbers

    @classmethod
    def named(cls, tree: Batch, names: Sequence[str], hints: Mapping[str, Hint]) -> Self:
        numbers = {name: number for number, name in enumerate(names)}
        places = np.array([numbers.get(str(each), -1) for each in tree.tree_at(0).spellings()])
        places[(tree.nodes["op"] != CONSTANT) | ~np.isnan(tree.nodes["value"])] = -1
        return cls.of(tree, places, names, [hints.get(name, Hint()) for name in names], True)

    @classmethod
    def of_numbers(cls, tree: Batch, taken: Collection[str]) -> Self:
        """Makes a formula's numbers its parameters c1, c2 and so on. Names such as `pi` stay."""
        is_a_name = [_NAME.fullmatch(str(each or "")) for each in tree.tree_at(0).spellings()]
        problem = problem_of(tree, np.array(is_a_name, dtype=np.bool_), MOST_PARAMETERS)
        free = (name for n in itertools.count(1) if (name := f"c{n}") not in taken)
        hints = list(map(Hint, tree.nodes["value"][problem.free].tolist()))
        return cls.of(tree, problem.places, list(itertools.islice(free, len(hints))), hints, False)

    @classmethod
    def of(
        cls, tree: Batch, places: Ints, names: Sequence[str], hints: list[Hint], is_named: bool
    ) -> Self:
        linear: list[int] = []
        for place in range(len(names)):
            if degrees(tree, np.isin(places, [*linear, place]))[-1] < _NONLINEAR:
                linear.append(place)
        order = [*linear, *(place for place in range(len(names)) if place not in linear)]
        places = np.append(np.argsort(order), -1).astype(np.int64)[places]
        starts, lows, highs = np.array([hints[place] for place in order]).reshape(-1, 3).T
        problem = Problem(tree, places >= 0, places)
        return cls(problem, [names[at] for at in order], len(linear), starts, lows, highs, is_named)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def as_written(self) -> list[int]:
        """Returns the parameters in the order of their first appearance."""
        return list(dict.fromkeys(self.problem.places[self.problem.free].tolist()))

    def within_bounds(self, values: Floats) -> Floats:
        return np.clip(values, self.lows, self.highs)


def degrees(tree: Batch, is_unknown: Bools) -> list[int]:
    """Returns 0 for a node without unknowns, 1 for one that is linear in them, and else 2."""
    found: list[int] = []
    waiting: list[int] = []
    nodes = tree.nodes[["op", "arity"]].tolist()
    for (op, arity), degree in zip(nodes, is_unknown.tolist(), strict=True):
        operands, name = waiting[len(waiting) - arity :], TABLE[op].name
        if name in ("add", "sub") or (name == "piecewise" and not any(operands[1::2])):
            degree = max(operands)
        elif any(operands):
            scaled = arity if name == "mul" else len(TABLE[op].affine_in)
            degree = _NONLINEAR if any(operands[scaled:]) else min(sum(operands), _NONLINEAR)
        waiting[len(waiting) - arity :] = [degree]
        found.append(int(degree))
    return found


@dataclass
class Guesser:
    """Draws starting values on the scales of the data, found as a physicist checks units.

    The terms of a sum are of like size, the argument of a function is near 1, and the output is
    near the target. In the logarithms of the parameters' sizes, each of those is a linear equation.
    A guess solves the equations with random errors on their right sides. A size is a vector: the
    power of each parameter in it, and then the logarithm of the rest.
    """

    form: Form
    rows: int
    balances: list[Floats] = field(default_factory=list)  # sizes that should be near 1
    phases: list[Floats] = field(default_factory=list)  # those of the arguments of waves
    origins: dict[int, Floats] = field(default_factory=dict)  # for `x - x0`, the values of x

    @classmethod
    def of(cls, form: Form, goal: Goal) -> Self:
        values = goal.backend.node_values(goal.targets.rows, form.problem.batch)
        guesser = cls(form, len(goal.X))
        target = np.ones(1) if goal.loss in CLASS_LOSSES else goal.values[0]
        guesser.balances.append(guesser._size_of_the_output(values) - guesser._size_of(target))
        return guesser

    @np.errstate(all="ignore")
    def _size_of(self, values: Floats) -> Floats:
        logarithm = np.log(np.abs(values[np.isfinite(values)]).sum() / len(values))
        return np.append(np.zeros(len(self.form)), logarithm if np.isfinite(logarithm) else 0.0)

    def _size_of_the_output(self, values: Floats) -> Floats:
        """Notes the equations on the way. `values` hold for the nodes without parameters."""
        problem, sizes = self.form.problem, list[Floats]()
        is_known = np.array(degrees(problem.batch, problem.is_free)) == 0
        links = problem.batch.links
        for node, (op, arity) in enumerate(problem.batch.nodes[["op", "arity"]].tolist()):
            children = links.children[links.first_child[node] :][:arity].tolist()
            name = PLAIN_FORMS.get(TABLE[op].name, TABLE[op].name)
            if is_known[node]:
                sizes.append(self._size_of(values[node]))
            elif not arity:
                sizes.append(np.eye(1, len(self.form) + 1, problem.places[node])[0])
            else:
                known = {child: values[child] for child in children if is_known[child]}
                sizes.append(self._size(name, {child: sizes[child] for child in children}, known))
        return sizes[-1]

    def _size(self, name: str, operands: dict[int, Floats], known: dict[int, Floats]) -> Floats:
        """Returns an operator's size. `known` has the values of operands without parameters."""
        (first, base), *rest = operands.items()
        others = [size for _, size in rest]
        if name == "piecewise":
            self.balances += [size - base for size in others[1::2]]
            return base
        if name in _ALIKE:
            self.balances += [size - base for size in others]
            return self._size_of_a_sum(name, operands, known)
        if name in ("mul", "div", "aq"):
            return base + (1 if name == "mul" else -1) * np.sum(others, axis=0)
        if name in _POWERS:
            return base * _POWERS[name]
        if name == "pow" and rest[0][0] in known:
            return base * np.nan_to_num(known[rest[0][0]].mean(), posinf=1, neginf=-1)
        if name == "pow":
            self.balances += others
            return base * (first not in known or np.ptp(known[first]) > 0)
        (self.phases if name in _WAVES else self.balances).extend(operands.values())
        return 0 * base

    def _size_of_a_sum(
        self, name: str, operands: dict[int, Floats], known: dict[int, Floats]
    ) -> Floats:
        for values in known.values():
            places = [self.form.problem.places[node] for node in operands if node not in known]
            if places[0] >= 0 and np.isfinite(values).all() and np.ptp(values) > 0:
                self.origins[places[0]] = -values if name == "add" else values
                return self._size_of(values - values.mean())
        return operands[next(iter(known or operands))]

    @np.errstate(all="ignore")
    def guesses(self, count: int, rng: np.random.Generator) -> Floats:
        form, equations = self.form, np.array([*self.balances, *self.phases])
        spreads = rng.choice(_SPREADS, (count, 1))
        errors = spreads * rng.normal(size=(count, len(equations)))
        # A wave may have any number of turns that the rows can show.
        of_phases = errors[:, len(self.balances) :]
        of_phases[:] = rng.uniform(-1, np.log(2 * self.rows), of_phases.shape)
        inverse = np.linalg.pinv(np.nan_to_num(equations[:, :-1]).clip(-1e6, 1e6))
        logarithms = (errors - equations[:, -1]) @ inverse.T
        values = np.exp(logarithms + spreads * rng.normal(0, 0.2, logarithms.shape))
        values[rng.random(values.shape) < _NEGATIVE] *= -1
        for place, origins in self.origins.items():
            is_on_a_row = rng.random(count) < _ON_A_ROW
            between = np.quantile(origins, rng.random(count))
            values[:, place] = np.where(is_on_a_row, between, values[:, place])

        is_outside = form.within_bounds(values) != values
        lows, highs = form.lows, form.highs
        anywhere = lows + rng.random(values.shape) * (highs - lows)
        mirrored = np.where(np.isfinite(lows), lows + abs(values), highs - abs(values))
        return np.where(is_outside, np.where(np.isfinite(anywhere), anywhere, mirrored), values)

"""Starting values on the scales of the data, found as a physicist checks units.

The terms of a sum are of like size, the argument of a function is near 1, and the output is near
the target. In the logarithms of the parameters' sizes, each of those is a linear equation. A guess
solves the equations with random errors on their right sides.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from permprune_core.fitting.form import Form, degrees
from permprune_core.fitting.goals import Goal
from permprune_core.trees.arrays import Floats
from permprune_core.trees.losses import CLASS_LOSSES
from permprune_core.trees.operators import PLAIN_FORMS, TABLE

_ALIKE = {"add", "sub", "max", "min", "max_first", "min_first", "lt", "le", "gt", "ge"}
_POWERS = {"neg": 1, "abs": 1, "relu": 1, "inv": -1, "square": 2, "cube": 3, "sqrt": 0.5}
_WAVES = {"sin", "cos", "tan"}
_SPREADS = (0.7, 2.0, 4.0)  # of the equations' errors; each guess takes one
_NEGATIVE, _ON_A_ROW = 0.3, 0.7  # shares of the guesses


@dataclass
class Guesser:
    """A size is a vector: the power of each parameter in it, and then the logarithm of the rest."""

    form: Form
    rows: int
    balances: list[Floats] = field(default_factory=list)  # sizes that should be near 1
    phases: list[Floats] = field(default_factory=list)  # those of the arguments of waves
    origins: dict[int, Floats] = field(default_factory=dict)  # for `x - x0`, the values of x

    @classmethod
    def of(cls, form: Form, goal: Goal) -> Self:
        tree, steps = form.problem.batch, goal.backend.formulas
        evaluation = steps.evaluate(goal.targets.rows, tree, None)
        values = steps.node_values(evaluation, np.arange(len(tree.nodes)))
        guesser = cls(form, len(goal.X))
        target = np.ones(1) if goal.targets.loss in CLASS_LOSSES else goal.values[0]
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
        """`known` has the values of those operands that hold no parameter."""
        (first, base), *rest = operands.items()
        others = [size for _, size in rest]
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
        errors[:, len(self.balances) :] = rng.uniform(
            -1, np.log(2 * self.rows), (count, len(self.phases))
        )
        logarithms = (errors - equations[:, -1]) @ self._inverse(equations).T
        values = np.exp(logarithms + spreads * rng.normal(0, 0.2, logarithms.shape))
        values[rng.random(values.shape) < _NEGATIVE] *= -1
        for place, origins in self.origins.items():
            is_on_a_row = rng.random(count) < _ON_A_ROW
            between = np.quantile(origins, rng.random(count))
            values[:, place] = np.where(is_on_a_row, between, values[:, place])

        is_outside = form.within_bounds(values) != values
        anywhere = form.lows + rng.random(values.shape) * (form.highs - form.lows)
        mirrored = np.where(
            np.isfinite(form.lows), form.lows + abs(values), form.highs - abs(values)
        )
        return np.where(is_outside, np.where(np.isfinite(anywhere), anywhere, mirrored), values)

    @staticmethod
    def _inverse(equations: Floats) -> Floats:
        return np.linalg.pinv(np.nan_to_num(equations[:, :-1]).clip(-1e6, 1e6))

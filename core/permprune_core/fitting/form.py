"""A formula to be fitted as it stands: its parameters, and what is known of them."""

import itertools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from permprune_core.backend.steps import Problem
from permprune_core.fitting.descent import problem_of
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.operators import CONSTANT, TABLE
from permprune_core.trees.tree import Batch

MOST_PARAMETERS = 100
_NAME = re.compile(r"[^\W\d][\w.]*(?:\(\))?")  # as in pi, or in Excel's PI()
_NONLINEAR = 2  # a degree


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
        return cls._of(tree, places, names, [hints.get(name, Hint()) for name in names], True)

    @classmethod
    def of_numbers(cls, tree: Batch, taken: Collection[str]) -> Self:
        """They are called c1, c2 and so on. Names such as `pi` keep their values."""
        is_a_name = [_NAME.fullmatch(str(each or "")) for each in tree.tree_at(0).spellings()]
        problem = problem_of(tree, np.array(is_a_name, dtype=np.bool_), MOST_PARAMETERS)
        free = (name for n in itertools.count(1) if (name := f"c{n}") not in taken)
        hints = list(map(Hint, tree.nodes["value"][problem.free].tolist()))
        return cls._of(tree, problem.places, list(itertools.islice(free, len(hints))), hints, False)

    @classmethod
    def _of(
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
        """The parameters, in the order of their first appearance."""
        return list(dict.fromkeys(self.problem.places[self.problem.free].tolist()))

    def within_bounds(self, values: Floats) -> Floats:
        return np.clip(values, self.lows, self.highs)


def degrees(tree: Batch, is_unknown: Bools) -> list[int]:
    """For each node: 0 if it holds none of the unknowns, 1 if it is linear in them, and else 2."""
    found: list[int] = []
    waiting: list[int] = []
    for (op, arity), degree in zip(
        tree.nodes[["op", "arity"]].tolist(), is_unknown.tolist(), strict=True
    ):
        operands, name = waiting[len(waiting) - arity :], TABLE[op].name
        if name in ("add", "sub"):
            degree = max(operands)
        elif any(operands):
            scaled = arity if name == "mul" else len(TABLE[op].affine_in)
            degree = _NONLINEAR if any(operands[scaled:]) else min(sum(operands), _NONLINEAR)
        waiting[len(waiting) - arity :] = [degree]
        found.append(int(degree))
    return found

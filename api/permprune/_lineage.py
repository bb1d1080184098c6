"""What a result knows beyond its fields: its trees, what their names mean, how they were judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from permprune._requests import FitRequest, JudgedRequest, RefineRequest
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DialectName
from permprune_core.text.forms import Printing
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.losses import CLASS_LOSSES, Loss
from permprune_core.trees.scaling import with_scaling
from permprune_core.trees.table import Ranges
from permprune_core.trees.tree import Batch, Tree


class Trees(NamedTuple):
    before: Tree
    after: Tree
    front: Sequence[Tree] = ()

    def as_judged(self, result: Any) -> "Trees":
        """Returns the trees inside the scalings that the result gives them, if it gives any."""
        if not getattr(result, "scaling", None):
            return self
        points = zip(self.front, getattr(result, "front", ()), strict=True)
        return Trees(
            _scaled(self.before, result.scaling_before),
            _scaled(self.after, result.scaling),
            [_scaled(tree, point.scaling) for tree, point in points],
        )


def _scaled(tree: Tree, scaling: Any) -> Tree:
    return with_scaling(Batch.of_one(tree, ()), scaling.offset, scaling.factor).tree_at(0)


class Wrapping(NamedTuple):
    """What a Pipeline does to the rows before the tree, and a target transformer after it."""

    before: Callable[[Any], Any] | None = None
    after: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Setup:
    """The request, less its trees and rows."""

    dialect: DialectName
    refines: bool
    rule: str
    loss: Loss | None
    margin: float
    alpha: float
    permutations: int
    seed: int
    digits: int | None
    rows: int
    holdout_rows: int
    tested_training_rows: int = 0  # those that the test used too
    is_one_table: bool = False  # whether the model was trained on the validation rows
    groups: int = 0  # among the validation rows, if they have any
    fits: bool = False  # whether the call was `fit`
    target: str = ""  # its name, if that is known

    @classmethod
    def of(cls, request: JudgedRequest) -> Self:
        is_pooled = not getattr(request, "strict", False)
        training = request.tables.get("training") if is_pooled else None
        return cls(
            request.dialect,
            isinstance(request, RefineRequest),
            request.options().rule,
            request.loss,
            request.options().margin,
            request.alpha,
            request.permutations,
            request.seed,
            request.digits,
            len(request.data.X),
            len(request.holdout.X) if request.holdout else 0,
            len(training) if training else 0,
            request.is_one_table,
            request.validation.group_count if request.validation.is_grouped else 0,
            isinstance(request, FitRequest),
            request._target,
        )


class TableScores(NamedTuple):
    """The lists have the submitted tree, the result, and then its front. None is not finite."""

    name: str  # validation, training or holdout
    rows: int
    losses: list[float | None]
    constant_loss: float
    measure: str  # R², or accuracy
    measured: list[float | None]


class Account(NamedTuple):
    """What a job knows of its result's rows, and a report cannot see."""

    validation: str = "validation"  # what the rows that judged the changes really are
    holdout: str = "holdout"
    notes: Sequence[str] = ()

    def name_of(self, table: str) -> str:
        return {"validation": self.validation, "holdout": self.holdout}.get(table, table)


ClassCounts = list[tuple[str, int, int, int]]  # label, rows, right before, right after


class Alternative(NamedTuple):
    """A formula of the front, on the rows."""

    predictions: list[float]  # at every `stride`th of the chart's points
    classes: ClassCounts
    importances: dict[int, float | None]  # by column
    stride: int


class Losses(NamedTuple):
    """A result's on the validation rows, summed in a few hundred parts of whole groups.

    The signs of such sums can be flipped as well as the rows' own, so they are enough to rank it.
    """

    sums: list[float]  # a pickle has none
    table: str  # a digest of the targets, weights and groups
    slack: float  # a sum that rounding could give
    sums_as_fitted: Sequence[float] = ()  # a pickle of lineage 2 has only the left-out ones


@dataclass(frozen=True)
class Observed:
    """The trees on the rows: scores, and points for a chart or else counts for each class."""

    submitted: str  # a formula, in its own dialect
    # The target, before and after, and any of: input, sigma, and a fit's lower and upper bounds.
    # A pickle has none.
    points: dict[str, list[float]]
    classes: ClassCounts
    plain: Sequence[Tree]  # the result and its front, without the guards that never act
    scores: Sequence[TableScores]
    input: int = 0  # the column whose values the points have, if any
    front: Sequence[Alternative] = ()  # lineage 1 lacks them


@dataclass(frozen=True)
class Lineage:
    setup: Setup
    scope: Scope
    submitted: str  # the text of a tree that could not be read
    trees: Trees | None  # as they were judged, so with any linear scaling
    observe: Callable[[], Observed]
    wrapping: Wrapping
    ranges: Ranges
    losses: Callable[[], Losses | None]  # lineage 1 has none

    @property
    def printing(self) -> Printing:
        return Printing(self.setup.digits, self.setup.loss in CLASS_LOSSES, self.ranges)

    @property
    def is_formula(self) -> bool:
        return self.trees is not None and not isinstance(self.trees.after, DecisionTree)

"""What the rules need from a back end: a few small sets of steps.

Whatever has a number for each data row stays where the back end keeps it. Only a few numbers for
each node or proposal come back to the host.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np

from permprune_core.backend.flips import Convention, TestPlan, plan_for
from permprune_core.backend.ledger import Ledger
from permprune_core.text.compiled import CompiledText
from permprune_core.trees.arrays import Bools, Floats, Ints, joined_ranges, offsets_of
from permprune_core.trees.edits import Edits
from permprune_core.trees.losses import Metric
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

Stored: TypeAlias = Any  # in the back end's memory, and opaque to the rules

# Every sum over rows has one shape, so that all back ends round alike. In each block, each lane
# adds its rows in order, and the lanes are then added by halving. The blocks are added in order.
LANES = 32
BLOCK_ROWS = 1024

# Two outputs are identical within `SPREAD_TOLERANCE` and this share of the outputs' magnitude.
RELATIVE_TOLERANCE = 1e-14
# Those may be more than the model's errors. This share of its usual error is then the limit,
ERROR_TOLERANCE = 1e-6
# unless even these shares of the spread and the magnitude, which are mere rounding, are more.
LEAST_SPREAD_TOLERANCE, EPSILON = 1e-12, 2.0**-52
LEAF_ROUNDING = 1e-12  # a regressor's stored mean of equal leaves may be off by this share
ALLOWANCE_CAP = 20.0  # times the median loss
DRIFT_FACTOR = 4.0  # how much further an edit may move the output on the probes than on the rows
HOIST_LEVELS = 64  # how far down a node looks for its closest descendant
VECTORS_PER_TEST = 5  # its differences, and whatever a back end makes of them
LEADING_VECTORS = 2  # of a linearised tree: the roots of its losses, and its residuals
LEAST_NEW = 1e-8  # of a regressor's square; if the others leave less of it, that is rounding
# The damping of a fit changes by these factors after a good and a bad step, within these limits.
EASING, STIFFENING, LEAST_DAMPING, MOST_DAMPING = 0.1, 30.0, 1e-10, 1e3


@dataclass(frozen=True)
class Rows:
    """Data rows, and after them any probe rows."""

    table: Table  # the data rows, as the host has them
    probes: int
    stored: Stored

    @cached_property
    def count(self) -> int:
        return len(self.table)


@dataclass(frozen=True)
class Outputs:
    """Trees that are known by their outputs. Tree `i` has those at `matrix[places[i]]`."""

    matrix: Stored
    places: Ints
    ids: Ints  # the submitted tree that each is a variant of

    def __getitem__(self, which: Ints | Bools | slice) -> "Outputs":
        return Outputs(self.matrix, self.places[which], self.ids[which])


@dataclass(frozen=True)
class Evaluation:
    """A batch on some rows: each node's values or, for decision trees, each row's leaf."""

    rows: Rows
    batch: Batch
    outputs: Outputs
    stored: Stored


@dataclass(frozen=True)
class Edited:
    """Formulas with one edit each. Their outputs are computed only as far as they are needed."""

    evaluation: Evaluation
    edits: Edits
    ids: Ints

    def __getitem__(self, which: Ints | Bools | slice) -> "Edited":
        return Edited(self.evaluation, self.edits[which], self.ids[which])


Variants: TypeAlias = Outputs | Edited


@dataclass(frozen=True)
class Baseline:
    """The submitted trees' outputs and losses, and what an edit may add to those losses."""

    rows: Rows
    mean_loss: Floats
    stored: Stored


class Proposals(NamedTuple):
    """Grouped by tree."""

    edits: Edits
    identical: Bools


# Of some edits of a batch, and whether each is identical: which must not be proposed.
Veto: TypeAlias = Callable[[Batch, Edits, Bools], Bools]


@dataclass(frozen=True)
class Ruling:
    """How edits are to be judged."""

    options: Options
    plan: TestPlan
    in_full: bool  # whether every p-value is wanted, or only those that could be accepted
    testable: Bools  # by id; the others get identical edits only
    veto: Veto | None = None

    @classmethod
    def of(cls, options: Options, rows: Rows, testable: Bools, veto: Veto | None = None) -> Self:
        convention = {"rockett": Convention.STRICT, "rockett-literal": Convention.POOLED}.get(
            options.rule, Convention.STANDARD
        )
        in_full = options.explain or convention is Convention.POOLED
        return cls(
            options, plan_for(rows.table, options, convention, in_full), in_full, testable, veto
        )


@dataclass(frozen=True)
class Targets:
    """What constants are fitted to. A tree's id picks its targets and weights."""

    rows: Rows
    loss: Metric
    stored: Stored


@dataclass(frozen=True)
class Problem:
    """Formulas, and which of their nodes are constants that may change."""

    batch: Batch
    is_free: Bools
    ties: Ints | None = None  # the `places`, where some nodes share one

    @cached_property
    def free(self) -> Ints:
        return self.is_free.nonzero()[0]

    @cached_property
    def counts(self) -> Ints:
        if self.ties is not None:
            return np.maximum.reduceat(self.ties, self.batch.offsets[:-1]) + 1
        return np.bincount(self.batch.tree[self.free], minlength=len(self.batch))

    @cached_property
    def places(self) -> Ints:
        """Returns each node's place among its tree's free constants, or -1."""
        if self.ties is not None:
            return self.ties
        before = offsets_of(self.counts)[self.batch.tree]
        return np.where(self.is_free, self.is_free.cumsum() - 1 - before, -1)

    @cached_property
    def recurs(self) -> Bools:
        """Returns whether a later node of the same tree has each node's place."""
        backwards, recurs = self.free[::-1], self.is_free.copy()
        vectors = self.first_vectors[self.batch.tree[backwards]] + self.places[backwards]
        recurs[backwards[np.unique(vectors, return_index=True)[1]]] = False
        return recurs

    @cached_property
    def first_vectors(self) -> Ints:
        return offsets_of(self.counts + LEADING_VECTORS)

    def constants(self, columns: int) -> Floats:
        """Returns a row for each tree, with its free constants and then zeros."""
        batch, free = self.batch, self.free
        values = np.zeros((len(batch), columns))
        values[batch.tree[free], self.places[free]] = batch.nodes["value"][free]
        return values

    def holding(self, constants: Floats) -> Batch:
        """Returns the trees with these values for their free constants."""
        batch, nodes = self.batch, self.batch.nodes.copy()
        nodes["value"][self.free] = constants[batch.tree[self.free], self.places[self.free]]
        return batch.with_nodes(nodes)

    def take(self, trees: Ints) -> "Problem":
        if np.array_equal(trees, np.arange(len(self.batch))):
            return self
        nodes = joined_ranges(self.batch.offsets[trees], self.batch.lengths[trees])
        ties = None if self.ties is None else self.ties[nodes]
        return Problem(self.batch.take(trees), self.is_free[nodes], ties)


class SolverOptions(NamedTuple):
    """How a fit by Levenberg-Marquardt goes."""

    steps: int
    gain: float  # it stops when a step promises less than this share of the loss and the slack
    damping: float = 1e-6  # at first
    moving: int = sys.maxsize  # so many of a tree's constants move, from the first on


class Starts(NamedTuple):
    """Each has a tree of a problem, and values for that tree's free constants and then zeros."""

    trees: Ints
    constants: Floats


class Descents(NamedTuple):
    """Where each start ended. `grams` is empty unless it was asked for."""

    constants: Floats
    losses: Floats
    grams: Floats


class Regressions(NamedTuple):
    """Each takes any one of the outputs, times a factor, as a further regressor.

    A regression's vectors begin at its `firsts`, and are that factor times itself, times the
    residuals, and times each of the other regressors, which are orthonormal.
    """

    outputs: Outputs
    firsts: Ints
    vectors: Floats


class FormulaSteps(Protocol):
    def outputs(self, rows: Rows, batch: Batch, probes: bool = False) -> Outputs:
        """Computes only the roots' values, on the data rows and if asked on the probes."""

    def evaluate(self, rows: Rows, batch: Batch, spent: Evaluation | None) -> Evaluation:
        """Computes every node's values. It may reuse the memory of a `spent` evaluation."""

    def node_values(self, evaluation: Evaluation, nodes: Ints) -> Floats:
        """Returns the values of these nodes on the data rows."""

    def identical(self, evaluation: Evaluation, baseline: Baseline, variants: Outputs) -> Bools:
        """Returns whether each variant is within tolerance of its tree, on every row and probe."""


class EditSteps(Protocol):
    """What the plain rules, which run on the host, need to know of edits."""

    def means(self, evaluation: Evaluation) -> Floats:
        """Returns each node's weighted mean, or its value if that never varies."""

    def propose(self, evaluation: Evaluation, baseline: Baseline) -> Proposals:
        """Returns every different constant and hoist that saves a node, as in docs/method.md."""

    def in_turn(self, evaluation: Evaluation, edits: Edits) -> Outputs:
        """Computes the outputs after each of some compatible edits and those before it.

        The edits are made in place, so afterwards only `evaluation.outputs` still holds.
        """

    def collapse(self, routed: Evaluation, edits: Edits, wanted: Ints, in_turn: bool) -> Outputs:
        """Computes decision trees' outputs after each wanted edit, alone or with those before."""


@runtime_checkable
class RoundSteps(Protocol):
    def prune(
        self,
        submitted: Evaluation,
        baseline: Baseline,
        ruling: Ruling,
        tile_bytes: int,
        ledger: Ledger,
    ) -> Batch:
        """Makes and records the very edits that the plain rules would, with no help from them."""

    def prune_decisions(
        self,
        routed: Evaluation,
        baseline: Baseline,
        ruling: Ruling,
        tile_bytes: int,
        ledger: Ledger,
        split_prices: Floats | None,
    ) -> Batch:
        """Does the same for decision trees. A split that saves over its tree's price stays."""


class FitSteps(Protocol):
    """A linearised tree's vectors are the leading ones and then its derivative by each constant.

    The residuals and derivatives are weighted so that least squares on them lowers the loss.
    """

    def load_targets(self, rows: Rows, values: Floats, weights: Floats, floors: Floats) -> Stored:
        """Stores what is to be fitted. A floor is the `least` of a loss's working values."""

    def prepare(self, targets: Targets, problem: Problem) -> Stored: ...

    def gram(self, rows: Rows, prepared: Stored, chosen: Ints, constants: Floats) -> Floats:
        """Linearises the chosen trees at these constants, and gives their vectors' inner products.

        Of the first vector's, only that with itself is taken, which is the loss.
        """

    def vectors(self, rows: Rows, prepared: Stored, constants: Floats) -> Floats:
        """Linearises every tree at these constants, and returns their vectors."""

    def regress(self, rows: Rows, sets: Sequence[Regressions]) -> list[Floats]:
        """Returns for each set, by regression and output, how far the sum of squares would fall.

        An output that is not finite gets 0.
        """


@runtime_checkable
class WholeFitSteps(Protocol):
    def descend(
        self,
        targets: Targets,
        problem: Problem,
        starts: Starts,
        slack: Floats,
        solver: SolverOptions,
        with_grams: bool,
    ) -> Descents:
        """Takes the very steps that `fitting.descent` would, with no help from it."""


class DecisionSteps(Protocol):
    def route(self, rows: Rows, batch: Batch) -> Evaluation:
        """Sends every row down each tree."""

    def leaf_losses(self, evaluation: Evaluation, loss: Metric) -> Floats:
        """Returns the weighted loss of the rows that reach each node, were it a leaf."""

    def class_counts(self, evaluation: Evaluation, classes: int, weight: Floats) -> Floats:
        """Returns the weight of the rows that end at each node, by class."""


class TestSteps(Protocol):
    def load(self, table: Table, probes: Table | None = None) -> Rows:
        """Puts rows in the back end's memory. The number of probes is a multiple of `LANES`."""

    def load_outputs(self, rows: Rows, matrix: Floats) -> Stored:
        """Stores vectors of outputs, each of which has the data rows and then any probes."""

    def predictions(self, rows: Rows, outputs: Outputs) -> Floats: ...

    def mean_losses(self, rows: Rows, outputs: Outputs, loss: Metric) -> Floats: ...

    def residual_sums(self, rows: Rows, outputs: Outputs, loss: Metric) -> Floats:
        """Sums each tree's residuals, their squares, and their squared steps from row to row.

        A residual is the root of the weighted loss, with the sign of the error.
        """

    def baseline(self, rows: Rows, submitted: Outputs, options: Options) -> Baseline:
        """Measures the submitted trees, which are given in the order of their ids."""

    def count(
        self, baseline: Baseline, variants: Variants, plan: TestPlan, limits: Ints
    ) -> tuple[Ints, Ints]:
        """Counts the flips that do as well as each variant does, and returns its `Outcome` too.

        With probes, the guard comes first. Counting may stop once it passes the variant's limit.
        """


@dataclass(frozen=True)
class Backend:
    name: str
    device: str
    tile_bytes: int  # the size to which the largest matrix is held
    formulas: FormulaSteps
    decisions: DecisionSteps
    tests: TestSteps
    fitting: FitSteps
    pruning: EditSteps | RoundSteps
    text: CompiledText | None = None
    release: Callable[[], None] = lambda: None  # gives pooled memory back to the device

    def vectors_per_tile(self, length: int) -> int:
        return max(1, self.tile_bytes // (8 * length))

    def load_points(self, X: Floats) -> Rows:
        """Loads rows that have no targets."""
        return self.tests.load(Table(X))

    def predict(self, rows: Rows, formulas: Batch) -> Floats:
        """Returns each formula's outputs on the data rows, in the host's memory."""
        return self.tests.predictions(rows, self.formulas.outputs(rows, formulas))

    def node_values(self, rows: Rows, formulas: Batch, nodes: Ints | None = None) -> Floats:
        """Returns the values of these nodes, or of all, on the data rows."""
        wanted = np.arange(len(formulas.nodes)) if nodes is None else nodes
        return self.formulas.node_values(self.formulas.evaluate(rows, formulas, None), wanted)

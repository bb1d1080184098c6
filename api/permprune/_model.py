"""The model that a result holds, by which it predicts and shows how it does on its rows.

Only the `Setup` is worked out in advance. The trees are taken from their batch on first use.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from permprune._backends import host_backend
from permprune._data import Data, MeasuredData, as_array, as_one_column, as_vector
from permprune._errors import PermpruneError, RequestError, checked
from permprune_core.calls.bands import Band, Uncertainty, band
from permprune_core.calls.evaluating import TableScores, predictions, score_trees
from permprune_core.calls.job import Suitability
from permprune_core.calls.measurements import without_gaps
from permprune_core.calls.ranking import row_losses
from permprune_core.pruning.formulas.guards import without_idle_guards
from permprune_core.refining.importance import importances
from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.dialects import DialectName
from permprune_core.text.forms import Printing
from permprune_core.text.forms.named_nodes import to_infix
from permprune_core.text.forms.program import columns_read
from permprune_core.text.literals import literals_of
from permprune_core.trees.arrays import Floats
from permprune_core.trees.decision_tree import DecisionTree, classes_of
from permprune_core.trees.edits import replay
from permprune_core.trees.errors import quoted
from permprune_core.trees.forest import Forest
from permprune_core.trees.labels import as_classes, canonical, in_order, plain_label
from permprune_core.trees.losses import CLASS_LOSSES, LOSSES, Loss, sigmoid
from permprune_core.trees.options import Options
from permprune_core.trees.scaling import with_scaling
from permprune_core.trees.table import Ranges, Table, ranges_of
from permprune_core.trees.times import is_clock, time_text
from permprune_core.trees.tree import Batch, Tree, are_constants

_MOST_SUMS = 256
ClassCounts = list[tuple[str, int, int, int]]  # label, rows, right before, right after


class Trees(NamedTuple):
    before: Tree
    after: Tree
    front: Sequence[Tree] = ()


class Wrapping(NamedTuple):
    """What a Pipeline does to the rows before the tree, and a target transformer after it."""

    before: Callable[[Any], Any] | None = None
    after: Callable[[Any], Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a report tells of a call. A field with the name of an option is filled by that name."""

    dialect: DialectName
    rule: str = Options.rule
    loss: Loss | None
    margin: float = Options.margin
    alpha: float
    permutations: int
    seed: int
    digits: int | None
    refines: bool
    fits: bool = False
    has_targets: bool = True  # the rule `identical` needs none
    is_from_table: bool = False  # if so, the tree before is only the straight line
    rows: int
    holdout_rows: int
    tested_training_rows: int = 0  # those that the test used too
    is_one_table: bool = False  # whether the model was trained on the validation rows
    groups: int = 0  # among the validation rows, if they have any
    target: str = ""  # its name, if that is known
    is_weighted: bool = False  # whether the validation rows have weights or error bars

    def loss_name(self, usual: Loss = "squared") -> str:
        return ("weighted " if self.is_weighted else "") + LOSSES[self.loss or usual].title

    @property
    def has_no_model(self) -> bool:
        """Returns whether the result stands alone, and replaces no model of the user's."""
        return self.fits or self.is_from_table


class Alternative(NamedTuple):
    """How a formula of the front does on the validation rows."""

    classes: ClassCounts
    importances: dict[int, float | None]  # by column


class Observation(NamedTuple):
    """How a model does on its rows: its scores, and any counts for each class."""

    submitted: str  # a formula, in its own dialect
    classes: ClassCounts
    plain: Sequence[Tree]  # the result and its front, without the guards that never act
    scores: Sequence[TableScores]  # of the submitted tree, the result, and then its front
    front: Sequence[Alternative]


class LossSums(NamedTuple):
    """A model's losses on the validation rows, summed in a few hundred parts of whole groups.

    The signs of such sums can be flipped as well as the rows' own, so they are enough to rank it.
    """

    left_out: list[float]
    table: str  # a digest of the targets, weights and groups
    slack: float  # a sum that rounding could give
    as_fitted: Sequence[float] = ()  # a pickle of version 2 lacks them


@dataclass(eq=False)
class Model:
    """A result's trees, what their names mean, and the loss and rows that judged them."""

    setup: Setup
    notation: Notation
    wrapping: Wrapping
    tables: Mapping[str, Table]  # by role. A pickle keeps none
    source: object  # the tree as it was submitted
    uncertainty: Any  # as the result's field of that name
    wild_rows: Sequence[int] = ()  # of the validation rows, which the fit set aside
    missing_rows: int = 0  # that were given as well, but lack a value which is needed
    find_trees: Callable[[], Trees] | None = None  # a tree that failed has none
    scalings: Sequence[Mapping[str, float]] = ()  # if any, one for each of the `Trees` in order
    has_errors: bool = False  # whether any constant has a standard error

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def scope(self) -> Scope:
        return self.notation.scope

    @cached_property
    def unscaled_trees(self) -> Trees:
        assert self.find_trees
        return self.find_trees()

    @cached_property
    def trees(self) -> Trees:
        """Returns the trees as they were judged, so inside any linear scalings."""
        if not self.scalings:
            return self.unscaled_trees
        before, after, front = self.unscaled_trees
        before, after, *front = (
            with_scaling(Batch.of_one(tree, ()), **scaling).tree_at(0)
            for tree, scaling in zip((before, after, *front), self.scalings, strict=True)
        )
        return Trees(before, after, front)

    @property
    def is_formula(self) -> bool:
        return not isinstance(self.trees.after, DecisionTree)

    @cached_property
    def ranges(self) -> Ranges:
        """Returns the columns' ranges in the rows that chose the model."""
        return ranges_of(self.tables["validation"], self.tables.get("training"))

    @property
    def printing(self) -> Printing:
        return Printing(self.setup.digits, self.setup.loss in CLASS_LOSSES, self.ranges)

    @property
    def columns_used(self) -> set[int]:
        """Returns the columns in which a gap leaves the result without a value."""
        return columns_read(self.trees.after, self.scope) if self.is_formula else set()

    def kept_points(self, place: int) -> dict[str, Floats]:
        """Returns an early pickle's points for the result, or from 1 up for its front."""
        return {}

    def leave_out_gaps(self) -> None:
        """Keeps only the rows that a fit could use, as they lack nothing that its trees read."""
        if not self.find_trees or all(
            t.are_complete(range(self.scope.width)).all() for t in self.tables.values()
        ):
            return
        columns = columns_read(self.trees.before, self.scope) | self.columns_used
        kept = {
            name: without_gaps(own, columns, name, self.scope) for name, own in self.tables.items()
        }
        self.tables = {name: each.table for name, each in kept.items()}
        self.wild_rows = np.flatnonzero(
            np.isin(kept["validation"].positions, self.wild_rows)
        ).tolist()
        self.missing_rows += self.setup.rows - len(self.tables["validation"])
        self.setup = replace(self.setup, rows=len(self.tables["validation"]))

    def time_ranges(self, tree: Tree) -> dict[str, list[str]]:
        """Returns by name the first and the last time of each such column that a formula reads."""
        return {
            self.scope.shown_name(each.column): [
                time_text(end, is_clock(each.text)) for end in self.ranges[each.column]
            ]
            for each in literals_of(tree)
            if each.is_time and each.column in self.ranges
        }

    def outputs(self, tree: Tree, table: Table) -> NDArray[Any]:
        """Returns the values or classes of one of its trees."""
        return predictions(host_backend(self.scope), self.scope, tree, table)

    @np.errstate(all="ignore")
    def as_targets(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """Returns a formula's outputs on the targets' scale, so a logit as its probability."""
        return sigmoid(outputs) if self.setup.loss in CLASS_LOSSES else outputs

    def without_idle_guards(self, tree: Tree) -> Tree:
        """Returns a tree with plain operators wherever no guard acts on the validation rows."""
        if isinstance(tree, DecisionTree):
            return tree
        batch = Batch.of_one(tree, self.scope.own_functions)
        plain = without_idle_guards(host_backend(self.scope), self.tables["validation"], batch)
        return Tree(plain.nodes, tree.labels)

    def predict(self, X: Any) -> NDArray[Any]:
        tree = self.trees.after
        if self.is_formula:
            tree = Printing(are_classifiers=self.setup.loss in CLASS_LOSSES).completed(tree)
        return self.untransformed(self.outputs(tree, self.parse_rows(X)))

    def predict_band(self, X: Any, interval: Any, sigma: Any) -> Band:
        table = self.parse_rows(X)
        found = band_of(self.scope, self.trees.after, table, self.uncertainty, interval, sigma)
        prediction, *bounds = map(self.untransformed, found)
        return Band(prediction, *np.sort(bounds, axis=0))

    def parse_rows(self, X: Any, y: Any = None, sigma: Any = None) -> Table:
        """Checks a caller's rows, and returns them with the columns that the trees read."""
        scope, tree, prepare = self.scope, self.trees.after, self.wrapping.before
        X = as_one_column(X) if self.setup.has_no_model and scope.width == 1 else X
        X = prepare(X) if prepare else _with_columns_matched(X, scope, tree)
        fields = {"X": as_array(X), "y": as_vector(y), "sigma": as_vector(sigma)}
        table = checked(Data if y is None else MeasuredData, fields).table()
        if (width := table.X.shape[1]) != scope.width:
            raise RequestError(f"X: the model takes {scope.width} columns, not {width}")
        table = replace(table, names=tuple(scope.names or ()) or None)
        forest = Forest.of({0: tree}, scope.labels)
        for error in Suitability(table, "data", None).errors(forest).values():
            raise RequestError(f"X: {error.message}")
        return table

    def untransformed(self, outputs: NDArray[Any]) -> NDArray[Any]:
        restore = self.wrapping.after
        return np.ravel(restore(outputs[:, None])) if restore else outputs

    def observe(self) -> Observation:
        """Works out what a report shows of the model on its rows."""
        scope, table, loss = self.scope, self.tables["validation"], self.setup.loss
        backend, trees = host_backend(scope), [self.trees.after, *self.trees.front]
        plain = list(map(self.without_idle_guards, trees))
        if not self.setup.has_targets:
            return Observation(self._submitted(), [], plain, [], [])
        counts: list[ClassCounts] = [[] for _ in trees]
        if classes_of(self.trees.before) or (loss in CLASS_LOSSES and table.is_binary):
            before = self.outputs(self.trees.before, table)
            counts = [self._class_counts(before, self.outputs(each, table)) for each in trees]
        front = []
        if self.trees.front:
            batch = Batch.pack([tree.nodes for tree in trees[1:]], scope.labels)
            batch = replace(batch, own_functions=scope.own_functions)
            options = Options(loss=loss or "squared", seed=self.setup.seed)
            rises = importances(backend, table.without_weightless_rows(), options, batch)
            for classes, own in zip(counts[1:], rises, strict=True):
                finite = {at: rise if math.isfinite(rise) else None for at, rise in own.items()}
                front.append(Alternative(classes, finite))

        tables = {**self.tables}
        tables["validation"] = table.select(~np.isin(np.arange(len(table)), self.wild_rows))
        scores = [
            score_trees(backend, scope, [self.trees.before, *trees], name, own, loss)
            for name, own in tables.items()
        ]
        return Observation(self._submitted(), counts[0], plain, scores, front)

    def _submitted(self) -> str:
        if isinstance(self.source, str):
            return self.source
        if not self.is_formula:
            return ""
        if self.setup.dialect == "json":
            return to_infix(self.trees.before, self.scope)
        return str(self.notation.write(self.trees.before))

    def _class_counts(self, before: NDArray[Any], after: NDArray[Any]) -> ClassCounts:
        """Counts the rows of each class, and those that each model gets right."""
        table = self.tables["validation"]
        if classes := classes_of(self.trees.before):
            target = as_classes(np.asarray(table.target).tolist(), classes)
        else:
            target = np.asarray(table.y).tolist()
            before, after = (np.where(np.isnan(v), np.array(None), v > 0) for v in (before, after))
        truth = list(map(canonical, target))

        def count_right(labels: NDArray[Any]) -> Counter[Any]:
            pairs = zip(truth, labels.tolist(), strict=True)
            return Counter(key for key, own in pairs if own is not None and key == canonical(own))

        names = {canonical(label): str(plain_label(label)) for label in target}
        counts, was_right, is_right = Counter(truth), count_right(before), count_right(after)
        return [
            (names[key], counts[key], was_right[key], is_right[key])
            for key in sorted(counts, key=in_order)
        ]

    def loss_sums(self) -> LossSums | None:
        """Returns what ranks the model among others. A result of `fit` has its rank already."""
        if self.setup.fits or not self.setup.has_targets:
            return None
        scope, loss = self.scope, self.setup.loss
        table = self.tables["validation"].without_weightless_rows()
        was_fitted = self.has_errors and "training" not in self.tables
        losses = row_losses(host_backend(scope), scope, self.trees.after, table, loss, was_fitted)
        sums, as_fitted = (np.bincount(table.group_codes % _MOST_SUMS, each) for each in losses)
        parts = (table.group_codes, table.unit_weights(), table.X if table.y is None else table.y)
        digest = hashlib.sha256(b"".join(each.tobytes() for each in parts)).hexdigest()[:16]
        slack = 0.0
        if table.y is not None and loss not in CLASS_LOSSES:
            slack = table.least_loss(loss or "squared") * len(table) / len(sums)
        return LossSums(sums.tolist(), digest, slack, as_fitted.tolist())


def band_of(
    scope: Scope, tree: Tree, table: Table, uncertainty: Any, interval: Any, sigma: Any = None
) -> Band:
    """Returns a formula's band on these rows, from a result's `uncertainty`."""
    if not (isinstance(interval, Real) and 0 < float(interval) < 1):
        raise RequestError("interval: expected a share between 0 and 1, such as 0.95")
    known = uncertainty and Uncertainty(**dict(uncertainty))
    constants = are_constants(tree.nodes).sum()
    if not known or len(known.factor) != constants or len(set(map(len, known.factor))) > 1:
        raise PermpruneError(
            "This result has no band: its rows were too few to measure the noise, or it was saved "
            "by an earlier release."
        )
    backend = host_backend(scope)
    if sigma is not None:
        noise = _parse_sigma(sigma, len(table))
        if power := {"log": 1, "root": 0.5}.get(known.scale):
            with np.errstate(all="ignore"):
                noise = noise / np.abs(predictions(backend, scope, tree, table)) ** power
        known = known._replace(noise=noise, growth=None)
    return band(backend, Batch.of_one(tree, scope.own_functions), table.X, known, float(interval))


def _parse_sigma(sigma: Any, rows: int) -> Floats:
    with suppress(TypeError, ValueError):
        noise = np.broadcast_to(np.asarray(as_vector(sigma), dtype=np.float64), rows)
        if (noise >= 0).all():
            return noise
    raise RequestError("sigma: expected a standard error from 0 up, or one for each row")


def _with_columns_matched(X: Any, scope: Scope, tree: Tree) -> Any:
    """Matches a frame by name, unless it has none of the names. It needs only those in use.

    If the model's columns are only numbered, it must have them all, as its own x1 need not be ours.
    """
    names = [name.strip() if isinstance(name, str) else name for name in getattr(X, "columns", ())]
    wanted = list(map(scope.shown_name, range(scope.width)))
    if not (any if scope.names else all)(name in names for name in wanted):
        return X
    for column in sorted(columns_read(tree, scope)):
        if wanted[column] not in names:
            raise RequestError(f"X: the rows lack the column {quoted(wanted[column])}")
    order = [names.index(name) if name in names else 0 for name in wanted]
    return np.asarray(as_array(X))[:, order]


def replay_edits(tree: Tree, edits: Iterable[Any]) -> Tree:
    """Returns the tree after a result's edits. A decision node that becomes a leaf has a value."""
    unvalued = {"value": None} if isinstance(tree, DecisionTree) else {}
    changes = [dict(each) | unvalued for each in edits]
    return replace(tree, nodes=replay(Batch.pack([tree.nodes]), [changes]).nodes)

"""Runs the searches that the option `fit` asks for, and rounds what they find."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from permprune_core.algebra.expressions import (
    Expression,
    Head,
    batch_of,
    expression_of,
    nodes_of,
    rebuilt,
)
from permprune_core.algebra.phrasing import with_plain_places
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import Vocabulary
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import Goal, data_goal, model_goal, sample_of
from permprune_core.laws.catalogue import SEARCHED_OPERATORS
from permprune_core.laws.matching import usual_form
from permprune_core.pruning.formulas.probes import make_probes
from permprune_core.refining.context import Context
from permprune_core.refining.options import FITTED_ROWS, POINTS_IN_A_SEARCH, FitTarget
from permprune_core.refining.poles import RangeCheck, free_of_poles
from permprune_core.refining.rounding import rounded_and_tidied
from permprune_core.searching.building import Builder, Built, screened
from permprune_core.searching.known import KnownLaws
from permprune_core.searching.loop import Loop, Search
from permprune_core.searching.score import are_simple, are_typed
from permprune_core.searching.trims import Trimming, trimming_starts
from permprune_core.searching.tuning import (
    LAST_FIT,
    LAWS_GROWN,
    MOST_VARIABLES,
    SAME_MISFIT,
    TRIMMING,
    search_rows,
)
from permprune_core.searching.zeros import Zeros
from permprune_core.trees.arrays import Bools
from permprune_core.trees.losses import CLASS_LOSSES, LOSSES
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import NUMBER, Batch, with_columns

_LARGEST_UNPRUNED = 64  # nodes
_WORTH_A_USUAL_FORM = 2  # further nodes
_SMALL_TYPED = 3  # different numbers
_PROBE_STRIDE = 2  # the model is matched on every so many probes


def efforts_by_fit(context: Context) -> dict[FitTarget, float]:
    """Returns the fits to make. With no effort, there is no search: the base is only rounded."""
    fit, effort = context.options.fit, context.options.effort
    if fit != "auto":
        return {} if fit == "none" else {fit: effort}
    if context.training is not None:
        return {"model": 0, "data": effort}
    if not context.is_testable:
        return {"data": effort}
    return {"model": effort if context.has_few_rows else effort / 2, "data": effort}


def are_worth(fit: FitTarget, context: Context, submitted: Batch, is_finite: Bools) -> Bools:
    """Returns whether each submitted tree is worth that fit. `is_finite` is of their losses."""
    if fit != "data":
        return is_finite
    options = context.options
    is_worth = is_finite | (
        LOSSES[options.loss].link in ("log", "root")
    )  # only the sign may be wrong
    if (
        options.fit == "auto"
        and context.has_few_rows
        and context.is_testable
        and not context.training
    ):
        # Few rows know less than a tree with more nodes than them, and classes less than any.
        is_worth &= submitted.lengths <= len(context.validation)
        is_worth &= options.loss not in CLASS_LOSSES
    return is_worth


@dataclass(frozen=True)
class FormulaFinder:
    """Finds formulas for one fit. The batches' ids are their positions, and the dicts go by id."""

    context: Context
    fit: FitTarget
    submitted: Batch
    bases: Batch
    trees: dict[int, Expression]  # those of the bases that are to be searched
    vocabularies: dict[int, Vocabulary]

    def find(self, effort: float, check: RangeCheck) -> Batch:
        """Returns the fitted and rounded formulas, each with the id of its submitted tree."""
        goal, found = self._goal(), {id_: [self.bases.tree_at(id_).nodes] for id_ in self.trees}
        for search in self._searches(goal, effort, check) if effort else ():
            found[search.id] = list(map(nodes_of, self._front(search))) or found[search.id]
        ids = np.repeat(list(found), [len(own) for own in found.values()])
        batch = self.bases.holding([nodes for own in found.values() for nodes in own], ids)
        is_held = np.zeros(len(batch.nodes), dtype=np.bool_)
        for typed, own in self._with_typed_numbers() if self.fit == "data" else ():
            batch, is_held = Batch.joined([batch, typed]), np.append(is_held, own)
        positive, laws = self.context.positive_columns, self.context.options.laws
        return rounded_and_tidied(goal, batch, is_held, self.vocabularies, positive, laws)

    def _goal(self) -> Goal:
        context, backend, options = self.context, self.context.backend, self.context.options
        rows = context.fit_rows if self.fit == "data" else context.visible_rows
        table = sample_of(rows, FITTED_ROWS, options.seed)[0]
        losses = context.losses(self.submitted, table)
        if self.fit == "data":
            return data_goal(backend, table, options.loss, losses)
        probes = make_probes(context.pooled, options.seed).X[::_PROBE_STRIDE]
        outputs = context.outputs(self.bases, np.vstack([table.X, probes]))
        return model_goal(backend, table, probes, outputs, losses, options.loss)

    def _searches(self, goal: Goal, effort: float, check: RangeCheck) -> list[Search]:
        """Trims each tree, and then adds to its archive what is built up from the rows."""
        context, positive, searches = self.context, self.context.positive_columns, list[Search]()
        rows = len(context.fit_rows if self.fit == "data" else context.visible_rows)
        goal = goal.sample(search_rows(effort), seed := context.options.seed)
        loop = Loop(goal, TRIMMING.at(effort, rows), check.passes, self.bases, seed)
        for id_, tree in self.trees.items():
            if tree.head.type != NUMBER:  # a truth value has no derivative
                continue
            vocabulary, size = self.vocabularies[id_], self.submitted.lengths[id_]
            starts = list(trimming_starts(tree, vocabulary, positive, goal, id_))
            if self.fit == "data" and self.bases.lengths[id_] < size <= _LARGEST_UNPRUNED:
                # If its constants were far off, pruning has dropped terms that a refit would keep.
                unpruned = expression_of(self.submitted.tree_at(id_).nodes)
                starts.append(Simplifier(vocabulary, positive).simplified(unpruned))
            searches.append(Trimming(loop, id_, vocabulary, positive, starts))
            checkpoint()
        loop.run(searches)
        for search in searches if self.fit == "data" else ():
            search.newcomers = built_up(context, search.vocabulary).formulas
        loop.archive(searches)
        return searches

    def _front(self, search: Search) -> Iterable[Expression]:
        """Returns the search's best formulas and any close known laws, each in its usual form."""
        context, most, front = self.context, self.submitted.lengths[search.id], search.front()
        if context.has_few_rows and self.fit == "data":
            front += search.front(only_straight=True)  # a curve will pay a surcharge on few rows
        trees, found = list(map(expression_of, front)), dict[bytes, Expression]()
        if self.fit == "data":
            _, laws, close = built_up(context, search.vocabulary)
            laws = [each for each in laws[: min(close, LAWS_GROWN)] if each.size <= most]
            trees = _with_laws(search, trees, laws) if laws else trees
        for tree in (each for each in trees if each.size <= most):
            usual = usual_form(
                tree, search.vocabulary, search.positive_columns, context.options.laws
            )
            own = usual if usual.size <= min(most, tree.size + _WORTH_A_USUAL_FORM) else tree
            found[own.code] = own
        return found.values()

    def _with_typed_numbers(self) -> Iterator[tuple[Batch, Bools]]:
        """Yields bases with typed numbers to hold, so that a refit of such a number has to pay.

        A large one may be only a guess at a constant, so the smallest are also held alone.
        """
        is_typed = are_typed(self.bases, self.submitted)
        for id_ in np.intersect1d(self.bases.tree[is_typed], list(self.trees)).tolist():
            base, own = self.bases.take(np.array([id_])), is_typed[self.bases.tree == id_]
            sizes = np.abs(base.nodes["value"])
            for largest in np.union1d(np.unique(sizes[own])[:_SMALL_TYPED], sizes[own].max()):
                yield base, own & (sizes <= largest)


def _with_laws(search: Search, trees: list[Expression], laws: list[Expression]) -> list[Expression]:
    """Adds the laws to the trees, less any tree that is only one of them in other words."""
    batch = batch_of([*trees, *laws], [search.id] * (len(trees) + len(laws)), search.loop.like)
    problem = problem_of(batch, are_simple(batch))
    losses, own = search.loop.goal.fit(problem, LAST_FIT.steps, SAME_MISFIT / 10).loss, len(trees)
    is_same = np.isclose(losses[:own, None], losses[own:], SAME_MISFIT, 0)
    is_same &= batch.lengths[:own, None] + _WORTH_A_USUAL_FORM >= batch.lengths[own:]
    return [*compress(trees, is_same.sum(axis=1) == 0), *laws]


def built_up(context: Context, vocabulary: Vocabulary) -> Built:
    """Returns what the rows alone suggest. Trees with the same columns and operators share it."""
    operators = tuple(name for name in SEARCHED_OPERATORS if name in vocabulary.operators)
    if not vocabulary.variables or not {"add", "mul"} <= set(operators):
        return Built([], [], 0)
    narrow = context.narrowed(np.array([each.head.column for each in vocabulary.variables]))
    if (key := (narrow.validation.column_numbers.tobytes(), operators)) not in context.built:
        context.built[key] = _build(narrow, operators)

    def with_its_variables(head: Head, *operands: Expression) -> Expression:
        return (
            vocabulary.variables[head.column]
            if head.op == VARIABLE
            else Expression(head, *operands)
        )

    *lists, close = context.built[key]
    formulas, laws = (
        [vocabulary.translated(rebuilt(tree, with_its_variables)) for tree in own] for own in lists
    )
    return Built(formulas, laws, close)


def _build(context: Context, operators: tuple[str, ...]) -> Built:
    backend, options = context.backend, context.options
    table = sample_of(context.fit_rows, 2 * search_rows(options.effort), options.seed)[0]
    if not len(columns := screened(table, MOST_VARIABLES)):
        return Built([], [], 0)
    pooled = context.narrowed(columns).pooled
    zeros = Zeros.of(pooled, "sub" in operators)
    table, pooled = zeros.applied_to(table.narrowed(columns)), zeros.applied_to(pooled)
    check = free_of_poles(backend, pooled, POINTS_IN_A_SEARCH, options.seed)

    def are_safe(batch: Batch) -> Bools:
        return check.passes(batch) & ~zeros.are_misused(batch)

    builder = Builder(backend, table, options, options.effort, options.learns_noise, are_safe)
    usable = [law for law in options.laws if law.operators <= {*operators, "neg"}]
    known = KnownLaws(usable, zeros.inputs, options.seed, are_safe)
    *lists, close = builder.build_up(
        operators, np.flatnonzero(pooled.limits[0] >= 0).tolist(), known
    )

    expanding = Simplifier(Vocabulary.plain(operators, len(columns)), (), expands=True)

    def restored(tree: Expression) -> Expression:
        return expression_of(with_columns(nodes_of(zeros.restored(tree, expanding)), columns))

    formulas, laws = ([restored(tree) for tree in own] for own in lists)
    return Built(formulas, list(map(with_plain_places, laws)), close)

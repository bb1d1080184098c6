"""Runs the searches that `fit` asks for, and rounds what they find."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from permprune_core.algebra.expressions import (
    Expression,
    Head,
    batch_of,
    expression_of,
    number,
    rebuilt,
)
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import ROLES, Vocabulary, without_double_signs
from permprune_core.fitting.goals import Goal, data_goal, goal_without_a_tree, model_goal, sample_of
from permprune_core.refining.poles import RangeCheck, points_within
from permprune_core.refining.rounding import rounded
from permprune_core.refining.settings import FITTED_ROWS, POINTS_IN_A_SEARCH, Fit, search_rows
from permprune_core.refining.task import Task
from permprune_core.searching import starts
from permprune_core.searching.growths import Growths
from permprune_core.searching.loop import Loop, Search
from permprune_core.searching.products import Products, centred_logs
from permprune_core.searching.score import are_simple
from permprune_core.searching.starts import screened
from permprune_core.searching.trims import Trims
from permprune_core.searching.tuning import (
    GROWING,
    GROWING_POLYNOMIALS,
    MOST_VARIABLES,
    SHORT_LAW_COST,
    TRIMMING,
    Tuning,
)
from permprune_core.trees.arrays import Bools, Ints, Records
from permprune_core.trees.losses import CLASS_LOSSES
from permprune_core.trees.operators import CODES, VARIABLE
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table
from permprune_core.trees.tree import NUMBER, Batch, with_columns

_LARGEST_UNPRUNED = 64  # nodes
_SMALL_TYPED = 3  # different numbers
_PROBE_STRIDE = 2  # the model is matched on every so many probes
_OPERATORS = ("add", "sub", "mul", "div", "pow", "sqrt", "exp", "log", "sin", "cos", "tanh")


def efforts_by_fit(task: Task) -> dict[Fit, float]:
    """With no effort, there is no search: the base is only rounded."""
    fit, effort = task.settings.fit, task.settings.effort
    if fit != "auto":
        return {} if fit == "none" else {fit: effort}
    if task.training is not None:
        return {"model": 0, "data": effort}
    if not task.is_testable:
        return {"data": effort}
    return {"model": effort if task.has_few_rows else effort / 2, "data": effort}


@dataclass(frozen=True)
class Explorer:
    """The batches' ids are their positions, and the dicts go by id."""

    task: Task
    submitted: Batch
    bases: Batch
    trees: dict[int, Expression]  # those of the bases that are to be searched
    vocabularies: dict[int, Vocabulary]
    check: RangeCheck

    def for_fit(self, fit: Fit, is_finite: Bools) -> "Explorer":
        """With the trees that are worth that fit. `is_finite` is of their losses."""
        task = self.task
        is_worth = is_finite | (fit == "data")  # a tree of the wrong sign is no model to match
        is_sparing = task.settings.fit == "auto" and task.has_few_rows and task.is_testable
        if fit == "data" and is_sparing and not task.training:
            # Few rows know less than a tree with more nodes than them, and classes less than any.
            is_worth = self.submitted.lengths <= len(task.validation)
            is_worth &= task.options.loss not in CLASS_LOSSES
        return replace(self, trees={id_: each for id_, each in self.trees.items() if is_worth[id_]})

    def candidates(self, fit: Fit, effort: float) -> Batch:
        task, seed = self.task, self.task.options.seed
        is_labelled = fit == "data" or task.settings.strict  # which sees no validation target
        table = task.labelled if is_labelled else sample_of(task.pooled, FITTED_ROWS, seed)[0]
        whole = self._goal(fit, table)
        found = {id_: [self.bases.tree_at(id_).nodes] for id_ in self.trees}
        if effort:
            goal = whole.sample(search_rows(effort), seed)
            found |= self._searched(goal, fit, TRIMMING.at(effort, len(table)))
        ids = np.repeat(list(found), [len(own) for own in found.values()])
        batch = self.bases.holding([nodes for own in found.values() for nodes in own], ids)
        is_held = np.zeros(len(batch.nodes), dtype=np.bool_)
        for typed, own in self._with_typed_numbers() if fit == "data" else ():
            batch, is_held = Batch.joined([batch, typed]), np.append(is_held, own)
        batch = self._rounded(whole, batch, is_held)
        tidied = [
            without_double_signs(batch.tree_at(at).nodes, self.vocabularies[id_])
            for at, id_ in enumerate(batch.ids.tolist())
        ]
        return batch.holding(tidied, batch.ids)

    def _searched(self, goal: Goal, fit: Fit, tuning: Tuning) -> dict[int, list[Records]]:
        """Each tree is trimmed. What is built up from the rows then joins its archive."""
        task, searches = self.task, []
        for id_, tree in self.trees.items():
            if tree.head.type == NUMBER:  # a truth value has no derivative
                own = (self.vocabularies[id_], task.positive_columns)
                first = [*starts.of_a_tree(tree, *own, goal, id_), *self._unpruned(id_, fit)]
                searches.append(Search(id_, *own, first))
                checkpoint()
        trims = Trims(self.bases, goal.node_price)
        loop = Loop(goal, trims, tuning, self.check.passes, self.bases, task.options.seed)
        loop.run(searches)
        for search in searches if fit == "data" else ():
            search.newcomers = built_up(task, search.vocabulary)
        loop.archive(searches)

        found = {}
        for search in searches:
            most = math.inf if task.settings.is_from_table else self.submitted.lengths[search.id]
            # On few rows a curve will pay a surcharge, so it must not crowd out the lines.
            lines = search.front(only_straight=True) if task.has_few_rows and fit == "data" else []
            front = {
                nodes.tobytes(): nodes for nodes in search.front() + lines if len(nodes) <= most
            }
            if front:
                found[search.id] = list(front.values())
        return found

    def _with_typed_numbers(self) -> Iterator[tuple[Batch, Bools]]:
        """Those bases compete with their typed numbers held, so a refit of one has to pay.

        A large one may be only a guess at a constant, so the smallest are also held alone.
        """
        is_typed = self.task.are_typed(self.bases, self.submitted)
        for id_ in np.intersect1d(self.bases.tree[is_typed], list(self.trees)).tolist():
            base, own = self.bases.take(np.array([id_])), is_typed[self.bases.tree == id_]
            sizes = np.abs(base.nodes["value"])
            for largest in np.union1d(np.unique(sizes[own])[:_SMALL_TYPED], sizes[own].max()):
                yield base, own & (sizes <= largest)

    def _unpruned(self, id_: int, fit: Fit) -> list[Expression]:
        """If its constants were far off, pruning has dropped terms that a refit would keep."""
        size = self.submitted.lengths[id_]
        if fit != "data" or not self.bases.lengths[id_] < size <= _LARGEST_UNPRUNED:
            return []
        algebra = Simplifier(self.vocabularies[id_], self.task.positive_columns)
        return [algebra.simplified(expression_of(self.submitted.tree_at(id_).nodes))]

    def _goal(self, fit: Fit, table: Table) -> Goal:
        task = self.task
        losses = task.losses(self.submitted, table)
        if fit == "data":
            return data_goal(task.backend, table, task.options.loss, losses)
        probes = task.probes.X[::_PROBE_STRIDE]
        outputs = task.outputs(self.bases, np.vstack([table.X, probes]))
        return model_goal(task.backend, table, probes, outputs, losses, task.options.loss)

    def _rounded(self, goal: Goal, batch: Batch, is_held: Bools) -> Batch:
        """A coefficient that is now 1, or an exponent that is now whole, is work for algebra."""
        batch = rounded(goal, batch, is_held)
        smaller: dict[int, Expression] = {}
        for at in _with_whole_constants(batch).tolist():
            algebra = Simplifier(self.vocabularies[batch.ids[at]], self.task.positive_columns)
            tree = algebra.simplified(expression_of(batch.tree_at(at).nodes))
            if tree.size < batch.lengths[at]:
                smaller[at] = tree
            checkpoint()
        if not smaller:
            return batch
        ids = batch.ids[list(smaller)].tolist()
        again = batch_of(list(smaller.values()), ids, batch)
        again = rounded(goal, again, are_simple(again))
        positions = np.arange(len(batch))
        positions[list(smaller)] = len(batch) + np.arange(len(again))
        return Batch.joined([batch, again]).take(positions)


def _with_whole_constants(batch: Batch) -> Ints:
    values = batch.nodes["value"]
    is_whole = (batch.nodes["arity"] == 0) & (values != 0) & (np.modf(values)[0] * 2 % 1 == 0)
    return np.unique(batch.tree[is_whole])


def built_up(task: Task, vocabulary: Vocabulary) -> list[Expression]:
    """In that vocabulary, whose protected operators stand for the plain ones."""
    variables = {each.head.column: each for each in vocabulary.variables}
    operators = tuple(name for name in _OPERATORS if name in vocabulary.operators)
    if not variables or not {"add", "mul"} <= set(operators):
        return []
    narrow = task.narrowed(np.array(list(variables)))
    if (key := (narrow.validation.column_numbers.tobytes(), operators)) not in task.built:
        task.built[key] = _searched(narrow, operators)

    def translated(head: Head, *operands: Expression) -> Expression:
        if head.op == VARIABLE:
            return vocabulary.variables[head.column]
        return vocabulary.call(ROLES[head.op], *operands) if operands else Expression(head)

    return [rebuilt(tree, translated) for tree in task.built[key]]


def _searched(task: Task, operators: tuple[str, ...]) -> list[Expression]:
    seed, effort = task.options.seed, task.settings.effort
    table = sample_of(task.labelled, 2 * search_rows(effort), seed)[0]
    if not len(columns := screened(table, MOST_VARIABLES)):
        return []
    task, table = task.narrowed(columns), table.narrowed(columns)
    logs, centres = centred_logs(table.X)
    wide = replace(table, X=np.hstack([table.X, logs]), numbers=None)
    goal = goal_without_a_tree(task.backend, wide, task.options.loss)

    variables = [Expression(Head(VARIABLE, column=at)) for at in range(len(columns))]
    vocabulary = Vocabulary({name: Head(CODES[name]) for name in operators}, [], variables)
    products = Products(centres, vocabulary, frozenset(task.positive_columns))
    size = float(np.sqrt((np.square(goal.values) * goal.weights).sum()))
    flat = batch_of([number(0.0)], [0], Batch.pack([]))
    points = points_within(task.pooled, POINTS_IN_A_SEARCH, seed)
    check = RangeCheck.of(task.backend, points, flat, flat, None)

    with np.errstate(all="ignore"):
        from_products, from_polynomials = (
            Search(0, vocabulary, products.positive, list(first(goal, products)))
            for first in (starts.power_products, starts.polynomials)
        )
    # Together, the polynomials would take the turns of shorter laws.
    for search, tuning in ((from_products, GROWING), (from_polynomials, GROWING_POLYNOMIALS)):
        tuning = tuning.at(effort, len(table))
        growths = Growths(products, flat, size, tuning, np.random.default_rng(seed))
        loop = Loop(goal, growths, tuning, check.passes, flat, seed)
        is_settled = from_products.best_cost(goal.node_price) <= SHORT_LAW_COST
        loop.archive([search]) if is_settled else loop.run([search])

    from_products.archive |= from_polynomials.archive
    trimmed = Search(0, vocabulary, products.positive, [*map(expression_of, from_products.front())])
    trimming = TRIMMING.at(effort, len(table))
    Loop(goal, Trims(flat, goal.node_price), trimming, check.passes, flat, seed).run([trimmed])
    trimmed.archive |= from_products.archive
    return [expression_of(with_columns(nodes, columns)) for nodes in trimmed.front()]

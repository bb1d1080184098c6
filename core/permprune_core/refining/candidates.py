"""Runs the searches that `fit` asks for, and rounds what they find."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from permprune_core.algebra.expressions import Expression, batch_of, expression_of
from permprune_core.algebra.signs import without_double_signs
from permprune_core.algebra.simplifying import Algebra
from permprune_core.algebra.vocabulary import Vocabulary
from permprune_core.fitting.goals import Goal, data_goal, model_goal, sample_of
from permprune_core.pruning.group import ROWS_FOR_TESTED_EDITS
from permprune_core.refining import lockstep, search
from permprune_core.refining.poles import RangeCheck
from permprune_core.refining.rounding import rounded
from permprune_core.refining.settings import FITTED_ROWS, SEARCH_ROWS, Fit
from permprune_core.refining.task import Task
from permprune_core.trees.arrays import Ints
from permprune_core.trees.table import Table
from permprune_core.trees.tree import NUMBER, Batch
from permprune_core.trees.work import Work

ROWS_TO_FIT_AND_TEST = 40
_LARGEST_UNPRUNED = 64  # nodes
_PROBE_STRIDE = 2  # the model is matched on every so many probes
_WORTH_A_PLACE = 0.99  # a larger formula joins the front if it has this share of the loss, or less


def efforts_by_fit(task: Task) -> dict[Fit, float]:
    """With no effort, there is no search: the base is only rounded."""
    fit, effort, rows = task.settings.fit, task.settings.effort, len(task.validation)
    if fit != "auto":
        return {} if fit == "none" else {fit: effort}
    if task.training is not None:
        return {"model": 0, "data": effort}
    if rows >= ROWS_TO_FIT_AND_TEST:
        return {"model": effort / 2, "data": effort}
    return {"model": effort} if rows >= ROWS_FOR_TESTED_EDITS else {}


@dataclass(frozen=True)
class Explorer:
    """The batches' ids are their positions, and the dicts go by id."""

    task: Task
    submitted: Batch
    bases: Batch
    trees: dict[int, Expression]  # those of the bases that are to be searched
    vocabularies: dict[int, Vocabulary]
    check: RangeCheck

    def candidates(self, fit: Fit, effort: float) -> Work[Batch]:
        """Grouped by id."""
        task, seed = self.task, self.task.options.seed
        is_labelled = fit == "data" or task.settings.strict  # which sees no validation target
        table = task.labelled if is_labelled else sample_of(task.pooled, FITTED_ROWS, seed)[0]
        goal_on: Callable[[Table], Work[Goal]] = partial(self._goal, fit)
        whole = yield from goal_on(table)
        most = int(SEARCH_ROWS * min(max(1, effort), 4))
        goal = (
            whole if len(table) <= most else (yield from goal_on(sample_of(table, most, seed)[0]))
        )

        searches = []
        for id_, tree in self.trees.items():
            if effort and tree.head.type == NUMBER:  # a truth value has no derivative
                own = (id_, tree, self.vocabularies[id_], task.positive_columns)
                searches.append(search.Search(*own, goal, effort))
                searches[-1].to_fit += self._unpruned(id_) if fit == "data" else []
                yield 0
        if searches:
            yield from lockstep.run(goal, self.check, searches, self.bases)
        found = {id_: [self.bases.tree_at(id_).nodes] for id_ in self.trees}
        for each in searches:
            found[each.id] = (
                _thinned(each.front(), self.submitted.lengths[each.id]) or found[each.id]
            )
        ids = np.repeat(list(found), [len(own) for own in found.values()])
        batch = self.bases.holding([nodes for own in found.values() for nodes in own], ids)
        batch = yield from self._rounded(whole, batch)
        tidied = [
            without_double_signs(batch.tree_at(at).nodes, self.vocabularies[id_])
            for at, id_ in enumerate(batch.ids.tolist())
        ]
        return batch.holding(tidied, batch.ids)

    def _unpruned(self, id_: int) -> list[Expression]:
        """If its constants were far off, pruning has dropped terms that a refit would keep."""
        if not self.bases.lengths[id_] < self.submitted.lengths[id_] <= _LARGEST_UNPRUNED:
            return []
        algebra = Algebra(self.vocabularies[id_], self.task.positive_columns)
        return [algebra.simplified(expression_of(self.submitted.tree_at(id_).nodes))]

    def _goal(self, fit: Fit, table: Table) -> Work[Goal]:
        task = self.task
        losses = yield from task.losses(self.submitted, table)
        if fit == "data":
            return data_goal(task.backend, table, task.options.loss, losses)
        probes = task.probes.X[::_PROBE_STRIDE]
        outputs = yield from task.outputs(self.bases, np.vstack([table.X, probes]))
        return model_goal(task.backend, table, probes, outputs, losses, task.options.loss)

    def _rounded(self, goal: Goal, batch: Batch) -> Work[Batch]:
        """A coefficient that is now 1, or an exponent that is now whole, is work for algebra."""
        batch = yield from rounded(goal, batch)
        smaller: dict[int, Expression] = {}
        for at in _with_whole_constants(batch).tolist():
            algebra = Algebra(self.vocabularies[batch.ids[at]], self.task.positive_columns)
            tree = algebra.simplified(expression_of(batch.tree_at(at).nodes))
            if tree.size < batch.lengths[at]:
                smaller[at] = tree
            yield 0
        if not smaller:
            return batch
        ids = batch.ids[list(smaller)].tolist()
        again = yield from rounded(goal, batch_of(list(smaller.values()), ids, batch))
        positions = np.arange(len(batch))
        positions[list(smaller)] = len(batch) + np.arange(len(again))
        return Batch.joined([batch, again]).take(positions)


def _thinned(front: list[search.Candidate], most_nodes: int) -> list[np.ndarray]:
    kept: list[search.Candidate] = []
    for each in front:
        if each.size <= most_nodes and (not kept or each.loss <= _WORTH_A_PLACE * kept[-1].loss):
            kept.append(each)
    return [each.nodes for each in kept]


def _with_whole_constants(batch: Batch) -> Ints:
    values = batch.nodes["value"]
    is_whole = (batch.nodes["arity"] == 0) & (values != 0) & (np.modf(values)[0] * 2 % 1 == 0)
    return np.unique(batch.tree[is_whole])

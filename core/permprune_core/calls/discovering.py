"""`refine` for a table alone, from its rows to the one result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

import permprune_core.calls.results as report
from permprune_core.algebra.expressions import Head
from permprune_core.algebra.labelled import Elapsed, with_times
from permprune_core.algebra.vocabulary import built_in_arithmetic
from permprune_core.backend.steps import Backend
from permprune_core.calls.finalists import Finalist, Finalists
from permprune_core.calls.job import Job, on_holdout, other_forms
from permprune_core.calls.measurements import (
    about_a_series,
    about_tables,
    about_wild_rows,
    chi_squared,
    noise_fields,
    with_scalings_told,
    without_gaps,
)
from permprune_core.calls.refining import (
    Refining,
    as_the_result,
    constant_fields,
    law_fields,
    variable_fields,
    with_whole_numbers_spelt,
)
from permprune_core.calls.results import Result
from permprune_core.discovering.finding import find
from permprune_core.discovering.roles import Role
from permprune_core.pruning.engine import judge_on_holdout
from permprune_core.pruning.formulas.cohort import FormulaCohort
from permprune_core.refining.context import Context
from permprune_core.refining.importance import importances
from permprune_core.refining.notices import about_the_size
from permprune_core.refining.options import Choose, RefineOptions
from permprune_core.trees.arrays import Floats, finite_lists
from permprune_core.trees.errors import Notice, notice
from permprune_core.trees.losses import Loss
from permprune_core.trees.overlap import repeated_rows
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table, ranges_of
from permprune_core.trees.tree import Batch, Tree, columns_read


def discover(
    backend: Backend,
    job: Job,
    training: Table | None,
    options: RefineOptions,
    roles: Sequence[Role],
    offered: Sequence[Head] | None = None,
) -> Refining:
    """Finds the formula with the best score for the job's rows and any `training` rows."""
    scope, given = job.notation.scope, all_rows(job.table, training, job.loss, options.strict)
    learns_noise = job.loss is None and given.weight is None
    options = replace(options, loss=job.loss or "squared", learns_noise=learns_noise)
    times = [Elapsed.of(given, column) for column, role in enumerate(roles) if role == "time"]
    X = np.where(np.isinf(given.X), np.nan, given.X)
    for each in times:
        X[:, each.column] = each.values(given)
    table = replace(given, X=X).without_weightless_rows()
    table = table.select(table.are_complete([]))
    offered = built_in_arithmetic(scope) if offered is None else offered
    context = Context(backend, table, None, options, offered, np.zeros(len(table), dtype=np.bool_))
    inputs = [column for column, role in enumerate(roles) if role in ("input", "time")]
    categories = [column for column, role in enumerate(roles) if role == "category"]
    contest, needed = find(context, inputs, categories, Batch.pack([], scope.labels))

    complete = without_gaps(replace(given, X=np.where(np.isnan(X), X, given.X)), needed, "", scope)

    finalists = Finalists(contest)
    description = _Description(job, finalists, times, complete.table, needed)
    chosen = description.chosen(options.choose)
    result = description.of(chosen)
    result["roles"] = {scope.shown_name(column): role for column, role in enumerate(roles)}
    result["noise"] = contest.noise and noise_fields(contest.noise, complete.positions)
    result["warnings"] += complete.notices
    job.meter.tests += len(finalists.all)
    checkpoint(1)
    line, after, *front = map(
        description.tree, [finalists.line, chosen, *description.front(chosen)]
    )
    return Refining([result], {0: (line, after, front)})


def all_rows(data: Table, training: Table | None, loss: Loss | None, is_strict: bool) -> Table:
    """Returns the rows that a table alone is searched on. A strict test keeps `data` out."""
    if training is None or is_strict:
        return training or data
    both = Table.joined(data, training.select(~repeated_rows(training, data)))
    return both.weighted_by_sigma(loss or "squared")


class _Description:
    """Puts the finalists in the user's terms, and measures them on the user's tables."""

    def __init__(
        self, job: Job, finalists: Finalists, times: list[Elapsed], rows: Table, needed: list[int]
    ) -> None:
        self.job, self.finalists, self.times, self.rows = job, finalists, times, rows
        self.context, self.scope = finalists.contest.context, job.notation.scope
        self.needed, self.data = needed, self._complete(job.table, needed)
        self.line = FormulaCohort(
            [0], self._batch([finalists.line]), self.context.options.loss, self.scope
        )
        self.p, self.q = (
            self._strictly_tested() if self.context.options.strict else finalists.against_the_line()
        )

    def tree(self, finalist: Finalist) -> Tree:
        nodes = with_whole_numbers_spelt(finalist.nodes, self.scope)
        return Tree(with_times(nodes, self.times, self.scope.labels), self.scope.labels)

    def chosen(self, wanted: Choose) -> Finalist:
        """Returns the answer, or the best finalist that is accepted or is within a size."""
        ranked, alpha = self.finalists.all, self.context.options.alpha
        if wanted == "accepted":
            return next(each for each, q in zip(ranked, self.q, strict=True) if q <= alpha)
        if wanted == "suggested":
            return self.finalists.answer
        small = [
            each for each in (self.finalists.answer, *ranked) if len(self.tree(each)) <= wanted
        ]
        return small[0] if small else min(ranked, key=lambda each: len(each.nodes))

    def front(self, chosen: Finalist) -> list[Finalist]:
        return sorted(self.finalists.all, key=lambda e: (len(self.tree(e)), e is not chosen))

    def of(self, chosen: Finalist) -> Result:
        """Returns the result in which that finalist is `tree`."""
        front, finalists, backend = self.front(chosen), self.finalists, self.context.backend
        points, batch, options = (
            self._points(front, chosen),
            self._batch([chosen]),
            self.context.options,
        )
        own, line = points[front.index(chosen)], points[front.index(finalists.line)]
        tables, held_out = {"validation": self.rows} | self.job.held_out, None
        notices = about_tables(tables, None if options.learns_noise else options.loss, 1)
        noise = finalists.contest.noise
        wild = about_wild_rows(noise, self.context.validation) if noise else ()
        if self.job.holdout is not None:
            holdout = self._complete(self.job.holdout, self.needed)
            [held_out], more = on_holdout(
                backend, holdout, {"fitted": self.rows}, self.line, batch, options
            )
            notices += more
        columns = sorted({*columns_read(self.line.batch.nodes), *columns_read(batch.nodes)})
        [rises] = importances(backend, self.data, options, batch)
        names = list(map(self.scope.shown_name, columns))
        return {
            **as_the_result(own),
            "holdout": held_out,
            "status": "unchanged" if chosen is finalists.line else "refined",
            "line": line["tree"],
            "nodes_before": line["nodes"],
            "loss_before": line["loss"],
            "expected_loss": finite_lists(np.array([finalists.expected_loss(chosen)]))[0],
            "front": points,
            "suggested": front.index(finalists.answer),
            "variables": variable_fields(self.scope, names, columns, rises, ranges_of(self.rows)),
            "warnings": [*own["warnings"], *wild, *(each for _, each in notices)],
        }

    def _batch(self, finalists: Sequence[Finalist]) -> Batch:
        return Batch.pack([self.tree(each).nodes for each in finalists], self.scope.labels)

    def _complete(self, table: Table, columns: list[int]) -> Table:
        return without_gaps(table, columns, "", self.scope).table.without_weightless_rows()

    def _strictly_tested(self) -> tuple[Floats, Floats]:
        """Tests each finalist against the line on `data` alone, with Bonferroni's correction."""
        batch, backend = self._batch(self.finalists.all), self.context.backend
        lines = self.line.take(np.zeros(len(batch), dtype=np.int64))
        p = judge_on_holdout(backend, lines, batch, self.data, self.context.options)[:, 2]
        return p, np.minimum(p * (len(p) - 1), 1)

    def _points(self, front: list[Finalist], chosen: Finalist) -> list[Result]:
        batch, backend, ranked = self._batch(front), self.context.backend, self.finalists.all
        order = [ranked.index(each) for each in front]
        fitted = np.array([each.entry.fitted for each in front])
        figures, scatter = chi_squared(backend, self.line, batch, [self.rows], fitted)
        notices = [(at, n) for at, e in enumerate(front) for n in self._about(e, e is chosen)]
        notices += with_scalings_told(scatter, [each.excess for each in front], self.rows)
        points = report.records(
            **figures,
            warnings=report.by_position(notices, len(front)),
            uncertainty=[each.uncertainty for each in front],
            tree=self.job.notation.write_all(batch, [""] * len(batch), backend.text),
            nodes=batch.lengths.tolist(),
            loss=finite_lists(self.context.losses(batch, self.data)),
            score=finite_lists(np.array([each.entry.score for each in front])),
            ruled_out=self.finalists.are_ruled_out()[order].tolist(),
            p=self.p[order].tolist(),
            q=self.q[order].tolist(),
            accepted=(self.q[order] <= self.context.options.alpha).tolist(),
            outputs=other_forms(backend, self.job, self.line, batch, ranges_of(self.rows)),
            constants=[constant_fields(self.tree(each), each.errors) for each in front],
        )
        return [point | self._law_fields(each) for point, each in zip(points, front, strict=True)]

    def _law_fields(self, finalist: Finalist) -> Result:
        tree = Tree(finalist.nodes, self.scope.labels)  # in which a time is a plain column
        return law_fields(tree, finalist.errors, self.context.options.laws)

    def _about(self, finalist: Finalist, is_chosen: bool) -> Iterator[Notice]:
        read = columns_read(finalist.nodes)
        for each in (each for each in self.times if each.column in read):
            yield each.notice(self.scope.shown_name(each.column))
        if is_chosen:
            yield from about_the_size(self.context.options.choose, len(self.tree(finalist)))
        if finalist is self.finalists.answer and not read:
            message = "No formula was found that explains these rows better than a constant does."
            yield notice("no_better_than_constant", message)
        yield from about_a_series(finalist.series)

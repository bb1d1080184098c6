"""`fit`, from the request's formulas to their ranked results."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

import permprune_core.calls.results as report
from permprune_core.backend.steps import Backend
from permprune_core.calls.fitter import FittedFormula, Fitter, listed
from permprune_core.calls.forms import family_of, form_of, read_forms
from permprune_core.calls.job import (
    Job,
)
from permprune_core.calls.measurements import without_gaps
from permprune_core.calls.results import Result
from permprune_core.fitting.form import Form, Hint
from permprune_core.fitting.learning import Learner
from permprune_core.fitting.solving import Solution
from permprune_core.laws.catalogue import catalogue
from permprune_core.laws.matching import law_of
from permprune_core.text.literals import columns_looked_up
from permprune_core.trees.errors import TreeError, notice
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.options import Options
from permprune_core.trees.overlap import repeated_rows
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Tree


@dataclass(frozen=True)
class Fitting:
    results: list[Result]
    by_number: dict[int, Tree]

    def trees(self, number: int) -> tuple[Tree, Tree]:
        """Returns the tree before and after, which are the same."""
        return self.by_number[number], self.by_number[number]


def fit(
    backend: Backend,
    job: Job,
    training: Table | None,
    options: Options,
    hints: Mapping[str, Hint],
    effort: float,
    own_laws: Mapping[str, str] | None = None,
) -> Fitting:
    """Fits each formula to the `training` rows, or else to the job's, and ranks the formulas."""
    forest, typed = read_forms(backend, job, training, hints, own_laws)
    results = {number: report.of_error(error) for number, error in forest.errors.items()}
    options, scope = replace(options, loss=job.loss or "squared"), job.notation.scope
    nodes = forest.formulas.nodes
    columns = np.unique(nodes["column"][nodes["op"] == VARIABLE]).tolist()
    given = {"data": job.table, "training": training, "holdout": job.holdout}
    kept = {name: without_gaps(own, columns, name, scope) for name, own in given.items() if own}
    rows = {name: each.table for name, each in kept.items()}
    job, training = (
        replace(job, table=rows["data"], holdout=rows.get("holdout")),
        rows.get("training"),
    )
    fitted, unseen = job.table.without_weightless_rows(), None
    if training:
        unseen = fitted.select(~repeated_rows(fitted, training))
        fitted = training.without_weightless_rows()
    about_gaps = [own for each in kept.values() for own in each.notices]
    looked_up = {column for _, tree in forest.trees() for column in columns_looked_up(tree)}
    fitter = Fitter(backend, job, options, effort, fitted, unseen, looked_up)
    solutions: dict[int, Solution] = {}
    forms: dict[int, Form] = {}
    for number, tree in forest.trees():
        (_, names), *shorter = typed[number].forms
        own = [form_of(*each, typed[number].hints, scope) for each in ((tree, names), *shorter)]
        forms[number], solutions[number] = fitter.solve_best_of(own)
        checkpoint(1)
    if forms and job.loss is None and all(each.weight is None for each in (job.table, fitted)):
        noise, solutions = Learner(backend, fitted, forms, options.seed, effort).learn(solutions)
        positions = kept["training" if training else "data"].positions
        fitter = fitter.under(noise, _best(solutions), positions)
    if forms:
        fitter = fitter.with_series_of(_best(solutions))

    fits: dict[int, FittedFormula] = {}
    unused = sorted(
        set(hints)
        - {f(n) for own in typed.values() for n in own.forms[0][1] for f in (str, family_of)}
    )
    for number, form in forms.items():
        try:
            fits[number] = fitter.fit_unless_shifted(form, number, solutions[number])
        except TreeError as error:
            results[number] = report.of_error(error)
        else:
            match = law_of(fits[number].tree.nodes, catalogue(True, own_laws))
            results[number] = fits[number].result
            results[number]["law"] = typed[number].law or (match and match.law.name)
            first = [*forest.notices.get(number, ()), *about_gaps]
            if unused:
                message = f"No formula has the parameter {listed(unused)}."
                first.append(notice("parameter_name", message))
            results[number]["warnings"][:0] = first
        checkpoint()
    if fits:
        fitter.rank(list(fits.values()))
    job.meter.tests += max(len(fits) - 1, 0)
    trees = {number: each.tree for number, each in fits.items()}
    return Fitting([results[number] for number in range(len(results))], trees)


def _best(solutions: Mapping[int, Solution]) -> Solution:
    return min(solutions.values(), key=lambda each: each.loss)

"""`fit`, from the request's formulas to their ranked results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import permprune_core.calls.results as report
from permprune_core.backend.steps import Backend
from permprune_core.calls.fitter import FittedFormula, Fitter, listed
from permprune_core.calls.job import (
    Job,
    Suitability,
    checked,
)
from permprune_core.calls.results import Result
from permprune_core.fitting.form import MOST_PARAMETERS, Form, Hint
from permprune_core.fitting.learning import Learner
from permprune_core.fitting.solving import Solution
from permprune_core.text.dialect import Scope
from permprune_core.text.parameters import (
    check_for_fitting,
    parse_with_parameters,
    refuse_misspelt_columns,
)
from permprune_core.trees.errors import TreeError, notice
from permprune_core.trees.forest import Forest
from permprune_core.trees.options import Options
from permprune_core.trees.overlap import repeated_rows
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree

_NOT_A_FORMULA = TreeError("not_a_formula", "A decision tree has no parameters to fit.")
_TOO_MANY = TreeError("no_fit", f"A formula may have {MOST_PARAMETERS} parameters at most.")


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
) -> Fitting:
    """Fits each formula to the `training` rows, or else to the job's, and ranks the formulas."""
    forest, names = _read(backend, job, training, hints)
    results = {number: report.of_error(error) for number, error in forest.errors.items()}
    options, scope = replace(options, loss=job.loss or "squared"), job.notation.scope
    fitted, unseen = job.table.without_weightless_rows(), None
    if training:
        unseen = fitted.select(~repeated_rows(fitted, training))
        fitted = training.without_weightless_rows()
    forms = {number: _form(tree, names[number], hints, scope) for number, tree in forest.trees()}
    fitter = Fitter(backend, job, options, effort, fitted, unseen)
    solutions: dict[int, Solution] = {}
    for number, form in forms.items():
        solutions[number] = fitter.solve(form)
        checkpoint(1)
    if forms and job.loss is None and all(each.weight is None for each in (job.table, fitted)):
        noise, solutions = Learner(backend, fitted, forms, options.seed, effort).learn(solutions)
        fitter = fitter.under(noise, _best(solutions))
    if forms:
        fitter = fitter.in_blocks_if_a_series(_best(solutions))

    fits: dict[int, FittedFormula] = {}
    unused = sorted(set(hints).difference(*names.values()))
    for number, form in forms.items():
        try:
            fits[number] = fitter.fit_unless_shifted(form, number, solutions[number])
        except TreeError as error:
            results[number] = report.of_error(error)
        else:
            results[number] = fits[number].result
            first = list(forest.notices.get(number, ()))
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


def _form(tree: Tree, names: Sequence[str], hints: Mapping[str, Hint], scope: Scope) -> Form:
    batch = Batch.of_one(tree, scope.own_functions)
    return Form.named(batch, names, hints) if names else Form.of_numbers(batch, scope.columns)


def _read(
    backend: Backend, job: Job, training: Table | None, hints: Mapping[str, Hint]
) -> tuple[Forest, dict[int, list[str]]]:
    """Parses the formulas, and returns them with the names of each one's parameters."""
    outcomes: dict[int, Tree | TreeError] = {}
    names: dict[int, list[str]] = {}
    for number, source in enumerate(job.sources):
        checkpoint()
        try:
            tree, names[number] = parse_with_parameters(job.notation, source, hints)
            if len(names[number]) > MOST_PARAMETERS:
                outcomes[number] = _TOO_MANY
                continue
            check_for_fitting(job.notation.left_side(source), names[number], hints)
            undeclared = [name for name in names[number] if name not in hints]
            refuse_misspelt_columns(tree, undeclared, job.notation.scope)
            outcomes[number] = tree
        except TreeError as error:
            outcomes[number] = error
    forest = Forest.of(outcomes, job.notation.scope.labels)
    forest = forest.failing(dict.fromkeys(forest.decision_trees, _NOT_A_FORMULA))
    if training:
        forest = forest.failing(Suitability(training, "training", job.loss).errors(forest))
    return checked(backend, job, forest), names

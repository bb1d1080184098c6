"""Fits the formulas of one call of `fit`, describes each, and ranks them."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from permprune_core.algebra import expressions
from permprune_core.backend.steps import Backend
from permprune_core.calls.job import (
    Job,
    about_a_shift,
    is_far_better,
    other_forms,
    shifted_by_one,
)
from permprune_core.calls.measurements import (
    about_a_series,
    about_tables,
    about_wild_rows,
    chi_squared,
    noise_fields,
    with_scalings_told,
)
from permprune_core.calls.ranking import RowLosses, is_no_worse, standings, weighted_losses
from permprune_core.calls.refining import with_whole_numbers_spelt
from permprune_core.calls.results import Result
from permprune_core.fitting.fit import Fit, fits_of
from permprune_core.fitting.form import Form
from permprune_core.fitting.noise import Noise
from permprune_core.fitting.origins import Origins
from permprune_core.fitting.solving import Solution, solve
from permprune_core.pruning.engine import evaluate_cohort
from permprune_core.pruning.formulas.cohort import FormulaCohort
from permprune_core.pruning.formulas.undefined import missing_cells
from permprune_core.pruning.notices import about_shared_rows
from permprune_core.searching.score import Scorer, named_cost
from permprune_core.stats.series import Series, in_blocks
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Bools, Floats, Ints, finite_lists
from permprune_core.trees.errors import Notice, TreeError, notice, quoted
from permprune_core.trees.losses import (
    LOSSES,
    Metric,
    fitting_loss,
)
from permprune_core.trees.options import Options
from permprune_core.trees.overlap import repeated_rows
from permprune_core.trees.table import Table, ranges_of
from permprune_core.trees.tree import Batch, Tree

_NAMED_IN_A_MESSAGE = 8


@dataclass(frozen=True)
class FittedFormula:
    result: Result
    tree: Tree
    losses: RowLosses
    outputs: Floats  # on the fitted rows, and then on any unseen ones
    fitted: int  # parameters


@dataclass(frozen=True)
class Fitter:
    """Fits and ranks the formulas of one call."""

    backend: Backend
    job: Job
    options: Options
    effort: float
    fitted: Table
    unseen: Table | None  # the validation rows, if there are training rows too
    looked_up: Collection[int]  # the columns by whose categories some formula has constants
    noise: Noise | None = None  # if it was learnt
    noise_fields: Result | None = None
    about_noise: Sequence[Notice] = ()
    series: Series | None = None  # if so, its blocks of rows are left out and tested together

    def under(self, noise: Noise, best: Solution, positions: Ints) -> "Fitter":
        """Returns the fitter with its rows weighted by the noise, and without the wild ones."""
        unseen, notices = self.unseen, list(about_wild_rows(noise, self.fitted))
        if unseen:
            formula = best.form.problem.holding(best.values[None])
            [signal] = self.backend.predict(self.backend.tests.load(unseen), formula)
            unseen = Noise.like(noise, signal).applied_to(unseen)
        fitter = replace(self, fitted=noise.applied_to(self.fitted), unseen=unseen, noise=noise)
        return replace(fitter, noise_fields=noise_fields(noise, positions), about_noise=notices)

    def with_series_of(self, best: Solution) -> "Fitter":
        return replace(self, series=self._linearised(best).series if best.loss < math.inf else None)

    @property
    def tables(self) -> list[Table]:
        return [self.fitted, self.unseen] if self.unseen else [self.fitted]

    def fit_unless_shifted(self, form: Form, number: int, solution: Solution) -> FittedFormula:
        """Fits the form, or fails if it fits far better with its columns shifted by one."""
        found, scope = self._fit(solution, number), self.job.notation.scope
        shifted = shifted_by_one(form.problem.batch, scope)
        if self.job.states_first_index or not len(shifted):
            return found
        solution = self.solve(replace(form, problem=replace(form.problem, batch=shifted)))
        try:
            other = self._fit(solution, number)
        except TreeError:
            return found
        ours, theirs = (each.losses.left_out.mean() for each in (found, other))
        if is_far_better(theirs, ours, self.fitted, self.options.loss):
            raise TreeError("shifted_columns", about_a_shift(scope, ours, theirs))
        return found

    def solve(self, form: Form) -> Solution:
        loss, seed = self.options.loss, self.options.seed
        return solve(self.backend, self.fitted, loss, form, seed, self.effort)

    def solve_best_of(self, forms: list[Form]) -> tuple[Form, Solution]:
        """Returns the form whose fit scores best, of a law's longer and shorter ones."""
        solved = [(form, self.solve(form)) for form in forms]
        scorer = Scorer(self.fitted, self.options.loss)

        def score(pair: tuple[Form, Solution]) -> float:
            count = len(pair[0])
            return float(scorer.misfits(pair[1].loss, count)) + scorer.price * count

        return min(solved, key=score) if len(solved) > 1 else solved[0]

    def _linearised(self, solution: Solution) -> Fit:
        form, loss, is_at_a_bound = solution.form, self.options.loss, solution.is_at_a_bound
        problem = replace(form.problem, batch=form.problem.holding(solution.values[None]))
        [fit] = fits_of(
            self.backend, self.fitted, loss, problem, False, is_at_a_bound, solution.singular
        )
        # Whoever asks for the squared loss by name gets plain least squares.
        return replace(fit, noise=self.noise, may_be_a_series=self.job.loss != "squared")

    def _fit(self, solution: Solution, number: int) -> FittedFormula:
        backend, job, loss = self.backend, self.job, self.options.loss
        form, values, scope = solution.form, solution.values, job.notation.scope
        batch = form.problem.holding(values[None])
        batch = batch.with_nodes(with_whole_numbers_spelt(batch.nodes, scope))
        cohort = FormulaCohort([number], batch, loss, scope)
        [fitted_loss], [outputs] = evaluate_cohort(backend, cohort, self.fitted, True)
        if not math.isfinite(fitted_loss):
            raise self._no_fit(batch.tree_at(0))

        fit, at_a_bound = self._linearised(solution), solution.is_at_a_bound
        count = fit.rank + int((at_a_bound & (form.lows < form.highs)).sum())
        losses, outputs = self._on_all_rows(batch, outputs, fit)
        figures, notices = chi_squared(backend, cohort, batch, self.tables, count)
        [text] = job.notation.write_all(batch, [job.sources[number]], backend.text)
        [forms] = other_forms(backend, job, cohort, batch, ranges_of(*self.tables))
        result = {
            "status": "fitted",
            "tree": text,
            "nodes": len(batch.nodes),
            **_parameter_fields(form, values, fit, at_a_bound),
            "converged": solution.has_converged,
            "noise": self.noise_fields,
            "loss": self._mean_loss(cohort, job.table),
            "left_out_loss": finite_lists(losses.left_out.mean(keepdims=True))[0],
            "holdout_loss": self._mean_loss(cohort, job.holdout) if job.holdout else None,
            "bic": _bic(outputs[: len(self.fitted)], self.fitted, loss, count),
            "uncertainty": fit.uncertainty(),
            "outputs": forms,
            **{name: own for name, [own] in figures.items()},
        }
        result["warnings"] = [
            *_about_the_fit(result, solution.origins, scope),
            *(each for _, each in with_scalings_told(notices, [fit.excess], self.fitted)),
            *about_a_series(fit.series),
            *self._about_the_rows(),
        ]
        return FittedFormula(result, batch.tree_at(0), losses, outputs, count)

    def _no_fit(self, tree: Tree) -> TreeError:
        name = "training" if self.unseen is not None else "data"
        cause = missing_cells(tree, self.fitted, self.job.notation.scope, name) or (
            "Check that it is defined on every row, as log(0) and 1/0 are not. Starts or bounds in "
            "`parameters` may help."
        )
        problem = "No values were found that give the formula a finite loss."
        return TreeError("no_fit", f"{problem} {cause}")

    def _on_all_rows(self, formula: Batch, outputs: Floats, fit: Fit) -> tuple[RowLosses, Floats]:
        """Returns the losses and outputs of a formula that has these outputs on the fitted rows."""
        fit = replace(fit, table=in_blocks(fit.table, self.series).as_left_out(self.looked_up))
        loss, both = self.options.loss, np.array([fit.left_out_outputs(outputs), outputs])
        losses = weighted_losses(both, self.fitted, loss)
        if self.unseen:
            unseen = self.backend.predict(self.backend.tests.load(self.unseen), formula)
            losses = np.hstack([losses, weighted_losses(unseen.repeat(2, 0), self.unseen, loss)])
            outputs = np.append(outputs, unseen)
        return RowLosses(*losses), outputs

    def _mean_loss(self, cohort: FormulaCohort, table: Table) -> float | None:
        losses, _ = evaluate_cohort(self.backend, cohort, table.without_weightless_rows(), False)
        return finite_lists(losses)[0]

    def _about_the_rows(self) -> list[Notice]:
        job = self.job
        tables = {"validation": job.table, **({"training": self.fitted} if self.unseen else {})}
        about = about_tables(tables | job.held_out, None if self.noise else self.options.loss, 1)
        found = [*self.about_noise, *(each for _, each in about)]
        if job.holdout:
            for name, table in tables.items():
                found += about_shared_rows(repeated_rows(job.holdout, table), "holdout", name)
        return found

    def rank(self, fits: Sequence[FittedFormula]) -> None:
        """Adds each formula's standing to its result."""
        table, options = Table.joined(*self.tables), self.options
        scorer, tested = Scorer(table, options.loss, self.series), in_blocks(table, self.series)
        scores = [
            scorer.score(each.outputs, each.fitted, named_cost(each.tree.nodes, each.fitted))
            for each in fits
        ]
        keys = [(round(own, 3), len(each.tree)) for own, each in zip(scores, fits, strict=True)]
        slack, constant = table.least_loss(options.loss), self._loss_of_a_constant()
        losses = [each.losses for each in fits]
        found = standings(self.backend, losses, keys, tested, options, slack, constant)
        for each, standing, score in zip(fits, found, finite_lists(np.array(scores)), strict=True):
            each.result.update(standing._asdict(), score=score)
            if not is_no_worse(own := each.losses.left_out.mean(), constant, slack):
                message = (
                    f"This formula's left-out loss, {own:.4g}, is above a constant's, "
                    f"{constant:.4g}. Check its form, the target and the columns."
                )
                each.result["warnings"].append(notice("no_better_than_constant", message))

    def _loss_of_a_constant(self) -> float:
        """Returns the mean left-out loss of the best constant."""
        constant = Batch.pack([expressions.nodes_of(expressions.number(1.0))])
        form = replace(Form.of_numbers(constant, ()), starts=np.full(1, np.nan))
        solution = self.solve(form)
        batch, fit = form.problem.holding(solution.values[None]), self._linearised(solution)
        losses, _ = self._on_all_rows(batch, solution.values.repeat(len(self.fitted)), fit)
        return float(losses.left_out.mean())


@np.errstate(all="ignore")
def _bic(outputs: Floats, table: Table, loss: Metric, parameters: int) -> float | None:
    """Returns the Bayesian information criterion, less the terms that all formulas share."""
    rows, loss = len(table), fitting_loss(loss)
    deviance = LOSSES[loss].deviance
    assert deviance
    variance = table.noise_variance(loss)
    misfit = rows * deviance(weighted_losses(outputs, table, loss).mean(), variance)
    return finite_lists(np.array([misfit + parameters * math.log(rows)]))[0]


@np.errstate(all="ignore")
def _parameter_fields(form: Form, values: Floats, fit: Fit, is_at_a_bound: Bools) -> Result:
    """Returns the parameters with their errors, and their correlations, in the order written."""
    errors, order = fit.standard_errors(), form.as_written
    causes = [is_at_a_bound, fit.directions.is_open, ~np.isfinite(errors)]
    reasons = np.select(causes, ["at_bound", "undetermined", "too_few_rows"], "")
    has_error = reasons == ""
    # An exact fit has no errors to divide by, but its parameters are still correlated.
    factor = fit.factor if errors[has_error].any() else fit.directions.parameters
    units = (factor / np.linalg.norm(factor, axis=1)[:, None])[order]
    correlations = np.clip(units @ units.T, -1, 1)
    np.fill_diagonal(correlations, 1)
    correlations[~np.outer(has_error[order], has_error[order])] = np.nan
    parameters = [
        {
            "name": form.names[at],
            "value": float(values[at]),
            "standard_error": float(errors[at]) if has_error[at] else None,
            "no_error_because": str(reasons[at]) or None,
        }
        for at in order
    ]
    return {"parameters": parameters, "correlations": finite_lists(correlations)}


def _about_the_fit(result: Result, origins: Origins | None, scope: Scope) -> Iterator[Notice]:
    if origins:
        places = zip(origins.columns.tolist(), origins.values.tolist(), strict=True)
        moved = ", ".join(f"{quoted(scope.shown_name(at))} from {own:.15g}" for at, own in places)
        changed = ", ".join(map(quoted, compress(origins.form.names, origins.is_moved)))
        yield notice(
            "moved_origin",
            f"The formula now counts {moved}, as floats cannot hold its parameters from 0. The "
            f"curve is the same, but these are now from that origin: {changed}.",
        )
    if not result["converged"]:
        yield notice(
            "not_converged",
            "The fit did not converge, so its values and errors are in doubt. A parameter may be "
            "running off to infinity. Give starts or bounds in `parameters`, or simplify the form.",
        )
    names = [p["name"] for p in result["parameters"] if p["no_error_because"] == "undetermined"]
    if not names:
        return
    if len(names) == 1:
        problem = f"The rows do not determine {listed(names)}, so it has no standard error."
    else:
        problem = f"The rows cannot tell {listed(names)} apart, so they have no standard errors."
    yield notice("undetermined", f"{problem} Fix or remove a parameter.")


def listed(names: Sequence[str]) -> str:
    *first, last = map(quoted, names)
    if len(names) > _NAMED_IN_A_MESSAGE:
        first, last = first[:_NAMED_IN_A_MESSAGE], "others"
    return " and ".join(filter(None, [", ".join(first), last]))

"""`fit`, from the request's formulas to their ranked results."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

import permprune_core.calls.results as report
from permprune_core.algebra import expressions
from permprune_core.backend.steps import Backend
from permprune_core.calls.job import Job, checked, other_forms
from permprune_core.calls.measurements import Cautions, about_neighbours, about_tables, chi_squared
from permprune_core.calls.ranking import RowLosses, is_no_worse, standings
from permprune_core.calls.refining import with_whole_numbers_spelt
from permprune_core.calls.results import Result
from permprune_core.calls.shifted import about_a_shift, is_far_better, shifted_by_one
from permprune_core.calls.suitability import Suitability
from permprune_core.fitting.fit import Fit, fits_of
from permprune_core.fitting.form import MOST_PARAMETERS, Form, Hint
from permprune_core.fitting.origins import Origins
from permprune_core.fitting.solving import solved
from permprune_core.pruning.cautions import Caution, about_shared_rows, caution
from permprune_core.pruning.engine import evaluate_group
from permprune_core.pruning.formulas.group import FormulaGroup
from permprune_core.pruning.formulas.undefined import missing_cells
from permprune_core.pruning.group import ROWS_FOR_TESTED_EDITS
from permprune_core.stats.residuals import serial_correlations
from permprune_core.text.dialect import Scope
from permprune_core.text.left_sides import check_for_fitting
from permprune_core.text.parameters import parse_with_parameters, refuse_misspelt_columns
from permprune_core.trees.arrays import Bools, Floats, finite_lists
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.forest import Forest
from permprune_core.trees.losses import (
    LOSSES,
    Metric,
    fitting_loss,
    least_loss,
    loss_between,
)
from permprune_core.trees.options import Options
from permprune_core.trees.overlap import repeated_rows
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table, ranges_of
from permprune_core.trees.tree import Batch, Tree

_NOT_A_FORMULA = TreeError("not_a_formula", "A decision tree has no parameters to fit.")
_TOO_MANY = TreeError("no_fit", f"A formula may have {MOST_PARAMETERS} parameters at most.")
_FEW_ROWS = caution(
    "few_rows",
    f"With fewer than {ROWS_FOR_TESTED_EDITS} rows or groups, the test can rule out little. So no "
    "formula is recommended whose left-out loss is over twice the least.",
)
_NAMED_IN_A_MESSAGE = 8


@dataclass(frozen=True)
class Fitting:
    results: list[Result]
    by_number: dict[int, Tree]

    def trees(self, number: int) -> tuple[Tree, Tree]:
        """Before and after, which have one form."""
        return self.by_number[number], self.by_number[number]


@dataclass(frozen=True)
class _Rows:
    fitted: Table
    unseen: Table | None  # the validation rows, if there are training rows too

    @property
    def all(self) -> list[Table]:
        return [self.fitted, self.unseen] if self.unseen else [self.fitted]


@dataclass(frozen=True)
class _Fitted:
    result: Result
    tree: Tree
    losses: RowLosses
    size: tuple[int, int]  # parameters, and then nodes


def fit(
    backend: Backend,
    job: Job,
    training: Table | None,
    options: Options,
    hints: Mapping[str, Hint],
    effort: float,
) -> Fitting:
    """The parameters are fitted to the `training` rows, or else to the job's."""
    forest, names = _read(backend, job, training, hints)
    results = {number: report.of_error(error) for number, error in forest.errors.items()}
    options, scope = replace(options, loss=job.loss or "squared"), job.notation.scope
    rows = _Rows(job.table.without_weightless_rows(), None)
    if training:
        is_unseen = ~repeated_rows(rows.fitted, training)
        rows = _Rows(training.without_weightless_rows(), rows.fitted.select(is_unseen))

    fits: dict[int, _Fitted] = {}
    unused = list(about_unused(names.values(), hints))
    for number, tree in forest.trees():
        batch = Batch.of_one(tree, scope.own_functions)
        form = (
            Form.named(batch, names[number], hints)
            if names[number]
            else Form.of_numbers(batch, scope.columns)
        )
        try:
            own = partial(_fitted, backend, job, rows, options, number=number, effort=effort)
            fits[number] = _unless_shifted(own, form, job, rows.fitted, options.loss)
        except TreeError as error:
            results[number] = report.of_error(error)
        else:
            results[number] = fits[number].result
            doubts = [caution(*doubt) for doubt in forest.doubts.get(number, ())]
            results[number]["warnings"][:0] = [*doubts, *unused]
        checkpoint(1)
    if fits:
        _rank(backend, scope, list(fits.values()), rows, options)
    job.meter.tests += max(len(fits) - 1, 0)
    trees = {number: each.tree for number, each in fits.items()}
    return Fitting([results[number] for number in range(len(results))], trees)


def _read(
    backend: Backend, job: Job, training: Table | None, hints: Mapping[str, Hint]
) -> tuple[Forest, dict[int, list[str]]]:
    """With the names of each formula's parameters."""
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


def _unless_shifted(
    fitted: Callable[[Form], _Fitted], form: Form, job: Job, table: Table, loss: Metric
) -> _Fitted:
    """Returns the form's fit, or fails if it fits far better with its columns shifted by one."""
    found, scope = fitted(form), job.notation.scope
    if job.states_first_index or not len(shifted := shifted_by_one(form.problem.batch, scope)):
        return found
    try:
        other = fitted(replace(form, problem=replace(form.problem, batch=shifted)))
    except TreeError:
        return found
    ours, theirs = (each.losses.left_out.mean() for each in (found, other))
    if is_far_better(theirs, ours, table, loss):
        raise TreeError("shifted_columns", about_a_shift(scope, ours, theirs))
    return found


def _fitted(
    backend: Backend,
    job: Job,
    rows: _Rows,
    options: Options,
    form: Form,
    number: int,
    effort: float,
) -> _Fitted:
    scope, loss = job.notation.scope, options.loss
    solution = solved(backend, rows.fitted, loss, form, options.seed, effort)
    form, values = solution.form, solution.values
    batch = form.problem.holding(values[None])
    batch = batch.holding([with_whole_numbers_spelt(batch.nodes, scope)])
    group = FormulaGroup([number], batch, loss, scope)
    [fitted_loss], [outputs] = evaluate_group(backend, group, rows.fitted, True)
    if not math.isfinite(fitted_loss):
        raise _no_fit(group, rows)

    is_at_a_bound = (values <= form.lows) | (values >= form.highs)
    problem = replace(form.problem, batch=batch)
    [fit] = fits_of(backend, rows.fitted, loss, problem, False, is_at_a_bound, solution.singular)
    count = fit.rank + int((is_at_a_bound & (form.lows < form.highs)).sum())
    losses = _losses_on_all_rows(backend, group, rows, outputs, fit)

    figures, cautions = chi_squared(backend, group, batch, rows.all, count)
    cautions += _about_the_rows(backend, job, group, rows, options)
    [text] = job.notation.write_all(batch, [job.sources[number]], backend.text)
    [forms] = other_forms(backend, job, group, batch, ranges_of(*rows.all))
    result = {
        "status": "fitted",
        "tree": text,
        "nodes": len(batch.nodes),
        **parameter_fields(form, values, fit, is_at_a_bound),
        "converged": solution.has_converged,
        "loss": _loss(backend, group, job.table),
        "left_out_loss": finite_lists(losses.left_out.mean(keepdims=True))[0],
        "holdout_loss": _loss(backend, group, job.holdout) if job.holdout else None,
        "bic": _bic(outputs, rows.fitted, loss, count),
        "uncertainty": fit.uncertainty(),
        "outputs": forms,
        **{name: own for name, [own] in figures.items()},
    }
    result["warnings"] = [*about_the_fit(result), *(each for _, each in cautions)]
    if solution.origins:
        result["warnings"].insert(0, _about_origins(solution.origins, scope))
    return _Fitted(result, batch.tree_at(0), losses, (count, len(batch.nodes)))


def _about_origins(origins: Origins, scope: Scope) -> Caution:
    places = zip(origins.columns.tolist(), origins.values.tolist(), strict=True)
    moved = ", ".join(f"{quoted(scope.shown_name(at))} from {value:.15g}" for at, value in places)
    names = ", ".join(map(quoted, compress(origins.form.names, origins.is_moved)))
    return caution(
        "moved_origin",
        f"The formula now counts {moved}, as floats cannot hold its parameters from 0. The curve "
        f"is the same, but these are now from that origin: {names}.",
    )


def _losses_on_all_rows(
    backend: Backend, group: FormulaGroup, rows: _Rows, outputs: Floats, fit: Fit
) -> RowLosses:
    """Returns the losses of one formula, which has these `outputs` on the fitted rows."""
    both = _row_losses(np.array([fit.left_out_outputs(outputs), outputs]), rows.fitted, group.loss)
    if rows.unseen:
        _, unseen = evaluate_group(backend, group, rows.unseen, True)
        both = np.hstack([both, _row_losses(unseen, rows.unseen, group.loss).repeat(2, axis=0)])
    return RowLosses(*both)


def _left_out_loss_of_a_constant(
    backend: Backend, scope: Scope, rows: _Rows, options: Options
) -> float:
    form = Form.of_numbers(expressions.batch_of([expressions.number(1.0)], [0], Batch.pack([])), ())
    form = replace(form, starts=form.starts + np.nan)
    values = solved(backend, rows.fitted, options.loss, form, options.seed, 1).values
    problem = replace(form.problem, batch=form.problem.holding(values[None]))
    [fit] = fits_of(backend, rows.fitted, options.loss, problem)
    group, outputs = (
        FormulaGroup([0], problem.batch, options.loss, scope),
        values.repeat(len(rows.fitted)),
    )
    return float(_losses_on_all_rows(backend, group, rows, outputs, fit).left_out.mean())


def _no_fit(group: FormulaGroup, rows: _Rows) -> TreeError:
    name = "training" if rows.unseen is not None else "data"
    cause = missing_cells(group.batch.tree_at(0), rows.fitted, group.scope, name) or (
        "Check that it is defined on every row, as log(0) and 1/0 are not. Starts or bounds in "
        "`parameters` may help."
    )
    return TreeError("no_fit", f"No values were found that give the formula a finite loss. {cause}")


def _row_losses(outputs: Floats, table: Table, loss: Metric) -> Floats:
    assert table.y is not None
    return loss_between(outputs, table.y, loss) * table.unit_weights()


def _loss(backend: Backend, group: FormulaGroup, table: Table) -> float | None:
    losses, _ = evaluate_group(backend, group, table.without_weightless_rows(), False)
    return finite_lists(losses)[0]


@np.errstate(all="ignore")
def _bic(outputs: Floats, table: Table, loss: Metric, parameters: int) -> float | None:
    """Without the terms that are the same for every formula."""
    rows, loss = len(table), fitting_loss(loss)
    deviance, variance = LOSSES[loss].deviance, None
    assert deviance
    if table.sigma is not None:
        variance = table.noise_variance(loss)
    misfit = rows * deviance(_row_losses(outputs, table, loss).mean(), variance)
    return finite_lists(np.array([misfit + parameters * math.log(rows)]))[0]


def _about_the_rows(
    backend: Backend, job: Job, group: FormulaGroup, rows: _Rows, options: Options
) -> Cautions:
    loaded = backend.tests.load(rows.fitted)
    outputs = backend.formulas.outputs(loaded, group.batch)
    correlations = serial_correlations(backend, loaded, outputs, options)
    tables = {"validation": job.table, **({"training": rows.fitted} if rows.unseen else {})}
    found = [
        *about_neighbours(correlations, rows.fitted),
        *about_tables(tables | job.held_out, group.loss, 1),
    ]
    for name, table in tables.items() if job.holdout else ():
        assert job.holdout
        found += [
            (0, each)
            for each in about_shared_rows(repeated_rows(job.holdout, table), "holdout", name)
        ]
    return found


def _rank(
    backend: Backend, scope: Scope, fits: Sequence[_Fitted], rows: _Rows, options: Options
) -> None:
    """Adds each formula's standing to its result."""
    y = np.concatenate([np.asarray(table.y) for table in rows.all])
    table = Table(np.empty((len(y), 0)), groups=Table.joined(*rows.all).groups)
    losses, sizes = [each.losses for each in fits], [each.size for each in fits]
    slack = least_loss(y, options.loss)
    constant = _left_out_loss_of_a_constant(backend, scope, rows, options)
    found = standings(backend, losses, sizes, table, options, slack, constant)
    for each, standing in zip(fits, found, strict=True):
        each.result.update(standing._asdict())
        if not is_no_worse(own := each.losses.left_out.mean(), constant, slack):
            message = (
                f"This formula's left-out loss, {own:.4g}, is above a constant's, {constant:.4g}. "
                "Check its form, the target and the columns."
            )
            each.result["warnings"].append(caution("no_better_than_constant", message))
        if len(fits) > 1 and table.group_count < ROWS_FOR_TESTED_EDITS:
            each.result["warnings"].append(_FEW_ROWS)


@np.errstate(all="ignore")
def parameter_fields(form: Form, values: Floats, fit: Fit, is_at_a_bound: Bools) -> Result:
    errors, is_open = fit.standard_errors(), fit.directions.is_open
    causes = [is_at_a_bound, is_open, ~np.isfinite(errors)]
    reasons = np.select(causes, ["at_bound", "undetermined", "too_few_rows"], "")
    errors[reasons != ""] = np.nan
    # An exact fit has no errors to divide by, but its parameters are still correlated.
    factor = fit.factor if np.nansum(errors) else fit.directions.parameters
    units = (factor / np.linalg.norm(factor, axis=1)[:, None] + 0 * errors[:, None])[
        form.as_written
    ]
    correlations = np.clip(units @ units.T, -1, 1) + 0 * errors[form.as_written]
    np.fill_diagonal(correlations, 1 + 0 * errors[form.as_written])
    return {
        "parameters": [
            {
                "name": form.names[at],
                "value": float(values[at]),
                "standard_error": None if reasons[at] else float(errors[at]),
                "no_error_because": str(reasons[at]) or None,
            }
            for at in form.as_written
        ],
        "correlations": finite_lists(correlations),
    }


def about_the_fit(result: Result) -> Iterator[Caution]:
    if not result["converged"]:
        yield caution(
            "not_converged",
            "The fit did not converge, so its values and errors are in doubt. A parameter may be "
            "running off to infinity. Give starts or bounds in `parameters`, or simplify the form.",
        )
    names = [p["name"] for p in result["parameters"] if p["no_error_because"] == "undetermined"]
    if not names:
        return
    if len(names) == 1:
        problem = f"The rows do not determine {_listed(names)}, so it has no standard error."
    else:
        problem = f"The rows cannot tell {_listed(names)} apart, so they have no standard errors."
    yield caution("undetermined", f"{problem} Fix or remove a parameter.")


def about_unused(names: Iterable[Sequence[str]], declared: Collection[str]) -> Iterator[Caution]:
    """`names` has each formula's parameters."""
    unused = sorted(set(declared).difference(*names))
    if unused:
        yield caution("parameter_name", f"No formula has the parameter {_listed(unused)}.")


def _listed(names: Sequence[str]) -> str:
    *first, last = map(quoted, names)
    if len(names) > _NAMED_IN_A_MESSAGE:
        first, last = first[:_NAMED_IN_A_MESSAGE], "others"
    return " and ".join(filter(None, [", ".join(first), last]))

"""Once a model's structure is settled, fits its constants or leaf values to all the rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from permprune._adapters.rewriting import rewrite
from permprune._backends import host_backend
from permprune._results import FittedConstant, Notice, RefineResult, Uncertainty
from permprune_core.calls.measurements import chi_squared
from permprune_core.fitting.covariance import Covariance
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import sample_of
from permprune_core.fitting.linearised import standard_errors
from permprune_core.fitting.refit import refitted
from permprune_core.pruning.cautions import caution
from permprune_core.pruning.formulas.group import FormulaGroup
from permprune_core.refining.guard import rounding_gaps
from permprune_core.refining.poles import RangeCheck, points_within
from permprune_core.refining.settings import FITTED_ROWS
from permprune_core.trees.arrays import Floats, finite_lists
from permprune_core.trees.losses import CLASS_LOSSES, Metric
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

_STEPS, _POINTS = 30, 2048
_ROUNDING = 0.05  # of a constant's standard error
_ROUNDING_LOSS = 1.001


def notice_of_refit(what: str) -> Notice:
    message = (
        f"After the test, the {what} were fitted again to all the rows. The test and the losses "
        f"cover the model's structure, with the {what} that it had before."
    )
    return Notice(**caution("refitted", message))


def refit_constants(result: Any, table: Table) -> bool:
    """Whether it did. It does not if that gains nothing, brings a pole among the rows, or gives
    constants that the model's library cannot hold.
    """
    trees, request = result._trees(), result._origin.request
    assert request
    scope = request.scope
    loss: Metric = "log" if request.loss in CLASS_LOSSES else request.loss or "squared"
    backend, tested = host_backend(scope), Batch.of_one(trees.after, scope.own_functions)
    everything = table.without_weightless_rows()
    table = sample_of(everything, FITTED_ROWS, request.seed)[0]
    rows = backend.tests.load(table)

    def loss_of(batch: Batch) -> float:
        outputs = backend.formulas.outputs(rows, batch)
        return float(backend.tests.mean_losses(rows, outputs, loss)[0])

    is_form = np.zeros(len(tested.nodes), dtype=np.bool_)
    is_form[tested.nodes["op"] == CONSTANT] = [
        each.standard_error is None and each.value is not None and each.value.is_integer()
        for each in result.constants
    ]
    fitted = refitted(backend, table, loss, tested, _STEPS, is_held=is_form)
    [errors] = standard_errors(backend, table, loss, fitted, is_form)
    shorter = _shortened(fitted, errors, tested)
    if loss_of(shorter) <= _ROUNDING_LOSS * loss_of(fitted):
        fitted = shorter
    check = RangeCheck.of(
        backend, points_within(table, _POINTS, request.seed), tested, tested, None
    )
    if not (loss_of(fitted) < loss_of(tested) and check.passes(fitted, closely=True)[0]):
        return False
    if in_float32 := request.settings().in_float32:
        ours = backend.tests.predictions(rows, backend.formulas.outputs(rows, fitted))
        gaps, limits = rounding_gaps(ours, in_float32(fitted, table.X), np.asarray(table.y))
        if gaps[0] > limits[0]:
            return False

    nodes = fitted.nodes
    rewrite(result, trees._replace(after=replace(trees.after, nodes=nodes)))
    pairs = zip(
        finite_lists(nodes["value"][nodes["op"] == CONSTANT]), finite_lists(errors), strict=True
    )
    result.constants = [FittedConstant(value=value, standard_error=error) for value, error in pairs]
    result.status = "refined"
    if isinstance(result, RefineResult):
        known = Covariance.of(backend, table, loss, problem_of(fitted, is_form)).for_bands()
        result.uncertainty = Uncertainty(**known) if known else None
    if table.sigma is not None:
        group = FormulaGroup([0], fitted, loss, scope)
        counted = chi_squared(
            backend, group, fitted, [everything], problem_of(fitted, is_form).counts
        )
        for name, [figure] in counted[0].items():
            setattr(result, name, figure)
    result.warnings.append(notice_of_refit("constants"))
    return True


def _shortened(fitted: Batch, errors: Floats, tested: Batch) -> Batch:
    """Without the digits that lie far inside each constant's error."""
    nodes = fitted.nodes.copy()
    for at, error in zip(np.flatnonzero(nodes["op"] == CONSTANT), errors.tolist(), strict=True):
        if 0 < error < math.inf and nodes["value"][at] != tested.nodes["value"][at]:
            decimals = -math.floor(math.log10(2 * _ROUNDING * error))
            nodes["value"][at] = round(float(nodes["value"][at]), decimals)
    return fitted.with_trees(nodes, fitted.offsets, fitted.ids)

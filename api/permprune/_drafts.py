"""A result before it is built, while an adapter or a job still has work to do on its model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from permprune._backends import host_backend
from permprune._model import Model, Trees
from permprune_core.calls.measurements import chi_squared, with_scalings_told
from permprune_core.calls.results import Result, records, warn_about_cells
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.fit import fits_of
from permprune_core.fitting.goals import sample_of
from permprune_core.fitting.refit import refit
from permprune_core.pruning.formulas.cohort import FormulaCohort
from permprune_core.refining.guard import rounding_gaps
from permprune_core.refining.options import FITTED_ROWS
from permprune_core.refining.poles import RangeCheck, points_within
from permprune_core.text.forms import render
from permprune_core.trees.arrays import Floats, finite_lists
from permprune_core.trees.errors import WarningCode, notice
from permprune_core.trees.losses import fitting_loss
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

_STEPS, _POINTS = 30, 2048
_ROUNDING = 0.05  # of a constant's standard error
_ROUNDING_LOSS = 1.001


@dataclass
class Draft:
    kind: Any  # the class of the result
    fields: Result
    model: Model
    batch: Batch | None = None  # all the call's pruned formulas, if they are at hand as one batch

    @classmethod
    def from_result(cls, result: Any) -> Self:
        """Starts a new result from a finished one, which stays as it is."""
        return cls(type(result), result.model_dump(), result._model)

    def finish(self, kind: Any = None, **further: Any) -> Any:
        """Builds the result, which may be of another class with further fields."""
        result = (kind or self.kind).model_validate(self.fields | further)
        result._kept = self.model
        return result

    @property
    def trees(self) -> Trees:
        """Returns the trees as the fields have them, so without any linear scaling."""
        return self.model.unscaled_trees

    def warn(self, code: WarningCode, message: str) -> None:
        self.fields["warnings"].append(notice(code, message))

    def drop_warning(self, code: WarningCode) -> None:
        self.fields["warnings"] = [each for each in self.fields["warnings"] if each["code"] != code]

    def warn_of_refit(self, what: str) -> None:
        self.warn(
            "refitted",
            f"After the test, the {what} were fitted again to all the rows. The test and the "
            f"losses cover the model's structure, with the {what} that it had before.",
        )

    def rewrite(self, trees: Trees) -> None:
        """Takes these trees, and writes them in the model's dialect and in each of the outputs."""
        model = self.model = replace(self.model, find_trees=lambda: trees)
        formats = list(self.fields.get("outputs") or ())
        holders = [self.fields, *self.fields.get("front", ())]
        judged = [model.trees.after, *model.trees.front]
        for holder, tree, own in zip(holders, [trees.after, *trees.front], judged, strict=True):
            holder["tree"] = model.notation.write(tree)
            if formats:
                plain = model.without_idle_guards(own) if "latex" in formats else own
                holder["outputs"] = render(own, plain, model.scope, formats, model.printing)
        self.drop_warning("no_cell")
        warn_about_cells([self.fields])

    def refit(self, table: Table, in_float32: Callable[..., Floats] | None = None) -> bool:
        """Fits a refined formula's constants to all these rows, and returns whether it did.

        It does not if that gains nothing, brings a pole among the rows, or gives constants that
        the model's library cannot hold, which computes as `in_float32` does.
        """
        scope, setup, trees = self.model.scope, self.model.setup, self.trees
        loss = fitting_loss(setup.loss or "squared")
        backend, tested = host_backend(scope), Batch.of_one(trees.after, scope.own_functions)
        everything = table.without_weightless_rows()
        table = sample_of(everything, FITTED_ROWS, setup.seed)[0]
        rows = backend.tests.load(table)

        def loss_of(batch: Batch) -> float:
            outputs = backend.formulas.outputs(rows, batch)
            return float(backend.tests.mean_losses(rows, outputs, loss)[0])

        # A whole number without an error is part of the formula's form.
        is_constant = tested.nodes["op"] == CONSTANT
        is_held = is_constant.copy()
        is_held[is_constant] = [
            own["standard_error"] is None and own["value"] is not None and own["value"].is_integer()
            for own in self.fields["constants"]
        ]
        fitted = refit(backend, table, loss, tested, _STEPS, is_held=is_held)
        [fit] = fits_of(backend, table, loss, problem_of(fitted, is_held), is_rounded=True)
        shorter = _shortened(fitted, fit.constant_errors(), tested)
        if loss_of(shorter) <= _ROUNDING_LOSS * loss_of(fitted):
            fitted = shorter
        points = points_within(table, _POINTS, setup.seed)
        check = RangeCheck(backend, points, tested, tested, None)
        if not (loss_of(fitted) < loss_of(tested) and check.passes(fitted, closely=True)[0]):
            return False
        if in_float32:
            ours = backend.tests.predictions(rows, backend.formulas.outputs(rows, fitted))
            gaps, limits = rounding_gaps(ours, in_float32(fitted, table.X), np.asarray(table.y))
            if gaps[0] > limits[0]:
                return False

        [fit] = fits_of(backend, table, loss, problem_of(fitted, is_held), is_rounded=True)
        values, errors = fitted.nodes["value"][is_constant], fit.constant_errors()
        constants = records(value=finite_lists(values), standard_error=finite_lists(errors))
        uncertainty = fit.uncertainty()
        cohort = FormulaCohort([0], fitted, loss, scope)
        figures, notices = chi_squared(backend, cohort, fitted, [everything], fit.rank)
        self.drop_warning("excess_scatter")
        scatter = [own for _, own in with_scalings_told(notices, [fit.excess], table)]
        chosen = (each for each in self.fields["front"] if each["tree"] == self.fields["tree"])
        for holder in (self.fields, *chosen):
            holder["warnings"] = [*holder["warnings"], *scatter]
        self.fields |= {"status": "refined", "constants": constants, "uncertainty": uncertainty}
        self.fields |= {name: figure for name, [figure] in figures.items()}
        has_errors = bool(np.isfinite(errors).any())
        self.model = replace(self.model, uncertainty=uncertainty, has_errors=has_errors)
        self.rewrite(trees._replace(after=replace(trees.after, nodes=fitted.nodes)))
        self.warn_of_refit("constants")
        return True


def _shortened(fitted: Batch, errors: Floats, tested: Batch) -> Batch:
    """Returns the fitted tree without the digits that lie far inside each constant's error."""
    nodes = fitted.nodes.copy()
    for at, error in zip(np.flatnonzero(nodes["op"] == CONSTANT), errors.tolist(), strict=True):
        if 0 < error < math.inf and nodes["value"][at] != tested.nodes["value"][at]:
            decimals = -math.floor(math.log10(2 * _ROUNDING * error))
            nodes["value"][at] = round(float(nodes["value"][at]), decimals)
    return fitted.with_trees(nodes, fitted.offsets, fitted.ids)

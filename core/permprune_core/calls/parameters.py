"""What a result of `fit` says about its parameters."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from permprune_core.calls.results import Result
from permprune_core.fitting.fit import Fit
from permprune_core.fitting.form import Form
from permprune_core.pruning.cautions import Caution, caution
from permprune_core.trees.arrays import Bools, Floats, finite_lists
from permprune_core.trees.errors import quoted

_NAMED_IN_A_MESSAGE = 8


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

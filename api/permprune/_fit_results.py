"""The results of `fit`."""

from typing import Any

from pydantic import BaseModel, Field

from permprune._results import (
    BandedResult,
    ChiSquared,
    DegreesOfFreedom,
    Notice,
    Outputs,
    Response,
    UncertaintyField,
    one_of,
)
from permprune_core.pruning.cautions import WarningCode
from permprune_core.trees.errors import ErrorCode


class Parameter(BaseModel):
    name: str
    value: float
    standard_error: float | None
    no_error_because: str | None = Field(
        None,
        description="Only without a standard error: `at_bound`, `undetermined` if the rows cannot "
        "tell it from other parameters, or `too_few_rows` to measure the noise.",
        exclude_if=lambda reason: reason is None,
    )


class FitResult(BandedResult):
    """One formula, fitted as it stands. A number that is not finite is `null`."""

    status: str = Field(description="`fitted` or `error`.")
    tree: str | dict[str, Any] | None = Field(
        None, description="With the fitted values, in the submitted dialect."
    )
    nodes: int | None = None
    parameters: list[Parameter] = Field(default_factory=list, description="In the order written.")
    correlations: list[list[float | None]] = Field(
        default_factory=list, description="Of each parameter with each."
    )
    converged: bool | None = None
    loss: float | None = Field(None, description="On `data`.")
    left_out_loss: float | None = Field(
        None, description="With each row scored as if its group had been left out of the fit."
    )
    holdout_loss: float | None = Field(
        None, description="Only with `holdout`.", exclude_if=lambda loss: loss is None
    )
    chi_squared: ChiSquared = None
    degrees_of_freedom: DegreesOfFreedom = None
    bic: float | None = Field(None, description="The Bayesian information criterion.")
    rank: int | None = Field(None, description="From 1, by `left_out_loss`.")
    p: float | None = Field(
        None, description="Small if it is worse than the best. Corrected for its number of rivals."
    )
    ruled_out: bool | None = Field(None, description="`p <= alpha`.")
    recommended: bool = Field(False, description="Whether it is the simplest of the rest.")
    warnings: list[Notice] = Field(default_factory=list, description=one_of(WarningCode))
    error: Notice | None = Field(None, description=one_of(ErrorCode))
    outputs: Outputs = None
    uncertainty: UncertaintyField = None


class FitResponse(Response):
    dialect: str = Field(description="That of the formulas.")
    results: list[FitResult] = Field(description="In the order of `trees`.")

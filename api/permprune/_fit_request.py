"""The request of `fit`."""

import math
from functools import cached_property
from typing import Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from permprune import _examples
from permprune._data import LabelledData, Strict, refuse
from permprune._trained_request import MOST_EFFORT, TrainedRequest
from permprune_core.fitting.form import Hint
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import OBJECT_DIALECTS, DialectName
from permprune_core.trees.errors import quoted


class ParameterHint(Strict):
    """A parameter with the same `min` and `max` is fixed."""

    start: float | None = None
    min: float | None = Field(None, allow_inf_nan=True)
    max: float | None = Field(None, allow_inf_nan=True)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        start, low, high = self.hint()
        if not (low <= high and low < math.inf and high > -math.inf):
            raise ValueError("no number lies between `min` and `max`")
        if start < low or start > high:
            raise ValueError("`start` must lie between `min` and `max`")
        return self

    def hint(self) -> Hint:
        given = {"start": self.start, "low": self.min, "high": self.max}
        return Hint(**{name: value for name, value in given.items() if value is not None})


class FitRequest(TrainedRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [_examples.FIT]})

    dialect: DialectName = Field("infix", description="The notation of the formulas.")
    data: LabelledData = Field(description="The rows to fit, unless `training` is given.")
    parameters: dict[str, ParameterHint] | None = Field(
        None,
        description='Starts and bounds, as in `{"k": 0.3}` or `{"k": {"start": 0.3, "min": 0}}`. '
        "None is needed: any name that is neither a column nor in `constants` is a parameter.",
    )
    effort: float = Field(1, gt=0, le=MOST_EFFORT, description="Scales the number of starts.")

    @field_validator(
        "parameters", mode="before", json_schema_input_type=dict[str, float | ParameterHint] | None
    )
    @classmethod
    def _with_bare_starts(cls, given: Any) -> Any:
        """A union would report each fault once for each of its members."""
        if not isinstance(given, dict):
            return given
        return {
            name: hint if isinstance(hint, dict | ParameterHint) else {"start": hint}
            for name, hint in given.items()
        }

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        for name in self.parameters or ():
            if name in self.scope.columns or name in self.scope.constants:
                kind = "a column" if name in self.scope.columns else "in `constants`"
                refuse("parameters", f"{quoted(name)} is {kind} too")
        return self

    @cached_property
    def scope(self) -> Scope:
        """A lone column without a name is `x`, as well as `x0`."""
        scope = super().scope
        is_taken = "x" in scope.constants or "x" in (self.parameters or ())
        if scope.width == 1 and not (scope.names or is_taken or self.dialect in OBJECT_DIALECTS):
            scope.names, scope.columns = ["x"], {"x": 0}
        return scope

    def hints(self) -> dict[str, Hint]:
        return {name: each.hint() for name, each in (self.parameters or {}).items()}

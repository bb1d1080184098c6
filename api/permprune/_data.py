"""The rows of a request."""

from collections import Counter
from typing import NoReturn, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from permprune._arrays import FiniteVector, Matrix
from permprune_core.formats.errors import quoted
from permprune_core.table import Table


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)


def refuse(field: str, problem: str) -> NoReturn:
    """Fail a check that spans fields, and still name the one at fault."""
    kind = PydanticCustomError("value_error", "{problem}", {"problem": problem})
    raise ValidationError.from_exception_data(
        "request", [{"type": kind, "loc": tuple(field.split(".")), "input": None}]
    )


class Data(Strict):
    columns: list[str] | None = Field(None, description="A name for each column of `X`.")
    X: Matrix = Field(description="One list per row. `null` is a missing value.")
    y: FiniteVector | None = Field(None, description="The target of each row.")
    sample_weight: FiniteVector | None = Field(
        None, description="Scales each row's loss, and its part in a constant's mean."
    )

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        rows, width = self.X.shape
        for field, vector in (("y", self.y), ("sample_weight", self.sample_weight)):
            if vector is not None and len(vector) != rows:
                refuse(field, f"has {len(vector)} values, but X has {rows} rows")
        weight = self.sample_weight
        if weight is not None and ((weight < 0).any() or not weight.any()):
            refuse("sample_weight", "weights must not be negative, nor all zero")
        if self.columns is not None:
            if len(self.columns) != width:
                refuse("columns", f"has {len(self.columns)} names, but X has {width} columns")
            [(name, uses)] = Counter(name.strip() for name in self.columns).most_common(1)
            if uses > 1:
                refuse("columns", f"the name {quoted(name)} is a duplicate")
        return self

    def table(self, like: "Data | None" = None) -> Table:
        """With `like`, named columns are put in that data's order."""
        X, names = self.X, self.columns
        if like is not None and like.columns and names:
            positions = {name: position for position, name in enumerate(names)}
            X, names = X[:, [positions[name] for name in like.columns]], like.columns
        return Table(X, self.y, self.sample_weight, tuple(names) if names else None)


class LabelledData(Data):
    y: FiniteVector = Field(description="The target of each row.")

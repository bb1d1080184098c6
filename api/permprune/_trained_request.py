"""What the requests of `refine` and `fit` share: the rows that constants are fitted to."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from permprune._data import LabelledData
from permprune._requests import JudgedRequest
from permprune_core.trees.overlap import are_the_same
from permprune_core.trees.table import Table

MOST_EFFORT = 100


class TrainedRequest(JudgedRequest):
    training: LabelledData | Literal["same"] | None = Field(
        None,
        description="The rows that the trees were trained on, or `same` if that was `data`. "
        "Constants are fitted to them.",
    )

    @field_validator("training", mode="wrap")
    @classmethod
    def _rows_or_same(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        """A union would report each fault once for each of its members."""
        if isinstance(value, str) and value != "same":
            raise ValueError("expected rows, or 'same'")
        return (
            value if value is None or isinstance(value, str) else LabelledData.model_validate(value)
        )

    @property
    def _own_training(self) -> LabelledData | None:
        return self.training if isinstance(self.training, LabelledData) else None

    @cached_property
    def is_one_table(self) -> bool:
        """To give the same rows twice says so too."""
        if (training := self._own_training) is None or getattr(self, "strict", False):
            return self.training == "same"
        is_as_long = len(training.X) == len(self.data.X)
        return is_as_long and are_the_same(self.validation, training.table(self.data))

    def training_table(self) -> Table | None:
        return self.validation if self.is_one_table else self.tables.get("training")

    @model_validator(mode="after")
    def _check_training_rows(self) -> Self:
        self._check_like_data("training", self._own_training)
        return self

    def _other_rows(self) -> dict[str, LabelledData | None]:
        training = None if self.is_one_table else self._own_training
        return {"training": training} | super()._other_rows()

"""The request of `refine`, which may be for a table alone."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    field_validator,
    model_validator,
)

from permprune import _examples
from permprune._data import LabelledData, Listed, refuse
from permprune._requests import Simplifying, TreeSource
from permprune._trained_request import MOST_EFFORT, TrainedRequest
from permprune_core.algebra.expressions import Head
from permprune_core.algebra.vocabulary import head_of
from permprune_core.calls.line import straight_line
from permprune_core.calls.refining import with_whole_numbers_spelt
from permprune_core.refining.settings import ROWS_TO_FIT_AND_TEST, Fit, Settings
from permprune_core.text.dialects import DialectName
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.options import CLASS_LOSSES
from permprune_core.trees.splitting import set_aside
from permprune_core.trees.tree import Tree
from permprune_cpu import numpy_backend
from permprune_cpu.formulas import outputs_in_float32

_VALIDATION_SHARE = 0.25  # of a table alone


class RefineRequest(Simplifying, TrainedRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [_examples.REFINE]})

    dialect: DialectName = Field(
        "infix", description="Needed with `trees`, as libraries give one name many meanings."
    )
    trees: list[TreeSource] | None = Field(  # type: ignore[assignment]
        None,
        description="Without them, a formula is sought in all the columns, and tested against a "
        "straight line. The rows are then split unless `training` is given.",
    )
    fit: Fit = Field(
        Settings.fit,
        description="Constants are fitted to the `data`, the `model`'s own outputs, or `none`. "
        "`auto` is `data` with `training` or under 20 rows, and otherwise both.",
    )
    choose: Literal["accepted", "suggested"] | Annotated[int, Field(ge=1)] | None = Field(
        None,
        description="`accepted` by default, or `suggested` for a table alone. A number gives the "
        "best formula of at most that many nodes.",
    )
    strict: bool = Field(
        False,
        description="A test free of selection bias, at some cost in power. Needs `training`.",
    )
    effort: float = Field(
        Settings.effort, gt=0, le=MOST_EFFORT, description="Scales the width of the search."
    )
    vocabulary: Listed[str] | None = Field(
        None,
        description="The operators that a formula may gain, beside those that it has. By default, "
        "the dialect's arithmetic, and for `infix` and `operon` six common functions.",
    )
    precision: Literal["float32", "float64"] | None = Field(
        None,
        description="What your tool computes in. With `float32`, no formula is returned that would "
        "overflow or lose its accuracy there. That is the default for `operon` alone.",
    )
    _offered: list[Head] | None = PrivateAttr(None)  # a fitted model's operators
    _is_from_table: bool = PrivateAttr(False)

    @field_validator("choose", mode="wrap")
    @classmethod
    def _one_message(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        with suppress(ValidationError):
            if not isinstance(value, bool):
                return validate(value)
        raise ValueError("expected 'accepted', 'suggested' or a number of nodes from 1 up")

    @model_validator(mode="after")
    def _check_training(self) -> Self:
        if self.trees is None:
            self._check_table()
        elif "dialect" not in self.model_fields_set:
            refuse("dialect", "is needed with `trees`. It is never guessed")
        if self.strict and self._own_training is None and not self._splits:
            refuse(
                "strict", "needs `training` rows of their own, so that `data` is used only to test"
            )
        return self

    def _check_table(self) -> None:
        if self.dialect != "infix":
            refuse("dialect", "a formula that is found without `trees` is written in infix")
        if self.expected is not None:
            refuse("expected", "without `trees`, there are no predictions to check")
        if self.linear_scaling:
            refuse("linear_scaling", "without `trees`, a formula gets any scale that it needs")
        if self.fit not in ("auto", "data"):
            refuse("fit", "without `trees`, there is only the data to fit")
        for field, data in (("data", self.data), ("training", self._own_training)):
            if data is not None:
                data.refuse_gaps(field)

    @property
    def _splits(self) -> bool:
        is_alone = self.trees is None and not self.training
        return is_alone and self.validation.group_count >= ROWS_TO_FIT_AND_TEST

    @cached_property
    def with_trees(self) -> "RefineRequest":
        """For a table alone, the request that has its straight line for a tree."""
        if self.trees is not None:
            return self
        data, training = self.data, self.training or "same"
        if self._splits:
            classes = data.y.astype(np.int64) if self.loss in CLASS_LOSSES else None
            groups = self.validation.group_codes
            rows = set_aside(len(data.X), _VALIDATION_SHARE, self.seed, classes, groups)
            training, data = (LabelledData.from_table(self.validation.take(each)) for each in rows)
        loss = self.loss or "squared"
        table = (training if isinstance(training, LabelledData) else data).table(data, loss)
        nodes = straight_line(numpy_backend(), table, loss, self.seed).nodes
        line = self.notation().write(
            Tree(with_whole_numbers_spelt(nodes, self.scope), self.scope.labels)
        )
        changes = {"trees": [line], "data": data, "training": training, "fit": "data"}
        request = RefineRequest.model_construct(None, **(dict(self) | changes))
        request._is_from_table, request._target = True, self._target
        return request

    @model_validator(mode="after")
    def _check_vocabulary(self) -> Self:
        for name in self.vocabulary or ():
            try:
                operator = self.scope.function(name).operator
            except TreeError as error:
                refuse("vocabulary", error.message)
            if operator.boolean or operator.name == "own":
                refuse("vocabulary", f"{quoted(name)} is not a built-in operator on numbers")
        return self

    def offered(self) -> list[Head] | None:
        if self.vocabulary is None:
            return self._offered
        return [head_of(self.scope.function(name), self.scope) for name in self.vocabulary]

    def settings(self) -> Settings:
        is_narrow = self.precision == "float32" if self.precision else self.dialect == "operon"
        in_float32 = outputs_in_float32 if is_narrow else None
        choose = self.choose or ("suggested" if self._is_from_table else "accepted")
        return Settings(self.fit, choose, self.strict, self.effort, in_float32, self._is_from_table)

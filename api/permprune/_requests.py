"""The requests, which declare every option once and check every caller, in process or over HTTP.

The core's records of options are filled from them by name.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, cast

import numpy as np
from pydantic import (
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from permprune._data import (
    BY_ROW,
    Data,
    FiniteVector,
    LabelledData,
    Listed,
    Matrix,
    MeasuredData,
    Strict,
    Targets,
    as_array,
    as_labels,
    as_one_column,
    as_vector,
    data_fields,
    refuse,
)
from permprune._errors import RequestError, checked
from permprune_core.algebra.expressions import Head
from permprune_core.algebra.vocabulary import head_of
from permprune_core.calls import Job
from permprune_core.calls.discovering import all_rows
from permprune_core.discovering.roles import Role, roles_of
from permprune_core.fitting.form import Hint
from permprune_core.laws.catalogue import MOST_LAWS, catalogue
from permprune_core.refining.options import FitTarget, RefineOptions
from permprune_core.text.definitions import is_signature, read_definitions
from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.dialects import DIALECTS, OBJECT_DIALECTS, DialectName
from permprune_core.text.dialects.packed import PackedDecisions, PackedFormulas, are_decisions
from permprune_core.text.forms import OutputFormat
from permprune_core.text.names import target_conflict
from permprune_core.trees.definition import Definition
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.losses import CLASS_LOSSES, LOSSES, Loss, fitting_loss
from permprune_core.trees.operators import Meaning, meaning_of
from permprune_core.trees.options import ROCKETT_RULES, Correction, Options, Rule
from permprune_core.trees.overlap import are_the_same
from permprune_core.trees.progress import Meter
from permprune_core.trees.table import Table
from permprune_cpu.formulas import outputs_in_float32

MOST_PERMUTATIONS = 10_000_000
MOST_FIT_STEPS = MOST_EFFORT = 100
OTHER_ROWS = ("training", "holdout")

_Record = TypeVar("_Record")
Sources = Iterable[str | Mapping[str, Any]] | str | Mapping[str, Any]
_Prediction = Annotated[float, Field(allow_inf_nan=True)] | str | bool | None
# A tree of the wrong type fails alone, like any other bad tree.
TreeSource = Annotated[Any, WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "object"}]})]

# For the OpenAPI document.
_PRUNE_EXAMPLE: dict[str, Any] = {
    "dialect": "gplearn",
    "trees": ["add(mul(X0, X0), sub(X1, X1))"],
    "data": {
        "columns": ["X0", "X1"],
        "X": [[1, 5], [2, 3], [3, 8], [4, 1], [5, 9], [6, 2], [7, 7], [8, 4], [9, 6], [10, 5]],
        "y": [1.1, 3.9, 9.1, 15.9, 25.1, 35.9, 49.1, 63.9, 81.1, 99.9],
    },
}
_REFINE_EXAMPLE: dict[str, Any] = {
    "dialect": "infix",
    "trees": ["(x * 4.0) * 0.3 + x - 0.2 * x"],
    "data": {
        "columns": ["x"],
        "X": [[x] for x in range(1, 25)],
        "y": [2 * x + 0.1 * (-1) ** x for x in range(1, 25)],
    },
    "outputs": ["latex"],
}
_FIT_EXAMPLE: dict[str, Any] = {
    "trees": ["A * exp(-t / tau)", "a + b * t"],
    "data": {
        "columns": ["t"],
        "X": [[t] for t in range(12)],
        "y": [9.9, 7.3, 5.1, 3.6, 2.7, 1.8, 1.4, 1.0, 0.6, 0.5, 0.4, 0.2],
    },
    "parameters": {"tau": {"min": 0}},
}
_EVALUATE_EXAMPLE: dict[str, Any] = {
    "dialect": "infix",
    "trees": ["x^2 + 1", "aq(x, 2)"],
    "data": {"columns": ["x"], "X": [[1], [2], [3]], "y": [2, 5, 11]},
    "predictions": True,
}
_COMPARE_EXAMPLE: dict[str, Any] = {
    "reference": [4, 2, 5, 3, 6, 2, 4, 5],
    "candidates": [[3, 1, 4, 3, 5, 1, 2, 4], [5, 2, 7, 3, 6, 4, 3, 6]],
}


_LARGEST_TARGET = 1e150


def filled_by_name(kind: type[_Record], request: object, **others: Any) -> _Record:
    """Returns a dataclass whose fields, but for the `others`, are the request's of their names."""
    names = (each.name for each in fields(cast(Any, kind)))
    own = {name: getattr(request, name) for name in names if hasattr(request, name)}
    return kind(**(own | others))


class ProtectionRule(Strict):
    """The result is `fallback` where the guarded operand's magnitude is at most `threshold`."""

    op: str = Field(
        description="`div`, `inv` or `log` (of the magnitude). With `guarded_` before it, NaN gets "
        "the fallback too."
    )
    threshold: float | None = Field(None, ge=0, description="0 by default.")
    fallback: float | None = Field(None, description="1 by default for `div`, otherwise 0.")


def _meaning(name: str, rule: str | ProtectionRule) -> Meaning:
    try:
        if isinstance(rule, str):
            return meaning_of(rule)
        return meaning_of(rule.op, rule.threshold, rule.fallback)
    except ValueError as error:
        is_formula = isinstance(rule, str) and not rule.isidentifier()
        advice = f". For a formula, name the parameters too, as in {quoted(name + '(x)')}"
        raise ValueError(f"for {quoted(name)}, {error}{advice if is_formula else ''}") from None


class _TreesAndData(Strict):
    CALL: ClassVar[str]  # the name of its function and its route

    dialect: DialectName = Field(
        description="Never guessed: libraries give one name many meanings."
    )
    trees: list[TreeSource]
    data: Data
    loss: Loss | None = Field(
        None,
        description="`squared` by default, or `zero-one` for a tree with classes. Without one, "
        "`/fit` learns the noise from the rows. For an "
        "expression, `log` and `zero-one` take a `y` of 0 or 1 and read the output as a logit. "
        "Under `log`, `y` may be a proportion whose weight is its number of trials. `relative` is "
        "the squared logarithm of output over target, for targets of one sign. Under `poisson`, "
        "the output is an expected count.",
    )
    operators: dict[str, str | ProtectionRule] | None = Field(
        None,
        description="What names in the trees compute: one of our operators, which `/info` lists, "
        'a protection rule, or a formula, as in `{"bump(x)": "1 / (1 + x^4)"}`.',
    )
    constants: dict[str, float] | None = Field(None, description="Values of named terminals.")
    first_index: Literal[0, 1] | None = Field(
        None,
        description="The number in the default name of the first column, as in `x0` or `x1`. "
        "By default 1 for `operon`, and otherwise 0. Julia counts from 1.",
    )
    symbols: Listed[dict[str, Any]] | None = Field(
        None, description="For dialect `json`: the nodes to which packed trees' `codes` refer."
    )
    classes: Listed[str | bool | int | float] | None = Field(
        None, description="The classes of packed decision trees."
    )
    expected: Listed[Listed[_Prediction] | None] | None = Field(
        None,
        description="For each tree, its own library's predictions on the first rows of `data`, or "
        "`null`. A tree whose predictions differ from ours fails, with the likely operator.",
    )
    expected_tolerance: float | None = Field(
        None, ge=0, description="Relative. 1e-6 by default, or 1e-2 for `operon` and `pysr`."
    )
    outputs: Listed[OutputFormat] | None = Field(
        None, description="Other forms to give each tree in."
    )
    digits: int | None = Field(
        None,
        ge=1,
        le=17,
        description="Significant digits for constants in the forms `infix`, `latex`, `sympy` and "
        "`excel`.",
    )
    _target: str = PrivateAttr("")  # its name, if the caller knows one
    _only_edits: bool = PrivateAttr(False)  # as `Job` has it
    _missing_rows: int = PrivateAttr(0)  # that a file's reader left out of `data`

    @model_validator(mode="after")
    def _check_meanings(self) -> Self:
        try:
            self._meanings  # noqa: B018
        except ValueError as error:
            refuse("operators", str(error))
        self._check_rows("data", self.data)
        if self.classes is not None and not are_decisions(self.symbols):
            refuse("classes", "is only for packed trees whose `symbols` are decision nodes")
        if self.symbols is not None:
            if self.dialect != "json":
                refuse("symbols", "only dialect json has a packed form")
            try:
                self.notation()
            except TreeError as error:
                refuse("symbols", error.message)
        if self.expected is not None and len(self.expected) != len(self.trees or ()):
            refuse("expected", f"has {len(self.expected)} lists for {len(self.trees or ())} trees")
        if max((len(each or ()) for each in self.expected or ()), default=0) > len(self.data.X):
            refuse("expected", f"has more predictions than data.X has rows, {len(self.data.X)}")
        return self

    def _check_rows(self, field: str, data: Data) -> None:
        if self.loss and data.sigma is not None and LOSSES[fitting_loss(self.loss)].is_counted:
            refuse(f"{field}.sigma", "classes and counts have no error bars")
        if self.dialect not in OBJECT_DIALECTS:  # there, each tree has its own needs
            data.refuse_text(field, has_categories=self.dialect == "infix")
        if self.loss and not (self.loss in CLASS_LOSSES and self.dialect in OBJECT_DIALECTS):
            data.refuse_targets(field, self.loss)

    @cached_property
    def _meanings(self) -> dict[str, Meaning | Definition]:
        meanings, formulas = {}, {}
        for name, rule in (self.operators or {}).items():
            if is_signature(name) and isinstance(rule, str):
                formulas[name] = rule
            else:
                meanings[name] = _meaning(name, rule)
        return {**meanings, **read_definitions(formulas, meanings, self.constants or {})}

    @cached_property
    def scope(self) -> Scope:
        width, names, dialect = self.data.X.shape[1], self.data.columns, DIALECTS[self.dialect]
        return Scope(dialect, width, names, self._meanings, self.constants, self.first_index)

    def largest_definition(self) -> int:
        """Returns the most nodes that any operator defined by a formula has."""
        sizes = (len(each.body) for each in self._meanings.values() if isinstance(each, Definition))
        return max(sizes, default=0)

    def notation(self) -> Notation:
        return self.scope.notation() if self.symbols is None else self._packed

    @cached_property
    def _packed(self) -> Notation:
        assert self.symbols is not None
        if are_decisions(self.symbols):
            return PackedDecisions(self.scope, self.symbols, self.classes)
        return PackedFormulas(self.scope, self.symbols)

    @property
    def sources(self) -> Sequence[object]:
        """Returns the trees that the call works on."""
        return () if self.trees is None else self.trees

    @cached_property
    def tables(self) -> dict[str, Table]:
        """Returns the rows by their role, which is `validation`, `training` or `holdout`."""
        return {"validation": self.data.table(loss=self.loss)}

    def job(self, meter: Meter) -> Job:
        return filled_by_name(
            Job,
            self,
            notation=self.notation(),
            table=self.tables["validation"],
            holdout=self.tables.get("holdout"),
            tolerance=self.expected_tolerance,
            outputs=list(dict.fromkeys(self.outputs or ())),
            states_first_index=self.first_index is not None,
            only_edits=self._only_edits,
            meter=meter,
        )

    @classmethod
    def from_arguments(
        cls, trees: Sources | None, X: Any, y: Any, dialect: str | None, options: Mapping[str, Any]
    ) -> Self:
        """Returns the request of a call from Python, which may give arrays and frames."""
        given = dict(options)
        rows = {"X": X, "y": y} | {name: given.pop(name, None) for name in BY_ROW}
        columns = given.pop("columns", None)
        given["data"] = data_fields(cls._with_columns(rows), columns)
        for name, rows in other_rows(options).items():
            other = given[name] = data_fields(cls._with_columns(rows))
            if columns is not None and other["columns"] is not None:
                other["columns"] = _renamed(other["columns"], X, columns)
        if isinstance(trees, Iterable):
            listed = [trees] if isinstance(trees, str | Mapping) else trees
            trees = [each if isinstance(each, str) else _without_arrays(each) for each in listed]
        if isinstance(expected := given.get("expected"), Iterable):
            given["expected"] = [_as_list(as_array(each)) for each in expected]
        if dialect is not None:
            given["dialect"] = dialect
        request = checked(cls, given | {"trees": trees})
        request._target = name if isinstance(name := getattr(y, "name", ""), str) else ""
        return request

    @staticmethod
    def _with_columns(rows: dict[str, Any]) -> dict[str, Any]:
        """Returns the rows with `X` as a table, where the call also takes it in another shape."""
        return rows


class _TestSettings(Strict):
    alpha: float = Field(Options.alpha, gt=0, lt=1, description="The false-discovery rate.")
    permutations: int = Field(Options.permutations, ge=1, le=MOST_PERMUTATIONS)
    seed: int = Field(Options.seed, ge=0, lt=2**64)

    def options(self) -> Options:
        return filled_by_name(Options, self, loss=Options.loss)  # each kind of tree has its own


class WithMargin(_TestSettings):
    margin: float = Field(
        Options.margin, ge=0, description="The share by which the loss is allowed to rise."
    )
    correction: Correction = Field(
        Options.correction, description="Benjamini-Hochberg, Benjamini-Yekutieli, or none."
    )


class JudgedRequest(_TestSettings, _TreesAndData):
    data: LabelledData = Field(description="Validation rows, on which the trees were not trained.")
    holdout: LabelledData | None = Field(
        None, description="Rows that play no part in pruning. The final tree gets one test on them."
    )
    _wrapping: tuple[Any, ...] = PrivateAttr(())  # of a fitted model, as `Wrapping` has it

    def _other_rows(self) -> dict[str, Data]:
        given = {name: getattr(self, name) for name in OTHER_ROWS}
        return {name: rows for name, rows in given.items() if isinstance(rows, Data)}

    @cached_property
    def tables(self) -> dict[str, Table]:
        tables = super().tables
        for name, rows in self._other_rows().items():
            tables[name] = rows.table(self.data, self.loss)
        # To give the same rows twice is to say `same`.
        validation = tables["validation"]
        training = None if getattr(self, "strict", False) else tables.get("training")
        if training and len(training) == len(validation) and are_the_same(validation, training):
            del tables["training"]
        return tables

    @property
    def is_one_table(self) -> bool:
        """Returns whether the trees were trained on the validation rows."""
        was_trained = getattr(self, "training", None) is not None
        return was_trained and "training" not in self.tables

    @model_validator(mode="after")
    def _check_left_sides(self) -> Self:
        left_sides = filter(None, map(self.notation().left_side, self.trees or ()))
        if problem := target_conflict(left_sides, self.scope.columns):
            refuse("trees", problem)
        return self

    @model_validator(mode="after")
    def _check_other_rows(self) -> Self:
        data = self.data
        for field, other in reversed(self._other_rows().items()):
            if data.columns and other.columns:
                if missing := sorted(set(data.columns) - set(other.columns)):
                    refuse(f"{field}.columns", f"lacks the column {quoted(missing[0])}")
            elif (width := other.X.shape[1]) != data.X.shape[1]:
                refuse(f"{field}.X", f"has {width} columns, but data.X has {data.X.shape[1]}")
            self._check_rows(field, other)
        return self


class Simplifying(WithMargin):
    """What `prune` and `refine` take, and `fit` and `compare` do not."""

    linear_scaling: bool = Field(
        False,
        description="Judge each formula as `offset + factor * tree`, with both fitted, as a "
        "scale-free fitness does. The returned `tree` stays unscaled.",
    )


class PruneRequest(Simplifying, JudgedRequest):
    CALL = "prune"
    model_config = ConfigDict(json_schema_extra={"examples": [_PRUNE_EXAMPLE]})

    data: Data = Field(  # type: ignore[assignment]
        description="Validation rows, on which the trees were not trained. Only the rule "
        "`identical` needs no `y`."
    )
    rule: Rule = Options.rule
    training: Literal["same"] | None = Field(
        None, description="`same` says that the trees were trained on `data`, so no row is unseen."
    )
    explain: bool = Field(False, description="Also return every proposal that was judged.")

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if self.data.y is None and (
            self.rule != "identical" or self.linear_scaling or self.holdout
        ):
            refuse("data.y", "is needed, but for the rule identical with no scaling and no holdout")
        if self.linear_scaling and self.rule in ROCKETT_RULES:
            refuse("linear_scaling", f"rule {self.rule} judges a tree only as it stands")
        return self


class EvaluateRequest(_TreesAndData):
    CALL = "evaluate"
    model_config = ConfigDict(json_schema_extra={"examples": [_EVALUATE_EXAMPLE]})

    predictions: bool = Field(False, description="Also return each tree's output on each row.")
    leaf_counts: bool = Field(
        False, description="For trees with classes, also count each class's rows in each leaf."
    )
    fit_steps: int = Field(
        0,
        ge=0,
        le=MOST_FIT_STEPS,
        description="First fit each formula's constants to `data`, by at most so many steps of "
        "Levenberg-Marquardt.",
    )
    linear_scaling: bool = Field(
        False, description="Score each formula as `offset + factor * tree`, with both fitted."
    )

    remove_dead_code: bool = Field(
        False, description="Before all that, make those edits to a formula that change no output."
    )
    return_trees: bool = Field(
        False, description="Also return each `tree`, with its fitted constants and less dead code."
    )

    @classmethod
    def own_options(cls) -> set[str]:
        """Returns the names of the fields above, which the core's `evaluate` takes as keywords."""
        return cls.model_fields.keys() - _TreesAndData.model_fields.keys()

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        for field in ("leaf_counts", "fit_steps", "linear_scaling"):
            if getattr(self, field) and self.data.y is None:
                refuse(field, "needs data.y")
        return self


class CompareRequest(WithMargin):
    CALL: ClassVar[str] = "compare"
    model_config = ConfigDict(json_schema_extra={"examples": [_COMPARE_EXAMPLE]})

    reference: FiniteVector = Field(description="The reference model's loss on each row.")
    candidates: Matrix = Field(description="For each candidate, its loss on each row.")
    groups: Targets | None = Field(
        None, description="A label for each row. The signs of rows that share one flip together."
    )

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        if (rows := self.candidates.shape[1]) != len(self.reference):
            refuse("candidates", f"each has {rows} losses, but reference has {len(self.reference)}")
        if self.groups is not None and len(self.groups) != rows:
            refuse("groups", f"has {len(self.groups)} labels, but reference has {rows} losses")
        return self

    @classmethod
    def from_arguments(cls, reference: Any, candidates: Any, options: Mapping[str, Any]) -> Self:
        """Returns the request of a call from Python, which may give arrays and frames."""
        losses = {"reference": as_vector(reference), "candidates": as_array(candidates)}
        return checked(cls, {**options, **losses, "groups": as_labels(options.get("groups"))})


class _TrainedRequest(JudgedRequest):
    data: MeasuredData = Field(description=JudgedRequest.model_fields["data"].description)
    holdout: MeasuredData | None = Field(
        None, description=JudgedRequest.model_fields["holdout"].description
    )
    training: MeasuredData | Literal["same"] | None = Field(
        None,
        description="The rows that the trees were trained on, or `same` if that was `data`. "
        "Constants are fitted to them.",
    )

    @field_validator("training", mode="wrap")
    @classmethod
    def _rows_or_same(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        # A union would report each fault once for each of its members.
        if isinstance(value, str) and value != "same":
            raise ValueError("expected rows, or 'same'")
        return value if isinstance(value, str | None) else MeasuredData.model_validate(value)


class _WithLaws(_TrainedRequest):
    laws: dict[str, str] | None = Field(
        None,
        max_length=MOST_LAWS,
        description='Laws of your own, beside the known ones, as in `{"Mine": "a * x / (b + x^2); '
        'b > 0"}`. The inputs are `x`, `z`, or `t` if its zero is arbitrary.',
    )

    @field_validator("laws")
    @classmethod
    def _check_laws(cls, laws: dict[str, str] | None) -> dict[str, str] | None:
        try:
            catalogue(False, laws)
        except TreeError as error:
            raise ValueError(error.message) from None
        return laws


class RefineRequest(Simplifying, _WithLaws):
    CALL = "refine"
    model_config = ConfigDict(json_schema_extra={"examples": [_REFINE_EXAMPLE]})

    dialect: DialectName = Field(
        "infix", description="Needed with `trees`, as libraries give one name many meanings."
    )
    trees: list[TreeSource] | None = Field(  # type: ignore[assignment]
        None,
        description="Without them, a formula is sought in all the columns, and set beside a "
        "straight line. It is fitted to all the rows.",
    )
    fit: FitTarget = Field(
        RefineOptions.fit,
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
        RefineOptions.effort, gt=0, le=MOST_EFFORT, description="Scales the width of the search."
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
    known_laws: bool = Field(True, description="Try the standard laws, and name any that is found.")
    inputs: Listed[str] | None = Field(
        None,
        description="For a table alone: the only columns that the formula may read, beside the "
        "`categorical` ones. None of them is then taken for a label that numbers the rows.",
    )
    categorical: Listed[str] | None = Field(
        None,
        description="For a table alone: columns whose numbers are only the names of categories.",
    )
    _offered: list[Head] | None = PrivateAttr(None)  # a fitted model's operators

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
        elif self.inputs is not None or self.categorical is not None:
            field = "inputs" if self.inputs is not None else "categorical"
            refuse(field, "is only for a table alone, as `trees` say what they read")
        elif "dialect" not in self.model_fields_set:
            refuse("dialect", "is needed with `trees`. It is never guessed")
        for field in ("data", *OTHER_ROWS) if self.trees is not None else ():
            if isinstance(rows := getattr(self, field), MeasuredData):
                rows.refuse_missing_targets(field)
        if self.strict and "training" not in self._other_rows():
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
        if (np.abs(np.asarray(self.tables["validation"].y)) > _LARGEST_TARGET).any():
            refuse(
                "data.y",
                f"no float holds the loss of targets past {_LARGEST_TARGET:g}. Rescale them",
            )
        self.roles  # noqa: B018

    @cached_property
    def roles(self) -> list[Role]:
        """Returns what each column of a table alone is taken for."""
        tables = self.tables
        table = all_rows(tables["validation"], tables.get("training"), self.loss, self.strict)
        inputs = None if self.inputs is None else self._columns_named("inputs")
        try:
            roles = roles_of(table, inputs, self._columns_named("categorical"))
        except TreeError as error:
            refuse("data.X", error.message)
        for column in (at for at, role in enumerate(roles) if role == "category"):
            judged = np.concatenate([each.X[:, column] for each in tables.values()])
            if not np.isin(judged[~np.isnan(judged)], table.X[:, column]).all():
                roles[column] = "label"  # a formula would have no value for some held-out rows
        return roles

    def _columns_named(self, field: str) -> list[int]:
        known = {self.scope.shown_name(column): column for column in range(self.scope.width)}
        for name in (names := [each.strip() for each in getattr(self, field) or ()]):
            if name not in known:
                refuse(
                    field, f"there is no column {quoted(name)}, only {self.scope.listed_columns()}"
                )
        return [known[name] for name in names]

    @property
    def training_table(self) -> Table | None:
        return self.tables.get("validation" if self.is_one_table else "training")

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
        """Returns the operators that a formula may gain, unless those are the dialect's own."""
        if self.vocabulary is None:
            return self._offered
        return [head_of(self.scope.function(name), self.scope) for name in self.vocabulary]

    def options(self) -> RefineOptions:
        is_narrow = self.precision == "float32" if self.precision else self.dialect == "operon"
        return filled_by_name(
            RefineOptions,
            self,
            loss=Options.loss,
            choose=self.choose or ("suggested" if self.trees is None else "accepted"),
            laws=catalogue(self.known_laws, self.laws),
            in_float32=outputs_in_float32 if is_narrow else None,
        )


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


class FitRequest(_WithLaws):
    CALL = "fit"
    model_config = ConfigDict(json_schema_extra={"examples": [_FIT_EXAMPLE]})

    dialect: DialectName = Field("infix", description="The notation of the formulas.")
    data: MeasuredData = Field(description="The rows to fit, unless `training` is given.")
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
        # A union would report each fault once for each of its members.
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
        """Returns the names' meanings. A lone column without a name is `x`, as well as `x0`."""
        scope = super().scope
        is_taken = "x" in scope.constants or "x" in (self.parameters or ())
        if scope.width == 1 and not (scope.names or is_taken or self.dialect in OBJECT_DIALECTS):
            scope.names, scope.columns = ["x"], {"x": 0}
        return scope

    @staticmethod
    def _with_columns(rows: dict[str, Any]) -> dict[str, Any]:
        return rows | {"X": as_one_column(rows["X"])}

    def hints(self) -> dict[str, Hint]:
        return {name: each.hint() for name, each in (self.parameters or {}).items()}


Request = JudgedRequest | EvaluateRequest | CompareRequest


def parse_rows(name: str, given: Any) -> dict[str, Any]:
    """Returns rows in any form that `holdout` may have as a dict by the names of `Data`."""
    if isinstance(given, Table):
        return {"X": given, "y": None}
    if isinstance(given, tuple | list) and len(given) in (2, 3):
        return dict(zip(("X", "y", "sample_weight"), given, strict=False))
    if isinstance(given, Mapping) and {"X", "y"} <= given.keys() <= {"X", "y", *BY_ROW}:
        return dict(given)
    raise RequestError(
        f"{name}: expected a pair (X, y), or (X, y, sample_weight), or a dict with X, y and "
        f"any of {', '.join(BY_ROW[:-1])} and {BY_ROW[-1]}"
    )


def parse_table(name: str, given: Any, columns: Any = None, **vectors: Any) -> Table:
    """Checks rows in any form that `holdout` may have, with any further vectors that are given."""
    rows = parse_rows(name, given) | {key: own for key, own in vectors.items() if own is not None}
    return checked(LabelledData, data_fields(rows, columns)).table()


def other_rows(options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns the further rows among the options. The request checks a word such as `same`."""
    given = {name: options.get(name) for name in OTHER_ROWS}
    return {n: parse_rows(n, rows) for n, rows in given.items() if not isinstance(rows, str | None)}


def _renamed(own: list[str], X: Any, columns: Iterable[str]) -> list[str] | None:
    """Returns another frame's column names, once `columns` has renamed those of `X`."""
    columns, originals = list(columns), list(getattr(X, "columns", ()))
    if not set(own).isdisjoint(originals) and len(originals) == len(columns):
        new = dict(zip(originals, columns, strict=True))
        return [new.get(name, f"unused {at}") for at, name in enumerate(own)]
    return None if set(own).isdisjoint(columns) else own


def _without_arrays(tree: Any) -> Any:
    """Returns a tree's arrays as lists, so that scikit-learn's can be passed as they are."""
    return {key: _as_list(own) for key, own in tree.items()} if isinstance(tree, Mapping) else tree


def _as_list(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def tree_count(request: Request) -> int:
    """Counts a request's trees. A table alone has one, the formula that is sought."""
    trees = getattr(request, "trees", ())
    return 1 if trees is None else len(trees)


def json_values(body: bytes) -> int:
    """Returns at least the number of values in a JSON text, without parsing it."""
    return body.count(b",") + body.count(b"[") + body.count(b"{")

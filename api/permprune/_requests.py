"""Request models. Every caller, in process or over HTTP, is checked by these."""

from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    ConfigDict,
    Field,
    PrivateAttr,
    WithJsonSchema,
    model_validator,
)

from permprune import _examples
from permprune._data import (
    Data,
    FiniteVector,
    LabelledData,
    Listed,
    Matrix,
    Strict,
    Targets,
    refuse,
)
from permprune_core.calls import Job
from permprune_core.text.definitions import is_signature, read_definitions
from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.dialects import DIALECTS, OBJECT_DIALECTS, DialectName
from permprune_core.text.dialects.packed import PackedExpressions
from permprune_core.text.dialects.packed_decisions import PackedDecisions, are_decisions
from permprune_core.text.forms import OutputFormat
from permprune_core.text.left_sides import problem_with
from permprune_core.trees.definition import Definition
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.operators import Meaning, meaning_of
from permprune_core.trees.options import (
    CLASS_LOSSES,
    ROCKETT_RULES,
    Correction,
    Loss,
    Options,
    Rule,
)
from permprune_core.trees.table import Ranges, Table, ranges_of

MOST_PERMUTATIONS = 10_000_000
MOST_FIT_STEPS = 100

Prediction = Annotated[float, Field(allow_inf_nan=True)] | str | bool | None
# A tree of the wrong type fails alone, like any other bad tree.
TreeSource = Annotated[Any, WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "object"}]})]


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
        raise ValueError(f"for {quoted(name)}, {error}{advice * is_formula}") from None


class _TreesAndData(Strict):
    dialect: DialectName = Field(
        description="Never guessed: libraries give one name many meanings."
    )
    trees: list[TreeSource]
    data: Data
    loss: Loss | None = Field(
        None,
        description="`squared` by default, or `zero-one` for a tree with classes. For an "
        "expression, `log` and `zero-one` take a `y` of 0 or 1 and read the output as a logit. "
        "`relative` is the squared logarithm of output over target, for targets of one sign.",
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
    expected: Listed[Listed[Prediction] | None] | None = Field(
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
        if self.loss in CLASS_LOSSES and data.sigma is not None:
            refuse(f"{field}.sigma", "classes have no error bars")
        if self.loss == "relative":
            data.refuse_mixed_signs(field)
        if self.dialect in OBJECT_DIALECTS:  # there, each tree has its own needs
            return
        data.refuse_text(field)
        if (
            self.loss in CLASS_LOSSES
            and data.y is not None
            and not np.isin(data.y.astype(float), (0, 1)).all()
        ):
            refuse(f"{field}.y", f"must be 0 or 1 for the {self.loss} loss")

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
        sizes = (len(each.body) for each in self._meanings.values() if isinstance(each, Definition))
        return max(sizes, default=0)

    def notation(self) -> Notation:
        return self.scope.notation() if self.symbols is None else self._packed

    @cached_property
    def _packed(self) -> Notation:
        assert self.symbols is not None
        if are_decisions(self.symbols):
            return PackedDecisions(self.scope, self.symbols, self.classes)
        return PackedExpressions(self.scope, self.symbols)

    def job(self) -> Job:
        return Job(
            self.notation(),
            self.trees,
            self.data.table(loss=self.loss),
            self.loss,
            expected=self.expected,
            tolerance=self.expected_tolerance,
            outputs=list(dict.fromkeys(self.outputs or ())),
            digits=self.digits,
            states_first_index=self.first_index is not None,
        )


class _TestSettings(Strict):
    alpha: float = Field(Options.alpha, gt=0, lt=1, description="The false-discovery rate.")
    permutations: int = Field(Options.permutations, ge=1, le=MOST_PERMUTATIONS)
    seed: int = Field(Options.seed, ge=0, lt=2**64)

    def options(self) -> Options:
        return Options(
            **{name: value for name, value in self if hasattr(Options, name) and name != "loss"}
        )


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
    _target: str = PrivateAttr("")  # its name, if the caller knows one

    @cached_property
    def validation(self) -> Table:
        """Shared by the results' reports."""
        return self.data.table(loss=self.loss)

    def _other_rows(self) -> dict[str, LabelledData | None]:
        return {"holdout": self.holdout}

    @cached_property
    def tables(self) -> dict[str, Table]:
        """All that were given, by name."""
        given = self._other_rows().items()
        others = {name: rows.table(self.data, self.loss) for name, rows in given if rows}
        return {"validation": self.validation} | others

    @cached_property
    def ranges(self) -> Ranges:
        """Of the rows that chose the results."""
        return ranges_of(*(table for name, table in self.tables.items() if name != "holdout"))

    @model_validator(mode="after")
    def _check_left_sides(self) -> Self:
        left_sides = filter(None, map(self.notation().left_side, self.trees or ()))
        if problem := problem_with(left_sides, self.scope.columns):
            refuse("trees", problem)
        return self

    @model_validator(mode="after")
    def _check_holdout(self) -> Self:
        self._check_like_data("holdout", self.holdout)
        return self

    def _check_like_data(self, field: str, other: LabelledData | None) -> None:
        data = self.data
        if other is None:
            return
        if data.columns and other.columns:
            if missing := sorted(set(data.columns) - set(other.columns)):
                refuse(f"{field}.columns", f"lacks the column {quoted(missing[0])}")
        elif (width := other.X.shape[1]) != data.X.shape[1]:
            refuse(f"{field}.X", f"has {width} columns, but data.X has {data.X.shape[1]}")
        self._check_rows(field, other)

    def job(self) -> Job:
        holdout = self.tables.get("holdout")
        return replace(super().job(), holdout=holdout, is_one_table=self.is_one_table)

    @property
    def is_one_table(self) -> bool:
        """Whether the trees were trained on `data`."""
        return getattr(self, "training", None) == "same"


class Simplifying(WithMargin):
    """What `prune` and `refine` take, and `fit` and `compare` do not."""

    linear_scaling: bool = Field(
        False,
        description="Judge each formula as `offset + factor * tree`, with both fitted, as a "
        "scale-free fitness does. The returned `tree` stays unscaled.",
    )


class PruneRequest(Simplifying, JudgedRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [_examples.PRUNE]})

    rule: Rule = Options.rule
    training: Literal["same"] | None = Field(
        None, description="`same` says that the trees were trained on `data`, so no row is unseen."
    )
    explain: bool = Field(False, description="Also return every proposal that was judged.")

    @model_validator(mode="after")
    def _check_scaling(self) -> Self:
        if self.linear_scaling and self.rule in ROCKETT_RULES:
            refuse("linear_scaling", f"rule {self.rule} judges a tree only as it stands")
        return self


class EvaluateRequest(_TreesAndData):
    model_config = ConfigDict(json_schema_extra={"examples": [_examples.EVALUATE]})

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

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        for field in ("leaf_counts", "fit_steps", "linear_scaling"):
            if getattr(self, field) and self.data.y is None:
                refuse(field, "needs data.y")
        return self


class CompareRequest(WithMargin):
    model_config = ConfigDict(json_schema_extra={"examples": [_examples.COMPARE]})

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


Request = JudgedRequest | EvaluateRequest | CompareRequest

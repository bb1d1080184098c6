"""Result models. Their enumerations are plain strings, so that more values can be added."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any, NamedTuple, get_args, overload

from numpy.typing import NDArray
from pydantic import BaseModel, Field, PrivateAttr

from permprune._errors import PermpruneError, optional_field
from permprune._model import Model
from permprune._storing import FIRST_WITHOUT_ROWS, Document, StoredModel, store_model
from permprune_core.calls.bands import Band
from permprune_core.trees.errors import ErrorCode, WarningCode

Prediction = float | int | str | bool
Outputs = Annotated[
    dict[str, str | dict[str, Any] | None] | None,
    optional_field("Only with `outputs`. A form that cannot hold this tree is `null`."),
]
ChiSquared = Annotated[
    float | None,
    optional_field("Only with `sigma`: over all the rows that have one, but for holdout rows."),
]
DegreesOfFreedom = Annotated[
    int | None,
    optional_field("Only with `sigma`: those rows, less the constants that were fitted to them."),
]


def _one_of(codes: Any) -> str:
    return "`code` is one of " + ", ".join(f"`{code}`" for code in get_args(codes)) + "."


class _Pickled(BaseModel):
    """Gives its default to a field that an earlier release's pickle lacks."""

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        for name, field in type(self).model_fields.items():
            if name not in self.__dict__:
                self.__dict__[name] = field.get_default(call_default_factory=True)


class Notice(BaseModel):
    """A warning about a tree, or the error that failed it."""

    code: str
    message: str


class Scaling(BaseModel):
    """The model that was judged is `offset + factor * tree`."""

    offset: float
    factor: float


ScalingField = Annotated[
    Scaling | None,
    optional_field(
        "Only with `linear_scaling`. The losses, `outputs` and any `constants` are "
        "those of the scaled formula."
    ),
]


class _Change(BaseModel):
    node: int = Field(description="The replaced node's prefix position in the submitted tree.")
    kind: str = Field(description="`constant` or `hoist`.")
    source: int | None = Field(description="The node that a hoist puts in its place.")
    value: Prediction | None = Field(description="The constant or class put in its place.")
    removed: int = Field(description="The number of nodes saved.")
    p: float | None = Field(description="`null` for an identical edit, which needs no test.")
    q: float | None


class Edit(_Change):
    """One change that was made to a tree."""

    evidence: str = Field(
        description="`identical`, `reduced-error`, or the name of the rule whose test it passed."
    )


class Proposal(_Change):
    """One change that was judged."""

    round: int = Field(description="Counted from 1. A round's tests are one family.")
    decision: str = Field(
        description="`applied`, `rejected`, `guarded`, `non_finite`, `overlapped` or `deferred`."
    )


class HoldoutResult(_Pickled):
    loss_before: float | None
    loss_after: float | None
    p: float = Field(
        description="Small if the loss rose by less than the margin. 0 for the same output."
    )
    repeated_rows: int = Field(
        0,
        description="Only if there are any: how many of its rows are also validation or training "
        "rows. `p` is then no independent check.",
        exclude_if=lambda count: not count,
    )


class Account(NamedTuple):
    """What a job knows of its result's rows, and a report cannot see."""

    validation: str = "validation"  # what the rows that judged the changes really are
    holdout: str = "holdout"
    notes: Sequence[str] = ()
    cautions: Sequence[str] = ()

    def name_of(self, table: str) -> str:
        return {"validation": self.validation, "holdout": self.holdout}.get(table, table)


class TreeResult(_Pickled):
    """A result that holds a model beside its fields. All that it can do survives pickling."""

    _kept: Model | Document | None = PrivateAttr(None)  # a pickle's is restored on use

    @property
    def _model(self) -> Model:
        if self._kept is None:
            raise PermpruneError(
                "This needs a result as it was returned or pickled. A copy that was dumped as "
                "JSON, or pickled by the first release, has only its fields."
            )
        if isinstance(self._kept, Model):
            return self._kept
        return StoredModel(self._kept, getattr(self, "uncertainty", None))

    def _usable_model(self) -> Model:
        if error := getattr(self, "error", None):
            raise PermpruneError(f"The tree was not read. {error.message}")
        return self._model

    def predict(self, X: Any) -> NDArray[Any]:
        """Returns the resulting tree's value or class for each row. A frame's columns go by name.

        A formula that was judged by a loss on classes gives the probability of the second class.
        """
        return self._usable_model().predict(X)

    def plot(
        self, X: Any = None, y: Any = None, *, sigma: Any = None, submitted: bool = False
    ) -> Any:
        """Returns a Matplotlib figure of the rows, the model with its band, and the residuals.

        Without `X` and `y`, the rows are those of the call. `sigma` gives them error bars, and
        `submitted` adds the predictions of the model that was submitted.
        """
        return import_module("permprune._figures").plot(
            self._usable_model(), X, y, sigma, submitted
        )

    def to_sympy(self) -> Any:
        """Returns the formula as a SymPy expression. Protected operators keep their meaning."""
        from permprune._sympy import to_expression

        model = self._usable_model()
        return to_expression(model.trees.after, model.scope, model.printing)

    def _repr_html_(self) -> str | None:
        # The report is built on this module, so a notebook has it loaded on first use.
        return import_module("permprune._report").fragment(self) if self._kept else None

    def _account(self) -> Account:
        return Account()

    def __eq__(self, other: object) -> bool:
        """Compares the fields alone, so that a result equals its copy from JSON."""
        return type(self) is type(other) and vars(self) == vars(other)

    def __getstate__(self) -> dict[Any, Any]:
        kept = self._kept
        if isinstance(kept, Model) or (kept and kept["version"] < FIRST_WITHOUT_ROWS):
            kept = store_model(self._model)
        return super().__getstate__() | {"__pydantic_private__": {"_kept": kept}}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        [kept] = state["__pydantic_private__"].values()  # versions 1 to 3 call it `_origin`
        super().__setstate__(state | {"__pydantic_private__": {"_kept": kept}})


class PruneResult(TreeResult):
    """What became of one tree. A number that is not finite is `null`."""

    status: str = Field(description="`pruned`, `unchanged` or `error`.")
    tree: str | dict[str, Any] | None = Field(None, description="In the submitted dialect.")
    nodes_before: int | None = None
    nodes_after: int | None = None
    loss_before: float | None = None
    loss_after: float | None = None
    scaling_before: ScalingField = None
    scaling: ScalingField = None
    edits: list[Edit] = Field(
        default_factory=list, description="Replayed in order, these give `tree`."
    )
    holdout: HoldoutResult | None = None
    warnings: list[Notice] = Field(default_factory=list, description=_one_of(WarningCode))
    error: Notice | None = Field(None, description=_one_of(ErrorCode))
    proposals: list[Proposal] | None = optional_field("Only with `explain`.")
    outputs: Outputs = None
    chi_squared: ChiSquared = None
    degrees_of_freedom: DegreesOfFreedom = None


class FittedConstant(_Pickled):
    value: float | None
    standard_error: float | None = Field(
        description="`null` if it was not fitted to the rows, or they do not determine it."
    )
    category: str | None = optional_field("Only if it holds for one category: the name of that.")


class Parameter(BaseModel):
    name: str
    value: float
    standard_error: float | None
    no_error_because: str | None = optional_field(
        "Only without a standard error: `at_bound`, `undetermined` if the rows cannot "
        "tell it from other parameters, or `too_few_rows` to measure the noise."
    )


LawField = Annotated[str | None, optional_field("Only if the formula is a known law: its name.")]
LawParameters = Annotated[
    list[Parameter] | None, optional_field("Only with `law`: its constants, by name.")
]


class Uncertainty(_Pickled):
    """What a band around the formula is computed from."""

    scale: str = Field(
        description="On which the noise adds: `linear`, `log`, `logit`, or `root` for counts."
    )
    factor: list[list[float]] = Field(
        description="A row for each constant of `tree`, as written. Times its own transpose, it is "
        "their covariance."
    )
    noise: float = Field(description="The standard deviation of a new row's target, on that scale.")
    degrees_of_freedom: int | None = Field(
        ge=1, description="Of Student's t. `null` for the normal."
    )
    growth: float | None = optional_field(
        "Only if the noise grows. It is then `noise * hypot(prediction, floor)^growth`."
    )
    floor: float | None = optional_field("Only with `growth`.")


UncertaintyField = Annotated[
    Uncertainty | None,
    optional_field("For `predict(X, interval=...)`, if the rows can give it."),
]


class FrontPoint(_Pickled):
    """The best formula that was found of one size."""

    tree: str | dict[str, Any] = Field(description="In the submitted dialect.")
    nodes: int
    loss: float | None = Field(description="On the validation rows.")
    p: float = Field(description="Small if the loss is within the margin. 0 for the same output.")
    q: float
    accepted: bool = Field(description="`q <= alpha`.")
    score: float | None = optional_field("Only for a table alone. Lower is better.")
    ruled_out: bool | None = optional_field(
        "Only for a table alone: whether the rows show it to be worse than the suggested formula."
    )
    law: LawField = None
    parameters: LawParameters = None
    scaling: ScalingField = None
    stopped_by: str | None = optional_field(
        "Only if it was refused whatever its `p`: `guard` if it strays on made-up "
        "rows, `training` or `validation` if those rows alone show it to be past the margin, and "
        "`scaling` if it is so once it and the submitted tree are scaled."
    )
    outputs: Outputs = None
    constants: list[FittedConstant] = Field(
        default_factory=list,
        description="As written, if it has any.",
        exclude_if=lambda own: not own,
    )
    chi_squared: ChiSquared = None
    degrees_of_freedom: DegreesOfFreedom = None
    uncertainty: UncertaintyField = None
    warnings: list[Notice] | None = optional_field(
        "Those about this formula alone. The result has the chosen one's among its own."
    )


class VariableImportance(_Pickled):
    name: str
    kept: bool
    importance: float | None = Field(
        description="The rise in the chosen formula's loss when this column is shuffled."
    )
    range: tuple[float, float] | None = optional_field(
        "Its least and greatest value in the validation and training rows. The formula "
        "was checked only there."
    )


class Noise(BaseModel):
    """What the rows showed of their noise. The formulas of one call share it."""

    kind: str = Field(description="`even`, `counts` (it grows as a square root) or `proportional`.")
    wild_rows: list[int] = Field(
        description="The positions, from 0, of the rows that were set aside. From `/fit` they are "
        "among any training rows. For a table alone, those count on from the rows of `data`."
    )

    def __str__(self) -> str:
        if self.kind == "even":
            return "The noise is even."
        growth = "as the root of" if self.kind == "counts" else "in proportion to"
        return f"The noise grows {growth} the signal, so the fit is weighted."


class _BandedResult(TreeResult):
    @overload
    def predict(self, X: Any) -> NDArray[Any]: ...
    @overload
    def predict(self, X: Any, interval: float, sigma: Any = None) -> Band: ...

    def predict(self, X: Any, interval: float | None = None, sigma: Any = None) -> Any:
        """Returns the formula's value for each row. A frame's columns go by name.

        With an `interval` such as 0.95, it gives three arrays: `prediction`, and the `lower` and
        `upper` bounds between which that share of new targets will lie. `sigma` is the new rows'
        standard error, and by default the usual one. With 0, the bounds are those of the curve.
        """
        model = self._usable_model()
        return model.predict(X) if interval is None else model.predict_band(X, interval, sigma)


class RefineResult(_BandedResult):
    """What became of one formula. A number that is not finite is `null`."""

    status: str = Field(description="`refined`, `unchanged` or `error`.")
    tree: str | dict[str, Any] | None = Field(
        None, description="The chosen one, in the submitted dialect."
    )
    nodes_before: int | None = None
    nodes_after: int | None = None
    loss_before: float | None = None
    loss_after: float | None = None
    scaling_before: ScalingField = None
    scaling: ScalingField = None
    front: list[FrontPoint] = Field(
        default_factory=list,
        description="By rising size. It holds the chosen tree, which comes first among any of its "
        "size.",
    )
    suggested: int | None = Field(
        None, description="The index in `front` of the shortest description, which may be unproven."
    )
    constants: list[FittedConstant] = Field(
        default_factory=list, description="The chosen tree's, as written."
    )
    law: LawField = None
    parameters: LawParameters = None
    variables: list[VariableImportance] = Field(
        default_factory=list, description="Those that the submitted tree read, or a table's inputs."
    )
    line: str | None = optional_field(
        "Only for a table alone: the straight line that has `nodes_before` and `loss_before`."
    )
    expected_loss: float | None = optional_field(
        "Only for a table alone: the loss to expect on new rows, allowing for the formula's choice."
    )
    roles: dict[str, str] | None = optional_field(
        "Only for a table alone: whether each column is an `input`, a `time`, a `category`, a "
        "`label` or `unused`."
    )
    noise: Noise | None = optional_field(
        "Only for a table alone without a loss, weights or error bars."
    )
    holdout: HoldoutResult | None = None
    warnings: list[Notice] = Field(default_factory=list, description=_one_of(WarningCode))
    error: Notice | None = Field(None, description=_one_of(ErrorCode))
    outputs: Outputs = None
    chi_squared: ChiSquared = None
    degrees_of_freedom: DegreesOfFreedom = None
    uncertainty: UncertaintyField = None


class EvaluateResult(_Pickled):
    status: str = Field(description="`ok` or `error`.")
    tree: str | dict[str, Any] | None = optional_field(
        "Only with `return_trees`: in the submitted dialect, and without any scaling."
    )
    edits: list[Edit] | None = optional_field("Only with `remove_dead_code`, for a formula.")
    nodes: int | None = None
    loss: float | None = Field(None, description="`null` without `y`, or if it is not finite.")
    constants: list[float | None] | None = optional_field(
        "Only with `fit_steps` or `linear_scaling`: the formula's constants as fitted, "
        "in the order written. The offset and the factor of the scaling come first."
    )
    standard_errors: list[float | None] | None = optional_field(
        "Only with `constants`, and `sigma` or `groups`: one for each of those."
    )
    chi_squared: ChiSquared = None
    degrees_of_freedom: DegreesOfFreedom = None
    predictions: list[Prediction | None] | None = None
    leaf_counts: list[list[float | None]] | None = optional_field(
        "Only with `leaf_counts`, for a tree with classes. For each leaf, in the order "
        "of node numbers, the summed weight of its rows of each of the tree's `classes`."
    )
    outputs: Outputs = None
    warnings: list[Notice] = Field(default_factory=list)
    error: Notice | None = None


class CompareResult(BaseModel):
    p: float
    q: float
    accepted: bool = Field(description="`q <= alpha`: no worse than the margin allows.")


class FitResult(_BandedResult):
    """One formula, fitted as it stands. A number that is not finite is `null`."""

    status: str = Field(description="`fitted` or `error`.")
    tree: str | dict[str, Any] | None = Field(
        None, description="With the fitted values, in the submitted dialect."
    )
    nodes: int | None = None
    law: LawField = None
    parameters: list[Parameter] = Field(default_factory=list, description="In the order written.")
    correlations: list[list[float | None]] = Field(
        default_factory=list, description="Of each parameter with each."
    )
    converged: bool | None = None
    noise: Noise | None = optional_field("Only without a loss, weights or error bars.")
    loss: float | None = Field(None, description="On `data`.")
    left_out_loss: float | None = Field(
        None, description="With each row scored as if its group had been left out of the fit."
    )
    holdout_loss: float | None = optional_field("Only with `holdout`.")
    chi_squared: ChiSquared = None
    degrees_of_freedom: DegreesOfFreedom = None
    bic: float | None = Field(None, description="The Bayesian information criterion.")
    score: float | None = Field(None, description="A misfit and a price for size. Lower is better.")
    rank: int | None = Field(None, description="From 1, by `left_out_loss`.")
    p: float | None = Field(
        None, description="Small if it is worse than the best. Corrected for its number of rivals."
    )
    ruled_out: bool | None = Field(None, description="`p <= alpha`.")
    recommended: bool = Field(False, description="Whether it has the best score of the rest.")
    warnings: list[Notice] = Field(default_factory=list, description=_one_of(WarningCode))
    error: Notice | None = Field(None, description=_one_of(ErrorCode))
    outputs: Outputs = None
    uncertainty: UncertaintyField = None


class Response(BaseModel):
    backend: str = Field(description="`cpu`, `cuda` or `numpy`.")


class PruneResponse(Response):
    results: list[PruneResult] = Field(description="In the order of `trees`.")


class RefineResponse(Response):
    dialect: str | None = Field(None, description="That of the formulas.")
    results: list[RefineResult] = Field(description="In the order of `trees`.")


class FitResponse(Response):
    dialect: str = Field(description="That of the formulas.")
    results: list[FitResult] = Field(description="In the order of `trees`.")


class EvaluateResponse(Response):
    results: list[EvaluateResult] = Field(description="In the order of `trees`.")


class CompareResponse(Response):
    results: list[CompareResult] = Field(description="In the order of `candidates`.")


# By the name of the call: its response, and each result in that.
RESPONSES: dict[str, tuple[type[Response], type[BaseModel]]] = {
    "prune": (PruneResponse, PruneResult),
    "refine": (RefineResponse, RefineResult),
    "fit": (FitResponse, FitResult),
    "evaluate": (EvaluateResponse, EvaluateResult),
    "compare": (CompareResponse, CompareResult),
}


class OperatorInfo(BaseModel):
    arity: int
    variadic: bool = Field(description="Whether it takes more operands than `arity`.")
    meaning: str


class Info(BaseModel):
    version: str
    backend: str
    device: str
    backend_reason: str
    dialects: list[str]
    operators: dict[str, OperatorInfo]
    limits: dict[str, int]

"""Result models. Their enumerations are plain strings, so an old client can read new values."""

from typing import Annotated, Any, get_args, overload

from numpy.typing import NDArray
from pydantic import BaseModel, Field, PrivateAttr

from permprune._errors import PermpruneError
from permprune._lineage import Account, Lineage, Trees
from permprune._origin import Origin
from permprune._predicting import predict, predict_band
from permprune_core.calls.bands import Band
from permprune_core.pruning.cautions import WarningCode
from permprune_core.trees.errors import ErrorCode

Prediction = float | int | str | bool
Outputs = Annotated[
    dict[str, str | dict[str, Any] | None] | None,
    Field(
        description="Only with `outputs`. A form that cannot hold this tree is `null`.",
        exclude_if=lambda outputs: outputs is None,
    ),
]
ChiSquared = Annotated[
    float | None,
    Field(
        description="Only with `sigma`: over all the rows that have one, but for holdout rows.",
        exclude_if=lambda total: total is None,
    ),
]
DegreesOfFreedom = Annotated[
    int | None,
    Field(
        description="Only with `sigma`: those rows, less the constants that were fitted to them.",
        exclude_if=lambda count: count is None,
    ),
]


def one_of(codes: Any) -> str:
    return "`code` is one of " + ", ".join(f"`{code}`" for code in get_args(codes)) + "."


class Pickled(BaseModel):
    """A field that an earlier release's pickle lacks gets its default."""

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
    Field(
        description="Only with `linear_scaling`. The losses, `outputs` and any `constants` are "
        "those of the scaled formula.",
        exclude_if=lambda scaling: scaling is None,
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


class HoldoutResult(Pickled):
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


class TreeResult(Pickled):
    """What a result can do beyond holding its fields. All of it survives pickling."""

    _origin: Origin = PrivateAttr(default_factory=Origin)

    def predict(self, X: Any) -> NDArray[Any]:
        """The resulting tree's value or class for each row. A frame's columns go by name.

        A formula that was judged by a loss on classes gives the probability of the second class.
        """
        lineage = self._lineage()
        return predict(lineage, self._trees(lineage).after, X)

    def to_sympy(self) -> Any:
        """The resulting formula as a SymPy expression. Protected operators keep their meaning."""
        from permprune._sympy import expression_of

        lineage = self._lineage()
        return expression_of(self._trees(lineage).after, lineage)

    def _repr_html_(self) -> str | None:
        return self._origin.draw(self) if self._origin.draw else None

    def _lineage(self) -> Lineage:
        return self._origin.lineage(self)

    def _account(self) -> Account:
        return Account()

    def _trees(self, lineage: Lineage | None = None) -> Trees:
        if error := getattr(self, "error", None):
            raise PermpruneError(f"The tree was not read. {error.message}")
        return lineage.trees if lineage and lineage.trees else self._origin.trees(self)

    def __getstate__(self) -> dict[Any, Any]:
        private = {"_origin": self._origin.for_pickling(self)}
        return super().__getstate__() | {"__pydantic_private__": private}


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
    warnings: list[Notice] = Field(default_factory=list, description=one_of(WarningCode))
    error: Notice | None = Field(None, description=one_of(ErrorCode))
    proposals: list[Proposal] | None = Field(
        None, description="Only with `explain`.", exclude_if=lambda proposals: proposals is None
    )
    outputs: Outputs = None
    chi_squared: ChiSquared = None
    degrees_of_freedom: DegreesOfFreedom = None


class FittedConstant(BaseModel):
    value: float | None
    standard_error: float | None = Field(
        description="`null` if it was not fitted to the rows, or they do not determine it."
    )


class FrontPoint(Pickled):
    """The best formula that was found of one size."""

    tree: str | dict[str, Any] = Field(description="In the submitted dialect.")
    nodes: int
    loss: float | None = Field(description="On the validation rows.")
    p: float = Field(description="Small if the loss is within the margin. 0 for the same output.")
    q: float
    accepted: bool = Field(description="`q <= alpha`.")
    scaling: ScalingField = None
    stopped_by: str | None = Field(
        None,
        description="Only if it was refused whatever its `p`: `guard` if it strays on made-up "
        "rows, `training` or `validation` if those rows alone show it to be past the margin, and "
        "`scaling` if it is so once it and the submitted tree are scaled.",
        exclude_if=lambda obstacle: obstacle is None,
    )
    outputs: Outputs = None
    constants: list[FittedConstant] = Field(
        default_factory=list,
        description="As written, if it has any.",
        exclude_if=lambda own: not own,
    )


class VariableImportance(Pickled):
    name: str
    kept: bool
    importance: float | None = Field(
        description="The rise in the chosen formula's loss when this column is shuffled."
    )
    range: tuple[float, float] | None = Field(
        None,
        description="Its least and greatest value in the validation and training rows. The formula "
        "was checked only there.",
        exclude_if=lambda ends: ends is None,
    )


class Uncertainty(BaseModel):
    """What a band around the formula is computed from."""

    scale: str = Field(description="On which the noise adds: `linear`, `log` or `logit`.")
    factor: list[list[float]] = Field(
        description="A row for each constant of `tree`, as written. Times its own transpose, it is "
        "their covariance."
    )
    noise: float = Field(description="The standard deviation of a new row's target.")
    degrees_of_freedom: int | None = Field(
        ge=1, description="Of Student's t. `null` for the normal."
    )


class BandedResult(TreeResult):
    @overload
    def predict(self, X: Any) -> NDArray[Any]: ...
    @overload
    def predict(self, X: Any, interval: float, sigma: Any = None) -> Band: ...

    def predict(self, X: Any, interval: float | None = None, sigma: Any = None) -> Any:
        """The formula's value for each row. A frame's columns go by name.

        With an `interval` such as 0.95, it gives three arrays: `prediction`, and the `lower` and
        `upper` bounds between which that share of new targets will lie. `sigma` is the new rows'
        standard error, and by default the usual one. With 0, the bounds are those of the curve.
        """
        if interval is None:
            return super().predict(X)
        lineage = self._lineage()
        tree, known = self._trees(lineage).after, getattr(self, "uncertainty", None)
        return predict_band(lineage, tree, X, known, interval, sigma)


UncertaintyField = Annotated[
    Uncertainty | None,
    Field(
        description="For `predict(X, interval=...)`, if the rows can give it.",
        exclude_if=lambda known: known is None,
    ),
]


class RefineResult(BandedResult):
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
    variables: list[VariableImportance] = Field(
        default_factory=list, description="Those that the submitted tree read."
    )
    holdout: HoldoutResult | None = None
    warnings: list[Notice] = Field(default_factory=list, description=one_of(WarningCode))
    error: Notice | None = Field(None, description=one_of(ErrorCode))
    outputs: Outputs = None
    chi_squared: ChiSquared = None
    degrees_of_freedom: DegreesOfFreedom = None
    uncertainty: UncertaintyField = None


class EvaluateResult(Pickled):
    status: str = Field(description="`ok` or `error`.")
    nodes: int | None = None
    loss: float | None = Field(None, description="`null` without `y`, or if it is not finite.")
    constants: list[float | None] | None = Field(
        None,
        description="Only with `fit_steps` or `linear_scaling`: the formula's constants as fitted, "
        "in the order written. The offset and the factor of the scaling come first.",
        exclude_if=lambda constants: constants is None,
    )
    standard_errors: list[float | None] | None = Field(
        None,
        description="Only with `constants`, and `sigma` or `groups`: one for each of those.",
        exclude_if=lambda errors: errors is None,
    )
    chi_squared: ChiSquared = None
    degrees_of_freedom: DegreesOfFreedom = None
    predictions: list[Prediction | None] | None = None
    leaf_counts: list[list[float | None]] | None = Field(
        None,
        description="Only with `leaf_counts`, for a tree with classes. For each leaf, in the order "
        "of node numbers, the summed weight of its rows of each of the tree's `classes`.",
        exclude_if=lambda counts: counts is None,
    )
    outputs: Outputs = None
    warnings: list[Notice] = Field(default_factory=list)
    error: Notice | None = None


class CompareResult(BaseModel):
    p: float
    q: float
    accepted: bool = Field(description="`q <= alpha`: no worse than the margin allows.")


class Response(BaseModel):
    backend: str = Field(description="`cpu`, `cuda` or `numpy`.")


class PruneResponse(Response):
    results: list[PruneResult] = Field(description="In the order of `trees`.")


class RefineResponse(Response):
    dialect: str | None = Field(None, description="That of the formulas.")
    results: list[RefineResult] = Field(description="In the order of `trees`.")


class EvaluateResponse(Response):
    results: list[EvaluateResult] = Field(description="In the order of `trees`.")


class CompareResponse(Response):
    results: list[CompareResult] = Field(description="In the order of `candidates`.")

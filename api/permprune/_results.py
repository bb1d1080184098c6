"""Result models. Their enumerations are plain strings, so an old client can read new values."""

from typing import Annotated, Any, get_args

from pydantic import BaseModel, Field, PrivateAttr

from permprune._errors import PermpruneError
from permprune._origin import Origin
from permprune_core.cautions import WarningCode
from permprune_core.errors import ErrorCode
from permprune_core.tree import Tree

Prediction = float | int | str | bool
Outputs = Annotated[
    dict[str, str | dict[str, Any] | None] | None,
    Field(
        description="Only with `outputs`. A form that cannot hold this tree is `null`.",
        exclude_if=lambda outputs: outputs is None,
    ),
]


def _one_of(codes: Any) -> str:
    return "`code` is one of " + ", ".join(f"`{code}`" for code in get_args(codes)) + "."


class Notice(BaseModel):
    """A warning about a tree, or the error that failed it."""

    code: str
    message: str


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


class HoldoutResult(BaseModel):
    loss_before: float | None
    loss_after: float | None
    p: float = Field(
        description="Small if the loss rose by less than the margin. 0 for the same output."
    )


class PruneResult(BaseModel):
    """What became of one tree. A number that is not finite is `null`."""

    status: str = Field(description="`pruned`, `unchanged` or `error`.")
    tree: str | dict[str, Any] | None = Field(None, description="In the submitted dialect.")
    nodes_before: int | None = None
    nodes_after: int | None = None
    loss_before: float | None = None
    loss_after: float | None = None
    edits: list[Edit] = Field(
        default_factory=list, description="Replayed in order, these give `tree`."
    )
    holdout: HoldoutResult | None = None
    warnings: list[Notice] = Field(default_factory=list, description=_one_of(WarningCode))
    error: Notice | None = Field(None, description=_one_of(ErrorCode))
    proposals: list[Proposal] | None = Field(
        None, description="Only with `explain`.", exclude_if=lambda proposals: proposals is None
    )
    outputs: Outputs = None
    _origin: Origin = PrivateAttr(default_factory=Origin)

    def to_sympy(self) -> Any:
        """The pruned formula as a SymPy expression. Protected operators keep their meaning."""
        from permprune._sympy import expression_of

        return expression_of(self._trees()[1], self._origin.known_request())

    def _repr_html_(self) -> str | None:
        return self._origin.draw(self) if self._origin.draw else None

    def _trees(self) -> tuple[Tree, Tree]:
        """Before and after."""
        if self.error:
            raise PermpruneError(f"The tree was not read. {self.error.message}")
        return self._origin.trees(self.edits)


class FrontPoint(BaseModel):
    """The best formula that was found of one size."""

    tree: str | dict[str, Any] = Field(description="In the submitted dialect.")
    nodes: int
    loss: float | None = Field(description="On the validation rows.")
    p: float = Field(description="Small if the loss is within the margin. 0 for the same output.")
    q: float
    accepted: bool = Field(description="`q <= alpha`.")
    outputs: Outputs = None


class FittedConstant(BaseModel):
    value: float | None
    standard_error: float | None = Field(description="`null` if the rows do not determine it.")


class VariableImportance(BaseModel):
    name: str
    kept: bool
    importance: float | None = Field(
        description="The rise in the chosen formula's loss when this column is shuffled."
    )


class RefineResult(BaseModel):
    """What became of one formula. A number that is not finite is `null`."""

    status: str = Field(description="`refined`, `unchanged` or `error`.")
    tree: str | dict[str, Any] | None = Field(
        None, description="The chosen one, in the submitted dialect."
    )
    nodes_before: int | None = None
    nodes_after: int | None = None
    loss_before: float | None = None
    loss_after: float | None = None
    front: list[FrontPoint] = Field(
        default_factory=list, description="By rising size. It holds the chosen tree."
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
    warnings: list[Notice] = Field(default_factory=list, description=_one_of(WarningCode))
    error: Notice | None = Field(None, description=_one_of(ErrorCode))
    outputs: Outputs = None
    _origin: Origin = PrivateAttr(default_factory=Origin)

    def to_sympy(self) -> Any:
        """The chosen formula as a SymPy expression. Protected operators keep their meaning."""
        from permprune._sympy import expression_of

        return expression_of(self._chosen(), self._origin.known_request())

    def _chosen(self) -> Tree:
        if self.error:
            raise PermpruneError(f"The tree was not read. {self.error.message}")
        if self._origin.pruning:
            return self._origin.pruning.trees(self._origin.number)[1]
        return self._origin.known_request().notation().read(self.tree)


class EvaluateResult(BaseModel):
    status: str = Field(description="`ok` or `error`.")
    nodes: int | None = None
    loss: float | None = Field(None, description="`null` without `y`, or if it is not finite.")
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


class _Response(BaseModel):
    backend: str = Field(description="`cpu`, `cuda` or `numpy`.")


class PruneResponse(_Response):
    results: list[PruneResult] = Field(description="In the order of `trees`.")


class RefineResponse(_Response):
    results: list[RefineResult] = Field(description="In the order of `trees`.")


class EvaluateResponse(_Response):
    results: list[EvaluateResult] = Field(description="In the order of `trees`.")


class CompareResponse(_Response):
    results: list[CompareResult] = Field(description="In the order of `candidates`.")

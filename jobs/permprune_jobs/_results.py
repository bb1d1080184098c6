"""What a job gives back."""

from dataclasses import replace
from typing import Any, Self

from pydantic import Field

from permprune import PruneResult, RefineResult


class JobResult(PruneResult):
    """The pruning of the best evolved tree, and what led to it."""

    original: str | dict[str, Any] = Field(description="The tree as it was evolved.")
    evaluations: int = Field(description="The number of trees that were scored.")
    test_loss: float | None = Field(description="Of the pruned tree. `None` without test rows.")

    @classmethod
    def of(cls, pruning: PruneResult | RefineResult, **fields: Any) -> Self:
        test_loss = pruning.holdout.loss_after if pruning.holdout else None
        result = cls.model_validate(dict(pruning) | {"test_loss": test_loss} | fields)
        result._origin = replace(
            pruning._origin, made=pruning._trees()
        )  # `tree` may be in another dialect
        return result

"""What a job gives back."""

from typing import Any, Self

from pydantic import Field

from permprune import PruneResult
from permprune._drafts import Draft
from permprune._results import Account

RIVALS = {"line": "A straight line", "constant": "A constant"}


class JobResult(PruneResult):
    """The pruning of the best evolved tree, and what led to it."""

    original: str | dict[str, Any] = Field(description="The tree as it was evolved.")
    evaluations: int = Field(description="The number of trees that were scored.")
    test_loss: float | None = Field(description="Of the pruned tree. `None` without test rows.")
    baselines: dict[str, float | None] = Field(
        default_factory=dict,
        description="For a formula with test rows: the mean squared error there of the training "
        "rows' least-squares `line` and of their mean, the `constant`. `variance` is the targets'.",
    )

    def _account(self) -> Account:
        rivals = [
            f"{title}: {self._score(self.baselines[name])}."
            for name, title in RIVALS.items()
            if name in self.baselines
        ]
        notes = [" ".join(["On the test rows:", *rivals])] if rivals else []
        return Account(holdout="test", notes=notes)

    @property
    def _loss_name(self) -> str:
        return self._model.setup.loss_name()

    def _score(self, loss: float | None) -> str:
        """Words a loss on the test rows, beside the share of the variance that is explained."""
        variance = self.baselines.get("variance")
        explained = "n/a" if loss is None or not variance else f"{1 - loss / variance:.4f}"
        return f"R² {explained}, {self._loss_name} {'n/a' if loss is None else f'{loss:.4g}'}"

    @classmethod
    def from_draft(cls, draft: Draft, **fields: Any) -> Self:
        holdout = draft.fields["holdout"]
        return draft.finish(cls, test_loss=holdout and holdout["loss_after"], **fields)

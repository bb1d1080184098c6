"""What was shown of a result, in a few words and in a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from permprune._model import Setup
from permprune._report.numbers import as_change, plain_number, rise
from permprune._results import Account
from permprune_core.calls.evaluating import TableScores

Level = Literal["pass", "fair", "doubt", "fail"]
_ABOUT_THE_MODEL = (
    "no_better_than_constant",
    "non_finite",
    "shifted_columns",
    "needs_scaling",
    "name_position_mismatch",
)
_FAILURES = {
    "not_a_formula": "Not a formula",
    "no_fit": "Could not be fitted",
    "shifted_columns": "Check the columns",
}
_NO_WORSE = "No worse than the submitted model"
_ROUNDING = 1e-12


class Verdict(NamedTuple):
    level: Level
    title: str
    text: str

    def doubted(self, reason: str) -> "Verdict":
        """To be no worse than the submitted model is worth nothing if that is no good."""
        if self.level == "fail":
            return self._replace(text=f"{self.text} Check the model too: {reason}.")
        return Verdict("doubt", "Check the model", f"{self.text} But {reason}.")


def verdict_of_an_error(error: Any) -> Verdict:
    return Verdict("fail", _FAILURES.get(error.code, "Could not be read"), error.message)


@dataclass(frozen=True)
class Verdicts:
    """For one result."""

    result: Any
    setup: Setup
    account: Account
    loss_name: str
    has_probes: bool

    def of_result(self) -> Verdict:
        result, held = self.result, self.result.holdout
        if result.status == "unchanged":
            text = "No smaller model was accepted, so this is the one that you submitted."
            verdict = Verdict(
                "fair", "Unchanged", f"{text} {self._on_validation(result.loss_after)}"
            )
        elif held and not held.repeated_rows:
            verdict = self._on_holdout(held)
        elif front := getattr(result, "front", None):
            verdict = self._tested(next(each for each in front if each.nodes == result.nodes_after))
        else:
            verdict = self._of_edits()
        if self.setup.is_one_table and not held:
            verdict = verdict._replace(text=f"{verdict.text} {self._nothing_unseen}")
        is_suspect = any(each.code in _ABOUT_THE_MODEL for each in result.warnings)
        return verdict.doubted("see the warning below") if is_suspect else verdict

    def of_point(self, index: int, scores: Sequence[TableScores]) -> Verdict:
        """Of another formula of the front than the chosen one."""
        verdict = self._tested(self.result.front[index])
        for table in scores:
            loss, rows = table.losses[2 + index], self.account.name_of(table.name)
            if loss is None:
                return verdict.doubted(f"its loss on the {rows} rows is not finite")
            if loss >= table.constant_loss * (1 - _ROUNDING):
                return verdict.doubted(f"it is no better than a constant on the {rows} rows")
        return verdict

    @property
    def _margin(self) -> str:
        return f"the {100 * self.setup.margin:g}% margin"

    @property
    def _nothing_unseen(self) -> str:
        scoring = ", so each was scored as if left out of the fit" * self.setup.refines
        return f"No row was unseen: the model was trained on them all{scoring}."

    @property
    def _no_holdout(self) -> str:
        if self.setup.is_one_table:
            return f"Give {self.account.holdout} rows for an independent check."
        if self.account.validation == "training":
            return "It was also trained on those rows, so give test rows for an independent check."
        own = " of their own" * bool(self.result.holdout and self.result.holdout.repeated_rows)
        advice = f"so give {self.account.holdout} rows{own} for an independent check"
        if self.result.holdout and not own:
            advice = f"and only the chosen formula was tested on the {self.account.holdout} rows"
        return f"The same rows chose it, {advice}."

    def _movement(self, before: float | None, after: float | None) -> str:
        if before == after:
            return f"the {self.loss_name} is {plain_number(after)}"
        losses = f"from {plain_number(before)} to {plain_number(after)}"
        return f"the {self.loss_name} went {losses} ({as_change(rise(before, after))})"

    def _on_validation(self, loss: float | None) -> str:
        rows = f"{self.setup.rows:,} {self.account.validation} rows"
        rows += f" in {self.setup.groups:,} groups" * bool(self.setup.groups)
        return f"On {rows}, {self._movement(self.result.loss_before, loss)}."

    def _on_holdout(self, held: Any) -> Verdict:
        rows = f"{self.setup.holdout_rows:,} {self.account.holdout} rows"
        movement = self._movement(held.loss_before, held.loss_after)
        start = f"On {rows}, which played no part in the choice, {movement}."
        if held.p == 0:
            return Verdict(
                "pass", _NO_WORSE, f"{start} It has the same output as that model there."
            )
        if rise(held.loss_before, held.loss_after) > self.setup.margin:
            advice = "Keep the submitted model, or try again with more rows."
            return Verdict(
                "fail",
                "Worse on holdout",
                f"{start} That is more than {self._margin} allows. {advice}",
            )
        if held.p <= self.setup.alpha:
            proof = f"A test confirms that it is within {self._margin} (p = {held.p:.2g})."
            return Verdict(
                "pass", _NO_WORSE, f"{start} {proof} Harm on very few rows can escape that test."
            )
        doubt = f"these rows are too few or too noisy to rule out a larger rise (p = {held.p:.2g})"
        return Verdict(
            "doubt", "Not confirmed", f"{start} That is within {self._margin}, but {doubt}."
        )

    def _same_output(self, loss: float | None) -> Verdict:
        where = f"on the {self.account.validation} rows"
        where += " and on made-up rows around them" * self.has_probes
        text = f"It gives the same output as the submitted model, {where}."
        return Verdict("pass", "Same output", f"{text} {self._on_validation(loss)}")

    def _passed(self, text: str) -> Verdict:
        return Verdict("fair", f"Passed on {self.account.validation}", f"{text} {self._no_holdout}")

    def _tested(self, point: Any) -> Verdict:
        if point.p == 0:
            return self._same_output(point.loss)
        start, margin = self._on_validation(point.loss), self._margin
        trained = self.setup.tested_training_rows
        test = f"test on those and the {trained:,} training rows" if trained else "test"
        if point.accepted:
            return self._passed(
                f"{start} A {test} showed that it is within {margin} (q = {point.q:.2g})."
            )
        if point.p == 1 and any(each.code == "few_rows" for each in self.result.warnings):
            return Verdict("doubt", "Unproven", f"{start} The rows are too few for a test.")
        if rise(self.result.loss_before, point.loss) > 2 * self.setup.margin + 0.1:
            return Verdict("fail", "Clearly worse", f"{start} That is far beyond {margin}.")
        if point.stopped_by == "guard":
            reason = (
                "It strays from the submitted model on made-up rows between or just beyond the "
                "real ones, where the test cannot see. Check it on new rows."
            )
            return Verdict("doubt", "Stopped by the guard", f"{start} {reason}")
        if point.stopped_by:
            reason = f"The {point.stopped_by} rows show that it is beyond {margin}."
            if point.stopped_by == "scaling":
                reason = f"Once it and the submitted model are scaled, it is beyond {margin}."
            return Verdict("fail", "Clearly worse", f"{start} {reason}")
        doubt = f"The {test} could not show that it is within {margin} (q = {point.q:.2g})."
        return Verdict("doubt", "Unproven", f"{start} {doubt} Check it on new rows.")

    def _of_edits(self) -> Verdict:
        result = self.result
        evidence = {edit.evidence for edit in result.edits} - {"identical"}
        if not evidence and self.setup.rule in ("noninferior", "identical"):
            return self._same_output(result.loss_after)
        start = self._on_validation(result.loss_after)
        is_worse = rise(result.loss_before, result.loss_after) > self.setup.margin
        if is_worse or "rockett-literal" in evidence:
            doubt = (
                f"That is beyond {self._margin}."
                if is_worse
                else "This rule gives only weak evidence."
            )
            return Verdict("doubt", "Unproven", f"{start} {doubt} Check it on new rows.")
        return self._passed(start)


def verdict_of_a_fit(result: Any, batch_size: int, loss_name: str) -> Verdict:
    loss = plain_number(result.left_out_loss)
    score = f"With each row left out of the fit, the {loss_name} is {loss}."
    if not result.converged:
        return Verdict(
            "doubt", "Not converged", f"{score} The fit was still moving when it stopped."
        )
    if result.ruled_out:
        proof = f"A test shows that it is worse than the best formula (p = {result.p:.2g})."
        return Verdict("fail", "Ruled out", f"{score} {proof}")
    if any(each.code == "no_better_than_constant" for each in result.warnings):
        return Verdict("fail", "Worse than a constant", score)
    if batch_size == 1 and result.rank == 1:
        return Verdict("fair", "Fitted", score)
    standing = (
        "That is the least of all the formulas."
        if result.rank == 1
        else f"A test cannot show that it is worse than the best formula (p = {result.p:.2g})."
    )
    if result.recommended:
        return Verdict("pass", "Recommended", f"{score} {standing}")
    return Verdict("fair", "Not ruled out", f"{score} {standing}")

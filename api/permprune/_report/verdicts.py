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


class Assessment(NamedTuple):
    level: Level
    title: str
    text: str

    def doubted(self, reason: str) -> "Assessment":
        """Adds a doubt of the model, as to match the submitted one is no use if that is poor."""
        if self.level == "fail":
            return self._replace(text=f"{self.text} Check the model too: {reason}.")
        return Assessment("doubt", "Check the model", f"{self.text} But {reason}.")


def chosen_place(result: Any) -> int:
    """Returns the result's own place in its front. A job may have rewritten its text since."""
    alike = [at for at, each in enumerate(result.front) if each.nodes == result.nodes_after]
    return max(alike, key=lambda at: result.front[at].tree == result.tree)


def failure(error: Any) -> Assessment:
    """Returns the verdict on a tree that got an error."""
    return Assessment("fail", _FAILURES.get(error.code, "Could not be read"), error.message)


@dataclass(frozen=True)
class Verdicts:
    """Words the verdicts on one result and on the other formulas of its front."""

    result: Any
    setup: Setup
    account: Account
    loss_name: str
    has_probes: bool

    def of_result(self) -> Assessment:
        result, held = self.result, self.result.holdout
        if self.setup.is_from_table:
            return self._of_a_table()
        if result.status == "unchanged":
            text = "No smaller model was accepted, so this is the one that you submitted."
            text += f" {self._on_validation(result.loss_after)}"
            verdict = Assessment("fair", "Unchanged", text)
        elif held and not held.repeated_rows:
            verdict = self._on_holdout(held)
        elif front := getattr(result, "front", None):
            verdict = self._tested(front[chosen_place(result)])
        else:
            verdict = self._of_edits()
        if self.setup.is_one_table and not held:
            scoring = ", so each was scored as if left out of the fit" if self.setup.refines else ""
            note = f"No row was unseen: the model was trained on them all{scoring}."
            verdict = verdict._replace(text=f"{verdict.text} {note}")
        is_suspect = any(each.code in _ABOUT_THE_MODEL for each in result.warnings)
        return verdict.doubted("see the warning below") if is_suspect else verdict

    def of_point(self, index: int, scores: Sequence[TableScores]) -> Assessment:
        """Returns the verdict on a formula of the front that is not the chosen one."""
        if self.setup.is_from_table:
            return self._of_a_rival(index)
        verdict = self._tested(self.result.front[index])
        for table in scores:
            loss, rows = table.losses[2 + index], self.account.name_of(table.name)
            if loss is None:
                return verdict.doubted(f"its loss on the {rows} rows is not finite")
            if loss >= table.constant_loss * (1 - _ROUNDING):
                return verdict.doubted(f"it is no better than a constant on the {rows} rows")
        return verdict

    def of_fit(self, batch_size: int) -> Assessment:
        result, loss = self.result, plain_number(self.result.left_out_loss)
        weighted = "weighted " if result.noise and result.noise.kind != "even" else ""
        score = f"With each row left out of the fit, the {weighted}{self.loss_name} is {loss}."
        if not result.converged:
            doubt = "The fit was still moving when it stopped."
            return Assessment("doubt", "Not converged", f"{score} {doubt}")
        worse = f"that it is worse than the best formula (p = {result.p:.2g})"
        if result.ruled_out:
            return Assessment("fail", "Ruled out", f"{score} A test shows {worse}.")
        if any(each.code == "no_better_than_constant" for each in result.warnings):
            return Assessment("fail", "Worse than a constant", score)
        if batch_size == 1 and result.rank == 1:
            return Assessment("fair", "Fitted", score)
        text = f"{score} A test cannot show {worse}."
        if result.rank == 1:
            text = f"{score} That is the least of all the formulas."
        if result.recommended:
            return Assessment("pass", "Recommended", text)
        return Assessment("fair", "Not ruled out", text)

    def _of_a_table(self) -> Assessment:
        result = self.result
        verdict = self._of_a_rival(chosen_place(result))
        text = f"{verdict.text} On new rows, expect about {plain_number(result.expected_loss)}."
        if held := result.holdout:
            losses = map(plain_number, (held.loss_after, held.loss_before))
            text += " On the holdout rows it is {}, where the line has {}.".format(*losses)
        if any(each.code == "no_better_than_constant" for each in result.warnings):
            return Assessment("doubt", "No better than a constant", text)
        return verdict._replace(text=text)

    def _of_a_rival(self, index: int) -> Assessment:
        """Returns the verdict on any formula of the front of a table alone."""
        point, line = self.result.front[index], plain_number(self.result.loss_before)
        text = (
            f"On the {self.setup.rows:,} rows, the {self.loss_name} is {plain_number(point.loss)}, "
            f"where a straight line has {line}."
        )
        if index == self.result.suggested:
            return Assessment("pass", "The best balance of size and fit", text)
        if point.ruled_out:
            return Assessment(
                "fail", "Ruled out", f"{text} The suggested formula is clearly better."
            )
        return Assessment("fair", "Not ruled out", f"{text} The rows cannot show it to be worse.")

    @property
    def _margin(self) -> str:
        return f"the {100 * self.setup.margin:g}% margin"

    @property
    def _no_holdout(self) -> str:
        if self.setup.is_one_table:
            return f"Give {self.account.holdout} rows for an independent check."
        if self.account.validation == "training":
            return "It was also trained on those rows, so give test rows for an independent check."
        held, rows = self.result.holdout, f"{self.account.holdout} rows"
        if held and not held.repeated_rows:
            return f"The same rows chose it, and only the chosen formula was tested on the {rows}."
        own = " of their own" if held else ""
        return f"The same rows chose it, so give {rows}{own} for an independent check."

    def _movement(self, before: float | None, after: float | None) -> str:
        if before == after:
            return f"the {self.loss_name} is {plain_number(after)}"
        losses = f"from {plain_number(before)} to {plain_number(after)}"
        return f"the {self.loss_name} went {losses} ({as_change(rise(before, after))})"

    def _on_validation(self, loss: float | None) -> str:
        rows = f"{self.setup.rows:,} {self.account.validation} rows"
        rows += f" in {self.setup.groups:,} groups" if self.setup.groups else ""
        if not self.setup.has_targets:
            return f"The {rows} had no targets, so there is no loss."
        return f"On {rows}, {self._movement(self.result.loss_before, loss)}."

    def _on_holdout(self, held: Any) -> Assessment:
        rows = f"{self.setup.holdout_rows:,} {self.account.holdout} rows"
        movement = self._movement(held.loss_before, held.loss_after)
        start = f"On {rows}, which played no part in the choice, {movement}."
        if held.p == 0:
            proof = "It has the same output as that model there."
            return Assessment("pass", _NO_WORSE, f"{start} {proof}")
        if rise(held.loss_before, held.loss_after) > self.setup.margin:
            harm = f"That is more than {self._margin} allows."
            advice = "Keep the submitted model, or try again with more rows."
            return Assessment("fail", "Worse on holdout", f"{start} {harm} {advice}")
        if held.p <= self.setup.alpha:
            proof = f"A test confirms that it is within {self._margin} (p = {held.p:.2g})."
            caveat = "Harm on very few rows can escape that test."
            return Assessment("pass", _NO_WORSE, f"{start} {proof} {caveat}")
        doubt = f"these rows are too few or too noisy to rule out a larger rise (p = {held.p:.2g})"
        text = f"{start} That is within {self._margin}, but {doubt}."
        return Assessment("doubt", "Not confirmed", text)

    def _same_output(self, loss: float | None) -> Assessment:
        where = f"on the {self.account.validation} rows"
        where += " and on made-up rows around them" if self.has_probes else ""
        text = f"It gives the same output as the submitted model, {where}."
        return Assessment("pass", "Same output", f"{text} {self._on_validation(loss)}")

    def _passed(self, text: str) -> Assessment:
        return Assessment(
            "fair", f"Passed on {self.account.validation}", f"{text} {self._no_holdout}"
        )

    def _tested(self, point: Any) -> Assessment:
        if point.p == 0:
            return self._same_output(point.loss)
        start, margin = self._on_validation(point.loss), self._margin
        trained = self.setup.tested_training_rows
        test = f"test on those and the {trained:,} training rows" if trained else "test"
        within = f"that it is within {margin} (q = {point.q:.2g})"
        if point.accepted:
            return self._passed(f"{start} A {test} showed {within}.")
        if point.p == 1 and any(each.code == "few_rows" for each in self.result.warnings):
            return Assessment("doubt", "Unproven", f"{start} The rows are too few for a test.")
        if rise(self.result.loss_before, point.loss) > 2 * self.setup.margin + 0.1:
            return Assessment("fail", "Clearly worse", f"{start} That is far beyond {margin}.")
        if point.stopped_by == "guard":
            reason = (
                "It strays from the submitted model on made-up rows between or just beyond the "
                "real ones, where the test cannot see. Check it on new rows."
            )
            return Assessment("doubt", "Stopped by the guard", f"{start} {reason}")
        if point.stopped_by:
            reason = f"The {point.stopped_by} rows show that it is beyond {margin}."
            if point.stopped_by == "scaling":
                reason = f"Once it and the submitted model are scaled, it is beyond {margin}."
            return Assessment("fail", "Clearly worse", f"{start} {reason}")
        return _unproven(f"{start} The {test} could not show {within}.")

    def _of_edits(self) -> Assessment:
        result = self.result
        evidence = {edit.evidence for edit in result.edits} - {"identical"}
        if not evidence and self.setup.rule in ("noninferior", "identical"):
            return self._same_output(result.loss_after)
        start = self._on_validation(result.loss_after)
        if rise(result.loss_before, result.loss_after) > self.setup.margin:
            return _unproven(f"{start} That is beyond {self._margin}.")
        if "rockett-literal" in evidence:
            return _unproven(f"{start} This rule gives only weak evidence.")
        return self._passed(start)


def _unproven(text: str) -> Assessment:
    return Assessment("doubt", "Unproven", f"{text} Check it on new rows.")

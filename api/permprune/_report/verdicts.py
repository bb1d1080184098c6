"""Whether a result is safe to use, in a few words and in a sentence."""

from typing import Any, Literal, NamedTuple

from permprune._lineage import Setup
from permprune._report.numbers import as_change, plain_number, rise

Level = Literal["pass", "fair", "doubt", "fail"]
_ABOUT_THE_MODEL = (
    "no_better_than_constant",
    "non_finite",
    "shifted_columns",
    "name_position_mismatch",
)
_NO_HOLDOUT = "The same rows chose it, so give holdout rows for an independent check."


class Verdict(NamedTuple):
    level: Level
    title: str
    text: str


def verdict_of(result: Any, setup: Setup, loss_name: str, point: Any) -> Verdict:
    """`point` is the chosen one of a front, if there is a front."""
    if result.error:
        return Verdict("fail", "Could not be read", result.error.message)
    if result.status == "unchanged":
        verdict = Verdict(
            "fair",
            "Unchanged",
            "No smaller model was accepted, so this is the one that you submitted.",
        )
    elif result.holdout:
        verdict = _on_holdout(result.holdout, setup, loss_name)
    elif point:
        verdict = of_point(point, result.loss_before, setup, loss_name)
    else:
        verdict = _of_edits(result, setup, loss_name)
    if verdict.level in ("pass", "fair") and any(
        each.code in _ABOUT_THE_MODEL for each in result.warnings
    ):
        return Verdict(
            "doubt",
            "Check the model",
            f"{verdict.text} But see the warning about the submitted model.",
        )
    return verdict


def _movement(before: float | None, after: float | None, loss_name: str) -> str:
    losses = f"from {plain_number(before)} to {plain_number(after)}"
    return f"the {loss_name} went {losses} ({as_change(rise(before, after))})"


def _margin(setup: Setup) -> str:
    return f"the {100 * setup.margin:g}% margin"


def _on_holdout(held: Any, setup: Setup, loss_name: str) -> Verdict:
    rows = f"On {setup.holdout_rows:,} holdout rows, which played no part in the choice,"
    start = f"{rows} {_movement(held.loss_before, held.loss_after, loss_name)}."
    if held.p == 0:
        return Verdict(
            "pass", "Safe to use", f"{rows} it has the same output as the submitted model."
        )
    if rise(held.loss_before, held.loss_after) > setup.margin:
        advice = "Keep the submitted model, or try again with more validation rows."
        return Verdict(
            "fail",
            "Worse on holdout",
            f"{start} That is more than {_margin(setup)} allows. {advice}",
        )
    if held.p <= setup.alpha:
        proof = f"A test confirms that it is within {_margin(setup)} (p = {held.p:.2g})."
        return Verdict(
            "pass", "Safe to use", f"{start} {proof} Harm on very few rows can escape that test."
        )
    doubt = f"these rows are too few or too noisy to rule out a larger rise (p = {held.p:.2g})"
    return Verdict(
        "doubt", "Not confirmed", f"{start} That is within {_margin(setup)}, but {doubt}."
    )


def _same_output() -> Verdict:
    where = "on the validation rows and on made-up rows around them"
    return Verdict(
        "pass", "Same output", f"It gives the same output as the submitted model, {where}."
    )


def of_point(point: Any, loss_before: float | None, setup: Setup, loss_name: str) -> Verdict:
    if point.p == 0:
        return _same_output()
    start = f"On {setup.rows:,} validation rows, {_movement(loss_before, point.loss, loss_name)}."
    if point.accepted:
        proof = f"A test showed that it is within {_margin(setup)} (q = {point.q:.2g})."
        return Verdict("fair", "Passed on validation", f"{start} {proof} {_NO_HOLDOUT}")
    if rise(loss_before, point.loss) > 2 * setup.margin + 0.1:
        return Verdict("fail", "Clearly worse", f"{start} That is far beyond {_margin(setup)}.")
    doubt = f"The test could not show that it is within {_margin(setup)} (q = {point.q:.2g})."
    return Verdict("doubt", "Unproven", f"{start} {doubt} Check it on new rows.")


def _of_edits(result: Any, setup: Setup, loss_name: str) -> Verdict:
    evidence = {edit.evidence for edit in result.edits} - {"identical"}
    if not evidence and setup.rule in ("noninferior", "identical"):
        return _same_output()
    movement = _movement(result.loss_before, result.loss_after, loss_name)
    start = f"On {setup.rows:,} validation rows, {movement}."
    is_worse = rise(result.loss_before, result.loss_after) > setup.margin
    if is_worse or "rockett-literal" in evidence:
        doubt = (
            f"That is beyond {_margin(setup)}."
            if is_worse
            else "This rule gives only weak evidence."
        )
        return Verdict("doubt", "Unproven", f"{start} {doubt} Check it on new rows.")
    return Verdict("fair", "Passed on validation", f"{start} {_NO_HOLDOUT}")

"""What was shown of a fitted formula."""

from typing import Any

from permprune._report.numbers import plain_number
from permprune._report.verdicts import Verdict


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

"""The left side of a formula, as in `rate = k * S` or R's `rate ~ k * S`, names its target."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Self

from permprune_core.text.quoting import is_quoted, unquoted
from permprune_core.trees.errors import TreeError, quoted

# y, f(x, t), y[i], u', (u)', u[k+1], du/dt or d(u)/dt
_FORM = re.compile(
    r"(?:d?\((?P<bracketed>\w+)\)|(?P<word>\w+))(?P<primes>'*)\s*"
    r"(?P<after>\(\w+(?:\s*,\s*\w+)*\)|\[[^\]]*\]|/\s*d\w+)?"
)
_GENERIC = re.compile(r"[yY]|[fgh][0-9]*\(.*")


@dataclass(frozen=True)
class LeftSide:
    """It has a `name` or is a `change_of` one, unless it is an expression such as `log(y)`."""

    text: str
    is_of_r: bool = False
    name: str = ""
    change_of: str = ""  # `u`, for its derivative or its next step
    is_a_call: bool = False

    @classmethod
    def of(cls, text: str, is_of_r: bool, is_function: Callable[[str], bool]) -> Self:
        if is_quoted(text):
            return cls(text, is_of_r, unquoted(text, ()))
        if not (form := _FORM.fullmatch(text)):
            return cls(text, is_of_r)
        name, after = form["bracketed"] or form["word"], form["after"] or ""
        if after.startswith("/"):
            return cls(text, is_of_r, change_of=form["bracketed"] or name.removeprefix("d"))
        if not name.isidentifier() or (after and is_function(name)):
            return cls(text, is_of_r)
        if form["primes"] or "+" in after:
            return cls(text, is_of_r, change_of=name)
        return cls(text, is_of_r, name, is_a_call=bool(after))

    @property
    def is_an_expression(self) -> bool:
        return not (self.name or self.change_of)

    @property
    def is_generic(self) -> bool:
        """Says whether it is like `y` or `f(x)`, which stand for any target."""
        return bool(_GENERIC.fullmatch(self.name) or _GENERIC.fullmatch(self.text))


def unsolved_left_side_error(left: LeftSide) -> TreeError:
    return TreeError(
        "syntax",
        f"the left side, {quoted(left.text)}, must be a name or a derivative. Solve it for the "
        "target, or make those values the target.",
    )


def target_conflict(left_sides: Iterable[LeftSide], inputs: Collection[str]) -> str | None:
    """Says why these formulas cannot all be for one target that is none of the inputs."""
    targets: dict[tuple[str, str], str] = {}
    for left in left_sides:
        if (left.name or left.text) in inputs:
            return (
                f"the left side, {quoted(left.text)}, names the target, but that column is an "
                "input. Leave it out of the inputs, or remove the left side."
            )
        if not (left.is_generic or left.is_a_call or left.is_an_expression):
            targets[left.name.casefold(), left.change_of] = left.text
    return several_targets_message(list(targets.values())) if len(targets) > 1 else None


def several_targets_message(texts: list[str]) -> str:
    return (
        f"the left sides {quoted(texts[0])} and {quoted(texts[1])} name different targets, but a "
        "run has only one. Give each its own run, or remove the left sides."
    )


def check_for_fitting(
    left: LeftSide | None, parameters: Collection[str], declared: Collection[str]
) -> None:
    if left and left.is_of_r and not parameters:
        raise TreeError(
            "syntax",
            "The formula has no parameter. Unlike R's lm, `fit` adds no coefficients, so write "
            "them out, as in y ~ a + b * x.",
        )
    if left and left.name in parameters and left.name not in declared:
        problem = f"{quoted(left.name)} is on both sides. Solve the formula for it."
        raise TreeError("ambiguous_name", problem)

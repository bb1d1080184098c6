"""What a row of the operator table holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

PARAMETERS = tuple("abcdefgh")  # the table's operators take four at most


@dataclass(frozen=True)
class Protection:
    """The result is `fallback` where the last operand's magnitude is at most `threshold`."""

    threshold: float
    fallback: float


@dataclass(frozen=True)
class Operator:
    """Every expression calls the operands `a`, `b`, `c` and `d`."""

    name: str
    arity: int
    meaning: str
    numpy: Callable[..., Any] | None = None
    # For the kernels. `choose` is `?:` that evaluates both sides, so that calls can be vectorised.
    c: str = ""
    partials: str = ""  # the derivative by each operand, in dialect infix, parted by ";"
    definition: str = ""  # by simpler operators, in dialect infix, if SymPy lacks this one
    affine_in: str = ""  # the operands that it only scales and shifts
    variadic: bool = False  # folds further operands in from the left
    boolean: bool = False  # gives true or false
    logical: bool = False  # reads its operands as true or false
    # The default, which a node may override. `numpy` and `c` leave the guard to their caller.
    protection: Protection | None = None
    guards_nan: bool = False  # whether NaN gets the fallback too
    python: str = ""  # the source of `numpy`, only where that is not made of NumPy's own functions

    def is_guarded(self, operand: Any, threshold: Any) -> Any:
        return ~(abs(operand) > threshold) if self.guards_nan else abs(operand) <= threshold

    def guarded_in_c(self, expression: str, fallback: str) -> str:
        if not self.protection:
            return expression
        magnitude = f"fabs({PARAMETERS[self.arity - 1]})"
        if self.guards_nan:
            return f"choose({magnitude} > threshold, {expression}, {fallback})"
        return f"choose({magnitude} <= threshold, {fallback}, {expression})"

    def takes(self, operands: int) -> bool:
        if self.name == "piecewise" and operands % 2:
            return False
        return operands == self.arity or (self.variadic and operands > self.arity)


@dataclass(frozen=True)
class Meaning:
    """What a name in a tree's text computes."""

    operator: Operator
    protection: Protection | None = None

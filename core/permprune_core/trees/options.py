"""What a caller can ask for. The values are checked at the edge, before they get here."""

from dataclasses import dataclass
from typing import Literal

Rule = Literal["noninferior", "identical", "rockett", "rockett-literal"]
Loss = Literal["squared", "absolute", "log", "zero-one", "relative"]
# Decision trees with classes have their own forms of `zero-one` and `log`: the output is a class,
# or the share of the true class. Under `given`, the output is the loss itself.
Metric = Literal[Loss, "mismatch", "log-of-share", "given"]
Correction = Literal["bh", "by", "none"]

CLASS_LOSSES: tuple[Loss, ...] = ("log", "zero-one")
NUMERIC_LOSSES: tuple[Loss, ...] = ("squared", "absolute", "relative")
SQUARED_LOSSES: tuple[Loss, ...] = ("squared", "relative")  # of an error, or of a log of a ratio
ROCKETT_RULES: tuple[Rule, ...] = ("rockett", "rockett-literal")


@dataclass(frozen=True)
class Options:
    rule: Rule = "noninferior"
    loss: Metric = "squared"
    margin: float = 0.05
    alpha: float = 0.05
    permutations: int = 10_000
    seed: int = 0
    correction: Correction = "bh"
    explain: bool = False
    linear_scaling: bool = False  # each formula is judged as `offset + factor * tree`

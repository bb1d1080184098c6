"""What a caller can ask for. The values are checked at the edge, before they get here."""

from dataclasses import dataclass
from typing import Literal

from permprune_core.trees.losses import Metric

Rule = Literal["noninferior", "identical", "rockett", "rockett-literal"]
Correction = Literal["bh", "by", "none"]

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

from dataclasses import dataclass
from typing import Any

from permprune_core.refining.options import FITTED_ROWS as FITTED_ROWS  # FORWARD
from permprune_core.refining.options import ROWS_TO_FIT_AND_TEST as ROWS_TO_FIT_AND_TEST  # FORWARD
from permprune_core.refining.options import Choose as Choose  # FORWARD
from permprune_core.refining.options import FitTarget as Fit  # FORWARD

__all__ = ["FITTED_ROWS", "ROWS_TO_FIT_AND_TEST", "Choose", "Fit", "Settings"]


@dataclass(frozen=True)
class Settings:  # until its callers give `refine` a `RefineOptions`
    fit: Fit = "auto"
    choose: Choose = "accepted"
    strict: bool = False
    effort: float = 1.0
    in_float32: Any = None
    is_from_table: bool = False

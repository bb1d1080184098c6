from permprune_core.fitting.refit import (
    ROWS_TO_JUDGE_A_SCALING as ROWS_TO_JUDGE_A_SCALING,
)  # FORWARD
from permprune_core.fitting.refit import ScaleFree as ScaleFree  # FORWARD
from permprune_core.fitting.refit import losses_once_scaled as losses_once_scaled  # FORWARD

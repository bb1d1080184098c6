from permprune_core.refining.options import FITTED_ROWS as FITTED_ROWS  # FORWARD
from permprune_core.refining.options import ROWS_TO_FIT_AND_TEST as ROWS_TO_FIT_AND_TEST  # FORWARD
from permprune_core.refining.options import RefineOptions  # FORWARD

Settings = RefineOptions  # FORWARD

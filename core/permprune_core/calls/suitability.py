from permprune_core.calls.job import Suitability as Suitability  # FORWARD
from permprune_core.calls.job import numeric_columns as numeric_columns  # FORWARD

# ruff: noqa  # FORWARD
from permprune_core.text.parameters import (
    refuse_misspelt_columns as refuse_misspelt_columns,
)  # FORWARD

check_parameters = refuse_misspelt_columns  # FORWARD

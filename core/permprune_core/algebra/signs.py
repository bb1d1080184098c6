# ruff: noqa  # FORWARD
from permprune_core.algebra.vocabulary import (
    without_double_signs as without_double_signs,
)  # FORWARD

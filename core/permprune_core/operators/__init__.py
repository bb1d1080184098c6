"""The one operator table, and looking operators up in it."""

from permprune_core.operators.table import (
    CODES,
    CONSTANT,
    FUNCTIONS,
    OWN,
    TABLE,
    VARIABLE,
    Meaning,
    Operator,
    Protection,
    meaning_of,
)

__all__ = [
    "CODES",
    "CONSTANT",
    "FUNCTIONS",
    "OWN",
    "TABLE",
    "VARIABLE",
    "Meaning",
    "Operator",
    "Protection",
    "meaning_of",
]

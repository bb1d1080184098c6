"""The dialects, each read into and written from the flat tree type."""

from typing import Literal

from permprune_core.formats import deap, gplearn, infix, json
from permprune_core.formats.dialect import Dialect

DialectName = Literal["gplearn", "deap", "infix", "json"]

DIALECTS: dict[DialectName, Dialect] = {
    "gplearn": gplearn.DIALECT,
    "deap": deap.DIALECT,
    "infix": infix.DIALECT,
    "json": json.DIALECT,
}

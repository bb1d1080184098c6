"""The dialects, each read into and written from the flat tree type."""

from typing import Literal

from permprune_core.text.dialect import Dialect
from permprune_core.text.dialects import (
    deap,
    excel,
    gplearn,
    infix,
    json,
    lisp,
    operon,
    pysr,
    sklearn,
)

DialectName = Literal[
    "gplearn", "deap", "operon", "pysr", "lisp", "infix", "excel", "sklearn", "json"
]

DIALECTS: dict[DialectName, Dialect] = {
    "gplearn": gplearn.DIALECT,
    "deap": deap.DIALECT,
    "operon": operon.DIALECT,
    "pysr": pysr.DIALECT,
    "lisp": lisp.DIALECT,
    "infix": infix.DIALECT,
    "excel": excel.DIALECT,
    "sklearn": sklearn.DIALECT,
    "json": json.DIALECT,
}
# Their trees are objects, and may be decision trees, whose classes and categories may be text.
OBJECT_DIALECTS: tuple[DialectName, ...] = ("sklearn", "json")

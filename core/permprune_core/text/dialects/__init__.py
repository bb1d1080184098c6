"""The dialects, each read into and written from the flat tree type."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

from permprune_core.text.dialect import Dialect, Scope
from permprune_core.text.dialects.excel import EXCEL
from permprune_core.text.dialects.infix import OPERON, PYSR
from permprune_core.text.dialects.json import JSON
from permprune_core.text.dialects.prefix import DEAP, GPLEARN, LISP
from permprune_core.text.dialects.sklearn import SKLEARN
from permprune_core.text.dialects.typed import INFIX
from permprune_core.trees.errors import TreeError
from permprune_core.trees.progress import checkpoint

DialectName = Literal[
    "gplearn", "deap", "operon", "pysr", "lisp", "infix", "excel", "sklearn", "json"
]

DIALECTS: dict[DialectName, Dialect] = {
    "gplearn": GPLEARN,
    "deap": DEAP,
    "operon": OPERON,
    "pysr": PYSR,
    "lisp": LISP,
    "infix": INFIX,
    "excel": EXCEL,
    "sklearn": SKLEARN,
    "json": JSON,
}
# Their trees are objects, and may be decision trees, whose classes and categories may be text.
OBJECT_DIALECTS: tuple[DialectName, ...] = ("sklearn", "json")
_LONGEST = 20_000  # characters; each dialect costs another reading


def suggest_other_dialects(
    errors: Mapping[int, TreeError], sources: Sequence[object], scope: Scope
) -> dict[int, TreeError]:
    """Those of the errors to which there is something to add."""
    names = [name for name in DIALECTS if name not in (scope.dialect.name, *OBJECT_DIALECTS)]
    readers = {name: scope.in_dialect(DIALECTS[name]).notation() for name in names if errors}
    found = {}
    for number, error in errors.items():
        if not isinstance(text := sources[number], str) or len(text) > _LONGEST:
            continue
        able = []
        for name, reader in readers.items():
            with suppress(TreeError):
                reader.read(text)
                able.append(f"`{name}`")
            checkpoint()
        if able and not any(name in error.message for name in able):
            listed = " or ".join(filter(None, [", ".join(able[:-1]), able[-1]]))
            found[number] = TreeError(error.code, f"{error.message} It reads in dialect {listed}.")
    return found

"""When a text fails in the dialect that was named, finds those in which it reads."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS, OBJECT_DIALECTS
from permprune_core.trees.errors import TreeError
from permprune_core.trees.progress import checkpoint

_LONGEST = 20_000  # characters; each dialect costs another reading


def with_other_dialects(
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

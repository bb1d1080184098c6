"""The engine's records as plain dicts that JSON can hold, made for a whole cohort at once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from permprune_core.pruning.cohort import Cohort
from permprune_core.text.dialects.excel import exceeded_limit
from permprune_core.trees.errors import Notice, TreeError, notice

Result = dict[str, Any]

_ABOUT_A_LOSS = ("no_better_than_constant", "non_finite")


def of_error(error: TreeError) -> Result:
    return {"status": "error", "error": {"code": error.code, "message": error.message}}


def warnings(
    cohort: Cohort,
    from_reading: Mapping[int, Sequence[Notice]],
    notices: Iterable[tuple[int, Notice]] = (),
) -> list[list[Notice]]:
    """Returns each tree's notices from its reading, by number, and then the others, by position."""
    numbers = enumerate(cohort.numbers if from_reading else ())
    first = [(position, each) for position, n in numbers for each in from_reading.get(n, ())]
    return by_position([*first, *notices], len(cohort.numbers))


def by_position(notices: Iterable[tuple[int, Notice]], count: int) -> list[list[Notice]]:
    """Lists each tree's notices. One about a loss is enough, however many tables would give it."""
    found: list[list[Notice]] = [[] for _ in range(count)]
    for position, each in notices:
        codes = (earlier["code"] for earlier in found[position])
        if each["code"] not in _ABOUT_A_LOSS or each["code"] not in codes:
            found[position].append(each)
    return found


def records(**columns: Iterable[Any]) -> list[Result]:
    """Returns a dict for each row of the columns."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def warn_about_cells(results: list[Result]) -> list[Result]:
    """Warns of each `excel` form that is missing, and each `tree` that is past Excel's limits."""
    for result in results:
        tree, forms = result.get("tree"), result.get("outputs")
        if forms and forms.why_no_excel:
            message = f"There is no `excel` form, as {forms.why_no_excel}."
        elif isinstance(tree, str) and tree.startswith("=") and (excess := exceeded_limit(tree)):
            message = f"No cell can hold the formula, as {excess}."
        else:
            continue
        result["warnings"] = [*result["warnings"], notice("no_cell", message)]
    return results

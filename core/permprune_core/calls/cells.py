"""Says why a result cannot be pasted into a spreadsheet's cell."""

from permprune_core.calls.results import Result
from permprune_core.pruning.cautions import Caution, caution
from permprune_core.text.dialects.excel_limits import excess_of
from permprune_core.text.forms import Forms


def warn_about_cells(results: list[Result]) -> None:
    for result in results:
        if cautions := about_cells(result.get("tree"), result.get("outputs")):
            result["warnings"] = [*result["warnings"], *cautions]


def about_cells(tree: object, forms: Forms | None) -> list[Caution]:
    """Warn of an `excel` form that is missing, or of a `tree` that is past Excel's limits."""
    if forms and forms.why_no_excel:
        return [caution("no_cell", f"There is no `excel` form, as {forms.why_no_excel}.")]
    if isinstance(tree, str) and tree.startswith("=") and (excess := excess_of(tree)):
        return [caution("no_cell", f"No cell can hold the formula, as {excess}.")]
    return []

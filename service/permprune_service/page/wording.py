"""Messages name the API's fields and the command's flags. The page has controls in their place."""

import re

from permprune._internal import Fault

_MORE = "under More options"
_CONTROLS = {
    "--header or --no-header": f"a value for “First row” {_MORE}",
    "--no-header": f"“First row” {_MORE}",
    "--header": f"“First row” {_MORE}",
    "--sigma": "“Error bars”",
    "--target": "“Target”",
    "--ignore": f"“Columns to leave out” {_MORE}",
    "--delimiter": f"“Separator” {_MORE}",
    "--decimal": f"“Decimal mark” {_MORE}",
    "--encoding": f"“Encoding” {_MORE}",
    "give --sheet": "pick the “Sheet” under that table",
    "either --group or --blocks": "either “Groups” or “Rows in each block”",
    "give `groups` (--group)": "pick that column under “Groups”",
    "(--blocks)": f"with “Rows in each block” {_MORE}",
    "`first_index` (--first-index)": f"“The first variable is” {_MORE}",
    "`operators`": f"“Your own operators” {_MORE}",
    "`constants`": f"“Named constants” {_MORE}",
    "`parameters` (--parameters)": f"“Starts and bounds” {_MORE}",
    "`parameters`": f"“Starts and bounds” {_MORE}",
    "use the loss `relative`": "set “Loss” to the relative error",
    "or give `sigma`": "or pick the column of “Error bars”",
    "`sigma` is too small": "the error bars are too small",
    "leave out `sample_weight`": f"set “Row weights” {_MORE} to None",
    "Without `trees`, leave": "To find a formula, leave",
    "Use `prune`": "Press Prune",
    "`choose`": "“Refining a model gives”",
    "`linear_scaling` (--linear-scaling)": f"“Linear scaling” {_MORE}",
    ", with no names in `columns`": ", without names",
    # The page has no control for these.
    ', or use rule="identical", which will edit on any number': "",
    " More `permutations` may prune more.": "",
}
_PARTS = {
    "y": "The target",
    "X": "The inputs",
    "sigma": "Error bars",
    "sample_weight": "Row weights",
}
_PHRASE = re.compile("|".join(map(re.escape, _CONTROLS)))
_JSON_EXAMPLES = re.compile(r'as in \{"my_log".*?\}\}')


def in_page_words(message: str) -> str:
    message = _JSON_EXAMPLES.sub("as in `bump(x) = 1 / (1 + x^4)`", message)
    return _PHRASE.sub(lambda phrase: _CONTROLS[phrase[0]], message)


def reworded(fault: Fault) -> Fault:
    """It is shown beside the control of its field, so it need only name what is inside that."""
    message, inside = in_page_words(fault.msg), fault.loc[2:]
    if fault.type in ("float_parsing", "float_type", "finite_number"):
        message = "Enter a number, with a point for any decimals, such as 9.81."
    elif "blocks" in fault.loc[1:2]:
        message = "Enter a whole number from 1 up, such as 30."
    if inside and isinstance(inside[0], str):
        message = f"{_PARTS.get(inside[0], inside[0])}: {message}"
    return fault.model_copy(update={"msg": message})

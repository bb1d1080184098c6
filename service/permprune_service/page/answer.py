"""What the front page gets back, in its own words: the report, the models, and the call as code."""

import base64
import io
import json
import re
import zipfile
from pathlib import PurePath
from typing import Any

from permprune._errors import Fault
from permprune._report import rendered
from permprune._requests import JudgedRequest
from permprune_core.text.forms.program import columns_read
from permprune_files.models import ModelFile, models_text
from permprune_files.saved import saved_fields

# The user's text stays in request.json, so none of it can become code. The page fills in the rest.
_CURL = """\
curl -sS {{url}}/{route} -H 'Content-Type: application/json' {{key}}--data-binary @request.json"""
_PYTHON = """\
import json
import permprune

with open("request.json", encoding="utf-8") as file:
    request = json.load(file)
data = request.pop("data")
{other_rows}with permprune.Client("{{url}}") as client:
    results = client.{route}(**data, **request)
{{printing}}"""

# Messages name the API's fields and the command's flags. The page has controls in their place.
_MORE, _ADVANCED = "under More options", "under Advanced options"
_CONTROLS = {
    "--header or --no-header": f"a value for “First row” {_MORE}",
    "--no-header": f"“First row” {_MORE}",
    "--header": f"“First row” {_MORE}",
    "Name the target with --target": "Pick the role “Target” above its column",
    "give it to --sigma": "give it the role “Error bars”",
    "give it to --target": "give it the role “Target”",
    "give it to --ignore": "give it the role “Unused”",
    "name it in `categorical`": "give it the role “Category”",
    "If it is an input, rename it.": "If it is an input, give it the role “Input”.",
    "--target": "“Target”",
    "--delimiter": f"“Separator” {_MORE}",
    "--decimal": f"“Decimal mark” {_MORE}",
    "--encoding": f"“Encoding” {_MORE}",
    "give --sheet": "pick the “Sheet” under that table",
    "either --group or --blocks": "either the role “Group” or “Rows in each block”",
    "`first_index` (--first-index)": f"“The first variable is” {_MORE}",
    "`operators`": f"“Your own operators” {_MORE}",
    "`constants`": f"“Named constants” {_MORE}",
    "`parameters` (--parameters)": f"“Starts and bounds” {_MORE}",
    "`parameters`": f"“Starts and bounds” {_MORE}",
    "use the loss `relative`": "set “Loss” to the relative error",
    "or give `sigma`": "or give a column the role “Error bars”",
    "`sigma` is too small": "the error bars are too small",
    "leave out `sample_weight`": "give no column the role “Weight”",
    "Use `prune`": "Set “What to do” to Prune",
    "`choose`": "“Refining a model gives”",
    "`linear_scaling` (--linear-scaling)": f"“Linear scaling” {_MORE}",
    ", with no names in `columns`": ", without names",
    'use rule="identical"': f"set “Rule” {_ADVANCED} to identical",
    "`permutations`": f"“Permutations” {_ADVANCED}",
}
_PARTS = {
    "y": "The target",
    "X": "The inputs",
    "sigma": "Error bars",
    "sample_weight": "The weights",
}
_PHRASE = re.compile("|".join(map(re.escape, _CONTROLS)))
_TARGET = re.compile(r"^y: position \d+ holds")
_JSON_EXAMPLES = re.compile(r'as in \{"my_log".*?\}\}')


def write_answer(
    request: JudgedRequest, models: ModelFile, notes: list[str], response: Any
) -> bytes:
    route, results = request.CALL, response.results
    other_rows = "".join(
        f'del request["{name}"]["columns"]\n'
        for name in ("training", "holdout")
        if not isinstance(getattr(request, name), str | None)
    )
    answer = {
        "notes": list(map(_in_page_words, notes)),
        "errors": [
            [n, _in_page_words(each.error.message)]
            for n, each in enumerate(results, 1)
            if each.error
        ],
        "report": rendered(results, wording=_in_page_words),
        "saved": saved_fields(request, response),
        "figure": {"target": request._target, "missing_rows": request._missing_rows},
        "inputs": list(map(_columns_read, results)),
        "models": _models_file(models, results),
        "request": request.model_dump_json(exclude_unset=True),
        "curl": _CURL.format(route=route),
        "python": _PYTHON.format(route=route, other_rows=other_rows),
    }
    return json.dumps(answer).encode()


def _columns_read(result: Any) -> list[str]:
    """Returns the names that new rows need, whichever of the result's formulas is picked."""
    if result.error:
        return []
    model = result._model
    read = (columns_read(each, model.scope) for each in (model.trees.after, *model.trees.front))
    columns = range(model.scope.width) if model.scope.read_by_position else set().union(*read)
    return list(map(model.scope.shown_name, sorted(columns)))


def _models_file(models: ModelFile, results: list[Any]) -> dict[str, Any]:
    """Returns the file's name and head, and a line for each formula that may be picked."""
    name = "models.csv" if models.is_hall_of_fame else "models.txt"
    name = name if all(isinstance(tree, str) for tree in models.trees) else "models.jsonl"
    head, lines = models_text(PurePath(name), ModelFile([], models.is_hall_of_fame), []), []
    for tree, result in zip(models.trees, results, strict=True):
        others = [
            result.model_copy(update={"tree": p.tree, "nodes_after": p.nodes, "loss_after": p.loss})
            for p in getattr(result, "front", ())
        ]
        one = ModelFile([tree], models.is_hall_of_fame)
        texts = (models_text(PurePath(name), one, [each]) for each in others or [result])
        lines.append([text.removeprefix(head) for text in texts])
    return {"name": name, "head": head, "lines": lines}


def write_zip(files: dict[str, str]) -> bytes:
    """Packs files as a zip archive, in a JSON string."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return json.dumps(base64.b64encode(content.getvalue()).decode()).encode()


def _in_page_words(message: str) -> str:
    message = _JSON_EXAMPLES.sub("as in `bump(x) = 1 / (1 + x^4)`", message)
    return _PHRASE.sub(lambda phrase: _CONTROLS[phrase[0]], message)


def reword_fault(fault: Fault) -> Fault:
    """Words a fault to stand beside its field's control, so that it names only what is inside."""
    message, inside = _in_page_words(fault.msg), fault.loc[2:]
    if fault.type in ("float_parsing", "float_type", "finite_number"):
        message = "Enter a number, with a point for any decimals, such as 9.81."
    elif "blocks" in fault.loc[1:2]:
        message = "Enter a whole number from 1 up, such as 30."
    if inside and isinstance(inside[0], str):
        message = f"{inside[0]}: {message}"
    if fault.loc[1:3] == ["data", "y"] and " loss needs " in message:
        return fault.model_copy(
            update={"loc": ["body", "loss"], "msg": _TARGET.sub("A target is", message)}
        )
    part, colon, problem = message.partition(": ")
    return fault.model_copy(update={"msg": _PARTS.get(part, part) + colon + problem})

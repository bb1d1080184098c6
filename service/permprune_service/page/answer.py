"""What the front page gets back: the report, the models as a file, and the same call as code."""

import base64
import io
import json
import zipfile
from pathlib import PurePath
from typing import Any

from permprune._internal import JudgedRequest, rendered
from permprune_files.models import Models, models_text
from permprune_service.page.wording import in_page_words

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


def write_answer(
    response: Any, route: str, request: JudgedRequest, models: Models, notes: list[str]
) -> bytes:
    results = response.results
    for notice in (each for own in results for each in (own.error, *own.warnings) if each):
        notice.message = in_page_words(notice.message)
    others = (
        name
        for name in ("training", "holdout")
        if not isinstance(getattr(request, name), str | None)
    )
    other_rows = "".join(f'del request["{name}"]["columns"]\n' for name in others)
    answer = {
        "notes": list(map(in_page_words, notes)),
        "errors": [[n, each.error.message] for n, each in enumerate(results, 1) if each.error],
        "report": rendered(results),
        "models": _models_file(models, results),
        "request": request.model_dump_json(exclude_unset=True),
        "curl": _CURL.format(route=route),
        "python": _PYTHON.format(route=route, other_rows=other_rows),
    }
    return json.dumps(answer).encode()


def _models_file(models: Models, results: list[Any]) -> dict[str, Any]:
    """Its name, its head, and for each model a line for each formula that may be picked."""
    name = "models.csv" if models.is_hall_of_fame else "models.txt"
    name = name if all(isinstance(tree, str) for tree in models.trees) else "models.jsonl"
    head, lines = models_text(PurePath(name), Models([], models.is_hall_of_fame), []), []
    for tree, result in zip(models.trees, results, strict=True):
        others = [
            result.model_copy(update={"tree": p.tree, "nodes_after": p.nodes, "loss_after": p.loss})
            for p in getattr(result, "front", ())
        ]
        one = Models([tree], models.is_hall_of_fame)
        texts = (models_text(PurePath(name), one, [each]) for each in others or [result])
        lines.append([text.removeprefix(head) for text in texts])
    return {"name": name, "head": head, "lines": lines}


def zipped(files: dict[str, str]) -> bytes:
    """As a JSON string."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return json.dumps(base64.b64encode(content.getvalue()).decode()).encode()

"""What the front page gets back: the report, files to download, and the same call as code."""

import base64
import io
import json
import zipfile
from functools import partial
from pathlib import PurePath
from typing import Any

from permprune._internal import JudgedRequest, RefineRequest, Work, in_one_go, programs_of, rendered
from permprune_files.models import Models, models_text

# The user's text stays in request.json, so none of it can become code. The page fills in the URL.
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
for result in results:
    print(result.tree)"""
_OTHER_ROWS = """\
rows = request["{name}"]
request["{name}"] = rows["X"], rows["y"], rows["sample_weight"]
"""


def write_answer(response: Any, models: Models, notes: list[str]) -> Work[bytes]:
    results = response.results
    request: JudgedRequest = results[0]._origin.request
    route = "refine" if isinstance(request, RefineRequest) else "prune"
    other_rows = (name for name in ("training", "holdout") if getattr(request, name, None))
    name = "models.csv" if models.is_hall_of_fame else "models.txt"
    name = name if all(isinstance(tree, str) for tree in models.trees) else "models.jsonl"
    as_json = partial(request.model_dump_json, exclude_unset=True)
    answer = {
        "notes": notes,
        "errors": [[n, each.error.message] for n, each in enumerate(results, 1) if each.error],
        "report": (yield from rendered(results)),
        "models": {"name": name, "text": models_text(PurePath(name), models, results)},
        "code": base64.b64encode((yield from _zipped_code(results))).decode(),
        "request": (yield from in_one_go(request.data.X.size // 50, as_json)),
        "curl": _CURL.format(route=route),
        "python": _PYTHON.format(
            route=route, other_rows="".join(_OTHER_ROWS.format(name=name) for name in other_rows)
        ),
    }
    return json.dumps(answer).encode()


def _zipped_code(results: list[Any]) -> Work[bytes]:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, result in enumerate(results, 1):
            programs = yield from in_one_go(result.nodes_after or 0, partial(programs_of, result))
            for suffix, text in programs.items():
                archive.writestr(f"model_{number}{suffix}", text)
    return content.getvalue()

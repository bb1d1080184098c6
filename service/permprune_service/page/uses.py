"""What the front page does with a result: it sends it back to predict, or to have a figure made."""

import base64
import json
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from permprune._data import Strict
from permprune._plots import BAND_LEVEL
from permprune._requests import EvaluateRequest
from permprune_core.trees.arrays import finite_lists
from permprune_files.models import ModelFile
from permprune_files.roles import StatedRoles
from permprune_files.saved import SavedResponse, predicted, predicted_columns
from permprune_files.sheet import Sheet
from permprune_files.spreadsheets import table_text
from permprune_files.submission import Submission
from permprune_service.admission import Admitted, admit_fields, validate
from permprune_service.page.form import Tables, faults_of
from permprune_service.refusals import refused
from permprune_service.settings import Limits
from permprune_service.sizes import count_nodes

_ROWS_SHOWN = 100


class _Prediction(Tables, frozen=True):
    action: str
    saved: SavedResponse


class _Figure(Strict):
    action: str
    saved: SavedResponse
    kind: Literal["pdf", "svg", "png"]
    data: Any  # as in the request that gave the result
    target: str
    missing_rows: int


def _trees_of(saved: SavedResponse) -> list[Any]:
    if len(saved.results) != 1:
        raise refused(422, "value_error", "Send one result.", "body", "saved")
    return [saved.results[0].tree]


def admit_prediction(fields: dict[str, Any], limits: Limits) -> Admitted:
    form = validate(_Prediction, fields)
    sheet, models = form.table("data", limits), ModelFile(_trees_of(form.saved))
    count_nodes(form.saved.reading | {"trees": models.trees}, 0, limits)  # before it is parsed
    with faults_of("data"):
        submission = Submission(models, sheet, form.saved.reading, StatedRoles(), False)
        submission.add_rows("data", sheet)
    admitted = admit_fields("evaluate", submission.fields | {"predictions": True}, limits)
    return replace(admitted, write=partial(_write_predictions, admitted.request, form.saved, sheet))


def _write_predictions(request: Any, saved: SavedResponse, sheet: Sheet, response: Any) -> bytes:
    _refuse_errors(response)
    interval = BAND_LEVEL if saved.results[0].uncertainty else None
    with faults_of("data"):
        columns = predicted_columns(predicted(request, response.results, saved, interval))
    given = (each if isinstance(each, list) else finite_lists(each) for each in sheet.columns)
    rows = [[*sheet.names, *columns], *zip(*given, *columns.values(), strict=True)]
    answer = {"csv": table_text(rows), "first": rows[: 1 + _ROWS_SHOWN], "rows": len(sheet.lines)}
    return json.dumps(answer | {"has_band": bool(interval)}).encode()


def admit_figure(fields: dict[str, Any], limits: Limits) -> Admitted:
    form = validate(_Figure, fields)
    own = form.saved.reading | {"trees": _trees_of(form.saved), "data": form.data}
    admitted = admit_fields("evaluate", own, limits)
    request = admitted.request
    assert isinstance(request, EvaluateRequest)
    request._target, request._missing_rows = form.target, form.missing_rows
    return replace(admitted, write=partial(_write_figure, request, form.saved, form.kind))


def _write_figure(
    request: EvaluateRequest, saved: SavedResponse, kind: str, response: Any
) -> bytes:
    from permprune._figures import figure_file  # Matplotlib takes long to load

    _refuse_errors(response)
    with faults_of("saved"):
        content = figure_file(saved.model_of(0, request), kind)
    return json.dumps(base64.b64encode(content).decode()).encode()


def _refuse_errors(response: Any) -> None:
    if error := response.results[0].error:
        raise refused(422, error.code, error.message, "body", "data")

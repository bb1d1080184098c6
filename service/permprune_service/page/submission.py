"""From the front page's form to a request, through the readers that the command uses."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, Field

from permprune import PermpruneError
from permprune._internal import DialectName, EvaluateRequest, JudgedRequest, Refusal, Strict, quoted
from permprune_files.binding import bind_columns
from permprune_files.formats import read_sheet, worksheets_of
from permprune_files.mappings import mapping_of, parameters_of
from permprune_files.models import Models, read_models
from permprune_files.roles import StatedRoles
from permprune_files.sheet import Conventions, Sheet
from permprune_files.sources import Source, unpacked
from permprune_service.admission import Admitted, admit_fields, parse_body, validate
from permprune_service.page.answer import write_answer, zipped
from permprune_service.page.wording import reworded
from permprune_service.refusals import RefusedError, Reply, check_limit, refused
from permprune_service.sizes import count_nodes

READING_SECONDS = 60
MOST_MODELS = 1000  # in one report

_PREVIEW_ROWS, _PREVIEW_COLUMNS = 4, 12
_PASSED_ON = {
    "prune": {"loss", "margin", "linear_scaling"},
    "refine": {"loss", "margin", "linear_scaling", "choose"},
    "fit": {"loss"},
}


class Upload(Strict):
    name: str = Field(max_length=255)
    content: Base64Bytes
    is_typed: bool = False  # and so is UTF-8, whatever the files' encoding
    sheet: str | None = None


class Form(Strict):
    action: Literal["prune", "refine", "fit", "columns"]
    data: Upload
    models: Upload | None = None
    training: Upload | None = None
    holdout: Upload | None = None
    dialect: DialectName | None = None
    target: str | None = None
    weight: str | None = None
    sigma: str | None = None
    group: str | None = None
    blocks: int | None = Field(None, ge=1)
    is_trained_on: bool = False  # whether the models were trained on `data`
    parameters: str = ""
    ignore: list[str] = Field(default_factory=list)
    operators: str = ""
    constants: str = ""
    first_index: int | None = None
    loss: str | None = None
    margin: float | None = None
    choose: str | None = None
    linear_scaling: bool | None = None
    header: bool | None = None
    delimiter: Literal[",", ";", "\t", "|", " "] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None


class Archive(Strict):
    files: dict[Annotated[str, Field(pattern=r"^model_\d{1,4}\.(py|c)$")], str]


def admit_form(body: bytes, limits: dict[str, int]) -> Admitted | Reply:
    """The action `columns` only describes the table, and `files` are only packed."""
    try:
        if "files" in (fields := parse_body(body, limits)):
            return Reply(200, zipped(validate(Archive, fields).files))
        form = validate(Form, fields)
        return _described(form, limits) if form.action == "columns" else _admitted(form, limits)
    except RefusedError as error:
        refusal = Refusal.model_validate_json(error.reply.body)
        raise RefusedError(
            error.reply.status, Refusal(detail=list(map(reworded, refusal.detail)))
        ) from None


def _described(form: Form, limits: dict[str, int]) -> Reply:
    """A workbook's sheets are listed even if the one that was read is no table."""
    with _faults_of("data"):
        source = _source(form, "data", limits)
    found: dict[str, Any] = {"sheets": worksheets_of(source) if source.is_workbook else []}
    try:
        sheet = _sheet(form, "data", limits)
    except RefusedError as error:
        if len(found["sheets"]) < 2:
            raise
        found |= {
            "columns": [],
            "preview": [[Refusal.model_validate_json(error.reply.body).detail[0].msg]],
        }
    else:
        cells = (map(str, each[:_PREVIEW_ROWS]) for each in sheet.columns[:_PREVIEW_COLUMNS])
        preview = [sheet.names[:_PREVIEW_COLUMNS], *zip(*cells, strict=True)]
        found |= {"columns": sheet.names, "rows": len(sheet.lines), "preview": preview}
    return Reply(200, json.dumps(found).encode())


def _admitted(form: Form, limits: dict[str, int]) -> Admitted:
    sheet, reading = _sheet(form, "data", limits), _reading(form)
    models = _models(form, reading, limits)
    stated = StatedRoles(**form.model_dump(include=set(StatedRoles.model_fields)))
    with _faults_of("data"):
        models, roles = bind_columns(sheet, models, reading, stated)
        data, left_out = roles.whole_data(sheet)
    fields = reading | {"trees": models.trees or None, "data": data}
    notes = [*sheet.notes, *roles.notes, *left_out]
    if form.is_trained_on and form.action != "fit" and models.trees:
        if form.training:
            message = "You said that the models were trained on the first table. Remove this one."
            raise refused(422, "value_error", message, "body", "training")
        fields["training"] = "same"
    for name in ("holdout",) if form.action == "prune" else ("holdout", "training"):
        if getattr(form, name):
            other = _sheet(form, name, limits)
            with _faults_of(name):
                fields[name], left_out = roles.whole_data(other)
            notes += [*other.notes, *left_out]
    fields |= form.model_dump(include=_PASSED_ON[form.action], exclude_none=True)
    admitted = admit_fields(form.action, fields, limits)
    assert isinstance(admitted.request, JudgedRequest)
    admitted.request._target = str(roles.target) if sheet.has_header else ""
    own: dict[str, Any] = {"route": form.action, "request": admitted.request, "notes": notes}
    return replace(
        admitted,
        write=partial(write_answer, models=models if models.trees else Models([""]), **own),
    )


def _models(form: Form, reading: dict[str, Any], limits: dict[str, int]) -> Models:
    if not form.models and form.action == "refine":
        return Models([])
    if not form.models or not reading.get("dialect"):
        raise refused(
            422, "missing", "This is needed.", "body", "dialect" if form.models else "models"
        )
    with _faults_of("models"):
        source = _source(form, "models", limits)
        models = read_models(source, reading["dialect"], _encoding(form, form.models))
    if len(models.trees) > MOST_MODELS:
        message = f"This page takes {MOST_MODELS:,} models at most. For more, use the command line."
        raise refused(422, "limit", message, "body", "models")
    count_nodes(reading | {"trees": models.trees}, 0, limits)  # before any is parsed
    return models


def _reading(form: Form) -> dict[str, Any]:
    usual = "infix" if form.action == "fit" or not form.models else None
    reading: dict[str, Any] = {
        "dialect": (form.dialect if form.models else None) or usual,
        "first_index": form.first_index,
    }
    for name in ("operators", "constants"):
        with _faults_of(name):
            reading[name] = mapping_of("", _items(getattr(form, name)))
    reading = {name: value for name, value in reading.items() if value is not None}
    validate(EvaluateRequest, {"dialect": "infix", **reading, "trees": [], "data": {"X": [[0]]}})
    if form.action == "fit":
        with _faults_of("parameters"):
            reading["parameters"] = parameters_of("", _items(form.parameters))
    return reading


def _items(text: str) -> list[str]:
    return [text] if text.strip().startswith("{") else list(filter(str.strip, text.splitlines()))


def _encoding(form: Form, upload: Upload) -> str | None:
    return "utf-8" if upload.is_typed else form.encoding


def _source(form: Form, field: str, limits: dict[str, int]) -> Source:
    upload: Upload = getattr(form, field)
    check_limit(limits, "file_bytes", len(upload.content), field)
    return unpacked(Source(upload.name, upload.content), limits["file_bytes"])


def _sheet(form: Form, field: str, limits: dict[str, int]) -> Sheet:
    upload: Upload = getattr(form, field)
    encoding = _encoding(form, upload)
    conventions = Conventions(
        delimiter=form.delimiter,
        decimal=form.decimal,
        encoding=encoding,
        header=form.header,
        sheet=upload.sheet,
    )
    with _faults_of(field):
        sheet = read_sheet(_source(form, field, limits), conventions, limits["file_bytes"])
    if upload.sheet:  # blocks of rows are named for their source
        sheet.source = f"{sheet.source}, sheet {quoted(upload.sheet)}"
    check_limit(limits, "rows", len(sheet.lines), field)
    check_limit(limits, "columns", len(sheet.names), field)
    return sheet


@contextmanager
def _faults_of(field: str) -> Iterator[None]:
    try:
        yield
    except PermpruneError as error:
        raise refused(422, "unreadable", str(error).removeprefix(": "), "body", field) from None

"""From the front page's form to a request, through the readers that the command uses."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, Field, create_model

from permprune import PermpruneError
from permprune._data import Strict
from permprune._errors import Refusal
from permprune._requests import EvaluateRequest, JudgedRequest
from permprune_core.trees.errors import quoted
from permprune_files.binding import OF_FITTING
from permprune_files.formats import read_sheet, worksheets_of
from permprune_files.models import ModelFile, read_models
from permprune_files.roles import StatedRoles
from permprune_files.sheet import Conventions, Sheet
from permprune_files.sources import Source, unpacked
from permprune_files.submission import READING, Submission
from permprune_service.admission import Admitted, admit_fields, parse_body, validate
from permprune_service.page import OPTIONS
from permprune_service.page.answer import reword_fault, write_answer, write_zip
from permprune_service.refusals import RefusedError, Reply, check_limit, refused
from permprune_service.settings import Limits
from permprune_service.sizes import count_nodes

READING_SECONDS = 60
_MOST_MODELS = 1000  # in one report
_PREVIEW_ROWS, _PREVIEW_COLUMNS = 4, 12


class _Upload(Strict):
    name: str = Field(max_length=255)
    content: Base64Bytes
    is_typed: bool = False  # and so is UTF-8, whatever the files' encoding
    sheet: str | None = None


class _PageForm(StatedRoles, Conventions, frozen=True):
    """What the page posts, but for the requests' options."""

    action: Literal["prune", "refine", "fit", "columns"]
    data: _Upload
    models: _Upload | None = None
    training: _Upload | None = None
    holdout: _Upload | None = None
    is_trained_on: bool = False  # whether the models were trained on `data`


_AS_TYPED: dict[str, Any] = {name: (str, "") for options in OPTIONS.values() for name in options}
_FormWithOptions = create_model("_FormWithOptions", __base__=_PageForm, **_AS_TYPED)


class _Archive(Strict):
    files: dict[Annotated[str, Field(pattern=r"^model_\d{1,4}\.(py|c)$")], str]


def admit_form(body: bytes, limits: Limits) -> Admitted | Reply:
    """Makes a request of a form. The action `columns` only describes, and `files` are packed."""
    try:
        if "files" in (fields := parse_body(body, limits)):
            return Reply(200, write_zip(validate(_Archive, fields).files))
        form = validate(_FormWithOptions, fields)
        return _describe_data(form, limits) if form.action == "columns" else _admit(form, limits)
    except RefusedError as error:
        faults = list(map(reword_fault, error.refusal.detail))
        raise RefusedError(error.status, Refusal(detail=faults)) from None


def _describe_data(form: _PageForm, limits: Limits) -> Reply:
    """Lists a table's columns and first rows, and a workbook's sheets even if one is no table."""
    with _faults_of("data"):
        source = _unpack(form, "data", limits)
    found: dict[str, Any] = {"sheets": worksheets_of(source) if source.is_workbook else []}
    try:
        sheet = _read_sheet(form, "data", limits)
    except RefusedError as error:
        if len(found["sheets"]) < 2:
            raise
        found |= {"columns": [], "preview": [[error.refusal.detail[0].msg]]}
    else:
        cells = (map(str, each[:_PREVIEW_ROWS]) for each in sheet.columns[:_PREVIEW_COLUMNS])
        preview = [sheet.names[:_PREVIEW_COLUMNS], *zip(*cells, strict=True)]
        found |= {"columns": sheet.names, "rows": len(sheet.lines), "preview": preview}
    return Reply(200, json.dumps(found).encode())


def _admit(form: _PageForm, limits: Limits) -> Admitted:
    sheet, options = _read_sheet(form, "data", limits), _read_options(form)
    models = _read_models(form, options, limits)
    with _faults_of("data"):
        submission = Submission(models, sheet, options, stated=form)
        notes = [*sheet.notes, *submission.roles.notes, *submission.add_rows("data", sheet)]
    if form.is_trained_on and form.action != "fit" and form.models:
        if form.training:
            message = "You said that the models were trained on the first table. Remove this one."
            raise refused(422, "value_error", message, "body", "training")
        submission.fields["training"] = "same"
    for name in ("holdout",) if form.action == "prune" else ("holdout", "training"):
        if getattr(form, name):
            other = _read_sheet(form, name, limits)
            with _faults_of(name):
                notes += [*other.notes, *submission.add_rows(name, other)]
    admitted = admit_fields(form.action, submission.fields, limits)
    assert isinstance(admitted.request, JudgedRequest)
    admitted.request._target = submission.target_name
    write = partial(write_answer, admitted.request, submission.models, notes)
    return replace(admitted, write=write)


def _read_options(form: _PageForm) -> dict[str, Any]:
    """Parses the options that were filled in, of those that the pressed button has."""
    options: dict[str, Any] = {"parameters": None} if form.action == "fit" else {}
    for name, option in OPTIONS[form.action].items():
        if text := getattr(form, name).strip():
            lines = [text] if text.startswith("{") else list(filter(str.strip, text.splitlines()))
            with _faults_of(name):
                options[name] = option.parse(lines if option.kind in (list, dict) else text)
    if not form.models or (form.action == "fit" and "dialect" not in options):
        options["dialect"] = "infix"
    # Binding the columns would find these faults too, but would lay them on the table.
    reading = {
        name: options[name] for name in READING if name in options and name not in OF_FITTING
    }
    validate(EvaluateRequest, {"dialect": "infix", **reading, "trees": [], "data": {"X": [[0]]}})
    return options


def _read_models(form: _PageForm, options: dict[str, Any], limits: Limits) -> ModelFile:
    if not form.models and form.action == "refine":
        return ModelFile([])
    if not form.models or "dialect" not in options:
        missing = "dialect" if form.models else "models"
        raise refused(422, "missing", "This is needed.", "body", missing)
    encoding = "utf-8" if form.models.is_typed else form.encoding
    with _faults_of("models"):
        models = read_models(_unpack(form, "models", limits), options["dialect"], encoding)
    if len(models.trees) > _MOST_MODELS:
        message = (
            f"This page takes {_MOST_MODELS:,} models at most. For more, use the command line."
        )
        raise refused(422, "limit", message, "body", "models")
    count_nodes(options | {"trees": models.trees}, 0, limits)  # before any is parsed
    return models


def _unpack(form: _PageForm, field: str, limits: Limits) -> Source:
    upload: _Upload = getattr(form, field)
    check_limit(limits, "file_bytes", len(upload.content), field)
    return unpacked(Source(upload.name, upload.content), limits["file_bytes"])


def _read_sheet(form: _PageForm, field: str, limits: Limits) -> Sheet:
    upload: _Upload = getattr(form, field)
    own = {"sheet": upload.sheet, "encoding": "utf-8" if upload.is_typed else form.encoding}
    with _faults_of(field):
        sheet = read_sheet(
            _unpack(form, field, limits), form.model_copy(update=own), limits["file_bytes"]
        )
    if upload.sheet:  # blocks of rows are named for their source
        sheet.source = f"{sheet.source}, sheet {quoted(upload.sheet)}"
    check_limit(limits, "rows", len(sheet.lines), field)
    check_limit(limits, "columns", len(sheet.names), field)
    return sheet


@contextmanager
def _faults_of(field: str) -> Iterator[None]:
    """Lays any fault within the block on one of the form's fields."""
    try:
        yield
    except PermpruneError as error:
        message = str(error).removeprefix(f"{field}: ")
        raise refused(422, "unreadable", message, "body", field) from None

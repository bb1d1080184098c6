"""From the front page's form to a request, through the readers that the command uses."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pydantic import Base64Bytes, Field

from permprune import PermpruneError
from permprune._internal import DialectName, EvaluateRequest, Strict
from permprune_files.formats import read_sheet
from permprune_files.mappings import mapping_of
from permprune_files.models import read_models
from permprune_files.roles import Stated, assign_roles
from permprune_files.sheet import Conventions, Sheet
from permprune_files.sources import Source, unpacked
from permprune_service.admission import Admitted, admit_fields, parsed, validated
from permprune_service.page.answer import write_answer
from permprune_service.refusals import Reply, check_limit, refused
from permprune_service.sizes import estimated_work

READING_SECONDS = 60
MOST_MODELS = 1000  # in one report

# The readers' messages name the command's flags.
_FIELDS_FOR_FLAGS = {
    "--header or --no-header": "a value for “First row” under More options",
    "--no-header": "“First row” under More options",
    "--header": "“First row” under More options",
    "--target": "“Target”",
    "--ignore": "“Columns to leave out” under More options",
    "--delimiter": "“Separator” under More options",
    "--decimal": "“Decimal mark” under More options",
    "--encoding": "“Encoding” under More options",
    "--sheet": "“Worksheet” under More options",
}
_FLAG = re.compile("|".join(_FIELDS_FOR_FLAGS))
_PASSED_ON = {"loss", "margin", "first_index"}


class Upload(Strict):
    name: str = Field(max_length=255)
    content: Base64Bytes
    is_typed: bool = False  # and so is UTF-8, whatever the files' encoding


class Form(Strict):
    action: Literal["prune", "refine", "columns"]
    data: Upload
    models: Upload | None = None
    training: Upload | None = None
    holdout: Upload | None = None
    dialect: DialectName | None = None
    target: str | None = None
    weight: str | None = None
    ignore: list[str] = Field(default_factory=list)
    operators: str = ""
    constants: str = ""
    first_index: int | None = None
    loss: str | None = None
    margin: float | None = None
    choose: str | None = None
    header: bool | None = None
    delimiter: Literal[",", ";", "\t", "|", " "] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None


def admit_form(body: bytes, limits: dict[str, int]) -> Admitted | Reply:
    """The action `columns` only lists those of the table."""
    form = validated(Form, parsed(body, limits))
    sheet = _sheet(form, "data", limits)
    if form.action == "columns":
        found = {"columns": sheet.names, "rows": len(sheet.lines)}
        return Reply(200, json.dumps(found).encode())
    if not form.models or not form.dialect:
        raise refused(
            422, "missing", "This is needed.", "body", "dialect" if form.models else "models"
        )

    reading = _reading(form)
    with _faults_of("models"):
        models = read_models(
            _source(form, "models", limits), form.dialect, _encoding(form, form.models)
        )
    if len(models.trees) > MOST_MODELS:
        message = f"This page takes {MOST_MODELS:,} models at most. For more, use the command line."
        raise refused(422, "limit", message, "body", "models")
    estimated_work("evaluate", reading | {"trees": models.trees}, limits)  # before any is parsed
    validated(EvaluateRequest, reading | {"trees": [], "data": {"X": [[0]]}})
    with _faults_of("data"):
        roles = assign_roles(sheet, models, reading, Stated(form.target, form.weight, form.ignore))
        data, left_out = roles.whole_data(sheet)
    fields = reading | {"trees": models.trees, "data": data}
    notes = [*sheet.notes, *roles.notes, *left_out]
    for name in ("holdout", "training") if form.action == "refine" else ("holdout",):
        if getattr(form, name):
            other = _sheet(form, name, limits)
            with _faults_of(name):
                fields[name], left_out = roles.whole_data(other)
            notes += [*other.notes, *left_out]
    passed_on = _PASSED_ON | ({"choose"} if form.action == "refine" else set())
    fields |= form.model_dump(include=passed_on, exclude_none=True)
    write = partial(write_answer, models=models, notes=list(map(_with_fields, notes)))
    return replace(admit_fields(form.action, fields, limits), write=write)


def _reading(form: Form) -> dict[str, Any]:
    reading: dict[str, Any] = {"dialect": form.dialect, "first_index": form.first_index}
    for name in ("operators", "constants"):
        with _faults_of(name):
            text = getattr(form, name).strip()
            reading[name] = mapping_of(
                name, [text] if text.startswith("{") else list(filter(str.strip, text.splitlines()))
            )
    return {name: value for name, value in reading.items() if value is not None}


def _encoding(form: Form, upload: Upload) -> str | None:
    return "utf-8" if upload.is_typed else form.encoding


def _source(form: Form, field: str, limits: dict[str, int]) -> Source:
    upload: Upload = getattr(form, field)
    check_limit(limits, "file_bytes", len(upload.content), field)
    return unpacked(Source(upload.name, upload.content), limits["file_bytes"])


def _sheet(form: Form, field: str, limits: dict[str, int]) -> Sheet:
    encoding = _encoding(form, getattr(form, field))
    conventions = Conventions(form.delimiter, form.decimal, encoding, form.header, form.sheet)
    with _faults_of(field):
        sheet = read_sheet(_source(form, field, limits), conventions, limits["file_bytes"])
    check_limit(limits, "rows", len(sheet.lines), field)
    check_limit(limits, "columns", len(sheet.names), field)
    return sheet


def _with_fields(message: str) -> str:
    return _FLAG.sub(lambda flag: _FIELDS_FOR_FLAGS[flag[0]], message)


@contextmanager
def _faults_of(field: str) -> Iterator[None]:
    try:
        yield
    except PermpruneError as error:
        raise refused(422, "unreadable", _with_fields(str(error)), "body", field) from None

"""From what the front page posts to a request, or straight to a reply."""

import json
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from permprune._data import Strict
from permprune._errors import Refusal
from permprune._requests import JudgedRequest
from permprune_service.admission import Admitted, admit_fields, parse_body, validate
from permprune_service.page.answer import reword_fault, write_answer, write_zip
from permprune_service.page.columns import bound, describe
from permprune_service.page.form import FORM, Form, faults_of
from permprune_service.page.uses import admit_figure, admit_prediction
from permprune_service.refusals import RefusedError, Reply, refused
from permprune_service.settings import Limits

READING_SECONDS = 60


class _Archive(Strict):
    files: dict[Annotated[str, Field(pattern=r"^model_\d{1,4}\.(py|c)$")], str]


def admit_form(body: bytes, limits: Limits) -> Admitted | Reply:
    """Makes a request of a form. The action `columns` only describes, and `files` are packed."""
    try:
        return _admit(parse_body(body, limits), limits)
    except RefusedError as error:
        faults = list(map(reword_fault, error.refusal.detail))
        raise RefusedError(error.status, Refusal(detail=faults)) from None


def _admit(fields: dict[str, Any], limits: Limits) -> Admitted | Reply:
    match fields:
        case {"files": _}:
            return Reply(200, write_zip(validate(_Archive, fields).files))
        case {"action": "predict"}:
            return admit_prediction(fields, limits)
        case {"action": "figure"}:
            return admit_figure(fields, limits)
        case {"action": "columns"}:
            return Reply(200, json.dumps(describe(validate(FORM, fields), limits)).encode())
    return _admit_run(validate(FORM, fields), limits)


def _admit_run(form: Form, limits: Limits) -> Admitted:
    sheet = form.table("data", limits)
    call, models = form.task(sheet, limits)
    submission = bound(form, sheet, models, form.options(call))
    with faults_of("data"):
        notes = [*sheet.notes, *submission.roles.notes, *submission.add_rows("data", sheet)]
    if form.is_trained_on and call != "fit" and form.models:
        if form.training:
            message = "You said that the models were trained on the first table. Remove this one."
            raise refused(422, "value_error", message, "body", "training")
        submission.fields["training"] = "same"
    for name in ("holdout",) if call == "prune" else ("holdout", "training"):
        if getattr(form, name):
            other = form.table(name, limits)
            with faults_of(name):
                notes += [*other.notes, *submission.add_rows(name, other)]
    admitted = admit_fields(call, submission.fields, limits)
    assert isinstance(admitted.request, JudgedRequest)
    submission.tell(admitted.request)
    return replace(
        admitted, write=partial(write_answer, admitted.request, submission.models, notes)
    )

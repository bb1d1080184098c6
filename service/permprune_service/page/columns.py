"""The role of each column of the page's table: those that were picked, and guesses for the rest."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.text.dialects.infix import variable_text
from permprune_files.models import ModelFile
from permprune_files.roles import StatedRoles
from permprune_files.sheet import Sheet
from permprune_files.submission import Submission
from permprune_service.page.answer import reword_fault
from permprune_service.page.form import Form, faults_of
from permprune_service.refusals import RefusedError
from permprune_service.settings import Limits

_PREVIEW_ROWS = 5


def bound(form: Form, sheet: Sheet, models: ModelFile, options: dict[str, Any]) -> Submission:
    """Binds the models to the table, with the roles that were picked."""
    picked = {name: role for name, role in form.roles.items() if name in sheet.names}

    def stated(roles: dict[str, Any]) -> Submission:
        lists: dict[str, list[str]] = {"input": [], "category": [], "unused": []}
        for name, role in roles.items():
            lists.get("input" if role == "category" and models.trees else role, []).append(name)
        own: dict[str, Any] = {role: name for name, role in roles.items() if role not in lists}
        own |= dict(zip(("inputs", "categorical", "ignore"), lists.values(), strict=True))
        with faults_of("data"):
            return Submission(models, sheet, options, StatedRoles(blocks=form.blocks, **own))

    first = stated(picked)
    if not first.roles.stated.inputs:
        return first
    # Stated inputs are the only ones, so those that would be guessed must be stated too.
    others = {name: role for name, role in picked.items() if name not in first.roles.stated.inputs}
    guess = stated(others | {str(first.roles.target): "target"})
    guessed = guess.role_of_each(sheet)
    return stated({n: r for n, r in guessed.items() if r in ("input", "category")} | picked)


def describe(form: Form, limits: Limits) -> dict[str, Any]:
    """Returns a table's sheets, first rows and roles, the call to come, and any fault in it."""
    found: dict[str, Any] = {"sheets": form.sheets("data", limits), "columns": [], "roles": []}
    try:
        sheet = form.table("data", limits)
        cells = (map(str, each[:_PREVIEW_ROWS]) for each in sheet.columns)
        found |= {"columns": sheet.names, "rows": len(sheet.lines)}
        found |= {"preview": list(zip(*cells, strict=True))}
        call, models, options = "refine", ModelFile([]), {"dialect": "infix"}
        with suppress(RefusedError):  # they may be half typed, and a run will say what is wrong
            call, models = form.task(sheet, limits)
            options, found["call"] = form.options(call), call
        submission = bound(form, sheet, models, options)
        roles = submission.role_of_each(sheet)
        found |= {"roles": list(roles.values()), "spelt": _spelt_by_role(submission, roles)}
        with faults_of("data"):
            if "data" not in submission.fields:
                submission.add_rows("data", sheet)
    except RefusedError as error:
        if not (found["columns"] or found["sheets"][1:]):  # there is nothing to show or to pick
            raise
        found["fault"] = reword_fault(error.refusal.detail[0]).msg
    return found


def _spelt_by_role(submission: Submission, roles: dict[str, str]) -> dict[str, list[str]]:
    """Returns the names of the inputs and of the categories, as a formula has them."""
    own, spelt = submission.roles, defaultdict[str, list[str]](list)
    scope = Scope(DIALECTS["infix"], len(own.features), own.features if own.has_names else None)
    for column, name in enumerate(own.features):
        spelt[roles[name]].append(variable_text(scope.shown_name(column), scope))
    return spelt

"""From files that have been read to a request's fields, for the command and the front page."""

from contextlib import suppress
from typing import Any

from permprune._data import Data, table_fields
from permprune._errors import PermpruneError, checked
from permprune_core.discovering.roles import roles_of
from permprune_core.trees.errors import TreeError
from permprune_files.binding import OF_FITTING, bind_columns
from permprune_files.models import ColumnLayout, ModelFile
from permprune_files.roles import StatedRoles
from permprune_files.sheet import Sheet
from permprune_files.sources import FileError

# The options that say what the models' text means.
READING = ("dialect", "operators", "constants", "first_index", *OF_FITTING)
_OF_A_SEARCH = {"input": "input", "time": "input", "category": "category"}


class Submission:
    """Models whose variables are bound to a sheet's columns. Without any, a formula is sought."""

    def __init__(
        self,
        models: ModelFile,
        sheet: Sheet,
        options: dict[str, Any],
        stated: StatedRoles,
        needs_target: bool = True,
    ) -> None:
        reading = {name: options[name] for name in READING if name in options}
        is_searched = not models.trees and needs_target
        self.models, self.roles = bind_columns(
            sheet, models, reading, stated, needs_target, is_searched
        )
        self.fields: dict[str, Any] = options | {"trees": self.models.trees or None}  # of a request
        self.target_name = str(self.roles.target) if sheet.has_header else ""
        self._missing_rows = 0
        if stated.categorical and not is_searched:
            raise FileError(
                "--categorical is only for a table alone, as models say what they read."
            )
        if is_searched:
            known = {
                name: name if self.roles.has_names else f"x{at}"
                for at, name in enumerate(self.roles.features)
            }
            lists = {
                "inputs": self.roles.stated.inputs,
                "categorical": self.roles.stated.categories,
            }
            self.fields |= {
                role: [known[n] for n in own if n in known] for role, own in lists.items() if own
            }
            # A blank stands for the formula that will be found.
            layout = ColumnLayout(len(sheet.names), self.roles.features, str(self.roles.target))
            self.models = ModelFile([""], layout=None if self.roles.has_names else layout)

    def add_rows(self, field: str, sheet: Sheet) -> list[str]:
        """Makes a sheet the request's `data`, `training` or `holdout`, and returns any notes."""
        table, notes = self.roles.scorable_table(sheet)
        self.fields[field] = table
        if field == "data":
            self._missing_rows = len(sheet.lines) - len(table)
        return notes

    def role_of_each(self, sheet: Sheet) -> dict[str, str]:
        """Returns each column's role. One that no model reads has that which a search gives it."""
        own = self.roles
        found = {
            n: "category" if n in own.labelled - {*own.timed} else "input" for n in own.features
        }
        inputs, categories = (
            [own.features.index(name) for name in names if name in found]
            for names in (own.stated.inputs, own.stated.categories)
        )
        with suppress(PermpruneError, TreeError):  # a run will name the cells at fault
            self.add_rows("data", sheet)
            table = checked(Data, table_fields(self.fields["data"])).table()
            for name, role in zip(
                own.features, roles_of(table, inputs or None, categories), strict=True
            ):
                found[name] = (
                    _OF_A_SEARCH.get(role, "unused") if name in own.needless else found[name]
                )
        found |= {name: role for role, name in own.stated.by_role.items()}
        return dict.fromkeys(sheet.names, "unused") | found

    def tell(self, request: Any) -> None:
        """Tells the request what its plots say of the file, beside the rows that it has."""
        request._target, request._missing_rows = self.target_name, self._missing_rows

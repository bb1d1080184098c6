"""From files that have been read to a request's fields, for the command and the front page."""

from typing import Any

from permprune_files.binding import OF_FITTING, bind_columns
from permprune_files.models import ColumnLayout, ModelFile
from permprune_files.roles import StatedRoles
from permprune_files.sheet import Sheet
from permprune_files.sources import FileError

# The options that say what the models' text means.
READING = ("dialect", "operators", "constants", "first_index", *OF_FITTING)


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
        self.fields = options | {"trees": self.models.trees or None}  # of the request
        self.target_name = str(self.roles.target) if sheet.has_header else ""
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
        self.fields[field], notes = self.roles.scorable_table(sheet)
        return notes

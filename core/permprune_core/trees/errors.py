"""The errors and warnings of one tree. An error fails that tree, and never its batch."""

from collections.abc import Iterable
from typing import Literal, TypedDict

ErrorCode = Literal[
    "syntax",
    "unknown_operator",
    "wrong_arity",
    "unknown_variable",
    "ambiguous_name",
    "unsupported_version",
    "not_a_number",
    "wrong_loss",
    "unknown_labels",
    "prediction_mismatch",
    "not_a_formula",
    "no_fit",
    "shifted_columns",
    "unknown_category",
]

WarningCode = Literal[
    "few_rows",
    "low_power",
    "no_better_than_constant",
    "non_finite",
    "name_position_mismatch",
    "letter_case",
    "ambiguous_notation",
    "needs_training_counts",
    "not_accepted",
    "too_large",
    "no_cell",
    "constant_column",
    "shifted_columns",
    "needs_scaling",
    "transformed_columns",
    "transformed_target",
    "refitted",
    "pole",
    "shared_rows",
    "rows_left_out",
    "larger_than_asked",
    "float32",
    "dependent_rows",
    "wide_range",
    "excess_scatter",
    "wild_rows",
    "not_converged",
    "undetermined",
    "moved_origin",
    "parameter_name",
    "time_unit",
]

_LONGEST_QUOTE = 60


class Notice(TypedDict):
    """A warning that goes with a tree's result."""

    code: WarningCode
    message: str


def notice(code: WarningCode, message: str) -> Notice:
    return {"code": code, "message": message}


def distinct_notices(notices: Iterable[Notice]) -> list[Notice]:
    return list({each["message"]: each for each in notices}.values())


class TreeError(Exception):
    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def at(self, place: str) -> "TreeError":
        return TreeError(self.code, f"At {place}: {self.message}")


def quoted(text: object) -> str:
    """Quotes a piece of the user's input, so that it is short and printable in a message."""
    if isinstance(text, list | dict):
        return "a list" if isinstance(text, list) else "an object"
    shown = repr(text)
    return shown if len(shown) <= _LONGEST_QUOTE else shown[:_LONGEST_QUOTE] + "..."

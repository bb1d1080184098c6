"""A fault in one tree. It fails that tree, never its batch."""

from typing import Literal, NamedTuple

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
]

DoubtCode = Literal[
    "name_position_mismatch", "letter_case", "ambiguous_notation", "shifted_columns"
]

_LONGEST_QUOTE = 60


class Doubt(NamedTuple):
    """A tree was read, but perhaps not as its owner meant it."""

    code: DoubtCode
    message: str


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

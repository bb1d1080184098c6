"""References to the columns of an Excel table, such as `Table1[@[my col]]`."""

import re

from permprune_core.text.tokens import TokenError
from permprune_core.trees.errors import TreeError, quoted

_TABLE = r"(?:[^\W\d][\w.]{0,254})?"
_CHARACTER = r"(?:'[\[\]']|[^\[\]])"  # an apostrophe escapes a bracket, or itself
REFERENCE = re.compile(rf"{_TABLE}\[(?:\[{_CHARACTER}*+\]|{_CHARACTER})*+\]")

# Files store `[@x]` as `[[#This Row],[x]]`.
_IN_THIS_ROW = re.compile(
    rf"(?i){_TABLE}\[\s*+(?:@|\[#This Row\]\s*+[,;])\s*+"
    rf"(?:\[({_CHARACTER}++)\]\s*+|({_CHARACTER}++))\]"
)
_ESCAPE = re.compile(r"'([\[\]'#@])")


def column_of(reference: str) -> str:
    """Give the name of the column, whose cell must be the one in the formula's own row."""
    if not (match := _IN_THIS_ROW.fullmatch(reference)):
        problem = f"{quoted(reference)} is not one cell of the formula's own row, as [@name] is."
        raise TreeError("syntax", problem)
    return _ESCAPE.sub(r"\1", match[1] or match[2]).strip()


def refuse_a_second_table(tokens: list[str]) -> None:
    """Raise if the tokens name two tables, whose columns of one name would be read as one."""
    tables: set[str] = set()
    for at, token in enumerate(tokens):
        if _IN_THIS_ROW.fullmatch(token) and (table := token.partition("[")[0]):
            tables.add(table.casefold())
        if len(tables) > 1:
            problem = "a formula can read only one table. Join the tables, and name their columns."
            raise TokenError(at, TreeError("syntax", problem))

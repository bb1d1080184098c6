"""A spreadsheet's formula. `LOG` has base 10, `-x^2` is positive, and `^` groups from the left."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from permprune_core.text.builder import Symbol
from permprune_core.text.compiled import CompiledText
from permprune_core.text.dialect import Dialect
from permprune_core.text.dialects.algebra import ARITHMETIC, NAME, Respelt, RespeltNotation
from permprune_core.text.printer import Rank, Shape
from permprune_core.text.tokens import UNSIGNED_NUMBER, TokenError
from permprune_core.trees.errors import TreeError
from permprune_core.trees.operators import FUNCTIONS
from permprune_core.trees.tree import Batch, Tree
from permprune_core.trees.work import Work

_CELL = re.compile(r"(?i)[a-z]{1,3}[1-9][0-9]{0,6}|r[0-9]*(?:c[0-9]*)?|c[0-9]*|true|false")
_IN_A_TABLE = re.compile(r"\[@(?:\[([^\[\]]+)\]|([^\[\]]+))\]")
_DECIMAL_COMMA = re.compile(r"(?<![\w.])([0-9]+),([0-9])")
_CONSTANT_CALL = re.compile(r"(?i)(PI|NA|TRUE|FALSE)\s*\(\s*\)")
_RESPELT = {"=": "==", "<>": "!=", ";": ","}
_REFUSED = {
    "&": "& joins texts. For both conditions, write AND(a, b).",
    "$": "a formula cannot read other cells. Put a column's name or a number there.",
    ":": "a formula cannot read a range of cells. List the columns' names.",
    "%": "write a percentage as a number, such as 0.05.",
}
_PLAIN = (
    "abs exp sqrt sin cos tan asin acos atan sinh cosh tanh sech asinh acosh atanh sign mod log10 "
    "gamma erf erfc max min and or xor not"
).split()


def defined_name(name: str) -> str:
    """A name that Excel allows. It would take `q1` for a cell, so that becomes `q1_`."""
    name = re.sub(r"\W", "_", name.strip())
    return f"_{name}" if name[:1].isdigit() else f"{name}_" if _CELL.fullmatch(name) else name


class _Notation(RespeltNotation):
    TOKEN = "|".join(
        [
            *(UNSIGNED_NUMBER, r"(?i:PI|NA|TRUE|FALSE)\s*\(\s*\)", r"\[@\[?[^\[\]]+\]\]?"),
            *(rf"{NAME}(?:\s*\()?", r"<>|[<>]=|\S"),
        ]
    )
    AFTER_NAME = r"(?=\s*(?:[-+*/^<>=,;)]|\Z))"
    UNUSUAL = "^"  # the compiled reader knows none of its rules
    LEAF_START = re.compile(r"\w|\.[0-9]|\[@")
    PREFIX_RANK = Rank.NUMBER
    POWERS_FROM_THE_LEFT = ("^",)

    def read(self, source: object) -> Tree:
        # Where semicolons part the arguments, or there are none, a comma is a decimal mark.
        if isinstance(source, str) and (";" in source or not _has_arguments(source)):
            source = _DECIMAL_COMMA.sub(r"\1.\2", source)
        return super().read(source)

    def respelt(self, tokens: list[str]) -> Respelt:
        found = []
        for at, token in enumerate(tokens):
            if token in _REFUSED:
                raise TokenError(at, TreeError("syntax", _REFUSED[token]))
            if match := _CONSTANT_CALL.fullmatch(token):
                token = f"{match[1].upper()}()"
            elif token.upper() in ("TRUE", "FALSE") and token not in self.scope.columns:
                token = f"{token.upper()}()"
            found.append((_RESPELT.get(token, token), at))
        return found[tokens[0] == "=" :]

    def is_signed_number(self, tokens: list[str], at: int) -> bool:
        return bool(self.NUMBER.fullmatch(tokens[at + 1]))

    def resolve_leaf(self, text: str) -> Symbol:
        name = text if text in self.scope.columns else self._by_defined_name.get(text, text)
        if match := _IN_A_TABLE.fullmatch(name):
            name = match[1] or match[2]
        elif re.fullmatch(r"[xX][0-9]+_", name) and name not in self.scope.columns:
            name = name.removesuffix("_")
        return replace(super().resolve_leaf(name), label=text)

    @cached_property
    def _by_defined_name(self) -> dict[str, str]:
        return {defined_name(name): name for name in self.scope.columns}

    def column_name(self, column: int) -> str:
        return defined_name(self.scope.column_name(column))

    def shape(self, name: str, unary: bool) -> Shape:
        shape = super().shape(name, unary)
        sign = {"==": " = ", "!=": " <> "}.get(name)
        return replace(shape, between=(sign, sign)) if sign else shape

    def write(self, tree: Tree) -> str:
        return f"={super().write(tree)}"

    def write_all(
        self, formulas: Batch, sources: Sequence[object], compiled: CompiledText | None
    ) -> Work[list[Any]]:
        return [f"={text}" for text in (yield from super().write_all(formulas, sources, compiled))]


def _has_arguments(source: str) -> bool:
    """Whether it calls a function that may take several."""
    return bool(re.search(r"(?i)\b(?:log|power|sum|product|if|max|min|mod|and|x?or)\s*\(", source))


_FUNCTIONS = {
    **{sign: name for sign, name in ARITHMETIC.items() if sign != "**"},
    **{"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"},
    **{name.upper(): name for name in _PLAIN},
    **{"LN": "log", "LOG": "log10", "POWER": "pow", "SUM": "add", "PRODUCT": "mul"},
    **{"INT": "floor", "IF": "if_then_else"},
}

DIALECT = Dialect(
    "excel",
    _Notation,
    functions=_FUNCTIONS | {name.lower(): operator for name, operator in _FUNCTIONS.items()},
    reserved=tuple(FUNCTIONS),  # its ROUND and FLOOR are not ours, and it lacks the rest
    overloads={("LOG", 2): "log_base", ("log", 2): "log_base"},
    position_prefixes=("x", "X"),
    arithmetic=("+", "-", "*", "/", "^", "SQRT", "EXP", "LN", "SIN", "COS", "TANH"),
    bare_whole_numbers=True,
    terminals={"PI()": math.pi, "NA()": math.nan, "TRUE()": True, "FALSE()": False},
    truth_values=("FALSE()", "TRUE()"),
)

"""A spreadsheet's formula. `LOG` has base 10, `-x^2` is positive, and `^` groups from the left."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from permprune_core.text.builder import Symbol, constant_symbol
from permprune_core.text.compiled import CompiledText
from permprune_core.text.dialect import Dialect
from permprune_core.text.dialects.algebra import ARITHMETIC, NAME, Respelt, RespeltNotation
from permprune_core.text.dialects.excel_calls import LEFT_OUT, with_plain_calls
from permprune_core.text.dialects.excel_limits import UnwritableError, within_limits
from permprune_core.text.dialects.excel_tables import REFERENCE, column_of, refuse_a_second_table
from permprune_core.text.printer import Rank, Shape
from permprune_core.text.tokens import UNSIGNED_NUMBER, TokenError
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.operators import FUNCTIONS
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch, Tree

_CELL = re.compile(r"(?i)[a-z]{1,3}[1-9][0-9]{0,6}|r[0-9]*(?:c[0-9]*)?|c[0-9]*|true|false")
_COMMA_NUMBER = re.compile(r"[0-9]++,[0-9]++(?:[eE][-+]?[0-9]++)?+(?!\.)")
_POINT_NUMBER = re.compile(r"[0-9]*\.[0-9]*(?:[eE][-+]?[0-9]+)?")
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
            *(_COMMA_NUMBER.pattern, UNSIGNED_NUMBER, r"(?i:PI|NA|TRUE|FALSE)\s*\(\s*\)"),
            *(REFERENCE.pattern, rf"{NAME}(?:\s*\()?", r"<>|[<>]=|\S"),
        ]
    )
    AFTER_NAME = r"(?=\s*(?:[-+*/^<>=,;)]|\Z))"
    UNUSUAL = "^"  # the compiled reader knows none of its rules
    LEAF_START = re.compile(r"\w|\.[0-9]|\[.")
    PREFIX_RANK = Rank.NUMBER
    POWERS_FROM_THE_LEFT = ("^",)

    def parse(self, tokens: list[str]) -> Tree:
        """Read a comma between digits as the rest of the formula says that it must be meant."""
        doubtful = [at for at, token in enumerate(tokens) if _COMMA_NUMBER.fullmatch(token)]
        with_points = [
            token.replace(",", ".") if _COMMA_NUMBER.fullmatch(token) else token for token in tokens
        ]
        if ";" in tokens:
            return super().parse(with_points)
        if not doubtful or "," in tokens or any(map(_POINT_NUMBER.fullmatch, tokens)):
            return super().parse(tokens)
        trees, faults = [], []
        for reading in (tokens, with_points):
            try:
                trees.append(super().parse(reading))
            except TokenError as fault:
                faults.append(fault)
        if not trees:
            raise max(faults, key=lambda fault: fault.token)  # of the reading that got further
        if not faults:
            raise TokenError(doubtful[0], _ambiguous_comma(tokens[doubtful[0]]))
        return trees[0]

    def respelt(self, tokens: list[str]) -> Respelt:
        refuse_a_second_table(tokens)
        found = []
        for at, token in enumerate(tokens):
            if token in _REFUSED:
                raise TokenError(at, TreeError("syntax", _REFUSED[token]))
            found += [(plain, at) for plain in self._plain_tokens(token)]
        own_names = {name.upper() for name in self.scope.operators}
        return with_plain_calls(found[tokens[0] == "=" :], own_names)

    def _plain_tokens(self, token: str) -> Sequence[str]:
        if _COMMA_NUMBER.fullmatch(token):  # a decimal comma is a point by now
            return token.partition(",")
        if match := _CONSTANT_CALL.fullmatch(token):
            return [f"{match[1].upper()}()"]
        if token.upper() in ("TRUE", "FALSE") and token not in self.scope.columns:
            return [f"{token.upper()}()"]
        return [_RESPELT.get(token, token)]

    def is_signed_number(self, tokens: list[str], at: int) -> bool:
        return bool(self.NUMBER.fullmatch(tokens[at + 1]))

    def resolve_leaf(self, text: str) -> Symbol:
        if text == LEFT_OUT:  # a number, so that the other branch need not be a truth value
            return constant_symbol("FALSE()", 0.0)
        if text not in self.scope.columns and REFERENCE.fullmatch(text):
            return replace(self.scope.terminal(column_of(text)), label=text)
        name = text if text in self.scope.columns else self._by_defined_name.get(text, text)
        if re.fullmatch(r"[xX][0-9]+_", name) and name not in self.scope.columns:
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
        return self._for_a_cell(super().write(tree))

    def write_all(
        self, formulas: Batch, sources: Sequence[object], compiled: CompiledText | None
    ) -> list[Any]:
        cells = []
        for text in super().write_all(formulas, sources, compiled):
            cells.append(self._for_a_cell(text))
            checkpoint()
        return cells

    def _for_a_cell(self, text: str) -> str:
        """Keep within Excel's limits, unless the formula may have names that Excel lacks."""
        if not self.scope.operators and self._awkward.isdisjoint(self._token.findall(text)):
            with suppress(UnwritableError):  # the result gets a warning
                return within_limits(f"={text}")
        return f"={text}"


def _ambiguous_comma(token: str) -> TreeError:
    return TreeError(
        "syntax",
        f"{quoted(token)} could be one number or two arguments. Write every decimal mark as a "
        "point, or put a space after a comma that parts arguments.",
    )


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

"""A spreadsheet's formula. `LOG` has base 10, `-x^2` is positive, and `^` groups from the left."""

import math
import re
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from permprune_core.text.builder import Symbol, constant_symbol
from permprune_core.text.compiled import CompiledText
from permprune_core.text.dialect import Dialect
from permprune_core.text.dialects.excel_limits import (
    _CHARACTER,
    _TABLE,
    REFERENCE,
    NoCellError,
    within_limits,
)
from permprune_core.text.dialects.infix import ARITHMETIC, NAME, Respelt, RespeltNotation
from permprune_core.text.printer import Rank, Shape
from permprune_core.text.tokens import UNSIGNED_NUMBER, TokenError
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.operators import FUNCTIONS
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch, Tree

# Files store `[@x]` as `[[#This Row],[x]]`.
_IN_THIS_ROW = re.compile(
    rf"(?i){_TABLE}\[\s*+(?:@|\[#This Row\]\s*+[,;])\s*+"
    rf"(?:\[({_CHARACTER}++)\]\s*+|({_CHARACTER}++))\]"
)
_TABLE_ESCAPE = re.compile(r"'([\[\]'#@])")
LEFT_OUT = "false()"  # for a value that IF was not given; a user's own is put in upper case

_Parts = list[Any]  # tokens with their numbers, in nested lists that are flattened at the end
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
_EXCEL_PLAIN = (
    "abs exp sqrt sin cos tan asin acos atan sinh cosh tanh sech asinh acosh atanh sign mod log10 "
    "gamma erf erfc max min and or xor not"
).split()


def column_of(reference: str) -> str:
    """Give the name of the column, whose cell must be the one in the formula's own row."""
    if not (match := _IN_THIS_ROW.fullmatch(reference)):
        problem = f"{quoted(reference)} is not one cell of the formula's own row, as [@name] is."
        raise TreeError("syntax", problem)
    return _TABLE_ESCAPE.sub(r"\1", match[1] or match[2]).strip()


def refuse_a_second_table(tokens: list[str]) -> None:
    """Raise if the tokens name two tables, whose columns of one name would be read as one."""
    tables: set[str] = set()
    for at, token in enumerate(tokens):
        if _IN_THIS_ROW.fullmatch(token) and (table := token.partition("[")[0]):
            tables.add(table.casefold())
        if len(tables) > 1:
            problem = "a formula can read only one table. Join the tables, and name their columns."
            raise TokenError(at, TreeError("syntax", problem))


class _Call(NamedTuple):
    """A call or plain brackets."""

    opening: str
    at: int
    arguments: list[_Parts]
    ends: _Parts  # the comma or the bracket after each argument

    @property
    def name(self) -> str:
        return self.opening[:-1].strip().upper()

    def as_written(self) -> _Parts:
        ended: Iterable[Any] = zip_longest(self.arguments, self.ends, fillvalue=[])
        return [(self.opening, self.at), *chain(*ended)]

    def spelt(self, *parts: str | _Parts) -> _Parts:
        """Join new tokens, whose faults are put down to this call, and arguments."""
        return [(part, self.at) if isinstance(part, str) else part for part in parts]

    def wrong_arity(self, wanted: str) -> TokenError:
        problem = f"{quoted(self.name)} takes {wanted} arguments, not {len(self.arguments)}."
        return TokenError(self.at, TreeError("wrong_arity", problem))


def with_plain_calls(tokens: Respelt, own_names: Container[str]) -> Respelt:
    """Give the tokens with such calls respelt, but for those that the user has defined."""
    open_calls = [_Call("", 0, [[]], [])]
    for token, at in tokens:
        call, is_inside = open_calls[-1], len(open_calls) > 1
        if token.endswith("("):
            open_calls.append(_Call(token, at, [[]], []))
        elif token == "," and is_inside:
            call.ends.append((token, at))
            call.arguments.append([])
        elif token == ")" and is_inside:
            open_calls.pop().ends.append((token, at))
            respell = None if call.name in own_names else _RESPELLINGS.get(call.name)
            open_calls[-1].arguments[-1].append(respell(call) if respell else call.as_written())
        else:
            call.arguments[-1].append((token, at))
    outermost, *never_closed = open_calls
    return _flattened([outermost.arguments, *(call.as_written() for call in never_closed)])


def _connective(call: _Call) -> _Parts:
    """Make `AND(a, b, c)` into `AND(AND(a, b), c)`."""
    first, *rest = call.arguments
    if not rest:
        raise call.wrong_arity("2 or more")
    return call.spelt(*[call.opening] * len(rest), first, *(call.spelt(",", a, ")") for a in rest))


def _conditional(call: _Call) -> _Parts:
    if len(call.arguments) not in (2, 3):
        raise call.wrong_arity("2 or 3")
    condition, then, otherwise = [*call.arguments, []][:3]
    return call.spelt(
        call.opening, condition, ",", then or LEFT_OUT, ",", otherwise or LEFT_OUT, ")"
    )


def _cases(call: _Call) -> _Parts:
    """Make IFS into nested IFs."""
    if len(call.arguments) % 2:
        raise call.wrong_arity("an even number of")
    cases = list(zip(call.arguments[::2], call.arguments[1::2], strict=True))
    has_default = [part[0] for part in cases[-1][0]] == ["TRUE()"]
    default = cases.pop()[1] if has_default else "NA()"
    openings = (call.spelt("IF(", condition, ",", value, ",") for condition, value in cases)
    return call.spelt("(", *openings, default, *[")"] * len(cases), ")")


def _error_function(call: _Call) -> _Parts:
    """Make `ERF(a, b)`, the integral from a to b, into `(ERF(b) - ERF(a))`."""
    if len(call.arguments) == 1:
        return call.as_written()
    if len(call.arguments) > 2:
        raise call.wrong_arity("1 or 2")
    lower, upper = call.arguments
    return call.spelt("(", call.opening, upper, ")", "-", call.opening, lower, ")", ")")


_RESPELLINGS: dict[str, Callable[[_Call], _Parts]] = {
    **dict.fromkeys(("AND", "OR", "XOR"), _connective),
    **{"IF": _conditional, "IFS": _cases, "ERF": _error_function},
}


def _flattened(parts: _Parts) -> Respelt:
    tokens: Respelt = []
    pending: _Parts = [parts]
    while pending:
        if isinstance(part := pending.pop(), tuple):
            tokens.append(part)
        else:
            pending += reversed(part)
    return tokens


def defined_name(name: str) -> str:
    """A name that Excel allows. It would take `q1` for a cell, so that becomes `q1_`."""
    name = re.sub(r"\W", "_", name.strip())
    return f"_{name}" if name[:1].isdigit() else f"{name}_" if _CELL.fullmatch(name) else name


class ExcelNotation(RespeltNotation):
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
            with suppress(NoCellError):  # the result gets a warning
                return within_limits(f"={text}")
        return f"={text}"


def _ambiguous_comma(token: str) -> TreeError:
    return TreeError(
        "syntax",
        f"{quoted(token)} could be one number or two arguments. Write every decimal mark as a "
        "point, or put a space after a comma that parts arguments.",
    )


_EXCEL_FUNCTIONS = {
    **{sign: name for sign, name in ARITHMETIC.items() if sign != "**"},
    **{"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"},
    **{name.upper(): name for name in _EXCEL_PLAIN},
    **{"LN": "log", "LOG": "log10", "POWER": "pow", "SUM": "add", "PRODUCT": "mul"},
    **{"INT": "floor", "IF": "if_then_else"},
}

EXCEL = Dialect(
    "excel",
    ExcelNotation,
    functions=_EXCEL_FUNCTIONS
    | {name.lower(): operator for name, operator in _EXCEL_FUNCTIONS.items()},
    reserved=tuple(FUNCTIONS),  # its ROUND and FLOOR are not ours, and it lacks the rest
    overloads={("LOG", 2): "log_base", ("log", 2): "log_base"},
    position_prefixes=("x", "X"),
    arithmetic=("+", "-", "*", "/", "^", "SQRT", "EXP", "LN", "SIN", "COS", "TANH"),
    bare_whole_numbers=True,
    terminals={"PI()": math.pi, "NA()": math.nan, "TRUE()": True, "FALSE()": False},
    truth_values=("FALSE()", "TRUE()"),
)

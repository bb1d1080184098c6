"""Equations of PySR and SymbolicRegression.jl, from a file or from the console."""

import math
import re
from abc import abstractmethod
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import ClassVar

from permprune_core.text.builder import Builder, Symbol, constant_symbol, function_symbol
from permprune_core.text.compiled import Grammar
from permprune_core.text.dialect import Dialect, Scope
from permprune_core.text.left_sides import LeftSide
from permprune_core.text.printer import Rank, Shape, call_shape
from permprune_core.text.quoting import QUOTED, in_quotes, is_quoted
from permprune_core.text.tokens import (
    UNSIGNED_NUMBER,
    TextNotation,
    TokenError,
    unbalanced,
    unexpected,
)
from permprune_core.trees.errors import Doubt, TreeError, quoted
from permprune_core.trees.operators import Operator, Protection, meaning_of
from permprune_core.trees.tree import Tree

BINARY = {
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), Rank.COMPARISON),
    **{
        "|": Rank.OR,
        "&": Rank.AND,
        "+": Rank.SUM,
        "-": Rank.SUM,
        "*": Rank.PRODUCT,
        "/": Rank.PRODUCT,
    },
    **{"^": Rank.POWER, "**": Rank.POWER},
}
_NOT_LEFT_ASSOCIATIVE = (Rank.POWER, Rank.COMPARISON)
_PREFIXES = {
    sign: function_symbol(sign, meaning_of(name)) for sign, name in (("-", "neg"), ("~", "not"))
}
NAME = r"[^\W\d]\w*"
_NAME = re.compile(NAME)
_ASSIGNMENT = re.compile(rf"\s*({NAME})\s*=(?!=)")

ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div", "^": "pow", "**": "pow"}
COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}

Respelt = list[tuple[str, int]]  # each token, and the number of the one that it came from
_JULIA_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eEf][-+]?[0-9]+)?"
_SUBSCRIPTS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_PYSR_PLAIN = (
    "neg inv abs square cube sqrt cbrt exp sin cos tan asin acos atan sinh cosh tanh asinh acosh "
    "atanh atanh_clip erf erfc gamma sign floor ceil round mod max min relu cond muladd clamp "
    "sub div sqrt_abs log_abs log2_abs log10_abs log1p_abs pow_abs"
).split()
_SAFE = ("log", "log2", "log10", "log1p", "pow")


def variable_text(name: str, scope: Scope) -> str:
    """Writes a column's name so that it reads back as that column."""
    if _NAME.fullmatch(name) and name not in scope.within_other_names:
        return name
    # With a comma outside any bracket, a file of formulas would be read as a table.
    return f"({in_quotes(name)})" if "," in name else in_quotes(name)


class _Loose(IntEnum):
    """What binds less tightly than any `Rank`. Such signs are read, but never written."""

    BRACKET = -5
    QUESTION = -4  # a `?` that awaits its `:`
    CHOICE = -3
    OR = -2
    AND = -1


_LOOSE_LOGIC = {"||": _Loose.OR, "&&": _Loose.AND}


@dataclass(slots=True)
class _Pending:
    """An operator that awaits its last operand, or a bracket that is still open."""

    precedence: int
    symbol: Symbol | None
    operands: int
    token: int


class InfixNotation(TextNotation):
    NUMBER: ClassVar[re.Pattern[str]] = re.compile(UNSIGNED_NUMBER)
    PLAIN_NAME = re.compile(f"{NAME}|[-+]?{UNSIGNED_NUMBER}")
    TOKEN = rf"{QUOTED}|{UNSIGNED_NUMBER}|{NAME}(?:\s*\()?|\*\*|[<>=!]=|\S"
    GRAMMAR = Grammar.ALGEBRA
    AFTER_NAME = r"(?=\s*(?:[-+*/^<>=!&|,)]|\Z))"
    LEAF_START: ClassVar[re.Pattern[str]] = re.compile(r"\w|\.[0-9]")
    PREFIX_RANK: ClassVar[Rank] = Rank.PREFIX
    POWERS_FROM_THE_LEFT: ClassVar[tuple[str, ...]] = ()  # with which a^b^c is (a^b)^c

    def parse(self, tokens: list[str]) -> Tree:
        builder = Builder(self.scope.labels)
        pending: list[_Pending] = []
        at = 2 if tokens[1:2] == ["="] and self.PLAIN_NAME.fullmatch(tokens[0]) else 0  # "y = ..."
        try:
            while True:
                at = self._operand(tokens, at, pending, builder)
                while tokens[at] == ")":
                    _close(pending, builder)
                    at += 1
                if not tokens[at]:
                    break
                self._sign(tokens[at], at, pending, builder)
                at += 1
        except TreeError as error:
            raise TokenError(at, error) from None
        _end_argument(pending, builder)
        if pending:
            raise TokenError(pending[-1].token, unbalanced("this '(' is never closed"))
        return builder.finish()

    def _sign(self, token: str, at: int, pending: list[_Pending], out: Builder) -> None:
        """Read what stands between two operands."""
        if token in self.POWERS_FROM_THE_LEFT:
            _reduce(pending, out, Rank.POWER)
            pending.append(_Pending(Rank.POWER, self.function("^"), 2, at))
        elif token in BINARY:
            precedence = BINARY[token]
            _reduce(pending, out, precedence + (precedence in _NOT_LEFT_ASSOCIATIVE))
            if pending and pending[-1].precedence == precedence == Rank.COMPARISON:
                problem = "comparisons cannot be chained. Put each in brackets of its own."
                raise TreeError("syntax", problem)
            pending.append(_Pending(precedence, self.function(token), 2, at))
        elif token in _LOOSE_LOGIC:
            _reduce(pending, out, _LOOSE_LOGIC[token])
            pending.append(_Pending(_LOOSE_LOGIC[token], self.function(token[0]), 2, at))
        elif token == "?":
            _reduce(pending, out, _Loose.OR)
            pending.append(_Pending(_Loose.QUESTION, self.function("if"), 3, at))
        elif token == ":":
            _reduce(pending, out, _Loose.CHOICE)
            if not pending or pending[-1].precedence != _Loose.QUESTION:
                raise unexpected(token, "an operator")
            pending[-1].precedence = _Loose.CHOICE
        elif token == ",":
            _end_argument(pending, out)
            if not _takes_commas(pending):
                raise unexpected(token, "an operator")
            pending[-1].operands += 1
        else:
            raise unexpected(token, "an operator")

    def _operand(self, tokens: list[str], at: int, pending: list[_Pending], out: Builder) -> int:
        """Read signs and opening brackets, and then one leaf. Gives the next token's number."""
        try:
            while True:
                token = tokens[at]
                if token == "(":
                    pending.append(_Pending(_Loose.BRACKET, None, 1, at))
                elif token == "-" and self.is_signed_number(tokens, at):
                    out.leaf(self.leaf(token + tokens[at + 1]))
                    return at + 2
                elif token in _PREFIXES:
                    pending.append(_Pending(self.PREFIX_RANK, _PREFIXES[token], 1, at))
                elif self.opens_call(token):
                    pending.append(_Pending(_Loose.BRACKET, self.function(token), 1, at))
                elif self.LEAF_START.match(token) or token in self._bare_names or is_quoted(token):
                    out.leaf(self.leaf(token))
                    return at + 1
                elif not token and (still_open := _open_brackets(pending)):
                    raise TokenError(still_open[-1], unbalanced("this '(' is never closed"))
                elif token != "+":
                    raise unexpected(token, "a name or a number")
                at += 1
        except TreeError as error:
            raise TokenError(at, error) from None

    def is_signed_number(self, tokens: list[str], at: int) -> bool:
        """As in Python, the minus of `-2^x` applies to the power."""
        if not self.NUMBER.fullmatch(tokens[at + 1]):
            return False
        following = tokens[at + 2]
        return BINARY.get(following) != Rank.POWER and following not in self.POWERS_FROM_THE_LEFT

    def meaning_of_leaf(self, token: str) -> Symbol:
        if not self.NUMBER.fullmatch(token.removeprefix("-")):
            return super().meaning_of_leaf(token)
        for name in (token, token.removeprefix("-")):
            column = self.scope.columns.get(name)
            if column is not None and is_quoted(self.column_name(column)):  # in Excel it is _450
                number = self.scope.constant_text(self.value_of(name), False)
                advice = (
                    f"Write {quoted(name)} in quotes for the column, or {number} for the number."
                )
                raise TreeError("ambiguous_name", f"{name} is a number and a column. {advice}")
        return constant_symbol(token, self.value_of(token))

    def value_of(self, number: str) -> float:
        return float(number)

    def resolve_leaf(self, text: str) -> Symbol:
        return self.scope.terminal(text)

    def needs_quotes(self, name: str) -> bool:
        return not _NAME.fullmatch(name)

    def column_name(self, column: int) -> str:
        return variable_text(self.scope.column_name(column), self.scope)

    def operator(self, token: str, arity: int) -> Symbol:
        return _PREFIXES[token] if arity == 1 and token in _PREFIXES else self.function(token)

    def function_name(self, operator: Operator, arity: int, protection: Protection | None) -> str:
        for sign, symbol in _PREFIXES.items():
            if symbol.operator is operator:
                return sign
        if operator.name == "piecewise" and "Piecewise" in self.scope.dialect.functions:
            return "Piecewise"
        return super().function_name(operator, arity, protection)

    def shape(self, name: str, unary: bool) -> Shape:
        """With the fewest brackets that every tool reads as the same tree.

        Excel and MATLAB take `x^y^z` for `(x^y)^z`, and Excel takes `-x^2` for `(-x)^2`.
        R takes `a & b < c` for `a & (b < c)`.
        """
        if unary and name in _PREFIXES:  # and -2 would read back as one node
            return Shape(name, ("", ""), "", Rank.PREFIX, _below(Rank.ATOM))
        if name in BINARY:
            rank = BINARY[name]
            sign = name if rank == Rank.POWER else f" {name} "
            logic = {Rank.AND, Rank.OR} if rank == Rank.COMPARISON else set()
            left = _below(rank + (rank in _NOT_LEFT_ASSOCIATIVE)) | logic
            right = _below(rank + 1) | logic | {Rank.PREFIX}
            return Shape("", (sign, sign), "", rank, left, right)
        if name == "Piecewise":
            return Shape("Piecewise((", (", ", "), ("), "))")
        return call_shape(name)


class RespeltNotation(InfixNotation):
    """A notation whose tokens are first put into those of plain algebra."""

    @abstractmethod
    def respelt(self, tokens: list[str]) -> Respelt:
        """The last token is empty, and stays so."""

    def doubts(self, tokens: Respelt) -> list[Doubt]:
        return []

    def parse(self, tokens: list[str]) -> Tree:
        respelt = self.respelt(tokens)
        try:
            tree = super().parse([token for token, _ in respelt])
        except TokenError as fault:
            raise TokenError(respelt[fault.token][1], fault.error) from None
        return replace(tree, doubts=list(dict.fromkeys([*tree.doubts, *self.doubts(respelt)])))

    def strict(self, scope: Scope) -> TextNotation:
        return InfixNotation(scope)


class BracketedNotation(InfixNotation):
    """Writes brackets around every operation and negative number, so that any parser agrees."""

    def left_side(self, source: object) -> LeftSide | None:
        """PySR prints `y =` whatever the columns are called, so that says nothing."""
        match = _ASSIGNMENT.match(source) if isinstance(source, str) else None
        return LeftSide(match[1], name=match[1]) if match and match[1] != "y" else None

    def shape(self, name: str, unary: bool) -> Shape:
        if name in BINARY and not unary:
            sign, loose = f" {name} ", _below(Rank.NUMBER)
            return Shape("", (sign, sign), "", BINARY[name], loose, loose)
        return super().shape(name, unary)


def _below(rank: int) -> frozenset[int]:
    return frozenset(range(rank))


def _reduce(pending: list[_Pending], builder: Builder, least: int) -> None:
    while pending and pending[-1].precedence >= least:
        _emit(pending.pop(), builder)


def _end_argument(pending: list[_Pending], builder: Builder) -> None:
    """Applies every operator since the last bracket that is still open."""
    _reduce(pending, builder, _Loose.CHOICE)
    if pending and pending[-1].precedence == _Loose.QUESTION:
        raise TokenError(pending[-1].token, TreeError("syntax", "this '?' has no ':' after it."))


def _open_brackets(pending: list[_Pending]) -> list[int]:
    return [entry.token for entry in pending if entry.precedence == _Loose.BRACKET]


def _emit(entry: _Pending, builder: Builder) -> None:
    if entry.symbol is None:
        return
    try:
        builder.call(entry.symbol, entry.operands)
    except TreeError as error:
        raise TokenError(entry.token, error) from None


def _takes_commas(pending: list[_Pending]) -> bool:
    """Inside a call, or inside one of the pairs of `Piecewise((a, c), (b, True))`."""
    if pending and pending[-1].symbol:
        return True
    outer = pending[-2].symbol if len(pending) > 1 else None
    return outer is not None and outer.operator.name == "piecewise"


def _close(pending: list[_Pending], builder: Builder) -> None:
    _end_argument(pending, builder)
    if not pending:
        raise unbalanced("this ')' closes nothing")
    bracket = pending.pop()
    if bracket.symbol is None and bracket.operands > 1:
        if bracket.operands > 2:
            raise TreeError("syntax", "each piece of a Piecewise is a value and a condition.")
        pending[-1].operands += 1
    _emit(bracket, builder)


_OPERON_PLAIN = "abs exp log sqrt cbrt sin cos tan asin acos atan sinh cosh tanh ceil floor".split()

OPERON = Dialect(
    "operon",
    BracketedNotation,
    functions={
        **{name: name for name in (*_OPERON_PLAIN, "log1p", "square", "aq", "pow")},
        **{"+": "add", "-": "sub", "*": "mul", "/": "div", "^": "pow"},
        **{"max": "max_first", "min": "min_first", "fmax": "max_first", "fmin": "min_first"},
        **{"logabs": "log_abs", "sqrtabs": "sqrt_abs", "powabs": "pow_abs"},
    },
    position_prefixes=("X",),
    first_position=1,
    arithmetic=("+", "-", "*", "/", "^", "sqrt", "exp", "log", "sin", "cos", "tanh"),
    bare_whole_numbers=True,
    tolerance=1e-2,  # it computes in float32
)


class PysrNotation(BracketedNotation):
    NUMBER = re.compile(_JULIA_NUMBER)
    TOKEN = f"{_JULIA_NUMBER}|{BracketedNotation.TOKEN}"
    GRAMMAR = Grammar.ALGEBRA_WITH_SIGNED_BASES

    def is_signed_number(self, tokens: list[str], at: int) -> bool:
        """Negative constants are printed without brackets, so `-2^x` has the base -2."""
        return bool(self.NUMBER.fullmatch(tokens[at + 1]))

    def value_of(self, number: str) -> float:
        return float(number.replace("f", "e"))

    def resolve_leaf(self, text: str) -> Symbol:
        if text in self.scope.columns:
            return self.scope.terminal(text)
        return replace(self.scope.terminal(text.translate(_SUBSCRIPTS)), label=text)


PYSR = Dialect(
    "pysr",
    PysrNotation,
    functions={
        **ARITHMETIC,
        **COMPARISONS,
        **{name: name for name in _PYSR_PLAIN},
        **{f"safe_{name}": name for name in ("sqrt", "asin", "acos", "acosh", "atanh")},
        **{f"{prefix}{name}": f"safe_{name}" for name in _SAFE for prefix in ("", "safe_")},
        **{"^": "safe_pow", "**": "safe_pow", "plus": "add", "mult": "mul", "fma": "muladd"},
        "sqrtm": "sqrt_abs",
        **{"greater": "gt", "less": "lt", "greater_equal": "ge", "less_equal": "le"},
        **{"logical_and": "both_positive", "logical_or": "either_positive"},
    },
    first_position_varies=True,
    position_prefixes=("x",),
    arithmetic=("+", "-", "*", "/"),
    terminals={"Inf": math.inf, "Inf32": math.inf, "NaN": math.nan, "NaN32": math.nan},
    tolerance=1e-2,  # it computes in float32 by default
)

"""Operators between their operands, such as `-x^2 + sin(y)`, read by the shunting-yard method."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from permprune_core.errors import TreeError
from permprune_core.operators import meaning_of
from permprune_core.text.builder import Builder, Parsed, Symbol, function_symbol
from permprune_core.text.tokens import (
    UNSIGNED_NUMBER,
    Pieces,
    TextNotation,
    TokenError,
    call_pieces,
    joined,
    unbalanced,
    unexpected,
)
from permprune_core.tree import Tree

_BRACKET, _COMPARISON, _OR, _AND, _SUM, _PRODUCT, _PREFIX, _POWER, _ATOM = range(9)
_BINARY = {
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), _COMPARISON),
    **{"|": _OR, "&": _AND, "+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT},
    **{"^": _POWER, "**": _POWER},
}
_PREFIXES = {
    sign: function_symbol(sign, meaning_of(name)) for sign, name in (("-", "neg"), ("~", "not"))
}
_NAME = r"[^\W\d]\w*"
_LEAF_START = re.compile(r"\w|\.[0-9]")

ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div", "^": "pow", "**": "pow"}
COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}


@dataclass(slots=True)
class _Pending:
    """An operator that awaits its last operand, or a bracket that is still open."""

    precedence: int
    symbol: Symbol | None
    operands: int
    token: int


class AlgebraNotation(TextNotation):
    NUMBER: ClassVar[re.Pattern[str]] = re.compile(UNSIGNED_NUMBER)
    PLAIN_NAME = re.compile(f"{_NAME}|[-+]?{UNSIGNED_NUMBER}")
    TOKEN = rf"{UNSIGNED_NUMBER}|{_NAME}(?:\s*\()?|\*\*|[<>=!]=|\S"
    AFTER_NAME = r"(?=\s*(?:[-+*/^<>=!&|,)]|\Z))"

    def parse(self, tokens: list[str]) -> Parsed:
        builder = Builder()
        pending: list[_Pending] = []
        at = 2 if tokens[1:2] == ["="] and self.PLAIN_NAME.fullmatch(tokens[0]) else 0  # "y = ..."
        try:
            while True:
                at = self._operand(tokens, at, pending, builder)
                while tokens[at] == ")":
                    _close(pending, builder)
                    at += 1
                token = tokens[at]
                if token in _BINARY:
                    precedence = _BINARY[token]
                    _reduce(pending, builder, precedence + (precedence in (_POWER, _COMPARISON)))
                    if pending and pending[-1].precedence == precedence == _COMPARISON:
                        raise TreeError("syntax", "comparisons cannot be chained.")
                    pending.append(_Pending(precedence, self.function(token), 2, at))
                elif token == ",":
                    _reduce(pending, builder)
                    if not _takes_commas(pending):
                        raise unexpected(token, "an operator")
                    pending[-1].operands += 1
                elif token:
                    raise unexpected(token, "an operator")
                else:
                    break
                at += 1
        except TreeError as error:
            raise TokenError(at, error) from None
        _reduce(pending, builder)
        if pending:
            raise TokenError(pending[-1].token, unbalanced("this '(' is never closed"))
        return builder.finish()

    def _operand(self, tokens: list[str], at: int, pending: list[_Pending], out: Builder) -> int:
        """Read signs and opening brackets, and then one leaf. Gives the next token's number."""
        try:
            while True:
                token = tokens[at]
                if token == "(":
                    pending.append(_Pending(_BRACKET, None, 1, at))
                elif token == "-" and self.is_signed_number(tokens, at):
                    out.leaf(self.leaf(token + tokens[at + 1]))
                    return at + 2
                elif token in _PREFIXES:
                    pending.append(_Pending(_PREFIX, _PREFIXES[token], 1, at))
                elif self.opens_call(token):
                    pending.append(_Pending(_BRACKET, self.function(token), 1, at))
                elif _LEAF_START.match(token) or (token and token in self.scope.columns):
                    out.leaf(self.leaf(token))
                    return at + 1
                elif not token and (still_open := [p for p in pending if not p.precedence]):
                    raise TokenError(still_open[-1].token, unbalanced("this '(' is never closed"))
                elif token != "+":
                    raise unexpected(token, "a name or a number")
                at += 1
        except TreeError as error:
            raise TokenError(at, error) from None

    def is_signed_number(self, tokens: list[str], at: int) -> bool:
        """As in Python, the minus of `-2^x` applies to the power."""
        return bool(self.NUMBER.fullmatch(tokens[at + 1])) and _BINARY.get(tokens[at + 2]) != _POWER

    def write(self, tree: Tree) -> str:
        return self.text_of(self.spelt(tree))

    def text_of(self, postfix: Iterable[tuple[str, int]]) -> str:
        stack: list[tuple[Pieces, int]] = []
        for text, arity in postfix:
            if arity:
                stack[-arity:] = [self.layout(text, stack[-arity:])]
            else:
                stack.append((text, _PREFIX if text[:1] == "-" else _ATOM))
        return joined(stack[0][0])

    def layout(self, name: str, operands: list[tuple[Pieces, int]]) -> tuple[Pieces, int]:
        """One node, with the fewest brackets that read back as the same tree."""
        if len(operands) == 1 and name in _PREFIXES:
            inner, precedence = operands[0]
            is_number = isinstance(inner, str) and bool(self.NUMBER.fullmatch(inner))
            return [name, _bracketed(inner, precedence <= _PREFIX or is_number)], _PREFIX
        if name in _BINARY:
            own, ((left, left_precedence), (right, right_precedence)) = _BINARY[name], operands
            left = _bracketed(left, left_precedence < own + (own in (_POWER, _COMPARISON)))
            loose = right_precedence < own + (own != _POWER) or right_precedence == _PREFIX
            return [left, name if own == _POWER else f" {name} ", _bracketed(right, loose)], own
        arguments = [pieces for pieces, _ in operands]
        if name == "Piecewise":
            arguments = [
                call_pieces("", arguments[at : at + 2]) for at in range(0, len(operands), 2)
            ]
        return call_pieces(name, arguments), _ATOM


class BracketedNotation(AlgebraNotation):
    """Writes brackets around every operation and negative number, so that any parser agrees."""

    def layout(self, name: str, operands: list[tuple[Pieces, int]]) -> tuple[Pieces, int]:
        if name not in _BINARY and name not in _PREFIXES:
            return super().layout(name, operands)
        atoms = [(_bracketed(pieces, precedence < _ATOM), _ATOM) for pieces, precedence in operands]
        if name in _BINARY:
            return [atoms[0][0], f" {name} ", atoms[1][0]], _BINARY[name]
        return super().layout(name, atoms)


def _bracketed(pieces: Pieces, needed: bool) -> Pieces:
    return ["(", pieces, ")"] if needed else pieces


def _reduce(pending: list[_Pending], builder: Builder, least: int = _COMPARISON) -> None:
    while pending and pending[-1].precedence >= least:
        _emit(pending.pop(), builder)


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
    _reduce(pending, builder)
    if not pending:
        raise unbalanced("this ')' closes nothing")
    bracket = pending.pop()
    if bracket.symbol is None and bracket.operands > 1:
        if bracket.operands > 2:
            raise TreeError("syntax", "each piece of a Piecewise is a value and a condition.")
        pending[-1].operands += 1
    _emit(bracket, builder)

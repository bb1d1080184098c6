"""Operators between their operands, such as `-x^2 + sin(y)`, read by the shunting-yard method."""

import re
from dataclasses import replace
from typing import ClassVar

from permprune_core.text.builder import Symbol, constant_symbol, function_symbol, literal_symbol
from permprune_core.text.compiled import Grammar
from permprune_core.text.dialect import Scope
from permprune_core.text.names import NAME, QUOTED, LeftSide, in_quotes, is_quoted, unquoted
from permprune_core.text.printer import Rank, Shape
from permprune_core.text.tokens import MANTISSA, Parser, Pending, TextNotation, TokenError
from permprune_core.trees.errors import TreeError, distinct_notices, quoted
from permprune_core.trees.operators import meaning_of
from permprune_core.trees.times import UNITS
from permprune_core.trees.tree import Tree

COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div", "^": "pow"}
BINARY = dict.fromkeys(COMPARISONS, Rank.COMPARISON) | {"|": Rank.OR, "&": Rank.AND}
BINARY |= {"+": Rank.SUM, "-": Rank.SUM, "*": Rank.PRODUCT, "/": Rank.PRODUCT}
BINARY |= {"^": Rank.POWER, "**": Rank.POWER}
# These signs are read as the ones within them, and never written.
_RANKS = BINARY | {"||": Rank.LOOSE_OR, "&&": Rank.LOOSE_AND, ".^": Rank.POWER}
_NOT_FROM_THE_LEFT = (Rank.POWER, Rank.COMPARISON)
_ASSIGNMENT = re.compile(rf"\s*({NAME})\s*=(?!=)")
_SUBSCRIPTS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_NAME = re.compile(NAME)

Respelt = list[tuple[str, int]]  # each token, and the number of the one that it came from


class InfixNotation(TextNotation):
    """Formulas as Python writes them. The dialects' own notations build on this one."""

    NUMBER: ClassVar[re.Pattern[str]] = re.compile(rf"{MANTISSA}(?:[eE][-+]?[0-9]+)?")
    PLAIN_NAME = re.compile(f"{NAME}|[-+]?{NUMBER.pattern}")
    TOKEN = rf"{QUOTED}|{NUMBER.pattern}|{NAME}(?:\s*\()?|\*\*|[<>=!]=|\S"
    GRAMMAR = Grammar.INFIX
    AFTER_NAME = r"(?=\s*(?:[-+*/^<>=!&|,)]|\Z))"
    FIXED_NAMES: ClassVar = {"neg": "-", "not": "~"}
    PREFIXES: ClassVar = {s: function_symbol(s, meaning_of(op)) for op, s in FIXED_NAMES.items()}
    LEAF_START: ClassVar[re.Pattern[str]] = re.compile(r"\w|\.[0-9]")
    PREFIX_RANK: ClassVar[Rank] = Rank.PREFIX
    POWER_FROM_THE_LEFT: ClassVar[str] = ".^"  # the sign with which a^b^c is (a^b)^c

    def read_tokens(self, parser: Parser) -> None:
        if parser.tokens[1:2] == ["="] and self.PLAIN_NAME.fullmatch(parser.tokens[0]):
            parser.advance()  # past "y"
            parser.advance()  # past "="
        wants_operand = True
        for token in parser:
            if wants_operand:
                wants_operand = not self._read_operand(token, parser)
            elif token == ")":
                _close_bracket(parser)
            elif token:
                self._read_sign(token, parser)
                wants_operand = True
        _end_argument(parser)

    def _read_operand(self, token: str, parser: Parser) -> bool:
        """Reads a leaf, or a sign or a bracket before one. Says whether it was the leaf."""
        pending, at = parser.pending, parser.at
        if token == "(":
            pending.append(Pending(None, at))
        elif token == "-" and self._is_signed_number(parser.tokens, at):
            parser.nodes.append((self.leaf(token + parser.tokens[at + 1]), 0))
            parser.advance()
            return True
        elif token in self.PREFIXES:
            pending.append(Pending(self.PREFIXES[token], at, 1, self.PREFIX_RANK))
        elif self.opens_call(token):
            pending.append(Pending(self.function(token), at))
        elif is_quoted(token) and self._is_a_literal(parser):
            parser.nodes.append((literal_symbol(unquoted(token, ())), 0))
            return True
        elif self.LEAF_START.match(token) or token in self._bare_names or is_quoted(token):
            parser.nodes.append((self.leaf(token), 0))
            return True
        elif not token and (brackets := [each for each in pending if each.rank == Rank.BRACKET]):
            raise brackets[-1].never_closed()
        elif token != "+":
            raise parser.unexpected("a name or a number")
        return False

    def _is_a_literal(self, parser: Parser) -> bool:
        """Says whether a text in quotes is a category or a time, and not the name of a column."""
        before, token, after = (parser.tokens[parser.at + step] for step in (-1, 0, 1))
        call = parser.pending[-1].symbol if before == "," else None
        is_a_column = unquoted(token, ()).casefold() in map(str.casefold, self.scope.columns)
        if before in ("==", "!=") or (call and call.operator.name in UNITS):
            follows_a_literal = parser.nodes[-1][0].is_literal
            return not follows_a_literal and (token[0] == '"' or not is_a_column)
        return after in ("==", "!=") and not is_a_column

    def _is_signed_number(self, tokens: list[str], at: int) -> bool:
        """Says whether a minus is part of a number. Python's `-2^x` negates the power instead."""
        if not self.NUMBER.fullmatch(tokens[at + 1]):
            return False
        return self.GRAMMAR != Grammar.INFIX or _RANKS.get(tokens[at + 2]) != Rank.POWER

    def _read_sign(self, token: str, parser: Parser) -> None:
        """Reads what stands between two operands."""
        pending = parser.pending
        if rank := _RANKS.get(token):
            parser.reduce(rank + (rank in _NOT_FROM_THE_LEFT and token != self.POWER_FROM_THE_LEFT))
            if pending and pending[-1].rank == rank == Rank.COMPARISON:
                problem = "comparisons cannot be chained. Put each in brackets of its own."
                raise TreeError("syntax", problem)
            symbol = self.function(token if token in BINARY else token[-1])
            pending.append(Pending(symbol, parser.at, 2, rank))
        elif token == "?":
            parser.reduce(Rank.LOOSE_OR)
            pending.append(Pending(self.function("if"), parser.at, 3, Rank.QUESTION))
        elif token == ":":
            parser.reduce(Rank.CHOICE)
            if not pending or pending[-1].rank != Rank.QUESTION:
                raise parser.unexpected("an operator")
            pending[-1].rank = Rank.CHOICE
        elif token == ",":
            _end_argument(parser)
            if not _takes_commas(pending):
                raise parser.unexpected("an operator")
            pending[-1].operands += 1
        else:
            raise parser.unexpected("an operator")

    def parse_respelt(self, respelt: Respelt) -> Tree:
        """Parses tokens that stand in for a text's own, to which any fault is traced back."""
        try:
            tree = super().parse([token for token, _ in respelt])
        except TokenError as fault:
            raise TokenError(respelt[fault.token][1], fault.error) from None
        return replace(tree, notices=distinct_notices(tree.notices)) if tree.notices else tree

    def number(self, text: str) -> Symbol | None:
        if not self.NUMBER.fullmatch(text.removeprefix("-")):
            return None
        for name in (text, text.removeprefix("-")):
            column = self.scope.columns.get(name)
            if column is not None and is_quoted(self.column_name(column)):  # in Excel it is _450
                spelt = self.scope.unlike_any_column(repr(value := self.value_of(name)), value)
                advice = f"Write {quoted(name)} in quotes for the column, or {spelt} for the number"
                raise TreeError("ambiguous_name", f"{name} is a number and a column. {advice}.")
        return constant_symbol(text, self.value_of(text))

    def value_of(self, number: str) -> float:
        return float(number.replace("f", "e"))  # Julia writes a float32's exponent so

    def needs_quotes(self, name: str) -> bool:
        return not _NAME.fullmatch(name)

    def column_name(self, column: int) -> str:
        return variable_text(self.scope.column_name(column), self.scope)

    def shape(self, name: str, unary: bool) -> Shape:
        """Returns the shape with the fewest brackets that every tool reads as the same tree.

        Excel and MATLAB take `x^y^z` for `(x^y)^z`, and Excel takes `-x^2` for `(-x)^2`.
        R takes `a & b < c` for `a & (b < c)`.
        """
        if unary and name in self.PREFIXES:  # and -2 would read back as one node
            return Shape(name, ("", ""), "", Rank.PREFIX, _below(Rank.ATOM))
        if rank := BINARY.get(name):
            sign = name if rank == Rank.POWER else f" {name} "
            logic = {Rank.AND, Rank.OR} if rank == Rank.COMPARISON else set()
            left = _below(rank + (rank in _NOT_FROM_THE_LEFT)) | logic
            return Shape("", (sign, sign), "", rank, left, _below(rank + 1) | logic | {Rank.PREFIX})
        if name == "Piecewise":
            return Shape("Piecewise((", (", ", "), ("), "))")
        return super().shape(name, unary)


class BracketedNotation(InfixNotation):
    """Writes brackets around every operation and negative number, so that any parser agrees."""

    def left_side(self, source: object) -> LeftSide | None:
        # PySR prints `y =` whatever the columns are called, so that says nothing.
        match = _ASSIGNMENT.match(source) if isinstance(source, str) else None
        return LeftSide(match[1], name=match[1]) if match and match[1] != "y" else None

    def shape(self, name: str, unary: bool) -> Shape:
        if name in BINARY and not unary:
            sign, loose = f" {name} ", _below(Rank.NUMBER)
            return Shape("", (sign, sign), "", BINARY[name], loose, loose)
        return super().shape(name, unary)


class PysrNotation(BracketedNotation):
    """Equations of PySR and SymbolicRegression.jl, from a file or from the console."""

    NUMBER = re.compile(rf"{MANTISSA}(?:[eEf][-+]?[0-9]+)?")
    TOKEN = f"{NUMBER.pattern}|{BracketedNotation.TOKEN}"
    GRAMMAR = Grammar.INFIX_WITH_SIGNED_BASES  # negative constants are printed without brackets

    def terminal(self, name: str) -> Symbol:
        plain = name if name in self.scope.columns else name.translate(_SUBSCRIPTS)
        return replace(self.scope.terminal(plain), label=name)


def variable_text(name: str, scope: Scope) -> str:
    """Writes a column's name so that it reads back as that column."""
    if _NAME.fullmatch(name) and name not in scope.within_other_names:
        return name
    # With a comma outside any bracket, a file of formulas would be read as a table.
    return f"({in_quotes(name)})" if "," in name else in_quotes(name)


def _below(rank: int) -> frozenset[int]:
    return frozenset(range(rank))


def _end_argument(parser: Parser) -> None:
    """Applies every operator since the last bracket that is still open."""
    parser.reduce(Rank.CHOICE)
    if parser.pending and parser.pending[-1].rank == Rank.QUESTION:
        raise TokenError(parser.pending[-1].token, "this '?' has no ':' after it.")


def _takes_commas(pending: list[Pending]) -> bool:
    """Says whether the open bracket is a call, or a pair of `Piecewise((a, c), (b, True))`."""
    if pending and pending[-1].symbol:
        return True
    outer = pending[-2].symbol if len(pending) > 1 else None
    return outer is not None and outer.operator.name == "piecewise"


def _close_bracket(parser: Parser) -> None:
    _end_argument(parser)
    bracket = parser.pop()
    if bracket.symbol is None and bracket.operands > 1:
        if bracket.operands > 2:
            raise TreeError("syntax", "each piece of a Piecewise is a value and a condition.")
        parser.pending[-1].operands += 1

"""Formulas as people type them and other tools print them, such as `y = 2 x.^2 + Sin[x]`."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar

from permprune_core.text.builder import Symbol, constant_symbol
from permprune_core.text.dialects.infix import BINARY, InfixNotation, Respelt
from permprune_core.text.names import (
    NAME,
    QUOTED,
    LeftSide,
    indexed_name,
    is_quoted,
    unquoted,
    unsolved_left_side_error,
)
from permprune_core.text.printer import Rank
from permprune_core.text.tokens import COMMENT, MANTISSA, TokenError, also_an_expression
from permprune_core.trees.errors import TreeError, notice, quoted
from permprune_core.trees.tree import Tree

_EXPONENT_MARK = re.compile(r"[dD]|\*\^")  # Fortran's and Mathematica's
_MODULE = re.compile(r"(?:(?:np|numpy|jnp|torch|math|Math|sp|sympy|scipy|special)\.)+(?=[^\W\d])")
_INDEXED = r"[xX]\[\s*(?::\s*,\s*)?[0-9]+\s*\]"  # as in X[:, 0]
_AT_A_STEP = rf"{NAME}\[k\]"  # as PySINDy prints a map
_NUMBERED = re.compile(r"[xX]_[0-9]+")
_RAISED = re.compile(r"(.*?)([⁰¹²³⁴-⁹]{1,9})")
_LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_SIGNS = {
    **dict.fromkeys((".*", "\N{MULTIPLICATION SIGN}", "\N{MIDDLE DOT}", "\N{DOT OPERATOR}"), "*"),
    **dict.fromkeys(("./", "\N{DIVISION SIGN}"), "/"),
    **dict.fromkeys(("\N{MINUS SIGN}", "\N{EN DASH}"), "-"),
    **dict.fromkeys(("~=", "\N{NOT EQUAL TO}"), "!="),
    **{"\N{LESS-THAN OR EQUAL TO}": "<=", "\N{GREATER-THAN OR EQUAL TO}": ">="},
}
_CALLS_OF_R = ("ifelse", "if_else")
_LOGIC_OF_R = {"&": "&&", "|": "||"}  # in R, `x > 1 & x < 3` needs no brackets
_EQUALS = ("=", ":=", "<-")
_LISP = re.compile(r"\s*\([-+]\s+[\w.]+\s+[\w(]")  # or (- a b) would read as -a * b
_OF_MATH = {"math.e": ("E", math.e), "math.pi": ("pi", math.pi)}
_SEPARATORS = (",", "?", ":", "&&", "||")
_CLOSERS = {"(": ")", "[": "]", "|": "|"}
_CHAIN = (
    "a^b^c was read as a^(b^c), but Excel and MATLAB mean (a^b)^c. Add brackets, or use dialect "
    "`excel`."
)
_UPPER_CASE_LOG = (
    "LOG was read as the natural logarithm, but in Excel it has base 10. Write `ln` or `log10`, "
    "or use dialect `excel`."
)
_DIVISOR = "a/b c was read as (a/b) * c. For a/(b * c), add the brackets."


class TypedNotation(InfixNotation):
    """Respells a typist's tokens as plain ones, in a few passes, and then parses those."""

    NUMBER = re.compile(rf"{MANTISSA}(?:(?:[eEdD]|\*\^)[-+]?[0-9]+)?")
    TOKEN = (
        rf"{NUMBER.pattern}|{_INDEXED}|{_AT_A_STEP}|(?:{_MODULE.pattern})?{NAME}(?:\s*[(\[])?|"
        rf"{QUOTED}|\*\*|&&|\.[*/^]|[<>=!~:]=|(?<=\s)<-(?=\s)|\S"
    )
    AFTER_NAME = r"(?=\s*(?:[-+*/^<>=!~&|?:,);\]]|\.[*/^]|\Z)|\s+[\w(])"
    # An exponent that another ^ may follow. The compiled reader would give no warning.
    UNUSUAL = r"\^[-+\s]*(?:[\w.]+(?:[-+]\d+)?\s*\^|\w*\s*\([^()]*(?:\(|\)\s*\^))"
    UNUSUAL += f"|<- |{'|'.join(_CALLS_OF_R)}"
    FIXED_NAMES: ClassVar = InfixNotation.FIXED_NAMES | {"piecewise": "Piecewise"}
    PREFERS_COLUMNS = True  # unless `_check_grouping` finds otherwise
    STRICT = InfixNotation

    def read(self, source: object) -> Tree:
        left = self.left_side(source)
        if isinstance(source, str) and _LISP.match(source):
            error = TreeError("syntax", "an operator stands between its operands.")
        elif left and not left.text:
            problem = "a formula that starts with = is a spreadsheet's. Use dialect `excel`."
            error = TreeError("syntax", problem)
        elif left and left.is_an_expression and left.text not in self.scope.columns:
            error = unsolved_left_side_error(left)
        else:
            return super().read(source)
        raise error.at("character 1")

    def parse(self, tokens: list[str]) -> Tree:
        first, last = self._after_the_left_side(tokens), len(tokens) - 1
        if self._means_eulers_number(tokens[first:]):
            tokens = ["math.e" if token == "e" else token for token in tokens]
        tokens = self._with_indexed_parameters(tokens, first) if self.has_parameters else tokens
        numbers = [at for at in range(first, last - (tokens[last - 1] == ";")) if tokens[at]]
        plain = [(each, at) for at in numbers for each in self._plain_tokens(tokens, at)]
        plain = self._in_round_brackets(plain)
        if "~" in tokens[:first] or any(token.rstrip(" (") in _CALLS_OF_R for token in tokens):
            plain = [(_LOGIC_OF_R.get(token, token), at) for token, at in plain]
        plain = [*self._with_products(plain), ("", last)]
        self._check_grouping(plain)
        tree = self.parse_respelt(plain)
        notes = [notice("ambiguous_notation", n) for n in dict.fromkeys(self._ambiguities(plain))]
        return replace(tree, notices=[*tree.notices, *notes]) if notes else tree

    def left_side(self, source: object) -> LeftSide | None:
        if not isinstance(source, str) or not any(sign in source for sign in (*_EQUALS, "~")):
            return None
        tokens = list(self._token.finditer(source.partition(COMMENT)[0]))
        if not (first := self._after_the_left_side([token[0] for token in tokens])):
            return None
        sign = tokens[first - 1]
        return LeftSide.parse(source[: sign.start()].strip(), sign[0] == "~", self._is_function)

    def _after_the_left_side(self, tokens: list[str]) -> int:
        """Returns the number of the first token of the formula itself."""
        for at, (before, token) in enumerate(pairwise(["(", *tokens])):
            # Where an operand is due, ~ means "not".
            is_of_r = token == "~" and (before in ("'", "]") or self._ends_an_operand(before))
            if is_of_r or token in _EQUALS:
                return at + 1
        return 0

    def _with_indexed_parameters(self, tokens: list[str], first: int) -> list[str]:
        """Makes one token of each parameter such as `A[Type, Treatment]`, and blanks its rest."""
        tokens = tokens.copy()
        for at, token in enumerate(tokens[first:], first):
            name, bracket, step = (each.strip() for each in token.partition("["))
            if not (bracket and name.isidentifier()) or self._is_named(name):
                continue
            if step == "k]" and "k" in self.scope.columns:
                tokens[at] = indexed_name(name, [self.scope.columns["k"]])
            elif not step and "]" in tokens[at:] and not self._is_function_in_brackets(name):
                end = tokens.index("]", at)
                if (end - at) % 2 or set(tokens[at + 2 : end : 2]) - {","}:
                    problem = f"{quoted(name)} is no function, so its brackets must list columns."
                    raise TokenError(at, problem)
                columns = [self._index(tokens, place) for place in range(at + 1, end, 2)]
                tokens[at : end + 1] = [indexed_name(name, columns), *[""] * (end - at)]
        return tokens

    def _is_function_in_brackets(self, name: str) -> bool:
        """Says whether `name[` opens a call, as Mathematica's `Exp[` does but `gamma[` does not."""
        return self._is_function(name) and (name != "gamma" or name in self.scope.operators)

    def _index(self, tokens: list[str], at: int) -> int:
        name = unquoted(tokens[at], self.scope.columns) if is_quoted(tokens[at]) else tokens[at]
        try:
            return self.scope.column(name).column
        except TreeError as error:
            raise TokenError(at, error) from None

    def _plain_tokens(self, tokens: list[str], at: int) -> list[str]:
        """Returns the plain tokens that one stands for."""
        if (token := tokens[at]) in self._bare_names:
            return [token]
        if module := _MODULE.match(token):
            name = token[module.end() :]
            return [f"math.{name.lower()}" if name.lower() in ("e", "pi") else name]
        if token[-1] == "]" and token != "]":  # X[:, 0] or u[k]
            return [token[:-3] if token.endswith("[k]") else "x" + re.sub(r"\D", "", token)]
        if not token.isascii() and (match := _RAISED.fullmatch(token)):
            return [*filter(None, [match[1]]), "^", match[2].translate(_LOWERED)]
        if token == "!":
            if tokens[at + 1] != "(":  # tools differ on how much it negates
                raise TokenError(at, "put brackets around what ! negates.")
            return ["~"]
        if token[-1] == "(" and self._is_a_factor(name := token[:-1].strip()):
            # x(1 - x) is a product, but x(t) may mean anything.
            is_a_call = tokens[at + 1].isidentifier() and tokens[at + 2] == ")"
            return [token] if is_a_call else [name, "("]
        return [_SIGNS.get(token, token)]

    def _means_eulers_number(self, tokens: list[str]) -> bool:
        """Says whether `e` is that number, as in `e^(-x)` but not in `1 - e^2` or `e * x`."""
        return not self._is_named("e") and all(
            tokens[at + 1] in ("^", "**", ".^") and not self.NUMBER.fullmatch(tokens[at + 2])
            for at, token in enumerate(tokens)
            if token == "e"
        )

    def _is_named(self, name: str) -> bool:
        scope = self.scope
        return name in scope.columns or name in scope.constants or bool(scope.in_another_case(name))

    def _is_a_factor(self, name: str) -> bool:
        is_known = name in self._bare_names or name in self.scope.constants or name in ("pi", "Pi")
        return is_known and not self._is_function(name)

    def _is_function(self, name: str) -> bool:
        return name in self.scope.operators or name.lower() in self.scope.dialect.vocabulary

    def _ends_an_operand(self, token: str) -> bool:
        is_a_word = token[-1].isalnum() or token[-1] == "_" or self.NUMBER.fullmatch(token)
        return bool(is_a_word or token == ")" or token in self._bare_names or is_quoted(token))

    def _in_round_brackets(self, tokens: Respelt) -> Respelt:
        """Puts round brackets in place of square ones, and of the bars of `|x|`."""
        found: Respelt = []
        openers: list[tuple[str, list[int]]] = []  # each with its place, and those of its commas
        for token, at in tokens:
            due = _CLOSERS[openers[-1][0][-1]] if openers else None
            before = found[-1][0] if found else "("
            if token in self._bare_names:
                pass
            elif token == before == "|":  # the first was no bracket, so it meant "or"
                token, at = "||", found.pop()[1]
            elif token[-1] in "([" or (token == "|" and not self._ends_an_operand(before)):
                openers.append((token, [len(found)]))
                token = "abs(" if token == "|" else f"{token[:-1]}("
            elif token == due:
                token, (opener, places) = ")", openers.pop()
                if due == "]" and opener[:-1].strip() == "Log" and len(places) == 2:
                    start, comma = places  # Mathematica's Log[b, x] is log(x, b)
                    base, argument = found[start + 1 : comma], found[comma + 1 :]
                    found[start:] = [("log(", found[start][1]), *argument, found[comma], *base]
            elif token in (")", "]") and due:
                problem = f"unbalanced parentheses: expected {due!r}, but found {token!r}."
                raise TokenError(at, problem)
            elif token == "," and openers:
                openers[-1][1].append(len(found))
            found.append((token, at))
        return found

    def _with_products(self, tokens: Respelt) -> Iterator[tuple[str, int]]:
        """Puts in each `*` that was left out, with the number of the token after it."""
        scope, is_number = self.scope, self.NUMBER.fullmatch
        for (left, _), (token, at) in pairwise([("(", 0), *tokens]):
            starts_an_operand = token[-1] == "(" or (token != ")" and self._ends_an_operand(token))
            if starts_an_operand and self._ends_an_operand(left):
                # PySINDy's constant term is as in `0.75 1`. Any other number there is a slip.
                if is_number(token) and not (token == "1" and is_number(left)):
                    raise TokenError(at, f"expected an operator, but found {quoted(token)}.")
                is_a_name = left == "gamma" or left in scope.columns or left in scope.constants
                if self._is_function(left) and not is_a_name:
                    raise TokenError(at, f"{quoted(left)} needs brackets around its argument.")
                yield "*", at
            yield token, at

    def _check_grouping(self, tokens: Respelt) -> None:
        """Refuses `k * B-V` beside the columns `B`, `V` and `B-V`, but not `k * 1/T`."""
        for place, (token, at) in enumerate(tokens):
            if not self.is_also_an_expression(token):
                continue
            rank, before, after = _loosest_rank(token), tokens[place - 1][0], tokens[place + 1][0]
            takes_its_start = BINARY.get(before, 0) + (before in ("-", "/", "^", "**")) > rank
            takes_its_end = BINARY.get(after, 0) + (after in ("^", "**")) > rank
            if takes_its_start or takes_its_end:
                raise TokenError(at, also_an_expression(token))

    def _ambiguities(self, tokens: Respelt) -> Iterator[str]:
        """Yields a note for each place that another tool would group differently."""
        before, signs = "(", [""]  # the last sign between two operands, within each open bracket
        for (token, at), (_, next_at) in pairwise(tokens):
            if token[-1] == "(" and token not in self._bare_names:
                signs.append("")
            elif token == ")":
                signs.pop()
            elif (token in BINARY or token in _SEPARATORS) and self._ends_an_operand(before):
                if token == "^" and signs[-1].endswith("^"):
                    yield _CHAIN
                elif token == "*" and at == next_at and signs[-1].startswith("/"):
                    yield _DIVISOR
                signs[-1] = signs[-1][:1] + token if BINARY.get(token) == Rank.POWER else token
            before = token

    def function(self, token: str) -> Symbol:
        try:
            symbol = super().function(token)
        except TreeError as error:
            if error.code != "unknown_operator":
                raise
            advice = "If it is a factor, put * after it."
            raise TreeError(error.code, f"{error.message} {advice}") from None
        if symbol.label == "LOG" and "LOG" not in self.scope.operators:
            symbol.warning = notice("ambiguous_notation", _UPPER_CASE_LOG)
        return symbol

    def value_of(self, number: str) -> float:
        if "d" in number.lower() and number.lstrip("-.0123456789") in self._bare_names:
            problem = f"{quoted(number)} could be a number or a product. Put e or * in it."
            raise TreeError("ambiguous_name", problem)
        return float(_EXPONENT_MARK.sub("e", number))

    def terminal(self, name: str) -> Symbol:
        scope = self.scope
        if name in _OF_MATH:  # which no column or parameter can hide
            short, value = _OF_MATH[name]
            is_hidden = short in scope.columns or short in scope.constants
            return constant_symbol(name if is_hidden else short, value)
        if name in ("Pi", "\N{GREEK SMALL LETTER PI}") and not self._is_named(name):
            return constant_symbol(name, math.pi)
        # Beside a column called X_1, reading X_0 as a position could pick the wrong one.
        is_numbered = _NUMBERED.fullmatch(name) and not self._is_named(name)
        if is_numbered and not any(map(_NUMBERED.fullmatch, scope.columns)):
            return replace(scope.terminal(name.replace("_", "")), label=name)
        return scope.terminal(name)


def _loosest_rank(expression: str) -> int:
    """Returns the rank of the loosest sign outside any bracket."""
    depth, ranks = 0, [Rank.ATOM]
    for token in re.findall(InfixNotation.TOKEN, expression):
        depth += token.endswith("(") - (token == ")")
        if not depth and token in BINARY:
            ranks.append(BINARY[token])
    return min(ranks)

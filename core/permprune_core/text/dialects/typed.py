"""Formulas as people type them and other tools print them, such as `y = 2 x.^2 + Sin[x]`."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from permprune_core.text.builder import Symbol, constant_symbol
from permprune_core.text.dialect import Dialect
from permprune_core.text.dialects.infix import (
    ARITHMETIC,
    BINARY,
    COMPARISONS,
    NAME,
    InfixNotation,
    Respelt,
    RespeltNotation,
)
from permprune_core.text.left_sides import LeftSide, unsolved_left_side_error
from permprune_core.text.printer import Rank
from permprune_core.text.quoting import QUOTED, is_quoted
from permprune_core.text.tokens import (
    TokenError,
    also_an_expression,
    unbalanced,
    unexpected,
    without_comment,
)
from permprune_core.trees.errors import Doubt, TreeError, quoted
from permprune_core.trees.operators import FUNCTIONS
from permprune_core.trees.tree import Tree

_MANTISSA = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_EXPONENT_MARK = re.compile(r"[dD]|\*\^")  # Fortran's and Mathematica's
_NUMBER = rf"{_MANTISSA}(?:(?:[eEdD]|\*\^)[-+]?[0-9]+)?"
_MODULE = re.compile(r"(?:(?:np|numpy|jnp|torch|math|Math|sp|sympy|scipy|special)\.)+(?=[^\W\d])")
_INDEXED = re.compile(r"[xX]\[\s*(?::\s*,\s*)?([0-9]+)\s*\]")  # as in X[:, 0]
_AT_A_STEP = re.compile(rf"({NAME})\[k\]")  # as PySINDy prints a map
_NUMBERED = re.compile(r"([xX])_([0-9]+)")
_RAISED = re.compile(r"(.*?)([⁰¹²³⁴-⁹]{1,9})")
_LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_SIGNS = {
    **dict.fromkeys((".*", "\N{MULTIPLICATION SIGN}", "\N{MIDDLE DOT}", "\N{DOT OPERATOR}"), "*"),
    **dict.fromkeys(("./", "\N{DIVISION SIGN}"), "/"),
    **dict.fromkeys(("\N{MINUS SIGN}", "\N{EN DASH}"), "-"),
    **dict.fromkeys(("~=", "\N{NOT EQUAL TO}"), "!="),
    **{"\N{LESS-THAN OR EQUAL TO}": "<=", "\N{GREATER-THAN OR EQUAL TO}": ">="},
}
# In R, `x > 1 & x < 3` needs no brackets.
_CALLS_OF_R = ("ifelse", "if_else")
_LOGIC_OF_R = {"&": "&&", "|": "||"}
_EQUALS = ("=", ":=", "<-")
_LISP = re.compile(r"\A\s*\([-+]\s+[\w.]+\s+[\w(]")  # or (- a b) would read as -a * b
_OTHER_CONSTANTS = {"Pi": math.pi, "\N{GREEK SMALL LETTER PI}": math.pi}
_OF_MATH = {"math.e": ("E", math.e), "math.pi": ("pi", math.pi)}
_SEPARATORS = (",", "?", ":", "&&", "||")
_CLOSERS = {"(": ")", "[": "]", "|": "|"}

_CHAIN = Doubt(
    "ambiguous_notation",
    "a^b^c was read as a^(b^c), but Excel and MATLAB mean (a^b)^c. Add brackets, or use dialect "
    "`excel`.",
)
_UPPER_CASE_LOG = Doubt(
    "ambiguous_notation",
    "LOG was read as the natural logarithm, but in Excel it has base 10. Write `ln` or `log10`, "
    "or use dialect `excel`.",
)
_DIVISOR = Doubt(
    "ambiguous_notation", "a/b c was read as (a/b) * c. For a/(b * c), add the brackets."
)


@dataclass
class _Opener:
    """A bracket or a bar that is still open, with its place and those of its commas."""

    token: str
    place: int
    commas: list[int]


class TypedNotation(RespeltNotation):
    NUMBER = re.compile(_NUMBER)
    TOKEN = "|".join(
        [
            *(_NUMBER, r"[xX]\[\s*(?::\s*,\s*)?[0-9]+\s*\]", rf"{NAME}\[k\]"),
            rf"(?:{_MODULE.pattern})?{NAME}(?:\s*[(\[])?",
            *(QUOTED, r"\*\*|&&|\.[*/^]|[<>=!~:]=|(?<=\s)<-(?=\s)|\S"),
        ]
    )
    AFTER_NAME = r"(?=\s*(?:[-+*/^<>=!~&|?:,);\]]|\.[*/^]|\Z)|\s+[\w(])"
    # An exponent that another ^ may follow. The compiled reader would give no warning.
    UNUSUAL = "|".join(
        [r"\^[-+\s]*(?:[\w.]+(?:[-+]\d+)?\s*\^|\w*\s*\([^()]*(?:\(|\)\s*\^))", *_CALLS_OF_R, "<- "]
    )
    POWERS_FROM_THE_LEFT = (".^",)

    def respelt(self, tokens: list[str]) -> Respelt:
        first, last = self._after_the_left_side(tokens), len(tokens) - 1
        numbers = range(first, last - (tokens[last - 1] == ";"))
        if self._means_eulers_number(tokens[first:]):
            tokens = ["math.e" if token == "e" else token for token in tokens]
        plain = [(each, at) for at in numbers for each in self._plain(tokens, at)]
        plain = self._in_round_brackets(plain)
        if "~" in tokens[:first] or any(token.rstrip(" (") in _CALLS_OF_R for token in tokens):
            plain = [(_LOGIC_OF_R.get(token, token), at) for token, at in plain]
        plain = [*self._with_products(plain), ("", last)]
        self._check_grouping(plain)
        return plain

    def left_side(self, source: object) -> LeftSide | None:
        if not isinstance(source, str) or not any(sign in source for sign in (*_EQUALS, "~")):
            return None
        tokens = list(self._token.finditer(without_comment(source)))
        if not (first := self._after_the_left_side([token[0] for token in tokens])):
            return None
        sign = tokens[first - 1]
        return LeftSide.of(source[: sign.start()].strip(), sign[0] == "~", self._is_function)

    def _after_the_left_side(self, tokens: list[str]) -> int:
        for at, (before, token) in enumerate(pairwise(["(", *tokens])):
            # Where an operand is due, ~ means "not".
            is_of_r = token == "~" and (before in ("'", "]") or self._ends_an_operand(before))
            if is_of_r or token in _EQUALS:
                return at + 1
        return 0

    def _plain(self, tokens: list[str], at: int) -> list[str]:
        """The tokens that one stands for."""
        token = tokens[at]
        if token in self._bare_names:
            return [token]
        if module := _MODULE.match(token):
            name = token[module.end() :]
            return [f"math.{name.lower()}" if name.lower() in ("e", "pi") else name]
        if match := _INDEXED.fullmatch(token):
            return [f"x{match[1]}"]
        if match := _AT_A_STEP.fullmatch(token):
            return [match[1]]
        if not token.isascii() and (match := _RAISED.fullmatch(token)):
            return [*filter(None, [match[1]]), "^", match[2].translate(_LOWERED)]
        if token == "!":
            if tokens[at + 1] != "(":  # tools differ on how much it negates
                raise TokenError(at, TreeError("syntax", "put brackets around what ! negates."))
            return ["~"]
        if token[-1] == "(" and self._is_a_factor(name := token[:-1].strip()):
            # x(1 - x) is a product, but x(t) may mean anything.
            is_a_call = tokens[at + 1].isidentifier() and tokens[at + 2] == ")"
            return [token] if is_a_call else [name, "("]
        return [_SIGNS.get(token, token)]

    def _means_eulers_number(self, tokens: list[str]) -> bool:
        """As in `e^(-x)`, but not in `1 - e^2` or `e * x`."""
        if (
            "e" in self.scope.constants
            or self.scope.in_another_case("e")
            or "e" in self.scope.columns
        ):
            return False
        return all(
            tokens[at + 1] in ("^", "**", ".^") and not self.NUMBER.fullmatch(tokens[at + 2])
            for at, token in enumerate(tokens)
            if token == "e"
        )

    def _is_a_factor(self, name: str) -> bool:
        known = (self._bare_names, self.scope.constants, ("pi", "Pi"))
        return any(name in each for each in known) and not self._is_function(name)

    def _is_function(self, name: str) -> bool:
        return name in self.scope.operators or name.lower() in self.scope.dialect.vocabulary

    def _in_round_brackets(self, tokens: Respelt) -> Respelt:
        """In place of square ones, and of the bars of `|x|`."""
        found: Respelt = []
        openers: list[_Opener] = []
        for token, at in tokens:
            due = _CLOSERS[openers[-1].token[-1]] if openers else None
            before = found[-1][0] if found else "("
            if token in self._bare_names:
                pass
            elif token == before == "|":  # the first was no bracket, so it meant "or"
                token, at = "||", found.pop()[1]
            elif token[-1] in "([" or (token == "|" and not self._ends_an_operand(before)):
                openers.append(_Opener(token, len(found), []))
                token = "abs(" if token == "|" else f"{token[:-1]}("
            elif token == due:
                _put_base_last(found, openers.pop())
                token = ")"
            elif token in (")", "]") and due:
                raise TokenError(at, unbalanced(f"expected {due!r}, but found {token!r}"))
            elif token == "," and openers:
                openers[-1].commas.append(len(found))
            found.append((token, at))
        return found

    def _ends_an_operand(self, token: str) -> bool:
        is_a_word = token[-1].isalnum() or token[-1] == "_" or bool(self.NUMBER.fullmatch(token))
        return is_a_word or token == ")" or token in self._bare_names or is_quoted(token)

    def _with_products(self, tokens: Respelt) -> Iterator[tuple[str, int]]:
        """A sign that was left out has the number of the token after it."""
        before = "("
        for token, at in tokens:
            starts_an_operand = token[-1] == "(" or (token != ")" and self._ends_an_operand(token))
            if starts_an_operand and self._ends_an_operand(before):
                try:
                    self._check_product(before, token)
                except TreeError as error:
                    raise TokenError(at, error) from None
                yield "*", at
            yield token, at
            before = token

    def _check_product(self, left: str, right: str) -> None:
        """PySINDy's constant term is as in `0.75 1`. Any other number there is a slip."""
        if self.NUMBER.fullmatch(right) and not (right == "1" and self.NUMBER.fullmatch(left)):
            raise unexpected(right, "an operator")
        is_a_name = left == "gamma" or left in self.scope.columns or left in self.scope.constants
        if self._is_function(left) and not is_a_name:
            raise TreeError("syntax", f"{quoted(left)} needs brackets around its argument.")

    def check_bare_name(self, name: str) -> None:
        """Whoever types a column's name means it, unless `_check_grouping` finds otherwise."""

    def _check_grouping(self, tokens: Respelt) -> None:
        """Refuses `k * B-V` beside the columns `B`, `V` and `B-V`, but not `k * 1/T`."""
        for place, (token, at) in enumerate(tokens):
            if token not in self._awkward or not self.is_also_an_expression(token):
                continue
            rank, before, after = _loosest_rank(token), tokens[place - 1][0], tokens[place + 1][0]
            takes_its_start = BINARY.get(before, 0) + (before in ("-", "/", "^", "**")) > rank
            takes_its_end = BINARY.get(after, 0) + (after in ("^", "**")) > rank
            if takes_its_start or takes_its_end:
                raise TokenError(at, also_an_expression(token))

    def read(self, source: object) -> Tree:
        if isinstance(source, str) and (lisp := _LISP.search(source)):
            error = TreeError("syntax", "an operator stands between its operands.")
            raise error.at(f"character {lisp.start() + 1}")
        if (left := self.left_side(source)) and not left.text:
            problem = "a formula that starts with = is a spreadsheet's. Use dialect `excel`."
            raise TreeError("syntax", problem).at("character 1")
        if left and left.is_an_expression and left.text not in self.scope.columns:
            raise unsolved_left_side_error(left).at("character 1")
        return super().read(source)

    def doubts(self, tokens: Respelt) -> list[Doubt]:
        found, signs = [], [""]  # the last sign between two operands, within each open bracket
        for (before, _), (token, at), (_, next_at) in zip(
            [("(", 0), *tokens], tokens, tokens[1:], strict=False
        ):
            if token in self._bare_names:
                continue
            if token[-1] == "(":
                signs.append("")
            elif token == ")":
                signs.pop()
            elif (token in BINARY or token in _SEPARATORS) and self._ends_an_operand(before):
                if token == "^" and signs[-1].endswith("^"):
                    found.append(_CHAIN)
                elif token == "*" and at == next_at and signs[-1].startswith("/"):
                    found.append(_DIVISOR)
                is_power = BINARY.get(token) == Rank.POWER
                signs[-1] = signs[-1][:1] + token if is_power else token
        return found

    def function(self, token: str) -> Symbol:
        try:
            symbol = super().function(token)
        except TreeError as error:
            advice = " If it is a factor, put * after it." * (error.code == "unknown_operator")
            raise TreeError(error.code, error.message + advice) from None
        if symbol.label == "LOG" and "LOG" not in self.scope.operators and not symbol.doubt:
            symbol = self._functions[token] = replace(symbol, doubt=_UPPER_CASE_LOG)
        return symbol

    def value_of(self, number: str) -> float:
        if "d" in number.lower() and number.lstrip("-.0123456789") in self._bare_names:
            problem = f"{quoted(number)} could be a number or a product. Put e or * in it."
            raise TreeError("ambiguous_name", problem)
        return float(_EXPONENT_MARK.sub("e", number))

    def resolve_leaf(self, text: str) -> Symbol:
        scope = self.scope
        if text in _OF_MATH:  # which no column or parameter can hide
            name, value = _OF_MATH[text]
            is_hidden = name in scope.columns or name in scope.constants
            return constant_symbol(text if is_hidden else name, value)
        is_known = text in scope.columns or text in scope.constants or scope.in_another_case(text)
        if not is_known and text in _OTHER_CONSTANTS:
            return constant_symbol(text, _OTHER_CONSTANTS[text])
        # Beside a column called X_1, reading X_0 as a position could pick the wrong one.
        match = _NUMBERED.fullmatch(text)
        if match and not is_known and not any(map(_NUMBERED.fullmatch, scope.columns)):
            return replace(scope.terminal(match[1] + match[2]), label=text)
        return super().resolve_leaf(text)


def _loosest_rank(expression: str) -> int:
    """Gives the rank of the loosest sign outside any bracket."""
    depth, ranks = 0, [Rank.ATOM]
    for token in re.findall(InfixNotation.TOKEN, expression):
        depth += token.endswith("(") - (token == ")")
        if not depth and token in BINARY:
            ranks.append(BINARY[token])
    return min(ranks)


def _put_base_last(tokens: Respelt, opener: _Opener) -> None:
    """Turns Mathematica's `Log[b, x]`, which the tokens end in, into `log(x, b)`."""
    if opener.token[:-1].strip() == "Log" and opener.token[-1] == "[" and len(opener.commas) == 1:
        start, [comma] = opener.place, opener.commas
        base, argument = tokens[start + 1 : comma], tokens[comma + 1 :]
        tokens[start:] = [("log(", tokens[start][1]), *argument, tokens[comma], *base]


INFIX = Dialect(
    "infix",
    TypedNotation,
    functions={
        **{name: name for name in FUNCTIONS},
        **ARITHMETIC,
        **COMPARISONS,
        **{name.capitalize(): name for name in ("abs", "max", "min", "eq", "ne", "piecewise")},
        **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
        "&": "and",
        "|": "or",
        "ln": "log",
        "ceiling": "ceil",
        # HeuristicLab's, Eureqa's, Mathematica's and NumPy's names.
        **{"sqr": "square", "cuberoot": "cbrt", "logabs": "log_abs", "sqrtabs": "sqrt_abs"},
        **{"logistic": "sigmoid", "logreg": "sigmoid", "expit": "sigmoid", "sum": "add"},
        **{"plus": "add", "times": "mul", "power": "pow", "subtract": "sub", "divide": "div"},
        **{"multiply": "mul", "negative": "neg", "reciprocal": "inv", "where": "if_then_else"},
        **{"maximum": "max", "minimum": "min", "fabs": "abs", "absolute": "abs"},
        # R's and gnuplot's.
        **{"ifelse": "if_then_else", "if_else": "if_then_else"},
        **{"pmax": "max", "pmin": "min", "sgn": "sign"},
    },
    overloads={("log", 2): "log_base"},
    first_position_varies=True,
    position_prefixes=("x", "X"),
    arithmetic=("+", "-", "*", "/", "^", "sqrt", "exp", "log", "sin", "cos", "tanh"),
    bare_whole_numbers=True,
    terminals={
        "pi": math.pi,
        "E": math.e,
        "oo": math.inf,
        "inf": math.inf,
        "nan": math.nan,
        "zoo": math.nan,
        "True": True,
        "False": False,
    },
    truth_values=("False", "True"),
)

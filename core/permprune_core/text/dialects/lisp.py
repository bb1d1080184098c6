"""S-expressions in Koza's style, such as `(+ (% x 2.0) (rlog y))`. Case does not matter."""

import math
import re
from dataclasses import replace

from permprune_core.text.builder import Builder, Symbol, constant_symbol
from permprune_core.text.compiled import Grammar
from permprune_core.text.dialect import Dialect
from permprune_core.text.printer import Shape
from permprune_core.text.quoting import QUOTED, has_paired_brackets, in_quotes
from permprune_core.text.tokens import (
    SIGNED_NUMBER,
    TextNotation,
    TokenError,
    unbalanced,
    unexpected,
)
from permprune_core.trees.errors import TreeError
from permprune_core.trees.tree import Tree

_RATIO = re.compile(r"([-+]?[0-9]+)/(0*[1-9][0-9]*)")
_EXPONENT_MARKERS = str.maketrans("dDfFsSlL", "eeeeeeee")


class _Notation(TextNotation):
    PLAIN_NAME = re.compile(r".*", re.DOTALL)  # other names are written |between bars|
    TOKEN = rf"{QUOTED}|\|[^|]*\||[()]|[^\s()]+"
    GRAMMAR = Grammar.LISP
    UNUSUAL = r"\|"
    AFTER_NAME = ""

    def parse(self, tokens: list[str]) -> Tree:
        builder = Builder(self.scope.labels)
        calls: list[tuple[Symbol, int]] = []  # still open, each with its bracket's number
        operands = [0]
        try:
            for at, token in enumerate(tokens[:-1]):
                if at and tokens[at - 1] == "(":
                    if token in "()":
                        raise unexpected(token, "an operator")
                    calls.append((self.function(token), at - 1))
                    operands.append(0)
                elif token == ")":
                    if not calls:
                        raise unbalanced("this ')' closes nothing")
                    function, at = calls.pop()
                    builder.call(function, operands.pop())
                elif operands == [1]:
                    raise unexpected(token, "the end of the tree")
                else:
                    operands[-1] += 1
                    if token != "(":
                        builder.leaf(self.leaf(token))
        except TreeError as error:
            raise TokenError(at, error) from None
        if calls or tokens[-2:-1] == ["("]:
            at = calls[-1][1] if calls else len(tokens) - 2
            raise TokenError(at, unbalanced("this '(' is never closed"))
        if operands == [0]:
            raise TokenError(0, unexpected("", "a tree"))
        return builder.finish()

    def resolve_leaf(self, text: str) -> Symbol:
        if SIGNED_NUMBER.fullmatch(number := text.translate(_EXPONENT_MARKERS)):
            return constant_symbol(text, float(number))
        if ratio := _RATIO.fullmatch(text):
            return constant_symbol(text, float(ratio[1]) / float(ratio[2]))
        name = text.strip("|").strip()
        known = [*self.scope.columns, *self.scope.constants, *DIALECT.terminals]
        alike = [other for other in known if other.lower() == name.lower()]
        if name not in known and len(alike) == 1:
            [name] = alike
        return replace(self.scope.terminal(name), label=text)

    def shape(self, name: str, unary: bool) -> Shape:
        return Shape(f"({name} ", (" ", " "), ")")

    def needs_quotes(self, name: str) -> bool:
        """Bars do for any name that has no bar, and would not end a line or open a comment."""
        return "|" in name or ";" in name or not (name.isprintable() and has_paired_brackets(name))

    def column_name(self, column: int) -> str:
        name = self.scope.column_name(column)
        if self.needs_quotes(name):
            return in_quotes(name)
        return name if name.isidentifier() else f"|{name}|"


_FUNCTIONS = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "div", "expt": "pow", "pow": "pow"},
    **{"%": "protected_div", "rlog": "protected_log", "srt": "sqrt_abs", "iflte": "if_le"},
    **{"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "=": "eq", "/=": "ne", "if": "if_then_else"},
    **{
        name: name
        for name in "neg abs exp log sqrt sin cos tan tanh atan max min and or not".split()
    },
}

DIALECT = Dialect(
    "lisp",
    _Notation,
    functions=_FUNCTIONS,
    overloads={("-", 1): "neg", ("/", 1): "inv", ("log", 2): "log_base"},
    first_position_varies=True,
    position_prefixes=("x", "X"),
    arithmetic=("+", "-", "*", "/"),
    signs_are_binary=False,
    terminals={"pi": math.pi},
)

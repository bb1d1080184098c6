"""Nested calls, such as `add(mul(X0, 0.5), X1)`: the notation of gplearn and DEAP."""

import re

from permprune_core.text.builder import Builder, Symbol
from permprune_core.text.compiled import Grammar
from permprune_core.text.printer import Shape, call_shape
from permprune_core.text.quoting import QUOTED, has_paired_brackets, may_stand_bare
from permprune_core.text.tokens import (
    SIGNED_NUMBER,
    TextNotation,
    TokenError,
    unbalanced,
    unexpected,
)
from permprune_core.trees.errors import TreeError
from permprune_core.trees.tree import Tree

# In a file, it would open a comment, a quoted name or JSON, or go on in the next line.
_MISREAD_IN_A_FILE = re.compile(r'\A[#"`[{]|[,\\]\Z')


class CallNotation(TextNotation):
    PLAIN_NAME = re.compile(r"[^(),]+")
    AFTER_NAME = r"(?=\s*(?:[,)]|\Z))"
    TOKEN = rf"{QUOTED}{AFTER_NAME}|[^\s(),][^(),]*\(?|[(),]"
    GRAMMAR = Grammar.CALLS

    def parse(self, tokens: list[str]) -> Tree:
        builder = Builder(self.scope.labels)
        calls: list[tuple[Symbol, int]] = []  # still open, each with its token's number
        operands = [0]
        wants_operand = True
        try:
            for at, token in enumerate(tokens):
                if wants_operand:
                    if self.opens_call(token):
                        calls.append((self.function(token), at))
                        operands.append(1)
                    elif token not in ("(", ")", ",", ""):
                        builder.leaf(self.leaf(token))
                        wants_operand = False
                    elif token == ")" and at and self.opens_call(tokens[at - 1]):
                        builder.call(calls[-1][0], 0)  # refused, with the number that it takes
                    elif token or not calls:
                        raise unexpected(token, "a name or a number")
                elif token == "," and calls:
                    operands[-1] += 1
                    wants_operand = True
                elif token == ")":
                    if not calls:
                        raise unbalanced("this ')' closes nothing")
                    function, at = calls.pop()
                    builder.call(function, operands.pop())
                elif token:
                    raise unexpected(token, "',' or ')'" if calls else "the end of the tree")
        except TreeError as error:
            raise TokenError(at, error) from None
        if calls:
            raise TokenError(calls[-1][1], unbalanced("this call is never closed"))
        return builder.finish()

    def needs_quotes(self, name: str) -> bool:
        """Most names stay as the library prints them, as `sepal length (cm)` does."""
        is_one_piece = may_stand_bare(name) and name.isprintable() and has_paired_brackets(name)
        if not is_one_piece or _MISREAD_IN_A_FILE.search(name) or SIGNED_NUMBER.fullmatch(name):
            return True
        return name in self._awkward and self.is_also_an_expression(name)

    def shape(self, name: str, unary: bool) -> Shape:
        return call_shape(name)

"""What the text dialects share: tokens, names that contain punctuation, and joining the output."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any, ClassVar

from permprune_core.errors import TreeError, quoted
from permprune_core.text.builder import Parsed, Symbol, constant_symbol
from permprune_core.text.dialect import Notation, Scope
from permprune_core.tree import BOOLEAN, Tree

UNSIGNED_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
SIGNED_NUMBER = re.compile(f"[-+]?{UNSIGNED_NUMBER}")

Pieces = str | list[Any]  # text, nested as the tree is


class TokenError(Exception):
    """A fault at a token. Its place in the text is worked out only if there is one."""

    def __init__(self, token: int, error: TreeError) -> None:
        self.token, self.error = token, error


def unbalanced(problem: str) -> TreeError:
    return TreeError("syntax", f"unbalanced parentheses: {problem}.")


def unexpected(token: str, wanted: str) -> TreeError:
    found = quoted(token) if token else "the end of the text"
    return TreeError("syntax", f"expected {wanted}, but found {found}.")


class TextNotation(Notation):
    PLAIN_NAME: ClassVar[re.Pattern[str]]  # a name that TOKEN keeps in one piece
    TOKEN: ClassVar[str]
    AFTER_NAME: ClassVar[str]  # a lookahead that holds where a name ends

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        # Libraries print column names unquoted, so only the list of names can tell where one ends.
        self._awkward = {n for n in scope.columns if n and not self.PLAIN_NAME.fullmatch(n)}
        names = "|".join(map(re.escape, sorted(self._awkward, key=len, reverse=True)))
        self._token = re.compile(f"(?:{names or '(?!)'}){self.AFTER_NAME}|{self.TOKEN}")
        self._leaves: dict[str, Symbol] = {}
        self._functions: dict[str, Symbol] = {}

    @abstractmethod
    def parse(self, tokens: list[str]) -> Parsed:
        """Build the tree from tokens, the last of which is empty."""

    @abstractmethod
    def write(self, tree: Tree) -> str: ...

    def read(self, source: object) -> Parsed:
        if not isinstance(source, str):
            dialect = self.scope.dialect.name
            raise TreeError("syntax", f"A tree in dialect {dialect} is a string.")
        try:
            return self.parse([*self._token.findall(source), ""])
        except TokenError as fault:
            match = next(islice(self._token.finditer(source), fault.token, None), None)
            character = match.start() if match else len(source)
            raise fault.error.at(f"character {character + 1}") from None

    def opens_call(self, token: str) -> bool:
        return token[-1:] == "(" and token != "(" and token not in self._awkward

    def function(self, token: str) -> Symbol:
        symbol = self._functions.get(token)
        if symbol is None:
            symbol = self._functions[token] = self.scope.function(token.rstrip("(").strip())
        return symbol

    def leaf(self, token: str) -> Symbol:
        symbol = self._leaves.get(token)
        if symbol is None:
            if token in self._awkward:
                self._refuse_if_also_an_expression(token)
            symbol = self._leaves[token] = self.resolve_leaf(token.strip())
        return symbol

    def resolve_leaf(self, text: str) -> Symbol:
        if SIGNED_NUMBER.fullmatch(text):
            return constant_symbol(text, float(text))
        return self.scope.terminal(text)

    def _refuse_if_also_an_expression(self, name: str) -> None:
        try:
            parsed = type(self)(self.scope.without_awkward_names(self.PLAIN_NAME)).read(name)
        except TreeError:
            return
        if len(parsed.tree) > 1:
            raise TreeError(
                "ambiguous_name",
                f"{quoted(name)} is both a column and an expression. Rename the column.",
            )

    def spelt(self, tree: Tree) -> Iterator[tuple[str, int]]:
        """Each node's text and arity, in postfix order."""
        for arity, origin, kind, value in tree.nodes[["arity", "origin", "type", "value"]].tolist():
            label = tree.labels[origin]
            if arity or origin not in tree.new_constants:
                yield str(label), arity
            else:
                yield self.scope.constant_text(value, kind == BOOLEAN), 0


def call_pieces(name: str, operands: list[Pieces]) -> Pieces:
    pieces: list[Pieces] = [f"{name}("]
    for operand in operands:
        pieces += (operand, ", ")
    pieces[-1] = ")"
    return pieces


def joined(pieces: Pieces) -> str:
    """Flatten the pieces. Joining at every node would take quadratic time on a deep tree."""
    text, pending = [], [pieces]
    while pending:
        piece = pending.pop()
        if isinstance(piece, str):
            text.append(piece)
        else:
            pending += reversed(piece)
    return "".join(text)

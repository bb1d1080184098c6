"""What the text dialects share: tokens, names that contain punctuation, and spelling nodes."""

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from permprune_core.text.builder import Symbol, at_arity, constant_symbol
from permprune_core.text.compiled import CompiledText, Grammar, forest_of
from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.printer import Layout, Shape, print_trees
from permprune_core.text.quoting import in_quotes, is_quoted, may_stand_bare, unquoted
from permprune_core.trees.arrays import Ints, costed_tiles
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.forest import Forest
from permprune_core.trees.operators import CONSTANT, TABLE, VARIABLE, Operator, Protection
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import ABSENT, BOOLEAN, Batch, Tree

UNSIGNED_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
SIGNED_NUMBER = re.compile(f"[-+]?{UNSIGNED_NUMBER}")
_TEXT_PER_PAUSE = 2**22  # characters, for the compiled reader
_NODES_PER_PAUSE = {False: 2**14, True: 2**20}  # by whether the printer is compiled


class TokenError(Exception):
    """A fault at a token. Its place in the text is worked out only if there is one."""

    def __init__(self, token: int, error: TreeError) -> None:
        self.token, self.error = token, error


def without_comment(source: str) -> str:
    """Drops the comment that a saved model may end in."""
    return source.partition("\n# ")[0]


def unbalanced(problem: str) -> TreeError:
    return TreeError("syntax", f"unbalanced parentheses: {problem}.")


def unexpected(token: str, wanted: str) -> TreeError:
    found = quoted(token) if token else "the end of the text"
    return TreeError("syntax", f"expected {wanted}, but found {found}.")


def also_an_expression(name: str) -> TreeError:
    return TreeError(
        "ambiguous_name",
        f"{quoted(name)} is both a column and an expression. For the column, put it in those "
        "quotes. For the expression, put quotes around a name or spaces around a sign in it.",
    )


class TextNotation(Notation):
    PLAIN_NAME: ClassVar[re.Pattern[str]]  # a name that TOKEN keeps in one piece
    TOKEN: ClassVar[str]
    AFTER_NAME: ClassVar[str]  # a lookahead that holds where a name ends
    GRAMMAR: ClassVar[Grammar]
    UNUSUAL: ClassVar[str] = "(?!)"  # whatever else the compiled reader would misread

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        # Libraries print column names unquoted, so only the list of names can tell where one ends.
        self._bare_names = set(filter(may_stand_bare, scope.columns))
        self._awkward = {name for name in self._bare_names if not self.PLAIN_NAME.fullmatch(name)}
        names = "|".join(map(re.escape, sorted(self._awkward, key=len, reverse=True)))
        self._token = re.compile(f"(?:{names or '(?!)'}){self.AFTER_NAME}|{self.TOKEN}")
        numeric = (re.escape(name) for name in scope.columns if SIGNED_NUMBER.fullmatch(name))
        self._unusual = re.compile("|".join(filter(None, [names, *numeric, self.UNUSUAL])))
        self._leaves: dict[str, Symbol] = {}
        self._is_parameter: Callable[[str], bool] = lambda name: False
        self._functions: dict[str, Symbol] = {}
        self._names: dict[tuple[Operator, int, Protection | None], str] = {}

    @abstractmethod
    def parse(self, tokens: list[str]) -> Tree:
        """Build the tree from tokens, the last of which is empty."""

    @abstractmethod
    def shape(self, name: str, unary: bool) -> Shape:
        """How the operator of this name is written."""

    @abstractmethod
    def needs_quotes(self, name: str) -> bool:
        """Says whether a column's name would not read back if it were written as it is."""

    def read(self, source: object) -> Tree:
        if not isinstance(source, str):
            dialect = self.scope.dialect.name
            raise TreeError("syntax", f"A tree in dialect {dialect} is a string.")
        source = without_comment(source)
        try:
            return self.parse([*self._token.findall(source), ""])
        except TokenError as fault:
            match = next(islice(self._token.finditer(source), fault.token, None), None)
            character = match.start() if match else len(source)
            raise fault.error.at(f"character {character + 1}") from None

    def read_all(self, sources: Sequence[object], compiled: CompiledText | None) -> Forest:
        if compiled is None:
            return self.read_each(enumerate(sources))
        texts = [source if isinstance(source, str) else "" for source in sources]
        if self._unusual.pattern != TextNotation.UNUSUAL:
            texts = ["" if self._unusual.search(text) else text for text in texts]
        parts, is_left = [], np.full(len(texts), True)
        for tile in costed_tiles(np.array([len(text) + 1 for text in texts]), _TEXT_PER_PAUSE):
            scanned, numbers = compiled.scan(texts[tile], self.GRAMMAR), np.r_[tile]
            parts.append(forest_of(scanned, numbers, self._symbol_of, self.scope.labels))
            is_left[parts[-1].formulas.ids] = False
            checkpoint()
        if is_left.any() or not parts:
            left = np.flatnonzero(is_left).tolist()
            parts.append(self.read_each((number, sources[number]) for number in left))
        return Forest.joined(parts)

    def _symbol_of(self, token: str, arity: int) -> Symbol:
        """The compiled reader takes every character beyond ASCII for a letter."""
        if not token.isascii() and (token != token.strip() or not self._token.fullmatch(token)):
            raise unexpected(token, "a name")
        return at_arity(self.operator(token, arity), arity) if arity else self.leaf(token)

    def operator(self, token: str, arity: int) -> Symbol:
        return self.function(token)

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
            symbol = self._leaves[token] = (
                constant_symbol(token, math.nan)
                if self._is_parameter(token)
                else self.meaning_of_leaf(token)
            )
        return symbol

    def meaning_of_leaf(self, token: str) -> Symbol:
        if is_quoted(token):
            return self.scope.terminal(unquoted(token, self.scope.columns))
        if token in self._awkward:
            self.check_bare_name(token)
        return self.resolve_leaf(token.strip())

    def with_parameters(self, is_parameter: Callable[[str], bool]) -> Self:
        """A reader to which such names are constants that have no value yet."""
        reader = copy(self)
        reader._is_parameter, reader._leaves = is_parameter, {}
        return reader

    def resolve_leaf(self, text: str) -> Symbol:
        if SIGNED_NUMBER.fullmatch(text):
            return constant_symbol(text, float(text))
        return self.scope.terminal(text)

    def check_bare_name(self, name: str) -> None:
        """A tool prints the column `log(P)` just as it prints the logarithm of `P`."""
        if self.is_also_an_expression(name):
            raise also_an_expression(name)

    def is_also_an_expression(self, name: str) -> bool:
        try:
            return len(self._without_awkward_names.read(name)) > 1
        except TreeError:
            return False

    @cached_property
    def _without_awkward_names(self) -> "TextNotation":
        return self.strict(self.scope.without_awkward_names(self.PLAIN_NAME))

    def strict(self, scope: Scope) -> "TextNotation":
        """This notation without any liberties that it allows a typist."""
        return type(self)(scope)

    def write(self, tree: Tree) -> str:
        [text] = print_trees(self.laid_out(Batch.pack([tree.nodes], tree.labels)))
        return text

    def write_all(
        self, formulas: Batch, sources: Sequence[object], compiled: CompiledText | None
    ) -> list[Any]:
        layout, texts = self.laid_out(formulas), []
        printer = compiled.print_trees if compiled else print_trees
        for tile in costed_tiles(formulas.lengths, _NODES_PER_PAUSE[bool(compiled)]):
            nodes = slice(formulas.offsets[tile.start], formulas.offsets[tile.stop])
            texts += printer(replace(layout, batch=formulas.tile(tile), look=layout.look[nodes]))
            checkpoint()
        return texts

    def laid_out(self, batch: Batch) -> Layout:
        labels, nodes = self.scope.labels, batch.nodes
        numbers = (
            labels.numbers_of(nodes) if batch.labels is labels else np.full(len(nodes), ABSENT)
        )
        if self._quoted_names:  # neither such a name nor a number like it may stay as it was typed
            spellings = ((text, text.removeprefix("-")) for text in map(str, labels.texts))
            is_like = [not self._quoted_names.isdisjoint(each) for each in spellings]
            numbers[np.array([*is_like, False])[numbers] & (nodes["arity"] == 0)] = ABSENT
        is_new = numbers == ABSENT
        new = nodes.compress(is_new)[
            ["op", "type", "arity", "column", "value", "threshold"]
        ].tolist()
        numbers[is_new] = len(labels.texts) + np.arange(len(new))
        texts = [*map(str, labels.texts), *(self._spelling(*node) for node in new)]
        return self.layout(batch, texts, numbers)

    def layout(self, batch: Batch, texts: Sequence[str], numbers: Ints) -> Layout:
        """Node `i` is spelt `texts[numbers[i]]`."""
        arity, look = batch.nodes["arity"], numbers.copy()
        inner = arity > 0
        kinds, look[inner] = np.unique((2 * numbers + (arity == 1))[inner], return_inverse=True)
        shapes = [self.shape(texts[kind // 2], bool(kind % 2)) for kind in kinds.tolist()]
        return Layout(batch, look, texts, shapes)

    def _spelling(
        self, op: int, kind: int, arity: int, column: int, value: float, threshold: float
    ) -> str:
        if op == CONSTANT:
            return self.scope.constant_text(value, kind == BOOLEAN)
        if op == VARIABLE:
            return self.column_name(column)
        key = (TABLE[op], arity, Protection(threshold, value) if TABLE[op].protection else None)
        if key not in self._names:
            self._names[key] = self.function_name(*key)
        return self._names[key]

    def column_name(self, column: int) -> str:
        name = self.scope.column_name(column)
        return in_quotes(name) if name in self._quoted_names else name

    @cached_property
    def _quoted_names(self) -> set[str]:
        return {*filter(self.needs_quotes, self.scope.columns), *self.scope.within_other_names}

    def function_name(self, operator: Operator, arity: int, protection: Protection | None) -> str:
        return self.scope.function_name(operator, arity, protection)

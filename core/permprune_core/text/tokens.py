"""What the text dialects share: tokens, the parser's stack, and the spelling of nodes."""

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from permprune_core.text.builder import Symbol, at_arity, build_from_postfix, constant_symbol
from permprune_core.text.compiled import CompiledText, Grammar, resolve_tokens
from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.names import in_quotes, is_quoted, may_stand_bare, unquoted
from permprune_core.text.printer import Layout, Rank, Shape, print_trees
from permprune_core.trees.arrays import Ints, costed_tiles
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.forest import Forest
from permprune_core.trees.operators import CONSTANT, TABLE, VARIABLE, Meaning, Protection
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import ABSENT, BOOLEAN, Batch, Tree

MANTISSA = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
SIGNED_NUMBER = re.compile(rf"[-+]?{MANTISSA}(?:[eE][-+]?[0-9]+)?")
COMMENT = "\n# "  # a saved model may end in one
_TEXT_PER_PAUSE = 2**22  # characters, for the compiled reader
_NODES_PER_PAUSE = {False: 2**14, True: 2**20}  # by whether the printer is compiled


class TokenError(Exception):
    """A fault at a token. Its place in the text is worked out only if there is one."""

    def __init__(self, token: int, error: TreeError | str) -> None:
        self.token = token
        self.error = TreeError("syntax", error) if isinstance(error, str) else error


def also_an_expression(name: str) -> TreeError:
    return TreeError(
        "ambiguous_name",
        f"{quoted(name)} is both a column and an expression. For the column, put it in those "
        "quotes. For the expression, put quotes around a name or spaces around a sign in it.",
    )


@dataclass(slots=True)
class Pending:
    """An operator that awaits its last operand, or a bracket that is still open."""

    symbol: Symbol | None  # None for a plain bracket
    token: int
    operands: int = 1
    rank: int = Rank.BRACKET

    def never_closed(self, what: str = "'('") -> TokenError:
        return TokenError(self.token, f"unbalanced parentheses: this {what} is never closed.")


class Parser:
    """Goes through tokens and collects nodes in postfix order, while operators wait on a stack."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens, self.at = tokens, 0  # the last token is empty
        self._numbered = enumerate(tokens)
        self.nodes: list[tuple[Symbol, int]] = []
        self.pending: list[Pending] = []

    def __iter__(self) -> Iterator[str]:
        for at, token in self._numbered:
            self.at = at
            yield token

    def advance(self) -> str:
        self.at, token = next(self._numbered)
        return token

    def unexpected(self, wanted: str) -> TreeError:
        found = quoted(self.tokens[self.at]) if self.tokens[self.at] else "the end of the text"
        return TreeError("syntax", f"expected {wanted}, but found {found}.")

    def pop(self) -> Pending:
        """Applies the last pending operator, or closes the last bracket."""
        if not self.pending:
            raise TreeError("syntax", "unbalanced parentheses: this ')' closes nothing.")
        if (entry := self.pending.pop()).symbol:
            try:
                self.nodes.append((at_arity(entry.symbol, entry.operands), entry.operands))
            except TreeError as error:
                raise TokenError(entry.token, error) from None
        return entry

    def reduce(self, least_rank: int) -> None:
        """Applies the pending operators that bind at least so tightly."""
        while self.pending and self.pending[-1].rank >= least_rank:
            self.pop()


class TextNotation(Notation):
    """A notation whose trees are text. A subclass gives its grammar and its operators' shapes."""

    PLAIN_NAME: ClassVar[re.Pattern[str]]  # a name that TOKEN keeps in one piece
    TOKEN: ClassVar[str]
    AFTER_NAME: ClassVar[str] = ""  # a lookahead that holds where a name ends
    GRAMMAR: ClassVar[Grammar]
    UNUSUAL: ClassVar[str] = ""  # whatever else the compiled reader would misread
    PREFIXES: ClassVar[dict[str, Symbol]] = {}  # the signs that stand before one operand
    FIXED_NAMES: ClassVar[dict[str, str]] = {}  # by operator, whatever else a user calls it
    PREFERS_COLUMNS: ClassVar[bool] = False  # whether `log(P)` may be a column, beside `P`
    STRICT: ClassVar[type["TextNotation"] | None] = None  # the same without a typist's liberties

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        # Libraries print column names unquoted, so only the list of names can tell where one ends.
        self._bare_names = set(filter(may_stand_bare, scope.columns))
        self._awkward = {name for name in self._bare_names if not self.PLAIN_NAME.fullmatch(name)}
        names = "|".join(map(re.escape, sorted(self._awkward, key=len, reverse=True)))
        self._token = re.compile(f"(?:{names or '(?!)'}){self.AFTER_NAME}|{self.TOKEN}")
        numeric = (re.escape(name) for name in scope.columns if SIGNED_NUMBER.fullmatch(name))
        self._unusual = "|".join(filter(None, [names, *numeric, self.UNUSUAL]))
        self._is_parameter: Callable[[str], bool] = lambda name: False
        self.has_parameters = False
        self._leaves: dict[str, Symbol] = {}
        self._functions: dict[str, Symbol] = {}
        self._function_names: dict[tuple[Meaning, int], str] = {}

    @abstractmethod
    def read_tokens(self, parser: Parser) -> None:
        """Fills the parser with one tree's nodes. A `TreeError` is put down to its last token."""

    @abstractmethod
    def needs_quotes(self, name: str) -> bool:
        """Says whether a column's name would not read back if it were written as it is."""

    def read(self, source: object) -> Tree:
        if not isinstance(source, str):
            raise TreeError("syntax", f"A tree in dialect {self.scope.dialect.name} is a string.")
        source = source.partition(COMMENT)[0]
        try:
            return self.parse([*self._token.findall(source), ""])
        except TokenError as fault:
            match = next(islice(self._token.finditer(source), fault.token, None), None)
            character = match.start() if match else len(source)
            raise fault.error.at(f"character {character + 1}") from None

    def parse(self, tokens: list[str]) -> Tree:
        """Builds the tree from tokens, the last of which is empty. Raises `TokenError`."""
        parser = Parser(tokens)
        try:
            self.read_tokens(parser)
        except TreeError as error:
            raise TokenError(parser.at, error) from None
        if parser.pending:
            raise parser.pending[-1].never_closed()
        return build_from_postfix(parser.nodes, self.scope.labels)

    def read_all(self, sources: Sequence[object], compiled: CompiledText | None) -> Forest:
        if compiled is None:
            return self.read_each(enumerate(sources))
        texts = [source if isinstance(source, str) else "" for source in sources]
        if self._unusual:
            unusual = re.compile(self._unusual)
            texts = ["" if unusual.search(text) else text for text in texts]
        parts, is_left = [], np.full(len(texts), True)
        for tile in costed_tiles(np.array([len(text) + 1 for text in texts]), _TEXT_PER_PAUSE):
            scanned = compiled.scan(texts[tile], self.GRAMMAR)
            parts.append(resolve_tokens(scanned, np.r_[tile], self._scanned, self.scope.labels))
            is_left[parts[-1].formulas.ids] = False
            checkpoint()
        if (left := np.flatnonzero(is_left).tolist()) or not parts:
            parts.append(self.read_each((number, sources[number]) for number in left))
        return Forest.joined(parts)

    def _scanned(self, token: str, arity: int) -> Symbol:
        # The compiled reader takes every character beyond ASCII for a letter.
        if not token.isascii() and (token != token.strip() or not self._token.fullmatch(token)):
            raise TreeError("syntax", f"{quoted(token)} is not a name.")
        if arity == 1 and token in self.PREFIXES:
            return self.PREFIXES[token]
        return at_arity(self.function(token), arity) if arity else self.leaf(token)

    def opens_call(self, token: str) -> bool:
        return token[-1:] == "(" and token != "(" and token not in self._awkward

    def function(self, token: str) -> Symbol:
        if not (symbol := self._functions.get(token)):
            symbol = self._functions[token] = self.scope.function(token.rstrip("(").strip())
        return symbol

    def leaf(self, token: str) -> Symbol:
        if symbol := self._leaves.get(token):
            return symbol
        if self._is_parameter(token):
            symbol = constant_symbol(token, math.nan)
        elif is_quoted(token):
            symbol = self.scope.terminal(unquoted(token, self.scope.columns))
        elif not self.PREFERS_COLUMNS and self.is_also_an_expression(token):
            raise also_an_expression(token)
        else:
            symbol = self.number(token.strip()) or self.terminal(token.strip())
        self._leaves[token] = symbol
        return symbol

    def number(self, text: str) -> Symbol | None:
        """Returns the constant that the text spells, if it is a number."""
        return constant_symbol(text, float(text)) if SIGNED_NUMBER.fullmatch(text) else None

    def terminal(self, name: str) -> Symbol:
        """Looks up a name without quotes, in any spelling that the dialect allows."""
        return self.scope.terminal(name)

    def with_parameters(self, is_parameter: Callable[[str], bool]) -> Self:
        """Returns a reader to which such names are constants that have no value yet."""
        reader = copy(self)
        reader._is_parameter, reader._leaves, reader.has_parameters = is_parameter, {}, True
        return reader

    def is_also_an_expression(self, name: str) -> bool:
        """Says whether a column's name also reads as a formula, as `log(P)` does beside `P`."""
        try:
            return name in self._awkward and len(self._without_awkward_names.read(name)) > 1
        except TreeError:
            return False

    @cached_property
    def _without_awkward_names(self) -> "TextNotation":
        own = self.scope
        scope = Scope(own.dialect, own.width, None, own.operators, own.constants)
        scope.first_position, scope.allows_positions = own.first_position, own.allows_positions
        scope.columns = {n: at for n, at in own.columns.items() if self.PLAIN_NAME.fullmatch(n)}
        return (self.STRICT or type(self))(scope)

    def write(self, tree: Tree) -> str:
        batch = Batch.pack([tree.nodes], tree.labels)
        return self.finish(print_trees(self.layout(batch, *self._spellings(batch)))[0])

    def write_all(
        self, formulas: Batch, sources: Sequence[object], compiled: CompiledText | None
    ) -> list[Any]:
        layout, texts = self.layout(formulas, *self._spellings(formulas)), []
        printer = compiled.print_trees if compiled else print_trees
        for tile in costed_tiles(formulas.lengths, _NODES_PER_PAUSE[bool(compiled)]):
            look = layout.look[formulas.offsets[tile.start] : formulas.offsets[tile.stop]]
            texts += printer(layout._replace(batch=formulas.tile(tile), look=look))
            checkpoint()
        return list(map(self.finish, texts))

    def finish(self, text: str) -> str:
        """Makes a printed tree into what its tool takes."""
        return text

    def _spellings(self, batch: Batch) -> tuple[list[str], Ints]:
        """Returns texts, and the number of each node's: as it was typed, or else a new one."""
        labels, nodes = self.scope.labels, batch.nodes
        texts, is_own = list(map(str, labels.texts)), batch.labels is labels
        numbers = labels.numbers_of(nodes) if is_own else np.full(len(nodes), ABSENT)
        if names := self._quoted_names:  # neither such a name nor a number like it may stay bare
            is_like = [text in names or text.removeprefix("-") in names for text in texts]
            numbers[np.array([*is_like, False])[numbers] & (nodes["arity"] == 0)] = ABSENT
        is_new = numbers == ABSENT
        new = nodes.compress(is_new)[["op", "type", "arity", "column", "value", "threshold"]]
        numbers[is_new] = len(texts) + np.arange(len(new))
        return texts + [self._new_spelling(*node) for node in new.tolist()], numbers

    def _new_spelling(
        self, op: int, kind: int, arity: int, column: int, value: float, threshold: float
    ) -> str:
        if op == CONSTANT:
            text = self.scope.dialect.truth_values[value != 0] if kind == BOOLEAN else repr(value)
            return self.scope.unlike_any_column(text, value)
        if op == VARIABLE:
            return self.column_name(column)
        operator, names = TABLE[op], self._function_names
        key = (Meaning(operator, operator.protection and Protection(threshold, value)), arity)
        if key not in names:
            names[key] = self.FIXED_NAMES.get(operator.name) or self.scope.function_name(*key)
        return names[key]

    def layout(self, batch: Batch, texts: Sequence[str], numbers: Ints) -> Layout:
        """Gives each operator its shape. Node `i` is spelt `texts[numbers[i]]`."""
        arity, look = batch.nodes["arity"], numbers.copy()
        inner = arity > 0
        kinds, look[inner] = np.unique((2 * numbers + (arity == 1))[inner], return_inverse=True)
        shapes = [self.shape(texts[kind // 2], bool(kind % 2)) for kind in kinds.tolist()]
        return Layout(batch, look, texts, shapes)

    def shape(self, name: str, unary: bool) -> Shape:
        """Returns how the operator of this name is written."""
        return Shape(f"{name}(")

    def column_name(self, column: int) -> str:
        """Writes a column's name so that it reads back as that column."""
        name = self.scope.column_name(column)
        return in_quotes(name) if name in self._quoted_names else name

    @cached_property
    def _quoted_names(self) -> set[str]:
        return {*filter(self.needs_quotes, self.scope.columns), *self.scope.within_other_names}

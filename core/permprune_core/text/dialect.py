"""A dialect, and the scope in which one request's names get their meanings."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from permprune_core.text import builder
from permprune_core.text.builder import Symbol, at_arity, function_symbol, variable_symbol
from permprune_core.text.compiled import CompiledText
from permprune_core.text.names import LeftSide, within_formula_names
from permprune_core.trees.arrays import Floats
from permprune_core.trees.definition import Definition
from permprune_core.trees.errors import Notice, TreeError, notice, quoted
from permprune_core.trees.forest import Forest
from permprune_core.trees.labels import codes_of
from permprune_core.trees.operators import FUNCTIONS, OWN, VARIABLE, Meaning, meaning_of
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Labels, Tree

_COLUMNS_IN_A_MESSAGE = 8


class Notation(ABC):
    """Reads and writes one dialect's trees within one scope."""

    def __init__(self, scope: "Scope") -> None:
        self.scope = scope

    @abstractmethod
    def read(self, source: object) -> Tree: ...

    @abstractmethod
    def write(self, tree: Tree) -> str | dict[str, Any]:
        """Writes a tree. A node keeps its spelling if it was read in this scope."""

    def left_side(self, source: object) -> LeftSide | None:
        """Returns what a formula says about its target, which `read` passes over."""
        return None

    def read_all(self, sources: Sequence[object], compiled: CompiledText | None) -> Forest:
        return self.read_each(enumerate(sources))

    def read_each(self, sources: Iterable[tuple[int, object]]) -> Forest:
        """Reads numbered sources one by one. A text that is repeated is read once."""
        outcomes: dict[int, Tree | TreeError] = {}
        known: dict[object, Tree | TreeError] = {}
        for number, source in sources:
            key = source if isinstance(source, str) else number
            if key not in known:
                checkpoint()
                try:
                    known[key] = source if isinstance(source, Tree) else self.read(source)
                except TreeError as error:
                    known[key] = error
            outcomes[number] = known[key]
        return Forest.of(outcomes, self.scope.labels)

    def write_all(
        self, formulas: Batch, sources: Sequence[object], compiled: CompiledText | None
    ) -> list[Any]:
        written = []
        for position, source in enumerate(sources):
            written.append(self.write_like(formulas.tree_at(position), source))
            checkpoint()
        return written

    def write_like(self, tree: Tree, source: object) -> str | dict[str, Any]:
        """Writes a tree in the form that `source` came in, where the dialect has several."""
        return self.write(tree)


@dataclass(frozen=True)
class Dialect:
    """One library's notation, and what its names mean."""

    name: str
    notation: Callable[["Scope"], Notation]
    functions: Mapping[str, str]  # from the dialect's names to our operators
    reserved: tuple[str, ...] = ()  # our names that its users give meanings of their own
    overloads: Mapping[str, dict[int, str]] = field(default_factory=dict)  # by name and arity
    position_prefixes: tuple[str, ...] = ()  # "X" if X0 is the first column
    first_position: int = 0
    first_position_varies: bool = False  # between the tools that print this dialect
    terminals: Mapping[str, float] = field(default_factory=dict)
    truth_values: tuple[str, str] = ("0.0", "1.0")
    variadic: bool = True  # whether `add(a, b, c)` is allowed
    signs_are_binary: bool = True  # false where `(+ a b c)` and `(- a)` are allowed
    arithmetic: tuple[str, ...] = ()  # the names that the library has in any run
    bare_whole_numbers: bool = False  # whether 2 is as good as 2.0
    tolerance: float = 1e-6  # how closely float64 can match the library's own predictions

    @cached_property
    def vocabulary(self) -> dict[str, str]:
        """Returns every name that it reads: its own, and ours wherever those are free."""
        ours = {name: name for name in FUNCTIONS if name not in self.reserved}
        return ours | {"if": "if_then_else", "ite": "if_then_else", **self.functions}


@dataclass(frozen=True)
class Unit:
    """The user's value is `scale` times the one that a tree reads, plus `offset`."""

    scale: float = 1.0
    offset: float = 0.0

    def of_range(self, ends: tuple[float, float]) -> tuple[float, float]:
        """Converts a range of the tree's values to the user's."""
        low, high = sorted(self.scale * end + self.offset for end in ends)
        return low, high

    def after(self, further: "Unit") -> "Unit":
        """Returns the unit of this column once it has been scaled further."""
        return Unit(self.scale * further.scale, self.scale * further.offset + self.offset)


class Scope:
    """What the names in one request's trees mean: its columns, constants and operators."""

    def __init__(
        self,
        dialect: Dialect,
        width: int,
        names: Sequence[str] | None = None,
        operators: Mapping[str, Meaning | Definition] | None = None,
        constants: Mapping[str, float] | None = None,
        first_position: int | None = None,
    ) -> None:
        self.first_position = dialect.first_position if first_position is None else first_position
        self.dialect, self.width, self.names = dialect, width, names
        self.columns = {name.strip(): column for column, name in enumerate(names or ())}
        self.operators, self.constants = operators or {}, constants or {}
        self.own_functions: list[Definition | Callable[..., Floats]] = [
            meaning for meaning in self.operators.values() if isinstance(meaning, Definition)
        ]
        # If a Pipeline came before the trees: the names of the columns that it was given and, for
        # each column of the trees', its unit and its place among those, where it has one.
        self.given_names: Sequence[str] = ()
        self.units: Sequence[Unit] = ()
        self.places: Sequence[int | None] = ()
        self.target_is_transformed = False
        self.labels = Labels()
        self.read_by_position = False
        self.categories: dict[int, dict[str | float, int]] = {}  # each one's code, by column
        prefixes = "|".join(dialect.position_prefixes) or "(?!)"
        self._positional = re.compile(f"(?:{prefixes})(0|[1-9][0-9]{{0,8}})")
        # Beside a column called X1, reading X0 as a position could silently pick the wrong one.
        self.allows_positions = not any(map(self._positional.fullmatch, self.columns))

    def notation(self) -> Notation:
        return self.dialect.notation(self)

    def function(self, spelt: str) -> Symbol:
        """Looks up an operator's name, among the user's own before the dialect's."""
        name = self._known_name(spelt)
        if isinstance(meaning := self.operators.get(name), Definition):
            return builder.own_symbol(spelt, meaning.arity, self.own_functions.index(meaning))
        if meaning:
            return function_symbol(spelt, meaning)
        symbol = function_symbol(spelt, meaning_of(self.dialect.vocabulary[name]))
        overloads = self.dialect.overloads.get(name, {}).items()
        symbol.overloads = {n: function_symbol(spelt, meaning_of(op)) for n, op in overloads}
        if not self.dialect.variadic:
            symbol.operator = replace(symbol.operator, variadic=False)
        return symbol

    def _known_name(self, spelt: str) -> str:
        """Returns the operator's name as it is spelt, or else in any letter case."""
        if spelt in self.operators or spelt in self.dialect.vocabulary:
            return spelt
        own = [name for name in self.operators if name.lower() == spelt.lower()]
        if len(own) > 1:
            alike = " or ".join(map(quoted, own[:2]))
            raise TreeError("ambiguous_name", f"{quoted(spelt)} could be {alike} of `operators`.")
        if own or spelt.lower() in self.dialect.vocabulary:
            return own[0] if own else spelt.lower()
        raise TreeError(
            "unknown_operator",
            f"dialect {self.dialect.name} has no operator {quoted(spelt)}. Say what it computes in "
            '`operators`, as in {"my_log": "log_abs"}, {"bump(x)": "1 / (1 + x^4)"} or '
            '{"my_div": {"op": "div", "threshold": 0.001, "fallback": 1}}.',
        )

    def function_name(self, meaning: Meaning, arity: int) -> str:
        """Finds a name that computes this. The user's own come first, and then signs."""
        dialect, op = self.dialect, meaning.operator.name
        for name in (*self.operators, *sorted(dialect.functions, key=lambda n: n[0].isalpha())):
            if arity == 2 or name[0].isalpha() or not dialect.signs_are_binary:
                with suppress(TreeError):
                    symbol = at_arity(self.function(name), arity)
                    if (symbol.operator.name, symbol.protection) == (op, meaning.protection):
                        return name
        problem = f"Dialect {dialect.name} has no name for {op} of {arity} operands."
        raise TreeError("unknown_operator", problem)

    def definition_of(self, op: int, column: int) -> Definition | None:
        """Returns the definition that a node calls, if any."""
        function = self.own_functions[column] if op == OWN else None
        return function if isinstance(function, Definition) else None

    def terminal(self, name: str) -> Symbol:
        """Looks up a column, else a named constant, else a column by position or in any case."""
        if name in self.columns:
            if name in self.constants:
                raise TreeError("ambiguous_name", f"{quoted(name)} is a column and a constant.")
            return self._named_variable(name, self.columns[name])
        for named in (self.constants, self.dialect.terminals):
            if name in named:
                return builder.constant_symbol(name, named[name])
        position = self._position(name)
        if position is not None and self.allows_positions and 0 <= position < self.width:
            self.read_by_position = True
            return variable_symbol(name, position)
        if (other := self.in_another_case(name)) is None:
            raise self._missing_column(name)
        note = f"{quoted(name)} was read as the column {quoted(other)}, which differs only in case."
        return self._named_variable(name, self.columns[other], notice("letter_case", note))

    def _named_variable(self, name: str, column: int, warning: Notice | None = None) -> Symbol:
        if (position := self._position(name)) not in (None, column):
            warning = notice(
                "name_position_mismatch",
                f"{name} was read from the column of that name, which is at index {column}. "
                f"As a default name in {self.dialect.name} it would mean index {position}.",
            )
        return variable_symbol(name, column, warning)

    def column(self, name: object) -> Symbol:
        """Looks up a column that a JSON object gives by its name or its index."""
        if isinstance(name, str):
            return self.terminal(name.strip())
        if type(name) is not int:
            raise TreeError("syntax", "a column is given by its name or its index.")
        if not 0 <= name < self.width:
            raise self._missing_column(name)
        self.read_by_position = True
        return variable_symbol(name, name)

    def _missing_column(self, name: str | int) -> TreeError:
        columns = f": {self.listed_columns()}" if self.columns else ", with no names in `columns`"
        advice = "If it is a named constant, give its value in `constants`."
        position = self._position(name) if isinstance(name, str) else None
        if self.allows_positions and position in (-1, self.width):
            other = 1 - self.first_position
            advice = f"If the variables count from {other}, set `first_index` (--first-index)"
            advice += " to it."
        problem = f"there is no column {quoted(name)}. The data has {self.width}{columns}."
        return TreeError("unknown_variable", f"{problem} {advice}")

    def listed_columns(self) -> str:
        names = map(self.shown_name, range(min(self.width, _COLUMNS_IN_A_MESSAGE)))
        more = ", ..." if self.width > _COLUMNS_IN_A_MESSAGE else ""
        return ", ".join(map(quoted, names)) + more

    def _position(self, name: str) -> int | None:
        match = self._positional.fullmatch(name)
        return int(match[1]) - self.first_position if match else None

    def is_positional(self, label: str | int) -> bool:
        """Says whether a variable that is spelt so was read by its position."""
        if not isinstance(label, str) or (name := label.strip("|")) in self.columns:
            return False
        return self._position(name) is not None or self.in_another_case(name) is None

    def in_another_case(self, name: str) -> str | None:
        """Returns the one column whose name differs from this only in letter case."""
        return self._by_folded_name.get(name.casefold())

    @cached_property
    def _by_folded_name(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for name in self.columns:
            found[name.casefold()] = None if name.casefold() in found else name
        return found

    @cached_property
    def within_other_names(self) -> set[str]:
        functions = {*FUNCTIONS, *self.dialect.vocabulary, *self.operators}
        return within_formula_names(self.columns, functions)

    def column_label(self, column: int) -> str | int:
        """Returns the column's name, or else its index."""
        return self.names[column].strip() if self.names else column

    def column_name(self, column: int) -> str:
        """Returns the column's name, or else the dialect's default name for it."""
        if self.names:
            return self.shown_name(column)
        return f"{self.dialect.position_prefixes[0]}{column + self.first_position}"

    def shown_name(self, column: int) -> str:
        """Returns the column's name, or else `x` and the user's number for it."""
        return self.names[column].strip() if self.names else f"x{column + self.first_position}"

    def variable_name(self, tree: Tree, column: int) -> str:
        """Returns the column's name, or else how the tree spells it."""
        is_it = (tree.nodes["op"] == VARIABLE) & (tree.nodes["column"] == column)
        spelt = None if self.names else self.labels.texts[tree.nodes["label"][is_it][0]]
        return spelt if isinstance(spelt, str) and spelt else self.shown_name(column)

    def unit(self, column: int) -> Unit:
        return self.units[column] if self.units else Unit()

    def with_category_codes(self, table: Table) -> Table:
        """Adds a column of codes to the table for each column that a tree splits by category."""
        coded = [codes_of(table.cells(at), codes, np.nan) for at, codes in self.categories.items()]
        return replace(table, X=np.column_stack([table.X, *coded])) if coded else table

    def unlike_any_column(self, text: str, value: float) -> str:
        """Adds zeros to a constant's text while a column has that name, as `450` may be."""
        while text in self.columns or text.removeprefix("-") in self.columns:
            mantissa, e, exponent = (text if text[-1].isdigit() else repr(value)).partition("e")
            text = f"{mantissa}{'0' if '.' in mantissa else '.0'}{e}{exponent}"
        return text

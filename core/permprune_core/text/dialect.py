"""A dialect, and the scope in which one request's names get their meanings."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from permprune_core.text.builder import (
    Symbol,
    at_arity,
    constant_symbol,
    function_symbol,
    own_symbol,
    variable_symbol,
)
from permprune_core.text.compiled import CompiledText
from permprune_core.text.left_sides import LeftSide
from permprune_core.text.quoting import within_formula_names
from permprune_core.trees.arrays import Floats
from permprune_core.trees.definition import Definition
from permprune_core.trees.errors import Doubt, TreeError, quoted
from permprune_core.trees.forest import Forest
from permprune_core.trees.labels import Label, canonical, codes_of
from permprune_core.trees.operators import (
    FUNCTIONS,
    OWN,
    VARIABLE,
    Meaning,
    Operator,
    Protection,
    meaning_of,
)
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
        """A node keeps its spelling if it was read in this scope, and else gets the dialect's."""

    def left_side(self, source: object) -> LeftSide | None:
        """Gives what a formula says about its target, which `read` passes over."""
        return None

    def read_all(self, sources: Sequence[object], compiled: CompiledText | None) -> Forest:
        return self.read_each(enumerate(sources))

    def read_each(self, sources: Iterable[tuple[int, object]]) -> Forest:
        """One by one, each with its number. A text that is repeated is read once."""
        outcomes: dict[int, Tree | TreeError] = {}
        known: dict[object, Tree | TreeError] = {}
        for number, source in sources:
            key = source if isinstance(source, str) else number
            if isinstance(source, Tree):
                known[key] = source
            elif key not in known:
                checkpoint()
                try:
                    known[key] = self.read(source)
                except TreeError as error:
                    known[key] = error
            outcomes[number] = known[key]
        return Forest.of(outcomes, self.scope.labels)

    def write_all(
        self, formulas: Batch, sources: Sequence[object], compiled: CompiledText | None
    ) -> list[Any]:
        written = []
        for position, source in enumerate(sources):
            tree = formulas.tree_at(position)
            written.append(self.write_like(tree, source))
            checkpoint()
        return written

    def write_like(self, tree: Tree, source: object) -> str | dict[str, Any]:
        """In the form that `source` came in, where the dialect has several."""
        return self.write(tree)


@dataclass(frozen=True)
class Dialect:
    name: str
    notation: Callable[["Scope"], Notation]
    functions: Mapping[str, str]  # from the dialect's names to our operators
    reserved: tuple[str, ...] = ()  # our names that its users give meanings of their own
    overloads: Mapping[tuple[str, int], str] = field(default_factory=dict)  # by name and arity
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
        """Every name that it reads: its own, and ours wherever those are free."""
        ours = {name: name for name in FUNCTIONS if name not in self.reserved}
        return ours | {"if": "if_then_else", "ite": "if_then_else", **self.functions}


@dataclass(frozen=True)
class Unit:
    """The user's value is `scale` times the one that a tree reads, plus `offset`."""

    scale: float = 1.0
    offset: float = 0.0

    def of_range(self, ends: tuple[float, float]) -> tuple[float, float]:
        low, high = sorted(self.scale * end + self.offset for end in ends)
        return low, high

    def after(self, further: "Unit") -> "Unit":
        return Unit(self.scale * further.scale, self.scale * further.offset + self.offset)


class Scope:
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
        self.categories: dict[int, dict[str | float, int]] = {}
        prefixes = "|".join(dialect.position_prefixes) or "(?!)"
        self._positional = re.compile(f"(?:{prefixes})(0|[1-9][0-9]{{0,8}})")
        # Beside a column called X1, reading X0 as a position could silently pick the wrong one.
        self.allows_positions = not any(map(self._positional.fullmatch, self.columns))

    def notation(self) -> Notation:
        return self.dialect.notation(self)

    def function(self, spelt: str) -> Symbol:
        name = self._known_name(spelt)
        if name in self.operators:
            meaning = self.operators[name]
            if isinstance(meaning, Definition):
                return own_symbol(spelt, meaning.arity, self.own_functions.index(meaning))
            return function_symbol(spelt, meaning)
        overloads = {
            arity: function_symbol(spelt, meaning_of(operator))
            for (overloaded, arity), operator in self.dialect.overloads.items()
            if overloaded == name
        }
        symbol = function_symbol(spelt, meaning_of(self.dialect.vocabulary[name]), overloads)
        if self.dialect.variadic:
            return symbol
        return replace(symbol, operator=replace(symbol.operator, variadic=False))

    def _known_name(self, spelt: str) -> str:
        """As it is spelt, or else in any letter case. The user's own names come first."""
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

    def function_name(self, operator: Operator, arity: int, protection: Protection | None) -> str:
        """A name that computes this: the user's own before the dialect's, and a sign if any."""
        built_in = sorted(self.dialect.functions, key=lambda name: name[0].isalpha())
        for name in (*self.operators, *built_in):
            if arity != 2 and not name[0].isalpha() and self.dialect.signs_are_binary:
                continue
            with suppress(TreeError):
                symbol = at_arity(self.function(name), arity)
                if (symbol.operator.name, symbol.protection) == (operator.name, protection):
                    return name
        raise TreeError(
            "unknown_operator",
            f"Dialect {self.dialect.name} has no name for {operator.name} of {arity} operands.",
        )

    def definition_of(self, op: int, column: int) -> Definition | None:
        """Of a node, if it calls one."""
        function = self.own_functions[column] if op == OWN else None
        return function if isinstance(function, Definition) else None

    def column_name(self, column: int) -> str:
        if self.names:
            return self.names[column].strip()
        return f"{self.dialect.position_prefixes[0]}{column + self.first_position}"

    def variable_name(self, tree: Tree, column: int) -> str:
        """The column's name, or else how the tree spells it."""
        if not self.names:
            is_it = (tree.nodes["op"] == VARIABLE) & (tree.nodes["column"] == column)
            spelt = self.labels.texts[tree.nodes["label"][is_it][0]]
            return spelt if isinstance(spelt, str) and spelt else self.shown_name(column)
        return self.names[column].strip()

    def terminal(self, name: str) -> Symbol:
        """A column by name, else a named constant, else a column by position or in another case."""
        if name in self.columns:
            if name in self.constants:
                raise TreeError("ambiguous_name", f"{quoted(name)} is a column and a constant.")
            column = self.columns[name]
            return variable_symbol(name, column, self._about_position(name, column))
        for named in (self.constants, self.dialect.terminals):
            if name in named:
                return constant_symbol(name, named[name])
        position = self.position(name)
        if position is not None and self.allows_positions and 0 <= position < self.width:
            self.read_by_position = True
            return variable_symbol(name, position)
        if (other := self.in_another_case(name)) is None:
            raise self.missing_column(name)
        note = f"{quoted(name)} was read as the column {quoted(other)}, which differs only in case."
        doubt = self._about_position(name, self.columns[other]) or Doubt("letter_case", note)
        return variable_symbol(name, self.columns[other], doubt)

    def in_another_case(self, name: str) -> str | None:
        """The one column whose name differs from this only in letter case."""
        alike = self._by_folded_name.get(name.casefold(), ())
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.columns:
            found.setdefault(name.casefold(), []).append(name)
        return found

    @cached_property
    def within_other_names(self) -> set[str]:
        functions = {*FUNCTIONS, *self.dialect.vocabulary, *self.operators}
        return within_formula_names(self.columns, functions)

    def _about_position(self, name: str, column: int) -> Doubt | None:
        if (position := self.position(name)) in (None, column):
            return None
        return Doubt(
            "name_position_mismatch",
            f"{name} was read from the column of that name, which is at index {column}. "
            f"As a default name in {self.dialect.name} it would mean index {position}.",
        )

    def column(self, name: object) -> Symbol:
        """A column by name or by index."""
        if isinstance(name, str):
            return self.terminal(name.strip())
        if type(name) is not int:
            raise TreeError("syntax", "a column is given by its name or its index.")
        if not 0 <= name < self.width:
            raise self.missing_column(name)
        self.read_by_position = True
        return variable_symbol(name, name)

    def column_label(self, column: int) -> str | int:
        return self.names[column].strip() if self.names else column

    def shown_name(self, column: int) -> str:
        """In the output forms: the column's name, or else `x` and the user's number for it."""
        return self.names[column].strip() if self.names else f"x{column + self.first_position}"

    def unit(self, column: int) -> Unit:
        return self.units[column] if self.units else Unit()

    def category_column(self, column: int) -> int:
        """Where `with_category_codes` puts this column's codes."""
        self.categories.setdefault(column, {})
        return self.width + list(self.categories).index(column)

    def category_code(self, column: int, category: Label) -> int:
        codes = self.categories.setdefault(column, {})
        return codes.setdefault(canonical(category), len(codes))

    def with_category_codes(self, table: Table) -> Table:
        """The table and, for each column that a tree splits by category, a column of codes."""
        coded = [codes_of(table.cells(at), codes, np.nan) for at, codes in self.categories.items()]
        return replace(table, X=np.column_stack([table.X, *coded])) if coded else table

    def listed_columns(self) -> str:
        names = map(self.shown_name, range(min(self.width, _COLUMNS_IN_A_MESSAGE)))
        return ", ".join(map(quoted, names)) + ", ..." * (self.width > _COLUMNS_IN_A_MESSAGE)

    def missing_column(self, name: str | int) -> TreeError:
        columns = f": {self.listed_columns()}" if self.columns else ", with no names in `columns`"
        advice = "If it is a named constant, give its value in `constants`."
        position = self.position(name) if isinstance(name, str) else None
        if self.allows_positions and position in (-1, self.width):
            other = 1 - self.first_position
            advice = (
                f"If the variables count from {other}, set `first_index` (--first-index) to it."
            )
        return TreeError(
            "unknown_variable",
            f"there is no column {quoted(name)}. The data has {self.width}{columns}. " + advice,
        )

    def constant_text(self, value: float, boolean: bool) -> str:
        """A new constant, at full precision."""
        text = self.dialect.truth_values[value != 0] if boolean else repr(value)
        return self.unlike_any_column(text, value)

    def unlike_any_column(self, text: str, value: float) -> str:
        """Adds zeros to a constant's text while a column has that name, as `450` may be."""
        while text in self.columns or text.removeprefix("-") in self.columns:
            mantissa, e, exponent = (text if text[-1].isdigit() else repr(value)).partition("e")
            text = f"{mantissa}{'0' if '.' in mantissa else '.0'}{e}{exponent}"
        return text

    def in_dialect(self, dialect: Dialect) -> "Scope":
        return Scope(dialect, self.width, self.names, self.operators, self.constants)

    def with_alias(self, alias: str, column: int) -> "Scope":
        scope = copy(self)
        scope.columns = self.columns | {alias: column}
        return scope

    def without_awkward_names(self, plain: re.Pattern[str]) -> "Scope":
        scope = Scope(
            self.dialect, self.width, None, self.operators, self.constants, self.first_position
        )
        scope.columns = {name: at for name, at in self.columns.items() if plain.fullmatch(name)}
        scope.allows_positions = self.allows_positions
        return scope

    def is_positional(self, label: str | int) -> bool:
        """Whether a variable that is spelt so was read by its position."""
        if not isinstance(label, str) or (name := label.strip("|")) in self.columns:
            return False
        return self.position(name) is not None or self.in_another_case(name) is None

    def position(self, name: str) -> int | None:
        match = self._positional.fullmatch(name)
        return int(match[1]) - self.first_position if match else None

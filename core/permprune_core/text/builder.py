"""Assembles a tree from symbols in postfix order. Every dialect's reader ends here."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from permprune_core.text.literals import spelling_of, with_columns_typed
from permprune_core.trees.arrays import Records
from permprune_core.trees.errors import Notice, TreeError, quoted
from permprune_core.trees.labels import number_for
from permprune_core.trees.operators import CODES, TABLE, Meaning, Operator, Protection
from permprune_core.trees.tree import ABSENT, LABEL, NODE, NUMBER, Labels, Tree, prefix_positions

NODE_STRUCT = struct.Struct("=" + "".join(NODE[name].char for name in NODE.names or ()))
# Which operands of a conditional are conditions, and which are its possible results.
_CONDITIONALS = {
    "if_then_else": (slice(0, 1), slice(1, None)),
    "piecewise": (slice(1, None, 2), slice(0, None, 2)),
}

Record = tuple[float, ...]  # the fields of one NODE


@dataclass(eq=False, slots=True)
class Symbol:
    """What one name or number in a tree stands for."""

    label: str | int | None  # None for a constant that came as a number, not as text
    operator: Operator
    value: float = 0.0  # of a constant
    column: int = 0  # of a variable, or the number of an own function
    protection: Protection | None = None
    warning: Notice | None = None  # a warning for every tree that uses it
    overloads: Mapping[int, "Symbol"] | None = None  # what the name means at another arity
    is_literal: bool = False  # whether it is a category or a time
    record: bytes = field(init=False)  # a NODE, but for the fields that depend on its place

    def __post_init__(self) -> None:
        op, rule = CODES[self.operator.name], self.protection
        value, threshold = (rule.fallback, rule.threshold) if rule else (self.value, 0.0)
        kind = LABEL if self.is_literal else self.operator.boolean or isinstance(self.value, bool)
        self.record = NODE_STRUCT.pack(op, kind, 0, 0, 0, 0, self.column, value, threshold)

    def number_in(self, labels: Labels) -> int:
        return labels.number(self.label, self.value)


SymbolNode = tuple[Symbol, int]  # a symbol and its number of operands


def constant_symbol(label: str | None, value: float) -> Symbol:
    return Symbol(label, TABLE[CODES["constant"]], value)


def literal_symbol(text: str) -> Symbol:
    return Symbol(spelling_of(text), TABLE[CODES["constant"]], number_for(text), is_literal=True)


def variable_symbol(label: str | int, column: int, warning: Notice | None = None) -> Symbol:
    return Symbol(label, TABLE[CODES["variable"]], column=column, warning=warning)


def function_symbol(label: str, meaning: Meaning) -> Symbol:
    return Symbol(label, meaning.operator, protection=meaning.protection)


def own_symbol(label: str, arity: int, number: int) -> Symbol:
    """Returns a call to function `number` of the batch's `own_functions`."""
    return Symbol(label, replace(TABLE[CODES["own"]], arity=arity), column=number)


def records_of(symbols: Iterable[Symbol]) -> Records:
    return np.frombuffer(bytearray().join([symbol.record for symbol in symbols]), dtype=NODE)


def at_arity(symbol: Symbol, operands: int) -> Symbol:
    """Returns what the name means with this many operands, or raises if it takes no such number."""
    if operands == symbol.operator.arity:
        return symbol
    symbol = (symbol.overloads or {}).get(operands, symbol)
    if (operator := symbol.operator).takes(operands):
        return symbol
    wanted = f"{operator.arity} or more" if operator.variadic else str(operator.arity)
    if operator.name == "piecewise":
        wanted = "an even number of"
    noun = "argument" if wanted == "1" else "arguments"
    raise TreeError("wrong_arity", f"{quoted(symbol.label)} takes {wanted} {noun}, not {operands}.")


def build_from_postfix(
    postfix: Sequence[SymbolNode], labels: Labels, types: Sequence[int] | None = None
) -> Tree:
    """Builds a tree. `types` has each node's type in prefix order, if the model declares them."""
    in_order, arities = [symbol for symbol, _ in postfix], [arity for _, arity in postfix]
    symbols = {symbol: symbol.number_in(labels) for symbol in dict.fromkeys(in_order)}
    nodes, sizes = records_of(in_order), np.fromiter(subtree_sizes(arities), int)
    nodes["label"] = [symbols[symbol] for symbol in in_order]
    nodes["arity"], nodes["size"], nodes["origin"] = arities, sizes, prefix_positions(sizes)
    if types is not None:
        nodes["type"] = np.array(types)[nodes["origin"]]
    elif any(map(needs_types, symbols)):
        infer_types(nodes)
    if any(symbol.is_literal for symbol in symbols):
        nodes = with_columns_typed(Tree(nodes, labels))
    return Tree(nodes, labels, [symbol.warning for symbol in symbols if symbol.warning])


def build_from_prefix(
    prefix: Sequence[SymbolNode], labels: Labels, types: Sequence[int] | None = None
) -> Tree:
    postfix = [prefix[number] for number in postfix_order([arity for _, arity in prefix])]
    return build_from_postfix([(at_arity(symbol, n), n) for symbol, n in postfix], labels, types)


def new_record(name: str, value: float = 0.0) -> Record:
    """Returns a node that was not submitted, for `joined_records`."""
    return CODES[name], NUMBER, TABLE[CODES[name]].arity, 0, ABSENT, ABSENT, 0, value, 0.0


def joined_records(postfix: Sequence[Record]) -> Records:
    """Returns the nodes of one tree, with their sizes worked out anew."""
    nodes = np.array(postfix, dtype=NODE)
    nodes["size"] = subtree_sizes(nodes["arity"].tolist())
    return nodes


def subtree_sizes(arities: Iterable[int]) -> list[int]:
    """Returns each node's subtree size, for nodes in postfix order."""
    sizes: list[int] = []
    for arity in arities:
        size = 1
        while arity:
            size += sizes[-size]
            arity -= 1
        sizes.append(size)
    return sizes


def postfix_order(arities: Sequence[int]) -> list[int]:
    """Returns the prefix positions in postfix order, or raises unless they make just one tree."""
    order: list[int] = []
    unfinished: list[int] = []
    lacking = [1]  # operands still to come; the first cell stands for the root
    for number, arity in enumerate(arities):
        if lacking == [0]:
            raise TreeError("syntax", "the tree is complete before this node.").at(f"node {number}")
        lacking[-1] -= 1
        unfinished.append(number)
        lacking.append(arity)
        while unfinished and not lacking[-1]:
            lacking.pop()
            order.append(unfinished.pop())
    if unfinished:
        error = TreeError("wrong_arity", f"{lacking[-1]} of its arguments are missing.")
        raise error.at(f"node {unfinished[-1]}")
    if not order:
        raise TreeError("syntax", "The tree has no nodes.")
    return order


def needs_types(symbol: Symbol) -> bool:
    return symbol.operator.logical or symbol.operator.name in _CONDITIONALS


def infer_types(nodes: Records) -> None:
    """Marks the variables and conditionals that are Boolean, which only their places show."""
    operators = [TABLE[op] for op in nodes["op"].tolist()]
    boolean, values = nodes["type"], nodes["value"].tolist()
    operands: list[list[int]] = []
    waiting: list[int] = []
    for node, arity in enumerate(nodes["arity"].tolist()):
        operands.append(waiting[len(waiting) - arity :])
        waiting[len(waiting) - arity :] = [node]
        if parts := _CONDITIONALS.get(operators[node].name):
            boolean[node] = boolean[operands[node][parts[1]]].any()

    for node in reversed(range(len(nodes))):
        read_as_boolean = operands[node] if operators[node].logical else []
        if parts := _CONDITIONALS.get(operators[node].name):
            read_as_boolean = operands[node] if boolean[node] else operands[node][parts[0]]
        for operand in read_as_boolean:
            name = operators[operand].name
            is_flag = name == "constant" and values[operand] in (0, 1)
            if is_flag or name == "variable" or name in _CONDITIONALS:
                boolean[operand] = True

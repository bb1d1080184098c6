"""Small changes to a formula that the search does not make, and that must pay in the score."""

from collections.abc import Collection, Iterator, Mapping
from statistics import fmean

from permprune_core.algebra.expressions import (
    Expression,
    is_a_free_number,
    nodes_of,
    number,
    replaced,
    subtrees,
)
from permprune_core.algebra.labelled import Partition
from permprune_core.algebra.vocabulary import ROLES, Vocabulary
from permprune_core.searching.products import call
from permprune_core.searching.tuning import NUDGE, SIMPLE_CONSTANTS
from permprune_core.trees.operators import CODES, VARIABLE
from permprune_core.trees.tree import NUMBER

_LARGEST_FREED = 64  # nodes
_NEARLY = 0.15
Partitions = Mapping[frozenset[int], Partition]  # by one column, or by two


def freed(
    tree: Expression, vocabulary: Vocabulary, positive: Collection[int]
) -> Iterator[Expression]:
    """Yields the formula with each round number set free, as all the rows may show it to be off."""
    parts = subtrees(nodes_of(tree)) if tree.size <= _LARGEST_FREED else []
    bases = {id(part.operands[0]) for part in parts if ROLES[part.head.op] in ("pow", "sqrt")}
    for node, part in enumerate(parts):
        head, power = part.head, None
        if is_a_free_number(part) and head.value and not 2 * head.value % 1:
            yield replaced(tree, node, number(head.value * (1 + NUDGE)))
        elif ROLES[head.op] == "sqrt":
            power = part.operands[0], number(0.5 + NUDGE)
        elif (head.op, head.type) == (VARIABLE, NUMBER) and id(part) not in bases:
            power = (part, number(1 + NUDGE)) if head.column in positive else None
        if power and "pow" in vocabulary.operators:
            yield replaced(tree, node, vocabulary.call("pow", *power))


def fixed(tree: Expression) -> Iterator[Expression]:
    """Yields the formula with each exponent that is nearly a round number fixed at that."""
    for node, part in enumerate(subtrees(nodes_of(tree))):
        if ROLES[part.head.op] == "pow" and is_a_free_number(exponent := part.operands[1]):
            nearest = round(2 * exponent.head.value) / 2
            if nearest and 0 < abs(exponent.head.value - nearest) < _NEARLY:
                yield replaced(tree, node - 1, number(nearest))


def by_category(tree: Expression, partitions: Partitions) -> Iterator[Expression]:
    """Yields the formula with one more constant that goes by category, or with one fewer."""
    parts, singles = subtrees(nodes_of(tree)), [p for own, p in partitions.items() if len(own) == 1]
    in_lookups = {id(each) for part in parts if _is_a_lookup(part) for each in part.operands}

    def spread(partition: Partition, value: float, first: float | None = None) -> Expression:
        values = [number(value)] * len(partition.names)
        return partition.lookup(values if first is None else [number(first), *values[1:]])

    for node, part in enumerate(parts):
        if is_a_free_number(part) and id(part) not in in_lookups:
            value = part.head.value * (1 + NUDGE * (not 2 * part.head.value % 1))
            yield from (replaced(tree, node, spread(each, value)) for each in singles)
        elif _is_a_lookup(part):
            value, nodes = _typical(part), nodes_of(part)
            own = frozenset(nodes["column"][nodes["op"] == VARIABLE].tolist())
            finer = (each for columns, each in partitions.items() if own < columns)
            yield from (replaced(tree, node, spread(each, value)) for each in finer)
            yield replaced(tree, node, number(value))
    # Where the formula has a factor or an offset already, the first category keeps that.
    for each in singles if tree.size > 1 else ():
        yield from (call("mul", spread(each, 1 + NUDGE, first), tree) for first in (None, 1.0))
        yield from (call("add", tree, spread(each, NUDGE * 1e-30, first)) for first in (None, 0.0))


def pooled(tree: Expression) -> Expression:
    """Returns the formula with one typical value for each constant that goes by category."""
    for node, part in reversed(list(enumerate(subtrees(nodes_of(tree))))):
        if _is_a_lookup(part):
            tree = replaced(tree, node, number(_typical(part)))
    return tree


def _typical(lookup: Expression) -> float:
    value = fmean(each.head.value for each in lookup.operands[::2])
    return value * (1 + NUDGE) if value in SIMPLE_CONSTANTS else value


def _is_a_lookup(part: Expression) -> bool:
    return part.head.op == CODES["piecewise"]

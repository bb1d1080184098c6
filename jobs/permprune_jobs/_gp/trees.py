"""Formulas in the packed form that the service reads, and their variation."""

from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

from permprune_core.text.dialects.packed import NEXT_CONSTANT
from permprune_core.trees.operators import FUNCTIONS


class PackedTree(NamedTuple):
    """A formula as codes. Its lists are shared between trees, and so are never changed."""

    codes: list[int]  # in prefix order
    constants: list[float]

    def packed(self) -> dict[str, Any]:
        return {"codes": self.codes, "constants": self.constants}


def constant(value: float) -> PackedTree:
    return PackedTree([NEXT_CONSTANT], [value])


class Alphabet:
    """A code is an index into `names`, then a column, or else NEXT_CONSTANT.

    Evolution picks among the `chosen` operators. Those after them serve to scale and shift.
    """

    def __init__(self, chosen: Sequence[str], width: int) -> None:
        self.names = list(dict.fromkeys([*chosen, "add", "sub", "mul"]))
        self.chosen, self.width = range(len(set(chosen))), width
        self.first_column = len(self.names)
        self.arity = [FUNCTIONS[name].arity for name in self.names] + [0] * (width + 1)
        self.unary = [code for code in self.chosen if self.arity[code] == 1]
        symbols = [*({"op": n} for n in self.names), *({"variable": at} for at in range(width))]
        self.reading: dict[str, Any] = {"dialect": "json", "symbols": symbols}  # a call's options

    def variable(self, column: int) -> PackedTree:
        return PackedTree([self.first_column + column], [])

    def call(self, name: str, *operands: PackedTree) -> PackedTree:
        tree = PackedTree([self.names.index(name)], [])
        for operand in operands:
            tree.codes.extend(operand.codes)
            tree.constants.extend(operand.constants)
        return tree

    def _span(self, tree: PackedTree, node: int) -> tuple[slice, slice]:
        """Returns where the subtree at a node has its codes and its constants."""
        codes, arity, stop, lacking = tree.codes, self.arity, node, 1
        while lacking:
            lacking += arity[codes[stop]] - 1
            stop += 1
        first = codes[:node].count(NEXT_CONSTANT)
        return slice(node, stop), slice(first, first + codes[node:stop].count(NEXT_CONSTANT))

    def subtree(self, tree: PackedTree, node: int) -> PackedTree:
        codes, constants = self._span(tree, node)
        return PackedTree(tree.codes[codes], tree.constants[constants])

    def grafted(self, tree: PackedTree, node: int, branch: PackedTree) -> PackedTree:
        codes, constants = self._span(tree, node)
        return PackedTree(
            tree.codes[:node] + branch.codes + tree.codes[codes.stop :],
            tree.constants[: constants.start] + branch.constants + tree.constants[constants.stop :],
        )

    def _add_terminal(self, tree: PackedTree, rng: Random) -> None:
        if rng.random() < 0.5:
            tree.codes.append(self.first_column + rng.randrange(self.width))
        else:
            tree.codes.append(NEXT_CONSTANT)
            tree.constants.append(rng.randint(1, 10) / 10)

    def random_of_size(self, size: int, rng: Random) -> PackedTree:
        """Grows a tree of this size, or less if that takes an operator of one operand."""
        tree, pending = PackedTree([], []), [size]
        while pending:
            below = pending.pop() - 1
            if not below or (below == 1 and not self.unary):
                self._add_terminal(tree, rng)
                continue
            choices = self.unary if below == 1 else self.chosen
            tree.codes.append(rng.choice(choices) if len(choices) > 1 else choices[0])
            if self.arity[tree.codes[-1]] == 1:
                pending.append(below)
            else:
                left = rng.randint(1, below - 1)
                pending += (below - left, left)
        return tree

    def random_within_depth(self, levels: int, rng: Random) -> PackedTree:
        """Grows a tree whose nodes above the last level are as often operators as terminals."""
        tree, pending = PackedTree([], []), [levels]
        while pending:
            below = pending.pop() - 1
            if below and rng.random() < 0.5:
                tree.codes.append(rng.choice(self.chosen))
                pending += [below] * self.arity[tree.codes[-1]]
            else:
                self._add_terminal(tree, rng)
        return tree

    def crossover_point(self, tree: PackedTree, internal_share: float, rng: Random) -> int:
        internal = rng.random() < internal_share and len(tree.codes) > 1
        while True:
            node = rng.randrange(len(tree.codes))
            if bool(self.arity[tree.codes[node]]) == internal:
                return node

    def crossed(
        self, mother: PackedTree, father: PackedTree, internal_share: float, rng: Random
    ) -> PackedTree:
        branch = self.subtree(father, self.crossover_point(father, internal_share, rng))
        return self.grafted(mother, self.crossover_point(mother, internal_share, rng), branch)

    def mutated(self, tree: PackedTree, levels: int, rng: Random) -> PackedTree:
        node = rng.randrange(len(tree.codes))
        return self.grafted(tree, node, self.random_within_depth(levels, rng))

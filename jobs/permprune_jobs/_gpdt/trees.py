"""Decision trees as genes, and their variation. No attribute is ever repeated on a branch."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

# In prefix order, each split's attribute or else LEAF. A leaf predicts its majority class.
Genes = tuple[int, ...]
LEAF = -1


class Shape(NamedTuple):
    """For each node: where its subtree ends, and sets of attributes as bits."""

    ends: list[int]
    above: list[int]
    within: list[int]


class Space:
    """The trees over some attributes, each with its number of branches."""

    def __init__(self, branches: Sequence[int]) -> None:
        self.attributes = len(branches)
        self.arity = [*branches, 0]  # so that LEAF can index it
        self._bit = [*(1 << attribute for attribute in range(len(branches))), 0]

    def shape(self, tree: Genes) -> Shape:
        above, pending = [], [0]
        for gene in tree:
            above.append(context := pending.pop())
            if gene != LEAF:
                pending += [context | self._bit[gene]] * self.arity[gene]
        ends, within = list(range(1, len(tree) + 1)), [0] * len(tree)
        for node in range(len(tree) - 1, -1, -1):
            if (gene := tree[node]) != LEAF:
                child, used = node + 1, self._bit[gene]
                for _ in range(self.arity[gene]):
                    used |= within[child]
                    child = ends[child]
                ends[node], within[node] = child, used
        return Shape(ends, above, within)

    def children(self, tree: Genes) -> list[Genes]:
        ends, first, found = self.shape(tree).ends, 1, []
        while first < len(tree):
            found.append(tree[first : ends[first]])
            first = ends[first]
        return found

    def random_tree(self, levels: int, node_limit: int, rng: Random) -> Genes:
        """Below the root, and above the last level, three nodes in four are splits."""
        genes: list[int] = []
        pending = [(levels, 0)]
        while pending:
            below, context = pending.pop()
            splits = below and (not genes or rng.random() < 0.75)
            gene = self._unused(context, rng) if splits else LEAF
            if len(genes) + 1 + len(pending) + self.arity[gene] > node_limit:
                gene = LEAF
            genes.append(gene)
            pending += [(below - 1, context | self._bit[gene])] * self.arity[gene]
        return tuple(genes)

    def crossed(self, mother: Genes, hers: Shape, father: Genes, his: Shape, rng: Random) -> Genes:
        node = rng.randrange(len(mother))
        context = hers.above[node]
        donor = rng.choice([at for at, used in enumerate(his.within) if not used & context])
        return mother[:node] + father[donor : his.ends[donor]] + mother[hers.ends[node] :]

    def mutated(self, tree: Genes, x: float, rng: Random) -> Genes:
        """Each node changes with probability `x / length`, as often to a leaf as to a split."""
        chance, random = x / len(tree), rng.random
        # From the last node back, so that a change moves none of those still to come.
        for node in [node for node in range(len(tree) - 1, -1, -1) if random() < chance]:
            splits = random() < 0.5
            if splits or tree[node] != LEAF:
                shape = self.shape(tree)
                gene = self._unused(shape.above[node] | shape.within[node], rng) if splits else LEAF
                if gene != LEAF or not splits:
                    tree = self.replaced(tree, shape, node, gene)
        return tree

    def replaced(self, tree: Genes, shape: Shape, node: int, gene: int) -> Genes:
        """The node keeps its first children. Any more that it needs are leaves."""
        kept, stop = min(self.arity[gene], self.arity[tree[node]]), node + 1
        for _ in range(kept):
            stop = shape.ends[stop]
        added = (LEAF,) * (self.arity[gene] - kept)
        return (*tree[:node], gene, *tree[node + 1 : stop], *added, *tree[shape.ends[node] :])

    def _unused(self, used: int, rng: Random) -> int:
        """LEAF if no attribute is left."""
        if used.bit_count() == self.attributes:
            return LEAF
        while used >> (attribute := rng.randrange(self.attributes)) & 1:
            pass
        return attribute

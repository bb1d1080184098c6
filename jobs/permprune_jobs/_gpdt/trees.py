"""Decision trees as genes: their variation, and their leaves' rows as the service counts them."""

from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from permprune_core.text.dialects.json import VERSION
from permprune_core.trees.arrays import Floats
from permprune_core.trees.labels import Label, canonical, codes_of
from permprune_core.trees.table import Table
from permprune_jobs._inputs import Service, without_errors

# In prefix order, each split's attribute or else LEAF. A leaf predicts its majority class.
Genes = tuple[int, ...]
LEAF = -1
Split = dict[str, Any]  # a node of dialect json, less its `value`


class Shape(NamedTuple):
    """For each node: where its subtree ends, and sets of attributes as bits."""

    ends: list[int]
    above: list[int]
    within: list[int]


class Space:
    """The trees over some attributes, none of which is ever repeated on a branch."""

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
        """Grows a tree in which, between the root and the last level, three nodes in four split."""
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
        """Changes each node with probability `x / length`, as often to a leaf as to a split."""
        chance, random = x / len(tree), rng.random
        # From the last node back, so that a change moves none of those still to come.
        for node in [node for node in range(len(tree) - 1, -1, -1) if random() < chance]:
            splits = random() < 0.5
            if splits or tree[node] != LEAF:
                shape = self.shape(tree)
                gene = self._unused(shape.above[node] | shape.within[node], rng) if splits else LEAF
                if gene != LEAF or not splits:
                    tree = self._replaced(tree, shape, node, gene)
        return tree

    def _replaced(self, tree: Genes, shape: Shape, node: int, gene: int) -> Genes:
        """Gives a node another gene. It keeps its first children, and further ones are leaves."""
        kept, stop = min(self.arity[gene], self.arity[tree[node]]), node + 1
        for _ in range(kept):
            stop = shape.ends[stop]
        added = (LEAF,) * (self.arity[gene] - kept)
        return (*tree[:node], gene, *tree[node + 1 : stop], *added, *tree[shape.ends[node] :])

    def _unused(self, used: int, rng: Random) -> int:
        """Draws an attribute that is not among the bits of `used`, or LEAF if none is left."""
        if used.bit_count() == self.attributes:
            return LEAF
        while used >> (attribute := rng.randrange(self.attributes)) & 1:
            pass
        return attribute


def branch_count(split: Split) -> int:
    return len(split["cuts"]) + 1 if "cuts" in split else len(split["categories"])


def _as_numbers(rows: Table, split: Split) -> Floats:
    """Returns the split's column or, if it goes by category, each row's branch."""
    column = rows.names.index(split["split"]) if rows.names else split["split"]
    if "cuts" in split:
        return rows.X[:, column]
    branches = {canonical(each): at for at, each in enumerate(split["categories"])}
    return codes_of(rows.cells(column), branches, split.get("missing", 0))


def _by_cuts(split: Split, column: int) -> Split:
    """Returns the same split, on what `_as_numbers` gives."""
    cuts = split.get("cuts") or [at + 0.5 for at in range(branch_count(split) - 1)]
    return {"split": column, "cuts": cuts, "missing": split.get("missing", 0), "value": 0}


class LeafCounter:
    """Sends genes to the service as trees of dialect `json`, with a split for each attribute.

    It sends only numbers, as every call would check each cell of text again.
    """

    def __init__(
        self, service: Service, rows: Table, splits: list[Split], classes: list[Label]
    ) -> None:
        codes = codes_of(
            np.asarray(rows.target), {canonical(c): at for at, c in enumerate(classes)}, -1
        )
        self.space = Space(list(map(branch_count, splits)))
        self._service, self._classes = service, classes
        X = np.column_stack([_as_numbers(rows, each) for each in splits] or [codes])
        self._rows = Table(X, codes, rows.weight)
        self._splits = [*splits, {}]  # so that LEAF can index it
        # Counting needs no predictions, so any class will do.
        self._symbols = [*(_by_cuts(each, at) for at, each in enumerate(splits)), {"value": 0}]

    def count(self, trees: Sequence[Genes]) -> Floats:
        """Returns the rows of each class, for each leaf of each tree in turn."""
        leaf = len(self._symbols) - 1
        packed = [{"codes": [leaf if gene == LEAF else gene for gene in tree]} for tree in trees]
        reading = {
            "dialect": "json",
            "symbols": self._symbols,
            "classes": [*range(len(self._classes))],
        }
        results = self._service.evaluate(packed, self._rows, leaf_counts=True, **reading)
        counts = [leaf for result in without_errors(results) for leaf in result.leaf_counts or ()]
        return np.array(counts, dtype=np.float64)

    def as_json(self, tree: Genes) -> dict[str, Any]:
        """Writes a tree whose nodes predict their majority class or, if empty, their parent's."""
        counts = np.zeros((len(tree), len(self._classes)))
        counts[np.array(tree) == LEAF] = self.count([tree])
        ends, nodes = self.space.shape(tree).ends, []
        inherited = [np.ones(len(self._classes))]
        for node, gene in enumerate(tree):
            own, parents = counts[node : ends[node]].sum(axis=0), inherited.pop()
            shares = own / own.sum() if own.any() else parents
            inherited += [shares] * self.space.arity[gene]
            prediction = {"value": self._classes[shares.argmax()], "shares": shares.tolist()}
            nodes.append(self._splits[gene] | prediction | {"count": float(own.sum())})
        return {"version": VERSION, "classes": self._classes, "nodes": nodes}

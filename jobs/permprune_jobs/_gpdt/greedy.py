"""A tree grown from the top, as one founder. Chance alone is slow to build a large tree."""

import numpy as np

from permprune_core.trees.arrays import Floats, even_tiles
from permprune_jobs._gpdt.evolution import LeafCounter
from permprune_jobs._gpdt.fitness import bits, structure_bits
from permprune_jobs._gpdt.settings import GPDTSettings
from permprune_jobs._gpdt.trees import LEAF, Genes, Space


def grow(count_leaves: LeafCounter, space: Space, settings: GPDTSettings) -> tuple[Genes, int]:
    """The tree, and the evaluations spent: one per attribute and level, and at most half of all."""
    tree: Genes = (LEAF,)
    spent = 0
    while space.attributes and spent + space.attributes <= settings.evaluations // 2:
        spent += space.attributes
        savings = _savings(count_leaves, space, tree, settings.batch)
        choices, room = [LEAF] * len(savings), settings.node_limit - len(tree)
        for leaf in np.argsort(-savings.max(axis=1), kind="stable").tolist():
            best = int(savings[leaf].argmax())
            if savings[leaf, best] > 0 and space.arity[best] <= room:
                choices[leaf], room = best, room - space.arity[best]
        if max(choices) == LEAF:
            break
        tree = _split(space, tree, choices)
    return tree, spent


def _savings(count_leaves: LeafCounter, space: Space, tree: Genes, batch: int) -> Floats:
    """In bits, for each leaf and attribute. One that is repeated parts no rows, and so loses."""
    leaves, columns = tree.count(LEAF), []
    for part in even_tiles(space.attributes, batch):
        tried = range(space.attributes)[part]
        counts = count_leaves([_split(space, tree, [each] * leaves) for each in tried])
        ends = np.cumsum([leaves * space.arity[each] for each in tried])
        for own_counts in np.split(counts, ends[:-1]):
            by_leaf = own_counts.reshape(leaves, -1, counts.shape[1])
            price = structure_bits(1, by_leaf.shape[1] - 1, space.attributes, counts.shape[1])
            columns.append(bits(by_leaf.sum(axis=1)) - bits(by_leaf).sum(axis=1) - price)
    return np.column_stack(columns).round(9)


def _split(space: Space, tree: Genes, choices: list[int]) -> Genes:
    """Each leaf gives way to its choice."""
    stumps = ((choice, *[LEAF] * space.arity[choice]) for choice in choices)
    return tuple(new for gene in tree for new in (next(stumps) if gene == LEAF else (gene,)))

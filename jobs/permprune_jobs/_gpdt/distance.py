"""How many point mutations turn one tree into another.

A point mutation makes a split a leaf, makes a leaf a split of leaves, or changes a split's
attribute, keeping its first children. The trees on the way may repeat an attribute, so this is a
lower bound for the job's own mutation, which may need a detour.
"""

from functools import cache

from permprune_jobs._gpdt.trees import LEAF, Genes, Space


def distance(space: Space, start: Genes, goal: Genes) -> int:
    def built_anew(tree: Genes) -> int:
        return len(tree) - tree.count(LEAF)

    @cache
    def between(here: Genes, there: Genes) -> int:
        if LEAF in (here[0], there[0]):
            return (here[0] != LEAF) + built_anew(there)
        old, new = space.children(here), space.children(there)

        def keeping(count: int) -> int:
            kept = min(count, len(old))
            return sum(map(between, old[:kept], new)) + sum(map(built_anew, new[kept:]))

        directly = (here[0] != there[0]) + keeping(len(old))
        # By way of a leaf, or of a split with fewer branches, several children go at once.
        return min(directly, *(2 + keeping(arity) for arity in set(space.arity)))

    return between(start, goal)

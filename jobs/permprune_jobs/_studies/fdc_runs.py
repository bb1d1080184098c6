"""Random walks among decision trees, with each step's fitness and distance from a target."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, product
from random import Random

import numpy as np

from permprune_core.trees.arrays import Ints
from permprune_jobs._gpdt.attributes import Attributes
from permprune_jobs._gpdt.distance import distance
from permprune_jobs._gpdt.documents import Documents
from permprune_jobs._gpdt.fitness import STUDIED_FITNESSES, fitnesses
from permprune_jobs._gpdt.trees import LEAF, Genes, Space
from permprune_jobs._rows import Dataset
from permprune_jobs._service import Service
from permprune_jobs._studies.runner import seed_of
from permprune_jobs._studies.store import Run

KINDS = ("symmetric", "anti-symmetric")
STARTS = ("a random tree", "the target")
BRANCHES = (2, 3, 2, 4, 3, 2)
_SYMMETRIC_LEVELS, _LOPSIDED_LEVELS = (1, 2, 2, 3, 3), (2, 3, 4, 5, 6)
_X, _EXAMPLES, _LARGEST_START = 0.05, 500, 100
SPACE = Space(BRANCHES)


def _mirrored(tree: Genes) -> Genes:
    return (tree[0], *(gene for c in reversed(SPACE.children(tree)) for gene in _mirrored(c)))


def target_of(kind: str, number: int, rng: Random) -> tuple[Genes, list[int]]:
    """A tree, and its leaves' classes. They alternate, so that no split is idle."""
    if kind == "symmetric":
        others = Space(BRANCHES[1:]).random_tree(_SYMMETRIC_LEVELS[number], _LARGEST_START, rng)
        half = tuple(gene if gene == LEAF else gene + 1 for gene in others)
        classes = [leaf % 2 for leaf in range(half.count(LEAF))]
        return (0, *half, *_mirrored(half)), classes + classes[::-1]
    spine = rng.sample(range(len(BRANCHES)), _LOPSIDED_LEVELS[number])
    leaves = 1 + sum(BRANCHES[attribute] - 1 for attribute in spine)
    return (*spine, *[LEAF] * leaves), [leaf % 2 for leaf in range(leaves)]


def _labels(tree: Genes, classes: list[int], X: Ints) -> Ints:
    labels, pending, left = np.empty(len(X), dtype=np.int64), [np.arange(len(X))], iter(classes)
    for gene in tree:
        rows = pending.pop()
        if gene == LEAF:
            labels[rows] = next(left)
        else:
            pending += [rows[X[rows, gene] == value] for value in reversed(range(BRANCHES[gene]))]
    return labels


@dataclass(frozen=True)
class Walk:
    kind: str
    target: int
    start: str
    number: int
    steps: int
    study_seed: int

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.target}/{self.start}/{self.number}"

    def run(self, service: Service) -> Run:
        shared = seed_of(self.study_seed, f"{self.kind}/{self.target}")
        target, classes = target_of(self.kind, self.target, Random(shared))
        X = np.random.default_rng(shared).integers(0, BRANCHES, (_EXAMPLES, len(BRANCHES)))
        rng = Random(seed_of(self.study_seed, self.key))
        walk = [target if self.start == "the target" else SPACE.random_tree(4, _LARGEST_START, rng)]
        for _ in range(self.steps):
            walk.append(SPACE.mutated(walk[-1], _X, rng))
        # Most steps change nothing, so each stay is kept once, with its length.
        stays = [(tree, len(list(same))) for tree, same in groupby(walk)]
        trees = [tree for tree, _ in stays]
        splits = [{"split": at, "categories": list(range(n))} for at, n in enumerate(BRANCHES)]
        rows = Dataset.of((X, _labels(target, classes, X)))
        counts = Documents(service, rows, Attributes(splits, {}), [0, 1]).count_leaves(trees)
        return {
            "kind": self.kind,
            "target": self.target + 1,
            "target_nodes": len(target),
            "start": self.start,
            "trial": self.number,
            "stays": [length for _, length in stays],
            "distance": [distance(SPACE, tree, target) for tree in trees],
            **{
                n: fitnesses(n, 1, len(BRANCHES), trees, counts).tolist() for n in STUDIED_FITNESSES
            },
        }


def walks(trials: int, steps: int, seed: int) -> Iterator[Walk]:
    for number, kind, target, start in product(range(trials), KINDS, range(5), STARTS):
        yield Walk(kind, target, start, number, steps, seed)

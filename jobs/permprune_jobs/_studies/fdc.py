"""`permprune study fdc`: fitness-distance correlation."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby, product
from pathlib import Path
from random import Random

import numpy as np

from permprune_core.trees.arrays import Ints
from permprune_core.trees.table import Table
from permprune_jobs._gpdt.fitness import STUDIED_FITNESSES, fitnesses
from permprune_jobs._gpdt.trees import LEAF, Genes, LeafCounter, Space
from permprune_jobs._inputs import Service
from permprune_jobs._studies.runner import Run, Runner, seed_of
from permprune_jobs._studies.writing import (
    grouped,
    markdown_table,
    panels,
    summary_of,
    write_summary,
)

KINDS = ("symmetric", "anti-symmetric")
STARTS = ("a random tree", "the target")
BRANCHES = (2, 3, 2, 4, 3, 2)
_SYMMETRIC_LEVELS, _LOPSIDED_LEVELS = (1, 2, 2, 3, 3), (2, 3, 4, 5, 6)
_X, _EXAMPLES, _LARGEST_START = 0.05, 500, 100
SPACE = Space(BRANCHES)


def study(runner: Runner, trials: int, steps: int, seed: int) -> Path:
    walks = {
        f"{kind}/{number}/{start}/{trial}": partial(_walk, kind, number, start, trial, steps, seed)
        for trial, kind, number, start in product(range(trials), KINDS, range(5), STARTS)
    }
    runs = runner.run({"study": "fdc", "seed": seed, "steps": steps}, walks)
    for (kind,), own in grouped(runs, "kind").items():
        _scatter(runner.folder / f"scatter-{kind}.png", own)
    opening = (
        "# Fitness-distance correlation\n\nThe mean over walks, with its 95% bootstrap interval. "
        "A walk whose distance or fitness never changes has no correlation, and is left out.\n"
    )
    return write_summary(runner.folder, [opening, *_tables(runs)])


def correlation(run: Run, fitness: str) -> float | None:
    pairs = np.repeat([run[fitness], run["distance"]], run["stays"], axis=1)
    return float(np.corrcoef(pairs)[0, 1]) if (np.ptp(pairs, axis=1) > 1e-9).all() else None


def _tables(runs: list[Run]) -> Iterator[str]:
    def means(own: list[Run]) -> Iterator[str]:
        for fitness in STUDIED_FITNESSES:
            values = (correlation(run, fitness) for run in own)
            yield summary_of([value for value in values if value is not None], ".2f")

    for (start,), own in grouped(runs, "start").items():
        rows = [
            [f"{kind} {number}", each[0]["target_nodes"], len(each), *means(each)]
            for (kind, number), each in grouped(own, "kind", "target").items()
        ]
        rows += [[f"all {k}", "", len(e), *means(e)] for (k,), e in grouped(own, "kind").items()]
        yield markdown_table(
            f"Walks from {start}", ["Target", "Nodes", "Walks", *STUDIED_FITNESSES], rows
        )


def _scatter(path: Path, runs: list[Run]) -> None:
    """Plots the walks of the last target, as the paper does."""
    by_start = grouped(list(grouped(runs, "target").values())[-1], "start")
    pairs = list(product(by_start, STUDIED_FITNESSES))
    with panels(path, len(pairs), 3, "Mutations from the target", "Fitness, in bits") as every:
        for axes, (start, fitness) in zip(every, pairs, strict=True):
            for run in by_start[start]:
                axes.scatter(run["distance"], run[fitness], s=8, color="#4477aa", alpha=0.4)
            axes.set_title(f"{fitness}, from {start[0]}")


def _mirrored(tree: Genes) -> Genes:
    return (tree[0], *(gene for c in reversed(SPACE.children(tree)) for gene in _mirrored(c)))


def target_of(kind: str, number: int, rng: Random) -> tuple[Genes, list[int]]:
    """Returns a tree and its leaves' classes. They alternate, so that no split is idle."""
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


def _walk(
    kind: str, number: int, start: str, trial: int, steps: int, seed: int, service: Service
) -> Run:
    """Walks among the trees at random, and notes their fitness and distance from a target."""
    shared = seed_of(seed, f"{kind}/{number}")
    target, classes = target_of(kind, number, Random(shared))
    X = np.random.default_rng(shared).integers(0, BRANCHES, (_EXAMPLES, len(BRANCHES)))
    rng = Random(seed_of(seed, f"{kind}/{number}/{start}/{trial}"))
    walk = [target if start == "the target" else SPACE.random_tree(4, _LARGEST_START, rng)]
    for _ in range(steps):
        walk.append(SPACE.mutated(walk[-1], _X, rng))
    # Most steps change nothing, so each stay is kept once, with its length.
    trees, stays = zip(*((tree, len(list(same))) for tree, same in groupby(walk)), strict=True)
    splits = [{"split": at, "categories": list(range(n))} for at, n in enumerate(BRANCHES)]
    rows = Table(X.astype(np.float64), _labels(target, classes, X).astype(np.float64))
    counts = LeafCounter(service, rows, splits, [0, 1]).count(trees)
    return {
        "kind": kind,
        "target": number + 1,
        "target_nodes": len(target),
        "start": start,
        "trial": trial,
        "stays": stays,
        "distance": [distance(SPACE, tree, target) for tree in trees],
        **{n: fitnesses(n, 1, len(BRANCHES), trees, counts).tolist() for n in STUDIED_FITNESSES},
    }


def distance(space: Space, start: Genes, goal: Genes) -> int:
    """Counts the fewest point mutations that turn one tree into another.

    A point mutation makes a split a leaf, makes a leaf a split of leaves, or changes a split's
    attribute, keeping its first children. The trees on the way may repeat an attribute, so this is
    a lower bound for the job's own mutation, which may need a detour.
    """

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

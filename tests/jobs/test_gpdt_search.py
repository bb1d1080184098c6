"""GPDT's fitnesses, operators, distance and loop."""

from collections import deque
from functools import cache
from math import log2
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import permprune
from permprune_jobs import run_gpdt
from permprune_jobs._gpdt.fitness import fitnesses
from permprune_jobs._gpdt.trees import LEAF, Space
from permprune_jobs._studies.fdc import distance

# Two splits and four leaves, of which the last is empty. There are 4 attributes and 3 classes.
TREE = (0, LEAF, 1, LEAF, LEAF, LEAF)
COUNTS = np.array([[3, 1, 0], [1, 4, 1], [2, 0, 0], [0, 0, 0]], dtype=float)
STRUCTURE = 2 + 4 + 2 * log2(4) + 4 * log2(3)
P_FIRST_CLASS = (4 / 6 * 4 / 6) * (2 / 6 * 3 / 4)
SECOND_CLASS = -4 * log2(5 / 8) - 2 * log2(3 / 8)
FIRST_LEAF = -3 * log2(3 / 4) - log2(1 / 4)
WORKED_OUT = {
    "quinlan": -5 * log2(6 / 8) - log2(2 / 8) + SECOND_CLASS,
    "product": -5 * log2(P_FIRST_CLASS) - log2(1 - P_FIRST_CLASS) + SECOND_CLASS,
    "leafwise": FIRST_LEAF - 4 * log2(4 / 6) - 2 * log2(2 / 6),
    "entropy": FIRST_LEAF - 4 * log2(4 / 6) - 2 * log2(1 / 6),
}


@pytest.mark.parametrize("name", WORKED_OUT)
def test_each_fitness_on_a_small_tree(name):
    batch = np.vstack([[[6, 5, 1]], COUNTS, COUNTS])
    _, *scores = fitnesses(name, 3, 4, [(LEAF,), TREE, TREE], batch)
    assert scores == pytest.approx([STRUCTURE + 3 * WORKED_OUT[name]] * 2)


def is_valid(branches, tree):
    genes = iter(tree)

    def read(above):
        gene = next(genes)
        if gene == LEAF:
            return True
        return gene not in above and all(read({*above, gene}) for _ in range(branches[gene]))

    return read(set()) and next(genes, None) is None


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.lists(st.integers(2, 5), max_size=6), st.integers(0, 2**32), st.floats(0, 20))
def test_the_operators_keep_trees_valid(branches, seed, x):
    space, rng = Space(branches), Random(seed)
    pool = [space.random_tree(levels, 60, rng) for levels in range(6)]
    assert max(map(len, pool)) <= 60
    for _ in range(30):
        mother, father = rng.sample(pool, 2)
        pool.append(space.crossed(mother, space.shape(mother), father, space.shape(father), rng))
        pool.append(space.mutated(pool[-1], x, rng))
    assert all(is_valid(branches, tree) for tree in pool)


def test_a_node_is_hit_with_probability_x_over_length():
    """Each of the two leaves shows half of its hits, and the split all of them."""
    space, rng, stump = Space([2] * 4), Random(0), (0, LEAF, LEAF)
    unchanged = np.mean([space.mutated(stump, 0.6, rng) == stump for _ in range(20_000)])
    assert unchanged == pytest.approx(0.8 * 0.9**2, abs=0.01)


def as_nested(branches, genes):
    gene = next(genes)
    return (
        gene,
        *(as_nested(branches, genes) for _ in range(0 if gene == LEAF else branches[gene])),
    )


def as_genes(nested):
    return (nested[0], *(gene for child in nested[1:] for gene in as_genes(child)))


def neighbours(branches, nested):
    yield (LEAF,)
    for gene, count in enumerate(branches):
        yield (gene, *(nested[1:] + ((LEAF,),) * count)[:count])
    for at in range(1, len(nested)):
        for child in neighbours(branches, nested[at]):
            yield (*nested[:at], child, *nested[at + 1 :])


@cache
def one_mutation_from(branches, tree):
    return list(map(as_genes, neighbours(branches, as_nested(branches, iter(tree)))))


def searched(branches, start, allowed):
    steps, queue = {start: 0}, deque([start])
    while queue:
        here = queue.popleft()
        for tree in one_mutation_from(tuple(branches), here):
            if tree not in steps and allowed(tree):
                steps[tree] = steps[here] + 1
                queue.append(tree)
    return steps


@pytest.mark.parametrize(("branches", "splits"), [([2, 2, 2], 4), ([2, 3], 4), ([2, 4, 4], 3)])
def test_the_distance_is_that_of_a_breadth_first_search(branches, splits):
    space, rng = Space(branches), Random(0)

    @cache
    def is_tiny(tree):
        return len(tree) - tree.count(LEAF) <= splits

    @cache
    def is_legal(tree):
        return is_tiny(tree) and is_valid(branches, tree)

    for start in rng.sample(list(searched(branches, (LEAF,), is_legal)), 6):
        steps = searched(branches, start, is_tiny)
        assert {goal: distance(space, start, goal) for goal in steps} == steps
        assert all(steps[goal] <= n for goal, n in searched(branches, start, is_legal).items())


def test_several_children_can_go_at_once():
    stump = (0, LEAF, LEAF)
    kept = (0, *stump, *stump)
    start, goal = (1, *kept, LEAF, *stump, *stump), (2, *kept, LEAF, LEAF, LEAF)
    assert distance(Space([2, 4, 4]), start, goal) == 2


X = np.random.default_rng(0).integers(0, 2, (200, 6))


def test_each_step_is_one_call_with_no_tree_twice():
    batches = []

    def evaluate(trees, *arguments, **options):
        batches.append([tuple(tree["codes"]) for tree in trees])
        return permprune.evaluate(trees, *arguments, **options)

    service = SimpleNamespace(evaluate=evaluate, prune=permprune.prune)
    chosen = {"data_weight": 1, "population": 30, "batch": 20, "evaluations": 200}
    result = run_gpdt((X, X[:, 0] & X[:, 1]), service=service, **chosen)
    *steps, _ = batches
    assert list(map(len, steps)) == [30, *[20] * 8, 10] and result.evaluations == 200
    assert len({tree for step in steps for tree in step}) == 200
    _, best, mean = np.transpose(result.history)
    assert (np.diff(best) <= 0).all() and (np.diff(mean) <= 1e-9).all()


def test_the_defaults_find_splits_that_pay_only_together():
    y = X[:, 1] ^ X[:, 4]
    result = run_gpdt((X[:100], y[:100]), (X[100:], y[100:]), patience=1000)
    assert (result.nodes_after, result.test_loss) == (7, 0)


def test_the_defaults_make_little_of_noise():
    y = np.random.default_rng(1).integers(0, 2, len(X))
    assert run_gpdt((X, y), patience=1000).nodes_after == 1


@pytest.mark.parametrize("evaluations", [1, 2, 13])
def test_a_tiny_budget_is_kept(evaluations):
    assert run_gpdt((X, X[:, 0]), evaluations=evaluations).evaluations <= evaluations

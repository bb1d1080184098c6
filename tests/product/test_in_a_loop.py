"""What a GP loop calls in every generation: `evaluate_model`, and pruning by `identical`."""

import gzip
import json
import operator
import pickle
import random
from functools import partial

import httpx
import numpy as np
import pytest
from deap import base, creator, gp
from scipy.optimize import curve_fit
from sklearn.tree import DecisionTreeRegressor

import permprune

X = np.random.default_rng(0).uniform(-2, 2, (80, 2))
Y = 3 * np.sin(1.3 * X[:, 0]) + 0.7 * X[:, 1] + np.random.default_rng(1).normal(0, 0.05, 80)

creator.create("LoopLoss", base.Fitness, weights=(-1.0,))
creator.create("LoopTree", gp.PrimitiveTree, fitness=creator.LoopLoss)
creator.create("LoopMerit", base.Fitness, weights=(1.0, -1.0))
creator.create("LoopPareto", gp.PrimitiveTree, fitness=creator.LoopMerit)


def soft(a, b):
    ratio = a / (0.3 + np.abs(b))
    ratio += np.where(ratio > 2, -0.5, 0)
    return np.clip(ratio, -50, 50)


def centred(a):
    return a - np.mean(a)


PSET = gp.PrimitiveSet("main", 2)
for function, arity in {
    operator.add: 2,
    operator.sub: 2,
    operator.mul: 2,
    np.sin: 1,
    soft: 2,
}.items():
    PSET.addPrimitive(function, arity)
PSET.addEphemeralConstant("in_a_loop", partial(random.uniform, -1, 1))
PSET.addTerminal(np.pi, "half_turn")


def tree_of(text, kind=creator.LoopTree, pset=PSET):
    return kind(gp.PrimitiveTree.from_string(text, pset))


def outputs(tree):
    return np.broadcast_to(gp.compile(tree, PSET)(*X.T), len(X))


@pytest.fixture(scope="module")
def population():
    random.seed(0)
    return [creator.LoopTree(gp.genHalfAndHalf(PSET, 1, 5)) for _ in range(150)]


@pytest.mark.parametrize("options", [{}, {"remove_dead_code": True}, {"fit_steps": 3}])
def test_each_copys_fitness_is_its_loss_as_deap_computes_it(population, options):
    before = list(map(str, population))
    copies = permprune.evaluate_model(population, X, Y, pset=PSET, **options)
    assert list(map(str, population)) == before and not any(e.fitness.valid for e in population)
    losses = [np.mean(np.square(outputs(each) - Y)) for each in copies]
    assert [each.fitness.values[0] for each in copies] == pytest.approx(losses, rel=1e-9)
    assert (list(map(str, copies)) != before) == bool(options)
    assert (sum(map(len, copies)) < sum(map(len, population))) == ("remove_dead_code" in options)


def test_a_scaled_fitness_is_that_of_the_best_line_and_a_service_gives_the_same(population, url):
    options = {"linear_scaling": True, "fit_steps": 3, "remove_dead_code": True}
    copies, results = permprune.evaluate_model(
        population, X, Y, pset=PSET, return_report=True, **options
    )
    for tree, result in zip(copies, results, strict=True):
        offset, factor = result.constants[:2]
        loss = np.mean(np.square(offset + factor * outputs(tree) - Y))
        assert tree.fitness.values[0] == result.loss == pytest.approx(loss, rel=1e-6)
        assert loss <= Y.var() * (1 + 1e-6) and result.nodes == len(tree)
    with permprune.Client(url) as client:
        served = permprune.evaluate_model(population, X, Y, pset=PSET, service=client, **options)
    assert [(str(e), e.fitness.values) for e in served] == [
        (str(e), e.fitness.values) for e in copies
    ]


def test_the_constants_that_are_written_back_are_curve_fits():
    tree = tree_of(
        "add(mul(2.5, sin(mul(1.1, ARG0))), mul(add(0.2, 0.3), sub(ARG1, sub(ARG0, ARG0))))"
    )
    copy = permprune.evaluate_model(tree, X, Y, pset=PSET, fit_steps=30, remove_dead_code=True)
    best, _ = curve_fit(lambda x, a, b, c: a * np.sin(b * x[0]) + c * x[1], X.T, Y, [2.5, 1.1, 0.5])
    constants = [node.value for node in copy if isinstance(getattr(node, "value", None), float)]
    assert constants == pytest.approx(best, rel=1e-5) and len(copy) == 10


def test_a_maximised_objective_is_the_opposite_and_a_second_one_is_the_size():
    overflowing = "mul(1e200, mul(1e200, ARG0))"
    trees = [tree_of(text, creator.LoopPareto) for text in ("sin(ARG0)", overflowing)]
    fine, broken = (
        each.fitness.values for each in permprune.evaluate_model(trees, X, Y, pset=PSET)
    )
    assert fine == pytest.approx((-np.mean(np.square(np.sin(X[:, 0]) - Y)), 2))
    assert broken == (-np.inf, 5)


def test_what_has_no_fitness_is_refused():
    with pytest.raises(permprune.ModelError, match="needs a `fitness`"):
        permprune.evaluate_model(tree_of("ARG0", gp.PrimitiveTree), X, Y, pset=PSET)
    with pytest.raises(permprune.ModelError, match="takes DEAP individuals"):
        permprune.evaluate_model(DecisionTreeRegressor().fit(X, Y), X, Y, pset=PSET)


def test_a_tree_keeps_a_lone_fitness_while_it_keeps_its_output():
    dead, idle = "add(ARG1, sub(ARG0, ARG0))", "add(mul(0.7, ARG1), mul(1e-4, ARG0))"
    trees = [tree_of(dead), tree_of(idle), tree_of(dead, creator.LoopPareto)]
    trees = permprune.evaluate_model(trees, X, Y, pset=PSET)
    same = permprune.prune_model(trees, X, pset=PSET, rule="identical")
    assert [(len(e), e.fitness.valid) for e in same] == [(1, True), (7, True), (1, False)]
    assert same[0].fitness == trees[0].fitness
    tested = permprune.prune_model(trees[1], X, Y, pset=PSET)
    assert len(tested) < 7 and not tested.fitness.valid


@pytest.mark.parametrize("options", [{}, {"rule": "identical"}, {"linear_scaling": True}])
@pytest.mark.filterwarnings("ignore:Pruning turned")
def test_the_copies_are_the_same_with_a_report_and_without(population, options):
    copies, results = permprune.prune_model(
        population, X, Y, pset=PSET, return_report=True, **options
    )
    alone = permprune.prune_model(population, X, Y, pset=PSET, **options)
    assert list(map(str, alone)) == list(map(str, copies)) != list(map(str, population))
    assert [each.nodes_after for each in results] == list(map(len, alone))
    assert all(each.tree for each in results)


def test_the_rule_identical_needs_no_targets(url):
    with permprune.Client(url) as client:
        for prune in (permprune.prune, client.prune):
            [result] = prune("x0 * 1 + (x1 - x1)", X, dialect="infix", rule="identical")
            assert (result.tree, result.loss_before, result.loss_after) == ("x0", None, None)
            assert not result.warnings and result.predict(X) == pytest.approx(X[:, 0])
    for own in (result, pickle.loads(pickle.dumps(result))):
        assert "had no targets" in permprune.html_report([own, own])
    leaves = [{"value": "a"}, {"value": "a"}]
    stump = {
        "version": 1,
        "classes": ["a", "b"],
        "nodes": [{"split": 0, "cuts": [0], "value": "a"}, *leaves],
    }
    assert permprune.prune([stump], X, dialect="json", rule="identical")[0].nodes_after == 1
    with pytest.raises(permprune.RequestError, match=r"y: is needed"):
        permprune.prune("x0", X, dialect="infix")


def test_any_language_gets_its_trees_back_from_one_gzipped_request(url):
    symbols = [{"op": "add"}, {"op": "mul"}, {"op": "sub"}, {"variable": 0}, {"variable": 1}]
    trees = [{"codes": [0, 1, -1, 4, 2, 3, 3], "constants": [5.0]}]  # 5 * x1 + (x0 - x0)
    fields = {"dialect": "json", "symbols": symbols, "trees": trees, "fit_steps": 3}
    fields |= {"remove_dead_code": True, "return_trees": True}
    body = json.dumps(fields | {"data": {"X": X.tolist(), "y": (0.7 * X[:, 1]).tolist()}}).encode()

    def post(content, encoding):
        headers = {"Content-Type": "application/json", "Content-Encoding": encoding}
        return httpx.post(f"{url}/evaluate", content=content, headers=headers)

    [result] = post(gzip.compress(body), "gzip").json()["results"]
    assert result["tree"] == {"codes": [1, -1, 4], "constants": [pytest.approx(0.7)]}
    for content, encoding, cause in (
        (gzip.compress(body), "identity", "Content-Encoding: gzip"),
        (gzip.compress(body)[:-20], "gzip", "Invalid gzip"),
        (body, "gzip", "Invalid gzip"),
        (body, "br", "as it is, or as gzip"),
    ):
        reply = post(content, encoding)
        assert reply.status_code == 422 and cause in reply.text


def test_a_primitive_of_numpys_arithmetic_becomes_a_formula_and_no_other_does(url):
    tree = tree_of("add(soft(ARG0, ARG1), sub(ARG0, ARG0))")
    options = {"pset": PSET, "rule": "identical", "return_report": True, "outputs": ["python"]}
    with permprune.Client(url) as client:
        _, result = permprune.prune_model(tree, X, service=client, **options)
        assert result.outputs["python"] and result.predict(5 * X) == pytest.approx(soft(*5 * X.T))
        pset = gp.PrimitiveSet("main", 2)
        pset.addPrimitive(centred, 1)
        with pytest.raises(permprune.ModelError, match="is a Python function"):
            permprune.prune_model(
                tree_of("centred(ARG0)", pset=pset), X, Y, pset=pset, service=client
            )

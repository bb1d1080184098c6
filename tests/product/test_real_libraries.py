"""Fit real models, prune them, and get our predictions back from their own libraries."""

import copy
import math
import operator
import pickle
import random
from functools import partial

import numpy as np
import pandas as pd
import pytest
from deap import algorithms, base, creator, gp, tools
from gplearn.functions import make_function
from gplearn.genetic import SymbolicClassifier, SymbolicRegressor
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_graphviz, export_text

import permprune

pytestmark = pytest.mark.filterwarnings("ignore:Pruning turned")  # random trees do collapse

rng = np.random.default_rng(0)
X = rng.uniform(-2, 2, (300, 2))
Y = X[:, 0] ** 2 + np.sin(X[:, 1]) + rng.normal(0, 0.2, 300)
TRAIN, VALID = slice(0, 150), slice(150, None)
SMALL_RUN = {
    "population_size": 150,
    "generations": 8,
    "parsimony_coefficient": 0.0,
    "random_state": 1,
}
ALL_FUNCTIONS = "add sub mul div sqrt log abs neg inv max min sin cos tan".split()


def our_predictions(result, rows, dialect, **options):
    return permprune.evaluate(result.tree, rows, dialect=dialect, predictions=True, **options)[
        0
    ].predictions


def squared_loss(predictions):
    return pytest.approx(np.mean((np.asarray(predictions) - Y[VALID]) ** 2))


def test_gplearn_regressor():
    model = SymbolicRegressor(function_set=ALL_FUNCTIONS, **SMALL_RUN).fit(X[TRAIN], Y[TRAIN])
    stored = pickle.dumps(model)
    pruned, result = permprune.prune_model(model, X[VALID], Y[VALID], return_report=True)
    assert pickle.dumps(model) == stored and type(pruned) is SymbolicRegressor
    assert pruned._program.length_ == result.nodes_after < model._program.length_
    assert result.loss_before == squared_loss(model.predict(X[VALID]))
    reloaded = pickle.loads(pickle.dumps(pruned))
    np.testing.assert_allclose(
        reloaded.predict(X), our_predictions(result, X, "gplearn"), rtol=1e-9
    )
    assert str(permprune.prune_model(pickle.loads(stored), X[VALID], Y[VALID])) == str(pruned)


def test_gplearn_classifier_with_string_labels():
    labels = np.where(Y > 1, "high", "low")
    model = SymbolicClassifier(**SMALL_RUN).fit(X[TRAIN], labels[TRAIN])
    pruned, result = permprune.prune_model(model, X[VALID], labels[VALID], return_report=True)
    assert result.nodes_after < result.nodes_before
    assert result.loss_after == pytest.approx(
        log_loss(labels[VALID], pruned.predict_proba(X[VALID]))
    )
    with pytest.raises(permprune.RequestError, match="not one of the classes"):
        permprune.prune_model(model, X[VALID], Y[VALID] > 1)


def test_gplearn_with_functions_that_we_lack():
    bump = make_function(function=lambda a: 1 / (1 + a * a), name="bump", arity=1)
    own_log = make_function(function=lambda a: np.log1p(np.abs(a)), name="log", arity=1)
    functions = ("add", "sub", bump, own_log)
    model = SymbolicRegressor(function_set=functions, init_depth=(5, 6), **SMALL_RUN).fit(
        X[TRAIN], Y[TRAIN]
    )
    assert "bump(" in str(model) and "log(" in str(model)
    pruned, result = permprune.prune_model(model, X[VALID], Y[VALID], return_report=True)
    assert result.edits and result.loss_after == squared_loss(pruned.predict(X[VALID]))


def test_a_frame_is_bound_by_position_and_checked_against_the_fitted_names():
    frame = pd.DataFrame(X, columns=["X1", "X2"])
    model = SymbolicRegressor(**SMALL_RUN).fit(frame[TRAIN], Y[TRAIN])
    pruned, result = permprune.prune_model(model, frame[VALID], Y[VALID], return_report=True)
    assert result.loss_after == squared_loss(pruned.predict(frame[VALID]))
    with pytest.raises(permprune.RequestError, match="takes the columns"):
        permprune.prune_model(model, frame[["X2", "X1"]], Y)
    with pytest.raises(permprune.RequestError, match="takes 2 columns"):
        permprune.prune_model(model, X[:, :1], Y)


@pytest.mark.parametrize("settings", [{}, {"max_leaf_nodes": 60}])
def test_decision_tree_classifier_with_string_labels_and_missing_values(settings):
    pixels, digits = datasets.load_digits(return_X_y=True)
    pixels[np.random.default_rng(1).random(pixels.shape) < 0.1] = np.nan
    labels = np.array([f"digit {digit}" for digit in digits])
    model = DecisionTreeClassifier(random_state=0, **settings).fit(pixels[:900], labels[:900])
    stored, validation = pickle.dumps(model), (pixels[900:], labels[900:])
    pruned, result = permprune.prune_model(model, *validation, return_report=True)
    assert pickle.dumps(model) == stored
    pruned = pickle.loads(pickle.dumps(pruned))
    assert pruned.tree_.node_count == result.nodes_after == 2 * pruned.get_n_leaves() - 1
    assert result.nodes_after < model.tree_.node_count
    assert pruned.get_depth() == pruned.decision_path(pixels[:900]).sum(axis=1).max() - 1
    assert pruned.predict(pixels).tolist() == our_predictions(result, pixels, "sklearn")
    assert export_graphviz(pruned).count("->") == result.nodes_after - 1
    assert export_text(pruned, max_depth=99).count("class:") == pruned.get_n_leaves()
    assert pruned.feature_importances_.sum() == pytest.approx(1)

    pruned, result = permprune.prune_model(model, *validation, loss="log", return_report=True)
    assert result.loss_after == pytest.approx(
        log_loss(labels[900:], pruned.predict_proba(pixels[900:]))
    )


def test_a_search_over_a_pipeline_comes_back_as_the_same_wrapper():
    pipeline = make_pipeline(StandardScaler(), "passthrough", DecisionTreeRegressor(random_state=0))
    frame = pd.DataFrame(X, columns=["a", "b"])
    search = GridSearchCV(pipeline, {"decisiontreeregressor__max_depth": [2, None]})
    search.fit(frame[TRAIN], Y[TRAIN])
    before = search.predict(frame)
    holdout = (frame[VALID], Y[VALID])
    pruned, result = permprune.prune_model(search, *holdout, holdout=holdout, return_report=True)
    assert type(pruned) is GridSearchCV and pruned.best_params_ == search.best_params_
    assert pruned.best_estimator_[-1].tree_.node_count == result.nodes_after < result.nodes_before
    assert (
        result.loss_after == result.holdout.loss_after == squared_loss(pruned.predict(frame[VALID]))
    )
    np.testing.assert_array_equal(search.predict(frame), before)


@pytest.mark.parametrize(
    ("model", "mention"),
    [
        (RandomForestRegressor(), "Supported: gplearn's SymbolicRegressor"),
        ("add(X0, X1)", "permprune.prune"),
        (SymbolicRegressor(), "not fitted"),
        (DecisionTreeRegressor(), "not fitted"),
        (DecisionTreeRegressor().fit(X, X), "several outputs"),
        (gp.PrimitiveTree([]), "pset"),
    ],
)
def test_other_models_are_refused_with_the_reason(model, mention):
    with pytest.raises(permprune.ModelError, match=mention):
        permprune.prune_model(model, X, Y)


creator.create("Smaller", base.Fitness, weights=(-1.0,))
creator.create("Individual", gp.PrimitiveTree, fitness=creator.Smaller)


def protectedDiv(left, right):
    try:
        return left / right
    except ZeroDivisionError:
        return 1


def symbolic_set(division=protectedDiv):
    pset = gp.PrimitiveSet("main", 2)
    for function in (operator.add, operator.sub, operator.mul, math.hypot):
        pset.addPrimitive(function, 2)
    pset.addPrimitive(division, 2, name="protectedDiv")
    pset.addPrimitive(math.sin, 1)
    pset.addTerminal(math.pi, name="pi")
    pset.addEphemeralConstant("drawn", partial(random.uniform, -1, 1))
    pset.renameArguments(ARG0="x")
    return pset


def deap_predictions(individual, pset, rows):
    function = gp.compile(individual, pset)
    return [function(*row) for row in rows.tolist()]


def toolbox_for(pset):
    toolbox = base.Toolbox()
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", gp.cxOnePoint)
    toolbox.register("mutate", gp.mutEphemeral, mode="all")
    toolbox.register(
        "evaluate", lambda tree: (np.mean((deap_predictions(tree, pset, X[:40]) - Y[:40]) ** 2),)
    )
    return toolbox


def test_a_deap_population_is_pruned_in_one_batch_and_goes_on_evolving():
    random.seed(0)
    pset = symbolic_set()
    toolbox = toolbox_for(pset)
    population = [creator.Individual(gp.genHalfAndHalf(pset, 2, 5)) for _ in range(60)]
    population, _ = algorithms.eaSimple(population, toolbox, 0.7, 0.2, 2, verbose=False)
    for number, individual in enumerate(population):
        individual.tags = [number]
    texts, state = list(map(str, population)), random.getstate()

    pruned, results = permprune.prune_model(
        population, X[VALID], Y[VALID], pset=pset, return_report=True
    )

    assert random.getstate() == state and list(map(str, population)) == texts
    assert {result.status for result in results} == {"pruned", "unchanged"}
    new_nodes = []
    for old, new, result in zip(population, pruned, results, strict=True):
        assert type(new) is creator.Individual and new is not old
        assert new.tags == old.tags and new.tags is not old.tags
        has_its_output = all(edit.evidence == "identical" for edit in result.edits)
        assert old.fitness.valid and new.fitness.valid == has_its_output
        assert (str(new), len(new)) == (result.tree, result.nodes_after)
        assert result.loss_after == squared_loss(deap_predictions(new, pset, X[VALID]))
        new_nodes += [node for node in new if not any(node is other for other in old)]
    assert {(type(node), type(node.value)) for node in new_nodes} == {
        (pset.mapping["drawn"], float)
    }
    assert list(map(str, pickle.loads(pickle.dumps(pruned)))) == list(map(str, pruned))

    evolved, _ = algorithms.eaSimple(pruned, toolbox, 0.7, 0.5, 3, verbose=False)
    assert all(individual.fitness.valid for individual in evolved)


def test_a_redefined_deap_operator_is_named_even_if_only_the_probe_rows_show_it():
    pset = symbolic_set(lambda a, b: a / b if abs(b) > 1e-3 else 0.0)
    tree = gp.PrimitiveTree.from_string("mul(1, protectedDiv(x, ARG1))", pset)
    rows = np.column_stack([X[:40, 0], np.resize([1, 2, 5], 40)])
    with pytest.raises(permprune.ModelError, match=r"'protectedDiv'.*\"own\".*\"fallback\": 0"):
        permprune.prune_model(tree, rows, rows[:, 0] / rows[:, 1], pset=pset)
    for meaning in ("own", {"op": "div", "threshold": 1e-3, "fallback": 0}):
        operators = {"protectedDiv": meaning}
        pruned = permprune.prune_model(
            tree, rows, rows[:, 0] / rows[:, 1], pset=pset, operators=operators
        )
        assert str(pruned) == "protectedDiv(x, ARG1)"


def test_primitives_are_tried_once_however_many_individuals_use_them():
    calls = []

    def safe_quotient(a, b):
        calls.append(1)
        return np.where(np.abs(b) > 1e-6, np.divide(a, b), 2.0)

    pset = gp.PrimitiveSet("main", 2)
    pset.addPrimitive(np.add, 2, name="plus")
    pset.addPrimitive(safe_quotient, 2)
    random.seed(0)
    counts = []
    for size in (3, 100):
        calls.clear()
        trees = [gp.PrimitiveTree(gp.genFull(pset, 3, 4)) for _ in range(size)]
        pruned, results = permprune.prune_model(trees, X, Y, pset=pset, return_report=True)
        counts.append(len(calls))
    assert counts[1] == 1 < counts[0]  # a later call only checks that it still gives the same
    for tree, result in zip(pruned, results, strict=True):
        assert result.loss_after == pytest.approx(np.mean((gp.compile(tree, pset)(*X.T) - Y) ** 2))


def test_typed_deap_trees_load_back_as_objects_and_as_text():
    pset = gp.PrimitiveSetTyped("main", [float, float], bool, "IN")
    for function, takes, gives in [
        (operator.and_, [bool, bool], bool),
        (operator.or_, [bool, bool], bool),
        (operator.not_, [bool], bool),
        (operator.lt, [float, float], bool),
        (operator.add, [float, float], float),
        (protectedDiv, [float, float], float),
    ]:
        pset.addPrimitive(function, takes, gives)
    pset.addPrimitive(lambda c, a, b: a if c else b, [bool, float, float], float, "if_then_else")
    pset.addTerminal(0.5, float)
    pset.addTerminal(True, bool)
    pset.addTerminal(False, bool)
    random.seed(1)
    trees, labels = [gp.PrimitiveTree(gp.genFull(pset, 3, 5)) for _ in range(40)], Y[VALID] > 1

    pruned, results = permprune.prune_model(trees, X[VALID], labels, pset=pset, return_report=True)
    from_text = permprune.prune(map(str, trees), X[VALID], labels, dialect="deap", loss="zero-one")

    assert [result.tree for result in from_text] == list(map(str, pruned))
    assert sum(map(len, pruned)) < sum(map(len, trees)) / 2
    for tree, result in zip(pruned, results, strict=True):
        loaded = gp.PrimitiveTree.from_string(result.tree, pset)
        assert [node.ret for node in loaded] == [node.ret for node in copy.copy(tree)]
        assert np.mean(deap_predictions(loaded, pset, X[VALID]) != labels) == result.loss_after


def test_operon_loads_the_pruned_text():
    pyoperon = pytest.importorskip("pyoperon")
    from pyoperon.sklearn import SymbolicRegressor as Operon

    symbols = "add,sub,mul,div,aq,sin,square,constant,variable"
    model = Operon(
        allowed_symbols=symbols, population_size=100, generations=15, n_threads=1, random_state=1
    )
    model.fit(X[TRAIN], Y[TRAIN])
    text, expected = model.get_model_string(model.model_, 12), [model.predict(X[VALID])]
    [result] = permprune.prune(text, X[VALID], Y[VALID], dialect="operon", expected=expected)
    assert result.status == "pruned"
    loaded = pyoperon.InfixParser.Parse(
        result.tree, {name: key for key, name in model.variables_.items()}
    )
    theirs = model.evaluate_model(loaded, X)
    np.testing.assert_allclose(theirs, our_predictions(result, X, "operon"), rtol=1e-3, atol=1e-4)


def test_an_operon_copy_is_counted_as_operon_does_and_has_its_factor_as_a_weight():
    pytest.importorskip("pyoperon")
    from pyoperon.sklearn import SymbolicRegressor as Operon

    rows = np.random.default_rng(0).uniform(1, 3, (200, 2))
    y = np.sin(rows[:, 0]) * rows[:, 1] * 2.7 + np.random.default_rng(1).normal(0, 0.01, 200)
    symbols = "add,mul,sin,constant,variable"
    model = Operon(
        allowed_symbols=symbols, population_size=100, generations=10, n_threads=1, random_state=1
    ).fit(rows, y)
    for adapt in (permprune.prune_model, partial(permprune.refine_model, training="same")):
        copy, result = adapt(model, rows, y, return_report=True)
        assert (result.nodes_before, result.nodes_after) == (
            model.model_.Length,
            copy.model_.Length,
        )
        assert permprune.html_report(result)
    assert copy.model_.Length == 4 and copy.predict(rows) == pytest.approx(y, abs=0.05)


def test_a_primitive_that_changes_between_calls_is_not_taken_for_what_it_was():
    fallback = [1.0]

    def quotient(a, b):
        return np.where(np.abs(b) > 1e-6, np.divide(a, b), fallback[0])

    pset = gp.PrimitiveSet("main", 2)
    pset.addPrimitive(quotient, 2)
    tree, rows = gp.PrimitiveTree.from_string("quotient(ARG0, ARG1)", pset), np.zeros((20, 2))
    for value in (1.0, 7.0):
        fallback[0] = value
        _, result = permprune.prune_model(tree, rows, np.zeros(20), pset=pset, return_report=True)
        assert result.loss_before == fallback[0] ** 2

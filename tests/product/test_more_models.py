"""Operon, transformers, wrappers and ADFs, and every kind of model through a service."""

import math
import operator
import pickle
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from deap import creator, gp
from gplearn.genetic import SymbolicClassifier, SymbolicRegressor, SymbolicTransformer
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import permprune
from tests.product.test_real_libraries import (
    ALL_FUNCTIONS,
    SMALL_RUN,
    TRAIN,
    VALID,
    X,
    Y,
    protectedDiv,
    symbolic_set,
)

CALLS = [permprune.prune_model, permprune.refine_model]
FRAME = pd.DataFrame(X, columns=["mass (kg)", "X0"])


def operon(symbols, seed):
    pyoperon = pytest.importorskip("pyoperon.sklearn")
    run = {"population_size": 100, "generations": 10, "n_threads": 1, "random_state": seed}
    model = pyoperon.SymbolicRegressor(
        f"{symbols},constant,variable", optimizer_iterations=2, **run
    )
    return model.fit(X[TRAIN], Y[TRAIN])


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "symbols", ["add,sub,mul,div", "sub,aq,fmin,fmax,sin,square,logabs,sqrtabs"]
)
def test_operon(call, symbols):
    saved = 0
    for seed in range(3):
        model = operon(symbols, seed)
        before = model.predict(X)
        pruned, result = call(model, X[VALID], Y[VALID], return_report=True)
        np.testing.assert_array_equal(model.predict(X), before)
        assert result.loss_before == pytest.approx(np.mean((before - Y)[VALID] ** 2), rel=1e-3)
        reloaded = pickle.loads(pickle.dumps(pruned))
        np.testing.assert_allclose(reloaded.predict(X), result.predict(X), rtol=1e-3, atol=1e-3)
        assert pruned.stats_["model_length"] == pruned.model_.Length <= result.nodes_after
        assert "X" in pruned.get_model_string(pruned.model_)
        saved += model.model_.Length - pruned.model_.Length
    assert saved > 0


@pytest.mark.parametrize("call", CALLS)
def test_a_transformers_programs_keep_their_outputs(call):
    settings = {"hall_of_fame": 20, "n_components": 6, "function_set": ALL_FUNCTIONS}
    model = SymbolicTransformer(**settings, **SMALL_RUN).fit(X[TRAIN], Y[TRAIN])
    stored = pickle.dumps(model)
    pruned, results = call(model, X[VALID], return_report=True)
    assert pickle.dumps(model) == stored
    np.testing.assert_allclose(pruned.transform(X[VALID]), model.transform(X[VALID]), atol=1e-8)
    assert [program.length_ for program in pruned] == [each.nodes_after for each in results]
    assert sum(each.nodes_after for each in results) < sum(each.nodes_before for each in results)


@pytest.mark.parametrize(
    "inner",
    [SymbolicClassifier(**SMALL_RUN | {"generations": 3}), DecisionTreeClassifier(random_state=0)],
)
@pytest.mark.parametrize("cuts", [[1], [0.5, 2]])
def test_one_vs_rest(inner, cuts):
    labels = np.array(["low", "middle", "high"])[np.digitize(Y, cuts)]
    model = OneVsRestClassifier(inner).fit(X[TRAIN], labels[TRAIN])
    pruned, results = permprune.prune_model(model, X[VALID], labels[VALID], return_report=True)
    assert len(results) == len(model.estimators_)
    assert sum(each.nodes_after for each in results) < sum(each.nodes_before for each in results)
    assert pruned.score(X[VALID], labels[VALID]) > model.score(X[VALID], labels[VALID]) - 0.05
    with pytest.raises(permprune.RequestError, match="not one of the classes"):
        permprune.prune_model(model, X, Y > 1)


def test_a_transformed_target():
    y = np.exp(Y)
    model = TransformedTargetRegressor(DecisionTreeRegressor(), func=np.log, inverse_func=np.exp)
    pruned, result = permprune.prune_model(
        model.fit(X[TRAIN], y[TRAIN]), X[VALID], y[VALID], return_report=True
    )
    assert result.loss_after == pytest.approx(np.mean(np.log(pruned.predict(X) / y)[VALID] ** 2))
    np.testing.assert_allclose(result.predict(X), pruned.predict(X))
    assert "transformed_target" in [each.code for each in result.warnings]


def test_an_unsupported_model_is_named_with_its_module():
    model = make_pipeline(StandardScaler(), RandomForestRegressor(2)).fit(X, Y)
    with pytest.raises(
        TypeError, match=r"a sklearn\.ensemble\.RandomForestRegressor\. .* pyoperon"
    ):
        permprune.prune_model(model, X, Y)


def adf_sets(extra=None):
    sets = [gp.PrimitiveSet(name, 2) for name in ("main", "ADF0", "ADF1")]
    for number, pset in enumerate(sets):
        for function in (operator.add, operator.sub, operator.mul, extra or protectedDiv):
            pset.addPrimitive(function, 2)
        for later in sets[number + 1 :]:
            pset.addADF(later)
    return sets


def adf_population(sets, count):
    random.seed(0)
    if not hasattr(creator, "WithADFs"):
        creator.create("WithADFs", list, fitness=creator.Smaller)
    trees = ([gp.PrimitiveTree(gp.genFull(pset, 2, 3)) for pset in sets] for _ in range(count))
    return list(map(creator.WithADFs, trees))


def adf_predictions(individual, sets):
    function = gp.compileADF(individual, sets)
    return np.array([function(*row) for row in X[VALID].tolist()])


@pytest.mark.parametrize("extra", [None, math.hypot])
def test_adfs_keep_their_outputs_under_the_rule_identical(extra):
    sets = adf_sets(extra)
    population = adf_population(sets, 12)
    expected = [adf_predictions(each, sets) for each in population]
    for each in population:
        each.fitness.values = (1.0,)
    pruned = permprune.prune_model(population, X[VALID], Y[VALID], pset=sets, rule="identical")
    for old, new, outputs in zip(population, pruned, expected, strict=True):
        np.testing.assert_allclose(adf_predictions(new, sets), outputs, rtol=1e-6, atol=1e-6)
        assert new.fitness == old.fitness
    sizes = [
        np.sum([list(map(len, each)) for each in group], axis=0) for group in (pruned, population)
    ]
    assert (sizes[0] < sizes[1]).all()
    calls_an_adf = next(each for each in population if "ADF" in str(each[0]))
    with pytest.raises(permprune.ModelError, match="compileADF"):
        permprune.prune_model(calls_an_adf[0], X, Y, pset=sets[0])


@pytest.mark.parametrize("call", CALLS)
def test_adfs_under_the_default_rule(call):
    sets = adf_sets()
    for individual in adf_population(sets, 4):
        y = np.tanh(adf_predictions(individual, sets) / 50) * 50 + Y[VALID] / 10
        pruned, result = call(individual, X[VALID], y, pset=sets, return_report=True)
        assert np.mean((adf_predictions(pruned, sets) - y) ** 2) == pytest.approx(result.loss_after)


def deap_case():
    pset = gp.PrimitiveSet("main", 2)
    for function in (operator.add, operator.sub, operator.mul, protectedDiv):
        pset.addPrimitive(function, 2)
    pset.addTerminal(math.pi, name="pi")
    random.seed(1)
    return [gp.PrimitiveTree(gp.genFull(pset, 3, 4)) for _ in range(4)], {"pset": pset}


def scaled(model):
    return make_pipeline(StandardScaler(), model).fit(FRAME[TRAIN], Y[TRAIN]), {}


CASES = {
    "gplearn": lambda: scaled(SymbolicRegressor(function_set=ALL_FUNCTIONS, **SMALL_RUN)),
    "operon": lambda: (operon("add,mul,aq,sin", 0), {}),
    "deap": deap_case,
    "adfs": lambda: (adf_population(sets := adf_sets(), 3), {"pset": sets}),
    "sklearn": lambda: scaled(DecisionTreeRegressor(random_state=0)),
}


@pytest.mark.parametrize("case", CASES)
def test_a_service_gives_what_this_process_gives(case, url):
    model, options = CASES[case]()
    options |= {"outputs": ["infix", "latex", "rules", "python"], "return_report": True}
    with permprune.Client(url) as client:
        for call in CALLS[: 1 if case == "sklearn" else 2]:
            here = call(model, FRAME[VALID], Y[VALID], **options)
            there = call(model, FRAME[VALID], Y[VALID], service=client, **options)
            assert there[1] == here[1]
            if case in ("deap", "adfs"):
                assert [
                    list(map(str, each)) if case == "adfs" else str(each) for each in there[0]
                ] == [list(map(str, each)) if case == "adfs" else str(each) for each in here[0]]
            else:
                rows = X if case == "operon" else FRAME
                np.testing.assert_array_equal(there[0].predict(rows), here[0].predict(rows))


def test_a_python_function_cannot_travel_but_its_formula_can(url):
    pset = symbolic_set()
    tree = gp.PrimitiveTree.from_string("add(hypot(x, ARG1), sub(x, x))", pset)
    with permprune.Client(url) as client:
        options = {"pset": pset, "service": client, "rule": "identical"}
        with pytest.raises(permprune.ModelError, match="'hypot' is a Python function"):
            permprune.prune_model(tree, X, Y, **options)
        operators = {"hypot(a, b)": "sqrt(a^2 + b^2)"}
        assert (
            str(permprune.prune_model(tree, X, Y, operators=operators, **options))
            == "hypot(x, ARG1)"
        )


def test_collapsing_a_population_gives_a_warning():
    _, options = deap_case()
    population = [gp.PrimitiveTree(gp.genFull(options["pset"], 3, 5)) for _ in range(40)]
    with pytest.warns(UserWarning, match=r'of 40 trees into a single node.*rule="identical"'):
        permprune.prune_model(population, X, Y, **options)
    with warnings.catch_warnings(action="error"):
        permprune.prune_model(population, X, Y, rule="identical", **options)

"""`refine` in Python, over HTTP and as a command, and its results in the real libraries."""

import json
import operator
import pickle
import random
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sympy
from deap import gp
from gplearn.genetic import SymbolicClassifier, SymbolicRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from typer.testing import CliRunner

import permprune
from benchmarks.corpus import library_models
from permprune_cli.main import app

rng = np.random.default_rng(0)
X = rng.uniform(1, 4, (300, 2))
Y = 2.5 * X[:, 0] * X[:, 1] + 3 + rng.normal(0, 0.1, 300)
TRAINING, VALID = (X[:200], Y[:200]), (X[200:], Y[200:])
SMALL_RUN = {"population_size": 200, "generations": 8, "random_state": 1}

BLOATED = {
    "infix": "(x0 * 1.2) * (x1 * 2) + 1 + 2.1",
    "operon": "((1.2 * X1) * (2 * X2)) + (1 + 2.1)",
    "pysr": "((x0 * 1.2) * (x1 + x1)) - -3.1",
    "gplearn": "add(mul(mul(X0, 1.2), add(X1, X1)), 3.1)",
    "deap": "vadd(vmul(vmul(ARG0, 1.2), vadd(ARG1, ARG1)), 3.1)",
    "lisp": "(+ (* x0 1.2 x1 2) 1 2.1)",
}


def ours(tree, dialect, rows=X, **options):
    [result] = permprune.evaluate(tree, rows, dialect=dialect, predictions=True, **options)
    return np.array(result.predictions)


@pytest.mark.parametrize("dialect", [*BLOATED, "json"])
def test_every_dialect_ends_as_the_law_here_and_over_http(dialect, url):
    [read] = permprune.evaluate(BLOATED["infix"], X, dialect="infix", outputs=["json"])
    tree = BLOATED.get(dialect, read.outputs["json"])
    options = {"dialect": dialect, "training": TRAINING, "holdout": TRAINING, "outputs": ["latex"]}
    [result] = permprune.refine(tree, *VALID, **options)
    a, b = (1, 2) if dialect == "operon" else (0, 1)
    assert result.outputs["latex"] == f"2.5 x_{{{a}}} x_{{{b}}} + 3" and result.holdout.p < 0.01
    np.testing.assert_allclose(ours(result.tree, dialect), 2.5 * X[:, 0] * X[:, 1] + 3)
    with permprune.Client(url) as client:
        [remote] = client.refine(tree, *VALID, **options)
    assert remote == result == pickle.loads(pickle.dumps(result))
    assert remote.to_sympy() == result.to_sympy() == sympy.sympify(f"2.5 * x{a} * x{b} + 3")


def test_a_formula_that_is_already_right_comes_back_as_it_was_sent():
    [result] = permprune.refine("x0*x1", X, X[:, 0] * X[:, 1], dialect="infix")
    assert (result.status, result.tree, result.front[-1].tree) == ("unchanged", "x0*x1", "x0*x1")


def test_the_errors_the_band_and_the_degrees_of_freedom_come_from_one_fit():
    t = np.linspace(0.1, 5, 60)[:, None]
    y = 1 - np.exp(-0.73 * t[:, 0]) + np.random.default_rng(0).normal(0, 0.01, 60)
    options = {"dialect": "infix", "columns": ["t"], "training": "same", "sigma": [0.01] * 60}
    [result] = permprune.refine("1 - exp(-0.7 * t)", t, y, **options)
    errors = [each.standard_error or 0 for each in result.constants]
    assert errors == pytest.approx(np.linalg.norm(result.uncertainty.factor, axis=1))
    assert np.count_nonzero(errors) == 1 and result.degrees_of_freedom == 59


def test_a_decision_tree_and_a_bad_tree_fail_alone():
    model = library_models("sklearn")[0]
    [result] = permprune.refine(
        model.tree, model.validation.X, model.validation.y, dialect="sklearn"
    )
    assert result.error.code == "not_a_formula" and "`prune`" in result.error.message
    with pytest.raises(permprune.ModelError, match="prune"):
        permprune.refine_model(DecisionTreeRegressor().fit(*TRAINING), *VALID)
    results = permprune.refine(["x0 +", "x0 + x0 + x0"], *VALID, dialect="infix")
    assert [each.status for each in results] == ["error", "refined"]


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"strict": True}, "strict: needs `training`"),
        ({"choose": "best"}, "choose: .*'suggested' or a number"),
        ({"choose": 0}, "choose"),
        ({"effort": 0}, "effort"),
        ({"rule": "identical"}, "rule"),
        ({"training": X}, "training: expected a pair"),
        ({"training": (X[:, :1], Y)}, "training.X: has 1 columns"),
    ],
)
def test_a_faulty_call_names_the_field(options, field):
    with pytest.raises(permprune.RequestError, match=field):
        permprune.refine("x0", *VALID, dialect="infix", **options)


@pytest.mark.parametrize("functions", [("add", "mul"), ("add", "sub", "mul", "div", "sqrt", "log")])
def test_gplearn_predicts_with_a_refined_program_of_its_own_functions(functions):
    model = SymbolicRegressor(function_set=functions, **SMALL_RUN).fit(*TRAINING)
    stored = pickle.dumps(model)
    refined, result = permprune.refine_model(model, *VALID, training=TRAINING, return_report=True)
    assert pickle.dumps(model) == stored and refined._program.validate_program()
    assert set(re.findall(r"(\w+)\(", str(refined))) <= set(functions)
    assert refined._program.length_ == result.nodes_after <= 7
    theirs = pickle.loads(pickle.dumps(refined)).predict(X)
    np.testing.assert_allclose(theirs, ours(result.tree, "gplearn"))
    assert np.mean((theirs - Y) ** 2) < 0.012


def test_a_gplearn_classifier_in_a_pipeline_gets_its_training_rows_transformed():
    labels = np.where(X[:, 0] - X[:, 1] + rng.logistic(0, 0.2, 300) > 0, "up", "down")
    model = make_pipeline(StandardScaler(), SymbolicClassifier(**SMALL_RUN)).fit(
        X[:200], labels[:200]
    )
    refined, result = permprune.refine_model(
        model, X[200:], labels[200:], training=(X[:200], labels[:200]), return_report=True
    )
    shares = refined.predict_proba(X[200:])[np.arange(100), (labels[200:] == "up") * 1]
    assert -np.log(shares).mean() == pytest.approx(result.loss_after)
    assert result.loss_after < 1.05 * result.loss_before and refined.score(X, labels) > 0.85


def test_deap_compiles_refined_individuals_with_primitives_of_its_set():
    pset = gp.PrimitiveSet("main", 2)
    for name, function in {"plus": np.add, "times": np.multiply, "hypot": np.hypot}.items():
        pset.addPrimitive(function, 2, name=name)
    pset.addEphemeralConstant("drawn_to_refine", partial(random.uniform, -1, 1))
    pset.renameArguments(ARG0="a")
    texts = ["plus(plus(a, a), plus(ARG1, plus(ARG1, a)))", "hypot(times(a, ARG1), plus(a, 1.0))"]
    trees = [gp.PrimitiveTree.from_string(text, pset) for text in texts]
    refined, results = permprune.refine_model(trees, *VALID, pset=pset, return_report=True)
    assert list(map(str, trees)) == texts and "times" in str(refined[0])
    for tree, result in zip(refined, results, strict=True):
        assert str(gp.PrimitiveTree.from_string(result.tree, pset)) == str(tree)
        loss = np.mean((gp.compile(tree, pset)(*VALID[0].T) - VALID[1]) ** 2)
        assert loss == pytest.approx(result.loss_after) and loss < 0.02


def test_deaps_types_hold():
    pset = gp.PrimitiveSetTyped("main", [float, float], float)
    for function in (operator.add, operator.sub, operator.mul):
        pset.addPrimitive(function, [float, float], float)
    pset.addPrimitive(operator.lt, [float, float], bool)
    pset.addPrimitive(operator.and_, [bool, bool], bool)
    pset.addPrimitive(operator.mul, [float, int], float, "repeat")
    pset.addPrimitive(lambda c, a, b: a if c else b, [bool, float, float], float, "if_then_else")
    for terminal in (0.5, 2.0, True, 2, 3):
        pset.addTerminal(terminal, type(terminal))
    random.seed(3)
    trees = []
    while len(trees) < 12:
        try:
            trees.append(gp.PrimitiveTree(gp.genGrow(pset, 2, 4)))
        except IndexError:  # no primitive gives an int
            continue
    refined, results = permprune.refine_model(trees, *VALID, pset=pset, return_report=True)
    assert "refined" in {result.status for result in results}
    for tree, result in zip(refined, results, strict=True):
        function = gp.compile(gp.PrimitiveTree.from_string(str(tree), pset), pset)
        outputs = np.array([function(*row) for row in VALID[0].tolist()])
        assert np.mean((outputs - VALID[1]) ** 2) == pytest.approx(result.loss_after)


def test_operon_loads_every_formula_of_a_front():
    pyoperon = pytest.importorskip("pyoperon")
    from pyoperon.sklearn import SymbolicRegressor as Operon

    y = 3 * X[:, 0] / X[:, 1] ** 2 - np.sin(X[:, 0]) + rng.normal(0, 0.05, 300)
    symbols = "add,sub,mul,div,aq,sin,square,constant,variable"
    model = Operon(
        allowed_symbols=symbols, population_size=100, generations=15, n_threads=1, random_state=1
    )
    text = model.fit(X[:200], y[:200]).get_model_string(model.model_, 12)
    [result] = permprune.refine(
        text, X[200:], y[200:], dialect="operon", training=(X[:200], y[:200])
    )
    assert len(result.front) > 3
    for point in result.front:
        loaded = pyoperon.InfixParser.Parse(
            point.tree, {n: key for key, n in model.variables_.items()}
        )
        theirs = model.evaluate_model(loaded, X)
        np.testing.assert_allclose(theirs, ours(point.tree, "operon"), rtol=1e-3, atol=1e-3)


def test_the_command_marks_the_front_and_saves_the_choice(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"x0": X[:, 0], "x1": X[:, 1], "y": Y})
    frame[200:].to_csv("valid.csv", index=False)
    frame[:200][["y", "x1", "x0"]].to_csv("train.csv", index=False, sep=";", decimal=",")
    (tmp_path / "models.txt").write_text(BLOATED["infix"])
    command = "refine models.txt valid.csv --dialect infix --training train.csv".split()

    shown = CliRunner().invoke(
        app, [*command, "--out=new.txt", "--outputs=latex"], env={"COLUMNS": "120"}
    )
    assert shown.exit_code == 0 and (tmp_path / "new.txt").read_text() == "2.5 * x0 * x1 + 3\n"
    assert re.search(r"chosen +7 .* yes +2.5 \* x0 \* x1 \+ 3", shown.stdout)
    assert "suggested" in shown.stdout and "2.5 x_{0} x_{1}" in shown.stdout
    assert re.search(r"2\.50(\d+) \+/- 0\.0\d+", shown.stdout)

    remote = CliRunner().invoke(app, [*command, "--choose=3", "--json", "--url", url])
    assert json.loads(remote.stdout)["results"][0]["nodes_after"] <= 3
    assert "not_accepted" in remote.stderr

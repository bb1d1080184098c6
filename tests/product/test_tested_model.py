"""Whatever a user takes away, evaluated afresh, has the loss that was reported."""

import itertools
import operator
import pickle
import random
import re
from functools import cache, partial

import numpy as np
import pytest
import sympy
from deap import gp
from gplearn.genetic import SymbolicClassifier, SymbolicRegressor
from sklearn.metrics import log_loss, recall_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.class_weight import compute_sample_weight

import permprune
from tests.product.test_code_outputs import in_c, in_python  # noqa: F401

LOSSES = ["squared", "absolute", "log", "zero-one"]
# Each is a call, a way of fitting, and whether there are training rows.
WAYS = [
    ("prune", None, False),
    *itertools.product(["refine"], ["auto", "data", "model", "none"], [False, True]),
]
FORMS = ["infix", "latex", "sympy", "json", "python", "c"]
SMALL_RUN = {"population_size": 150, "generations": 6, "random_state": 1}
# The constants are spelt in each dialect's own odd ways.
TEMPLATES = {
    "infix": "{a}*x0*x1 - {b} + {c}*sin(x1)",
    "operon": "((({a} * X1) * X2) - {b}) + ({c} * sin(X2))",
    "pysr": "((({a}f0 * x0) * x1) - {b}f0) + ({c} * sin(x1))",
    "gplearn": "add(sub(mul(mul({a}, X0), X1), {b}), mul({c}, sin(X1)))",
    "deap": "add(sub(mul(mul(np.float64({a}), ARG0), ARG1), {b}), mul({c}, sin(ARG1)))",
    "lisp": "(+ (- (* {a}d0 x0 x1) {b}) (* {c} (sin x1)))",
}


@cache
def rows_for(loss):
    """Training, validation and holdout rows."""
    rng = np.random.default_rng(LOSSES.index(loss))
    X = rng.uniform(1, 3, (300, 2))
    y = 2 * X[:, 0] * X[:, 1] - 7
    y = (
        y + rng.normal(0, 0.2, 300)
        if loss in LOSSES[:2]
        else (y + rng.logistic(size=300) > 0) * 1.0
    )
    return [(X[part], y[part]) for part in np.split(np.arange(300), [140, 220])]


def loss_of(outputs, y, loss, are_probabilities=False):
    outputs = np.broadcast_to(np.asarray(outputs, dtype=float), y.shape)
    if loss in LOSSES[:2]:
        return np.mean(np.abs(outputs - y) ** (2 if loss == "squared" else 1))
    shares = outputs if are_probabilities else 1 / (1 + np.exp(-outputs))
    return log_loss(y, shares) if loss == "log" else np.mean((shares > 0.5) != y)


def options_for(way, loss):
    call, fit, is_trained = way
    training, _, holdout = rows_for(loss)
    options = {"loss": loss, "holdout": holdout, "permutations": 500, "outputs": FORMS}
    if call == "refine":
        options |= {"fit": fit, "effort": 0.5, "training": training if is_trained else None}
    return options


def predictions(tree, X, **reading):
    return permprune.evaluate(tree, X, predictions=True, **reading)[0].predictions


def check_texts(result, dialect, loss, programs):
    """Adds to `programs` each C form, with the loss that it must have."""
    _, (X, y), (held_X, held_y) = rows_for(loss)
    first = int(dialect == "operon")
    names = [f"x{first}", f"x{first + 1}"]
    listed = [(result, result.loss_after), *((p, p.loss) for p in getattr(result, "front", ()))]
    for holder, reported in listed:
        forms, expected = holder.outputs, pytest.approx(reported, rel=1e-6)
        for tree, own in ((holder.tree, dialect), (forms["json"], "json")):
            assert loss_of(predictions(tree, X, dialect=own), y, loss) == expected, tree
        for outputs in (
            predictions(forms["infix"], X, dialect="infix", first_index=first),
            in_python(forms["python"])(X),
        ):
            assert loss_of(outputs, y, loss, True) == expected, holder.tree
        programs.append((forms["c"], loss, expected))

    for outputs in (
        sympy.lambdify(names, sympy.sympify(result.outputs["sympy"]))(*X.T),
        sympy.lambdify(names, result.to_sympy())(*X.T),
        pickle.loads(pickle.dumps(result)).predict(X),
    ):
        assert loss_of(outputs, y, loss, True) == pytest.approx(result.loss_after, rel=1e-6)
    on_holdout = loss_of(predictions(result.tree, held_X, dialect=dialect), held_y, loss)
    assert on_holdout == pytest.approx(result.holdout.loss_after, rel=1e-6)
    decimals = set(re.findall(r"\d+\.\d+", result.outputs["latex"].replace("\\times", "e")))
    if "10^" not in result.outputs["latex"]:
        assert decimals <= set(re.findall(r"\d+\.\d+", result.outputs["infix"]))


def check_programs(programs, in_c):  # noqa: F811
    distinct = list({source: (loss, expected) for source, loss, expected in programs}.items())
    for function, (_, (loss, expected)) in zip(
        in_c([s for s, _ in distinct]), distinct, strict=True
    ):
        X, y = rows_for(loss)[1]
        assert loss_of(function(X), y, loss, True) == expected


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.slow
def test_every_text_has_the_reported_loss(loss, in_c):  # noqa: F811
    rng, programs, statuses = np.random.default_rng(0), [], set()
    for dialect, way in itertools.product([*TEMPLATES, "json"], WAYS):
        values = rng.normal([2, 7, 0.01], [0.01, 0.01, 0.002])
        tree = TEMPLATES.get(dialect, TEMPLATES["infix"]).format(
            **{name: f"{value:.5f}" for name, value in zip("abc", values, strict=True)}
        )
        if dialect == "json":
            tree = permprune.evaluate(tree, [[1, 1]], dialect="infix", outputs=["json"])[0].outputs[
                "json"
            ]
        call = getattr(permprune, way[0])
        [result] = call(tree, *rows_for(loss)[1], dialect=dialect, **options_for(way, loss))
        check_texts(result, dialect, loss, programs)
        statuses.add(result.status)
    check_programs(programs, in_c)
    assert "refined" in statuses


@pytest.mark.parametrize("dialect", TEMPLATES)
def test_so_has_every_text_under_the_relative_loss(dialect):
    X, y = rows_for("squared")[1]
    y, tree = y + 27, TEMPLATES[dialect].format(a="2.0137", b="-19.9871", c="0.01")
    for way in WAYS:
        options = {"fit": way[1], "effort": 0.5} if way[1] else {}
        options |= {"dialect": dialect, "loss": "relative", "training": "same" if way[2] else None}
        [result] = getattr(permprune, way[0])(tree, X, y, **options)
        for each in (result, *getattr(result, "front", ())):
            ratios = predictions(each.tree, X, dialect=dialect) / y
            reported = result.loss_after if each is result else each.loss
            assert np.square(np.log(ratios)).mean() == pytest.approx(reported)
        assert result.nodes_after <= 7


def gplearn_model(loss):
    kind = SymbolicRegressor if loss in LOSSES[:2] else SymbolicClassifier
    model = kind(function_set=("add", "sub", "mul", "div"), **SMALL_RUN).fit(*rows_for(loss)[0])
    return model, {}, lambda copy, X: copy._program.execute(X)


def deap_model(loss):
    pset = gp.PrimitiveSet("main", 2)
    for function in (operator.add, operator.sub, operator.mul):
        pset.addPrimitive(function, 2)
    pset.addEphemeralConstant(f"drawn_for_{loss}", partial(random.uniform, -1, 1))
    text = "add(sub(mul(mul(2.0137, ARG0), ARG1), 6.9871), mul(0.001, mul(ARG1, ARG1)))"
    model = gp.PrimitiveTree.from_string(text, pset)
    return model, {"pset": pset}, lambda copy, X: gp.compile(copy, pset)(*X.T)


def fitted_operon(X, y, **settings):
    pytest.importorskip("pyoperon")
    from pyoperon.sklearn import SymbolicRegressor as Operon

    usual = {"population_size": 100, "generations": 15, "max_length": 15, "random_state": 1}
    return Operon(n_threads=1, optimizer_iterations=3, **usual | settings).fit(X, y)


def operon_model(loss):
    X, y = rows_for(loss)[0]
    model = fitted_operon(X, y if loss in LOSSES[:2] else 4 * y - 2)
    return model, {}, lambda copy, X: copy.predict(X)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("dialect", ["gplearn", "deap", "operon"])
def test_every_copy_has_the_reported_loss(dialect, loss, in_c):  # noqa: F811
    (model, given, outputs_of), (X, y) = globals()[f"{dialect}_model"](loss), rows_for(loss)[1]
    programs = []
    for way in WAYS:
        call = getattr(permprune, f"{way[0]}_model")
        copy, result = call(model, X, y, return_report=True, **given, **options_for(way, loss))
        tolerance = 1e-3 if dialect == "operon" else 1e-6
        assert loss_of(outputs_of(copy, X), y, loss) == pytest.approx(result.loss_after, tolerance)
        assert loss_of(predictions(result.tree, X, dialect=dialect), y, loss) == pytest.approx(
            result.loss_after
        )
        programs.append((result.outputs["c"], loss, pytest.approx(result.loss_after)))
    check_programs(programs, in_c)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_decision_trees_copy_text_and_code_have_the_reported_loss(loss):
    training, (X, y), _ = rows_for(loss)
    kind = DecisionTreeRegressor if loss in LOSSES[:2] else DecisionTreeClassifier
    model = kind(min_samples_leaf=6, random_state=0).fit(*training)
    copy, result = permprune.prune_model(model, X, y, loss=loss, outputs=FORMS, return_report=True)
    outputs = copy.predict_proba(X)[:, 1] if loss == "log" else copy.predict(X)
    assert loss_of(outputs, y, loss, True) == pytest.approx(result.loss_after)
    assert (in_python(result.outputs["python"])(X) == copy.predict(X)).all()
    for tree, dialect in ((result.tree, "sklearn"), (result.outputs["json"], "json")):
        [scored] = permprune.evaluate(tree, X, y, dialect=dialect, loss=loss)
        assert scored.loss == pytest.approx(result.loss_after)


@pytest.mark.parametrize("scale", [1e-13, 1e16])
def test_a_formula_that_float32_cannot_hold_is_not_chosen_for_operon(scale, url):
    rng = np.random.default_rng(0)
    Z = rng.uniform(1, 2, (300, 3))
    X, y = Z * scale, Z.prod(axis=1) + rng.normal(0, 0.02, 300)
    model, training = fitted_operon(Z, y, generations=1), (X[:200], y[:200])
    text = " * ".join(f"({1 / scale:g} * X{n})" for n in (1, 2, 3))
    parse = partial(pytest.importorskip("pyoperon").InfixParser.Parse)
    hashes = {name: key for key, name in model.variables_.items()}
    model.model_ = parse(f"({text}) + ({1e-4 / scale:g} * X1)", hashes)
    with permprune.Client(url) as client:
        for service in (None, client):
            copy, result = permprune.refine_model(
                model, X[200:], y[200:], training=training, service=service, return_report=True
            )
            loss = loss_of(copy.predict(X[200:]), y[200:], "squared")
            assert loss == pytest.approx(result.loss_after, rel=0.01) and loss < 0.001
    narrow, wide = (
        permprune.refine(text, X, y, dialect="operon", precision=precision)[0]
        for precision in (None, "float64")
    )
    assert wide.nodes_after == 7 < narrow.nodes_after
    for point in narrow.front:
        loss = loss_of(model.evaluate_model(parse(point.tree, hashes), X), y, "squared")
        assert loss == pytest.approx(point.loss, rel=0.02)


def test_operon_on_inputs_with_a_large_offset_works_or_names_float32():
    outcomes = set()
    for offset, seed in itertools.product([1e4, 1e6], range(3)):
        rng = np.random.default_rng(seed)
        Z = rng.uniform(1, 5, (200, 2))
        X, y = Z + offset, Z.prod(axis=1) + rng.normal(0, 0.1, 200)
        model = fitted_operon(X[:100], y[:100], random_state=seed, max_length=20)
        try:
            copy, result = permprune.refine_model(model, X[100:], y[100:], return_report=True)
        except permprune.ModelError as error:
            outcomes.add("refused")
            assert "float32" in str(error) and "StandardScaler" in str(error)
            continue
        outcomes.add("refined")
        loss = loss_of(copy.predict(X[100:]), y[100:], "squared")
        is_said = "float32" in [each.code for each in result.warnings]
        assert is_said or loss == pytest.approx(result.loss_after, rel=0.03)
    assert outcomes == {"refused", "refined"}


@pytest.mark.parametrize(
    ("make", "module", "writer", "broken"),
    [
        (gplearn_model, "gplearn", "_program_of", lambda *_: [0.5]),
        (deap_model, "deap", "_Reader._constant", lambda *_: gp.Terminal(0.5, False, object)),
        (operon_model, "operon", "_written", None),
    ],
)
def test_a_copy_that_predicts_otherwise_is_never_returned(
    make, module, writer, broken, monkeypatch
):
    model, given, _ = make("squared")
    other = (
        fitted_operon(rows_for("squared")[0][0], np.arange(140.0)).model_ if not broken else None
    )
    monkeypatch.setattr(f"permprune._adapters.{module}.{writer}", broken or (lambda *_: other))
    with pytest.raises(permprune.ModelError, match="does not predict in its own library"):
        permprune.refine_model(model, *rows_for("squared")[1], **given)


@pytest.mark.parametrize("class_weight", ["balanced", {"rare": 12}])
@pytest.mark.parametrize(
    "make",
    [
        partial(DecisionTreeClassifier, max_depth=4, min_samples_leaf=20),
        partial(SymbolicClassifier, **SMALL_RUN),
    ],
    ids=["tree", "gplearn"],
)
def test_a_classifier_is_judged_by_the_class_weights_that_it_was_fitted_with(make, class_weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = np.where(1.5 * X[:, 0] + rng.logistic(size=3000) > 3.8, "rare", "usual")
    model = make(class_weight=class_weight, random_state=1).fit(X[:1000], y[:1000])
    valid, test = (X[1000:2000], y[1000:2000]), (X[2000:], y[2000:])
    calls = [permprune.prune_model, permprune.refine_model][: 1 + hasattr(model, "_program")]
    for call in calls:
        copy, result = call(model, *valid, holdout=test, loss="zero-one", return_report=True)
        before, after = (
            recall_score(test[1], m.predict(test[0]), pos_label="rare") for m in (model, copy)
        )
        assert before > 0.6 and after > before - 0.15
        for (own_X, own_y), loss in ((valid, result.loss_after), (test, result.holdout.loss_after)):
            weight = compute_sample_weight(class_weight, own_y)
            assert 1 - copy.score(own_X, own_y, weight) == pytest.approx(loss)

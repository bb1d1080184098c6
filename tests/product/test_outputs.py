"""Other forms of a tree keep its meaning."""

import itertools

import numpy as np
import pytest
import sympy

import permprune
from benchmarks.corpus import library_models
from permprune_core.trees.operators import FUNCTIONS

VALUES = [0, 2**-11, -0.5, 2.5, -3]


def real_value(expression, values):
    numbers = {symbol: sympy.Float(number) for symbol, number in values.items()}
    value = sympy.sympify(expression).xreplace(numbers)
    return float(value) if value.is_real else None


@pytest.mark.parametrize("name", FUNCTIONS)
def test_sympy_computes_what_each_operator_computes(name):
    names = ["E", "lambda", "mean radius", "x"][: FUNCTIONS[name].arity]
    X = np.array(list(itertools.product(VALUES, repeat=len(names))))[:: 1 + 6 * (len(names) > 2)]
    tree, options = f"{name}({', '.join(names)})", {"dialect": "infix", "columns": names}
    [ours] = permprune.evaluate(tree, X, predictions=True, outputs=["sympy"], **options)
    [unpruned] = permprune.prune(tree, X[:1], [0], **options)
    for expression in (sympy.sympify(ours.outputs["sympy"]), unpruned.to_sympy()):
        for row, expected in zip(X, ours.predictions, strict=True):
            if expected is not None and not (name == "log_base" and row[1] == 0):
                values = dict(zip(map(sympy.Symbol, names), row, strict=True))
                assert real_value(expression, values) == pytest.approx(expected), row


@pytest.mark.parametrize("system", ["gplearn", "deap", "operon"])
def test_pruned_corpus_models_keep_their_meaning_as_infix_and_in_sympy(system):
    for model in [model for model in library_models(system) if model.nodes < 40][::4]:
        X, y, names = model.validation.X, model.validation.y, model.validation.names
        [result] = permprune.prune(
            model.tree, X, y, dialect=system, columns=names, outputs=["infix", "sympy"]
        )
        [ours], [infix] = (
            permprune.evaluate(tree, X[:3], dialect=dialect, columns=names, predictions=True)
            for tree, dialect in ((result.tree, system), (result.outputs["infix"], "infix"))
        )
        assert (infix.nodes, infix.predictions) == (ours.nodes, ours.predictions)
        for expression in (result.to_sympy(), result.outputs["sympy"]):
            theirs = [
                real_value(expression, dict(zip(map(sympy.Symbol, names), row, strict=True)))
                for row in X[:3]
            ]
            assert theirs == pytest.approx(ours.predictions, rel=1e-8), model.name


def outputs_of(tree, columns, dialect="gplearn"):
    forms = ["infix", "latex", "sympy", "rules"]
    [result] = permprune.evaluate(
        tree, [[1] + [-1] * (len(columns) - 1)], dialect=dialect, columns=columns, outputs=forms
    )
    return result.outputs


def test_latex_defines_protected_operators_and_escapes_names():
    outputs = outputs_of("mul(sub(X0, 1e-05), div(sqrt(50%_{a}), sub(X0, 1)))", ["x1", "50%_{a}"])
    assert outputs["latex"] == (
        r"\left(x_{1} - 10^{-5}\right) "
        r"\text{div}_{1}\left(\sqrt{\left|\text{50\%\_\{a\}}\right|}, x_{1} - 1\right),\quad "
        r"\text{where }\text{div}_{1}(a, b) = \begin{cases}\frac{a}{b} & "
        r"\text{if }\left|b\right| > 0.001 \\ 1 & \text{otherwise}\end{cases}"
    )
    assert outputs["infix"] == "(x1 - 1e-05) * gplearn_div(sqrt_abs('50%_{a}'), x1 - 1)"
    assert outputs["rules"] is None


def test_a_name_stays_a_name_in_sympy_text():
    name = "x')+print('ran"
    assert sympy.sympify(outputs_of(f"neg({name})", [name])["sympy"]) == -sympy.Symbol(name)


def test_nested_protection_does_not_blow_the_text_up():
    outputs = outputs_of("div(x, " * 300 + "x" + ")" * 300, ["x"])
    assert max(len(outputs[form]) for form in ("infix", "latex", "sympy")) < 300 * 120


@pytest.mark.parametrize(
    ("tree", "latex"),
    [
        ("omega_0 * theta / k_B", r"\frac{\omega_{0} \theta}{k_{B}}"),
        ("8.99 * q1 * q2 / (r * r)", r"\frac{8.99 q_{1} q_{2}}{r^{2}}"),
        ("q1 / r / r * 2", r"\frac{2 q_{1}}{r^{2}}"),
        ("r + -2 * q1 - -q2", "r - 2 q_{1} + q_{2}"),
        ("r + (-q1 + q2)", "r - q_{1} + q_{2}"),
        ("r - (q1 - q2)", r"r - \left(q_{1} - q_{2}\right)"),
        ("r - (-q1 - q2)", r"r - \left(-q_{1} - q_{2}\right)"),
        ("(r + 1) * (r + 1) * -3", r"-3 \left(r + 1\right)^{2}"),
        ("(-r)^2 + (r^2)^3", r"\left(-r\right)^{2} + \left(r^{2}\right)^{3}"),
        ("2 * r * 3^r", r"2 \cdot 3^{r} r"),
        ("8.99e9 * mass * T_max", r"8.99 \times 10^{9} \, \text{mass} \, T_{\text{max}}"),
        ("6.283185307179586 * λ * 0.3333333333333333", r"\frac{2 \pi \lambda}{3}"),
        ("-(r + q1) / 2", r"-\frac{r + q_{1}}{2}"),
    ],
)
def test_latex_is_set_as_in_a_paper(tree, latex):
    names = ["omega_0", "theta", "k_B", "q1", "q2", "r", "mass", "T_max", "λ"]
    assert outputs_of(tree, names, "infix")["latex"] == latex


def test_guards_that_never_fire_are_printed_plainly_with_one_note():
    X, tree = np.linspace([5, 5], [6, 7], 20), "add(div(log(a), sqrt(b)), log(neg(div(a, b))))"
    [result] = permprune.evaluate(tree, X, dialect="gplearn", columns=["a", "b"], outputs=["latex"])
    formula, note = result.outputs["latex"].split(r"\qquad ")
    assert formula == (
        r"\frac{\ln\left(a\right)}{\sqrt{b}} + \ln\left(\left|-\frac{a}{b}\right|\right)"
    )
    assert "no guard fires" in note


def test_digits_round_only_the_printed_forms():
    tree, forms = "1.23456 * x0^12 + 987.65", ["infix", "latex", "sympy", "json"]
    [result] = permprune.prune(tree, [[1]], [0], dialect="infix", outputs=forms, digits=1)
    assert result.tree == tree and {"constant": 1.23456} in result.outputs["json"]["nodes"]
    assert result.outputs["infix"] == "1 * x0^12 + 1000"
    assert result.outputs["latex"] == "x_{0}^{12} + 1000"


def test_a_classifiers_forms_show_the_sigmoid():
    options = {"dialect": "gplearn", "outputs": ["infix", "latex", "sympy"], "loss": "log"}
    [result] = permprune.prune("neg(X0)", [[1]], [0], **options)
    assert result.outputs["infix"] == "sigmoid(-x0)"
    assert result.outputs["latex"].startswith(r"\sigma\left(-x_{0}\right)")
    expected = 1 / (1 + sympy.exp(sympy.Symbol("x0")))
    assert result.to_sympy() == sympy.sympify(result.outputs["sympy"]) == expected


def test_to_sympy_prints_short_numbers_as_they_are():
    [result] = permprune.prune("2.002 * x0 + 0.1", [[1]], [0], dialect="infix")
    assert str(result.to_sympy()) == "2.002*x0 + 0.1"


def test_to_sympy_takes_nested_protection_in_its_stride():
    tree, X = "log(" * 40 + "X0" + ")" * 40, np.array([[0.0], [2.5], [-7]])
    [result] = permprune.prune(tree, X[:1], [0], dialect="gplearn")
    [ours] = permprune.evaluate(tree, X, dialect="gplearn", predictions=True)
    expression, x = result.to_sympy(), sympy.Symbol("x0")
    assert len(str(expression)) < 1000
    with np.errstate(all="ignore"):
        assert sympy.lambdify(x, expression)(X[:, 0]) == pytest.approx(ours.predictions, rel=1e-5)
    assert float(expression.subs(x, 2.5)) == pytest.approx(ours.predictions[1], rel=1e-5)


@pytest.mark.parametrize(
    ("tree", "reading"),
    [
        ("X2 + 0", {"dialect": "operon"}),
        ("x2 + 0", {"dialect": "pysr", "first_index": 1}),
        ("x2 + 0", {"dialect": "infix", "first_index": 1}),
    ],
)
def test_unnamed_columns_keep_the_numbers_that_their_user_gave_them(tree, reading):
    rows = np.random.default_rng(0).normal(size=(30, 3))
    forms = ["infix", "latex", "sympy", "python", "c"]
    [result] = permprune.prune(tree, rows, rows[:, 1], outputs=forms, **reading)
    assert [result.outputs[form] for form in forms[:3]] == ["x2", "x_{2}", "x2"]
    assert str(result.to_sympy()) == "x2" and "['x1', 'x2', 'x3']" in result.outputs["python"]
    assert 'x[1] "x2"' in result.outputs["c"]

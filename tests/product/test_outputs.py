"""Other forms of a tree keep its meaning."""

import itertools

import numpy as np
import pytest
import sympy

import permprune
from benchmarks.corpus import library_models
from permprune_core.operators import FUNCTIONS

VALUES = [0, 2**-11, -0.5, 2.5, -3]


def real_value(expression, values):
    value = sympy.sympify(expression).subs(values, simultaneous=True)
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
                values = dict(zip(map(sympy.Symbol, names), map(sympy.Float, row), strict=True))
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
        tree, [[1] * len(columns)], dialect=dialect, columns=columns, outputs=forms
    )
    return result.outputs


def test_latex_defines_protected_operators_and_escapes_names():
    outputs = outputs_of("mul(sub(X0, 1e-05), div(sqrt(50%_{a}), -2.000))", ["x1", "50%_{a}"])
    assert outputs["latex"] == (
        r"\left(x_{1} - 1 \times 10^{-5}\right) \cdot "
        r"\text{div}_{1}\left(\sqrt{\left|\text{50\%\_\{a\}}\right|}, -2\right),\quad "
        r"\text{where }\text{div}_{1}(a, b) = \begin{cases}\frac{a}{b} & "
        r"\text{if }\left|b\right| > 0.001 \\ 1 & \text{otherwise}\end{cases}"
    )
    assert outputs["infix"] == "(x1 - 1e-05) * gplearn_div(sqrt_abs(50%_{a}), -2)"
    assert outputs["rules"] is None


def test_a_name_stays_a_name_in_sympy_text():
    name = "x')+print('ran"
    assert sympy.sympify(outputs_of(f"neg({name})", [name])["sympy"]) == -sympy.Symbol(name)


def test_nested_protection_does_not_blow_the_text_up():
    outputs = outputs_of("div(x, " * 300 + "x" + ")" * 300, ["x"])
    assert max(len(outputs[form]) for form in ("infix", "latex", "sympy")) < 300 * 120

"""The names that trees use for their operators."""

import operator

import numpy as np
import pytest
import sympy

import permprune
from permprune_core.trees.operators import FUNCTIONS

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (60, 2))
U, V = X.T
BUMP, Y = {"bump(x)": "1/(1 + x^4)"}, 3 / (1 + (0.5 * U) ** 4)


def predicted(tree, dialect, call=permprune.evaluate, **options):
    [result] = call([tree], X, dialect=dialect, columns=["u", "v"], predictions=True, **options)
    assert not result.error, result.error
    return np.array(result.predictions, dtype=float)


def call_of(name, dialect):
    operands = ["u", "v", "0.5", "u"][: FUNCTIONS[name.lower()].arity]
    return (
        f"({name} {' '.join(operands)})" if dialect == "lisp" else f"{name}({', '.join(operands)})"
    )


@pytest.mark.parametrize("dialect", ["gplearn", "deap", "operon", "pysr", "lisp", "infix"])
def test_every_dialect_knows_our_free_names_in_any_case(dialect):
    taken = {"gplearn": "div inv log sqrt", "deap": "div log sqrt"}.get(dialect, "").split()
    for name in FUNCTIONS.keys() - taken:
        ours = predicted(call_of(name, "infix"), "infix")
        for spelt in (name, name.capitalize(), name.upper()):
            theirs = predicted(call_of(spelt, dialect), dialect)
            assert np.array_equal(theirs, ours, equal_nan=True), spelt


@pytest.mark.parametrize(
    ("dialect", "tree", "expected"),
    [
        ("gplearn", "Sqrt(u)", np.sqrt(abs(U))),
        (
            "infix",
            "If(u>=1.00,Add(2.00*v,u),0.50*Sub(u,v))",
            np.where(U >= 1, 2 * V + U, (U - V) / 2),
        ),
        (
            "infix",
            "Piecewise((2, ITE(v > 0, u > 0, u < 1)), (-1, True))",
            3 * np.where(V > 0, U > 0, U < 1) - 1,
        ),
        ("pysr", "plus(logm(u), sqrtm(v))", np.log(abs(U) + 1e-8) + np.sqrt(abs(V))),
        ("pysr", "logm10(u - u)", 0 * U - 8),
    ],
)
def test_other_tools_spellings(dialect, tree, expected):
    assert predicted(tree, dialect) == pytest.approx(expected, abs=1e-7)


def test_names_that_stay_in_doubt():
    [result] = permprune.evaluate(["Log(ARG0)"], X, dialect="deap")
    assert result.error.code == "unknown_operator"
    [result] = permprune.evaluate(
        ["FN(x0)"], X, dialect="infix", operators={"Fn": "sin", "fn": "cos"}
    )
    assert result.error.code == "ambiguous_name"


def test_a_defined_operator_in_every_call_and_form(url):
    tree, forms = "bump(u * 0.5) * 3.0 + 0 * v", ["infix", "latex", "sympy", "json"]
    given = {"dialect": "pysr", "columns": ["u", "v"], "operators": BUMP, "outputs": forms}
    with permprune.Client(url) as client:
        for call in (permprune.prune, permprune.refine, client.refine, client.prune):
            [result] = call([tree], X, Y, **given)
            assert "bump(" in result.tree and result.nodes_after == 6
            assert r"{bump}(a) = \frac{1}{1 + a^{4}}" in result.outputs["latex"]
            for expression in (result.to_sympy(), sympy.sympify(result.outputs["sympy"])):
                assert sympy.lambdify("u", expression)(U) == pytest.approx(Y)
            for form in ("infix", "json"):
                again = predicted(result.outputs[form], form, client.evaluate, operators=BUMP)
                assert again == pytest.approx(Y)
    assert "bump" in permprune.html_report(result)


def test_nested_definitions_with_cases_do_not_stall_sympy():
    operators = {"fold(x)": "Piecewise((x - 1, x > 0), (-2 * x, True))"}
    tree = "fold(" * 20 + "u" + ")" * 20
    y = predicted(tree, "infix", operators=operators)
    [result] = permprune.prune(tree, X, y, dialect="infix", columns=["u", "v"], operators=operators)
    assert sympy.lambdify("u", result.to_sympy())(U) == pytest.approx(y)


def test_a_models_own_function_may_be_defined_and_is_held_to_that():
    from deap import gp

    primitives = gp.PrimitiveSet("main", 2)
    primitives.addPrimitive(operator.sub, 2)
    primitives.addPrimitive(lambda x: 1 / (1 + x**4), 1, name="bump")
    tree = gp.PrimitiveTree.from_string("bump(sub(ARG0, sub(ARG1, ARG1)))", primitives)
    given = {"pset": primitives, "backend": "cpu"}
    assert (
        str(permprune.prune_model(tree, X, 1 / (1 + U**4), operators=BUMP, **given)) == "bump(ARG0)"
    )
    with pytest.raises(permprune.ModelError, match="'bump'"):
        permprune.prune_model(tree, X, Y, operators={"bump(x)": "1/(1 + x^2)"}, **given)


DOUBLING = {f"f{k + 1}(x)": f"f{k}(f{k}(x))" for k in range(40)} | {"f0(x)": "x * x"}


@pytest.mark.parametrize(
    ("operators", "problem"),
    [
        ({"f(x)": "g(x)", "g(x)": "1 + f(x)"}, "cycle: 'f' -> 'g' -> 'f'"),
        ({"f(x)": "f(x - 1)"}, "cycle"),
        (DOUBLING, "too large"),
        ({"f(x)": "x * (1 + " * 20 + "x" + ")" * 20}, "too large"),
        ({"f(x)": "x+" * 3000 + "x"}, "4,000 characters"),
        ({"f(x)": "x0 + x"}, "no parameter 'x0'"),
        ({"f(x)": "__import__(x)"}, "no operator '__import__'"),
        ({"f(x)": "1 +"}, "in the formula of 'f': At character 4"),
        ({"f(x, x)": "x"}, "different parameters"),
        ({"f()": "1"}, "1 to 8"),
        ({"f(x)": "x", "f(x, y)": "y"}, "defined twice"),
        ({"f": "1 / (1 + x)"}, r"as in 'f\(x\)'"),
    ],
)
def test_a_bad_definition_is_named(operators, problem):
    with pytest.raises(permprune.RequestError, match=problem):
        permprune.evaluate(["x0"], X, dialect="infix", operators=operators)

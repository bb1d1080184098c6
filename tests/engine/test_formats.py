"""Reading and writing each dialect."""

import json
import random

import numpy as np
import pytest

from benchmarks.corpus import CORPUS, library_models, notation_for, read_lines, rockett_models
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.trees.errors import TreeError
from permprune_core.trees.operators import FUNCTIONS, meaning_of
from permprune_core.trees.table import Table
from tests.engine.calls import NUMPY, evaluate, predict, prune, table

CASES = [c for c in read_lines(CORPUS.parent / "cases" / "trees.jsonl") if "error" not in c]
ROWS = table(x=[2, -3], y=[0, 0], z=[0.5, 4])


def assert_round_trip(dialect, source, rows):
    notation = notation_for(dialect, rows)
    tree = notation.read(source)
    written = json.loads(json.dumps(notation.write(tree), allow_nan=False))
    again = notation.read(written)
    assert again.nodes.tobytes() == tree.nodes.tobytes()
    assert notation.write(again) == written
    return written


@pytest.mark.parametrize("system", ["gplearn", "deap", "operon", "sklearn", "rockett"])
def test_printing_and_reparsing_changes_nothing(system):
    for model in rockett_models() if system == "rockett" else library_models(system):
        written = assert_round_trip(model.dialect, model.tree, model.validation)
        assert written == model.tree or system in ("operon", "rockett")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_cases_survive_printing(case):
    rows = Table(np.array(case["X"], float), names=tuple(case["columns"]))
    assert_round_trip(case["dialect"], case["tree"], rows)


@pytest.mark.parametrize("system", ["gplearn", "deap", "operon", "sklearn"])
def test_the_json_form_is_lossless(system):
    for model in library_models(system):
        [result] = evaluate(NUMPY, [model.tree], model.validation, system, outputs=["json"])
        document = result["outputs"]["json"]
        assert assert_round_trip("json", document, model.validation) == document
        [again] = evaluate(NUMPY, [document], model.validation, "json")
        assert (again["nodes"], again["predictions"]) == (result["nodes"], result["predictions"])


def test_a_stored_tree_of_version_1_opens():
    nodes = [
        {"op": "add", "arity": 3},
        {"op": "protected_div", "threshold": 1, "fallback": 7},
        {"variable": "x"},
        {"variable": 1},
        {"op": "min"},
        {"constant": "inf"},
        {"constant": 0.25},
        {"constant": True},
    ]
    assert predict(NUMPY, {"version": 1, "nodes": nodes}, ROWS, "json").tolist() == [8.25, 0.5]


@pytest.mark.parametrize(
    "text",
    "-x^2|(-x)^2|(-2)^x|-2^x|-(2)|--2|x^-z*3|x - (z - 1)|x / (z * 2)|(x^z)^2|x**z**2|-(x * z)|+x|"
    "x * -z|log(x, 2)|Max(x, z, 1)|(x < z) < 1|pi * E|1/3|.5e1 + 5.|~(x < z) & (z >= 1)".split("|"),
)
def test_infix_reads_as_python_does_and_prints_back(text):
    sympy = pytest.importorskip("sympy")
    assert_round_trip("infix", text, ROWS)
    if "<" not in text:
        theirs = [complex(sympy.sympify(text).subs({"x": x, "z": z})) for x, z in ROWS.X]
        expected = [np.nan if value.imag else value.real for value in theirs]
        np.testing.assert_allclose(predict(NUMPY, text, ROWS), expected)


@pytest.mark.parametrize(
    ("dialect", "text", "nodes", "expected"),
    [
        ("pysr", "-1.5 ^ x", 3, [2.25, -(1.5**-3)]),
        ("pysr", "z - 1.5 ^ x", 5, [-1.75, 4 - 1.5**-3]),
        ("pysr", "log(x - 2) + safe_sqrt(z)", 7, [np.nan, np.nan]),
        ("pysr", "cond(x, z) + relu(x) + mod(x, 2.5f0)", 10, [4.5, 2]),
        ("pysr", "logical_or(x, -1) + greater_equal(x, 2) + clamp(x, -1, 1)", 12, [3, -1]),
        ("operon", "(min(X1, sqrt(X1)))", 4, [2**0.5, -3]),
        ("operon", "(X1 / (sqrt(1 + X2 ^ 2)))", 8, [2 / 1.25**0.5, -3 / 17**0.5]),
        ("lisp", "(+ X z 1/2 (- x) 1.5d1)", 7, [16, 19.5]),
        ("lisp", "(IFLTE x 0 (SRT x) (/ |z|))", 7, [2, 3**0.5]),
        ("deap", "if_then_else(np.True_, np.int64(-3), IN0)", 4, [-3, -3]),
        ("gplearn", " add( X0 ,\n-0.000 ) ", 3, [2, -3]),
    ],
)
def test_dialect_meanings(dialect, text, nodes, expected):
    assert evaluate(NUMPY, [text], ROWS, dialect)[0]["nodes"] == nodes
    np.testing.assert_allclose(predict(NUMPY, text, ROWS, dialect), expected)
    assert_round_trip(dialect, text, ROWS)


def tree_of(*nodes, **fields):
    return {"version": 1, "nodes": list(nodes), **fields}


STUMP = {
    "children_left": [1, -1, -1],
    "children_right": [2, -1, -1],
    "feature": [0, -2, -2],
    "threshold": [0.5, -2, -2],
    "value": [[[1.5]], [[1]], [[2]]],
}


@pytest.mark.parametrize(
    ("dialect", "tree", "code", "mention"),
    [
        ("gplearn", "add(x, mul(z, x)", "syntax", "character 1: unbalanced parentheses"),
        ("gplearn", "add(x, z))", "syntax", "character 10: unbalanced parentheses"),
        ("gplearn", "add(x,", "syntax", "unbalanced parentheses"),
        ("gplearn", "add(x,,z)", "syntax", "character 7"),
        ("gplearn", "", "syntax", "end of the text"),
        ("gplearn", "neg(add(x))", "wrong_arity", "character 5: 'add' takes 2 arguments, not 1"),
        ("gplearn", "add(x, z, x)", "wrong_arity", "not 3"),
        ("gplearn", "sin()", "wrong_arity", "not 0"),
        ("gplearn", "X2", "unknown_variable", "'X2'"),
        ("gplearn", 5, "syntax", "is a string"),
        ("deap", "log(x)", "unknown_operator", "`operators`"),
        ("deap", "mul(x, g)", "unknown_variable", "`constants`"),
        ("deap", "__import__('os')", "unknown_operator", "__import__"),
        ("infix", "(x + z", "syntax", "character 1: unbalanced parentheses"),
        ("infix", "x + z)", "syntax", "character 6: unbalanced parentheses"),
        ("infix", "x 2", "syntax", "character 3"),
        ("infix", "x +", "syntax", "end of the text"),
        ("infix", "(x, z)", "syntax", "character 3"),
        ("infix", "0 < x < 1", "syntax", "chained"),
        ("infix", "1 + aq(x)", "wrong_arity", "character 5"),
        ("operon", "X0", "unknown_variable", "'X0'"),
        ("lisp", "(+ x (* z 2)", "syntax", "unbalanced parentheses"),
        ("lisp", "(+ x 1) z", "syntax", "character 9"),
        ("lisp", "(sin x z)", "wrong_arity", "'sin'"),
        ("lisp", "()", "syntax", "an operator"),
        ("json", "x", "syntax", "object"),
        ("json", {"version": 2, "nodes": []}, "unsupported_version", "not 2"),
        ("json", tree_of({"op": "add"}, {"constant": 1}), "wrong_arity", "node 0"),
        ("json", tree_of({"constant": 1}, {"constant": 1}), "syntax", "node 1"),
        ("json", tree_of({"variable": 2}), "unknown_variable", "column 2"),
        ("json", tree_of({"value": "cat"}), "syntax", "`classes`"),
        ("json", tree_of({"value": "cat"}, classes=["cat"]), "unknown_labels", "'cat'"),
        ("sklearn", STUMP | {"children_right": [0, -1, -1]}, "syntax", "reached twice"),
        ("sklearn", STUMP | {"children_right": [7, -1, -1]}, "syntax", "does not exist"),
        ("sklearn", STUMP | {"feature": [5, -2, -2]}, "unknown_variable", "column 5"),
        ("sklearn", STUMP | {"threshold": [1]}, "syntax", "`threshold`"),
        ("sklearn", STUMP | {"value": [[[1], [2]]] * 3}, "syntax", "several outputs"),
    ],
)
def test_a_bad_tree_fails_alone_with_its_place_or_name(dialect, tree, code, mention):
    good = {"json": tree_of({"constant": 1}), "sklearn": STUMP}.get(dialect, "x")
    first, bad, last = prune(NUMPY, [good, tree, good], ROWS, dialect)
    assert first == last and first["status"] == "unchanged"
    assert bad["error"]["code"] == code and mention in bad["error"]["message"]


def test_default_names_give_positions_only_if_no_column_is_spelt_that_way():
    rows = table(X1=[10], X2=[20])
    missing, by_name = evaluate(NUMPY, ["X0", "X1"], rows, "gplearn")
    assert missing["error"]["code"] == "unknown_variable"
    assert by_name["predictions"] == [10]
    assert [warning["code"] for warning in by_name["warnings"]] == ["name_position_mismatch"]
    assert evaluate(NUMPY, ["X1"], rows, "operon")[0]["warnings"] == []


def test_names_that_could_be_read_two_ways():
    rows = table(**{"x": [2], "log(x)": [5], "a, b": [7], "400": [9], "max (m)": [3]})
    assert evaluate(NUMPY, ["log(x)"], rows, "gplearn")[0]["error"]["code"] == "ambiguous_name"
    assert predict(NUMPY, "add(a, b, max(400, 400.000))", rows, "gplearn") == [407]
    assert predict(NUMPY, "max (m) * 400.0 + x", rows) == [1202]


def test_a_new_constant_never_takes_a_columns_name():
    rows = table(**{"2.0": np.arange(12)}, y=np.zeros(12))
    [result] = prune(NUMPY, ["add(1.000, 1.000)"], rows, "gplearn")
    assert result["tree"] == "2.00"


def mutated(rng, value):
    if isinstance(value, str) and len(value) > 8:
        at = rng.randrange(len(value))
        piece = rng.choice(["", *"(),-+^ .e9x|=<~&\0₁é", "1e999", "np.", "Piecewise(", value[:at]])
        return value[:at] + piece + value[at + rng.randrange(4) :]
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        twin = value.copy()
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if rng.random() < 0.1:
            del twin[key]
        else:
            twin[key] = mutated(rng, value[key])
        return twin
    return rng.choice(
        [None, True, -1, 0, 1, 2.5, 10**400, 1e308, np.nan, "", "x", "inf", [], {}, [[]]]
    )


CATEGORY_TREE = tree_of(
    {"split": "x", "categories": [1, "b"], "missing": 1, "value": 0, "count": 4, "shares": [1, 0]},
    {"value": 0, "count": 2, "shares": [1, 0]},
    {"split": 1, "cuts": [0.5], "float32": True, "value": 1, "count": 2, "shares": [0, 1]},
    *[{"value": 1, "count": 1, "shares": [0, 1]}] * 2,
    classes=[0, 1],
)
SEEDS = {
    "gplearn": ["add(div(x, -0.412), log(sub(X1, z)))"],
    "deap": ["if_then_else(and_(lt(x, np.float64(0.5)), True), protectedDiv(z, -1), ARG0)"],
    "operon": ["(0.35 + (1.02 * sin(((-1.75) * X1) ^ 2)))"],
    "pysr": ["y = (x₀ * 1.5f-3) - max(-2.0 ^ x1, x0 > 1)"],
    "lisp": ["(+ (% x (- z 1/2)) (* 3.0 (rlog |x|)) 1)"],
    "infix": ["-x^2 + Piecewise((log(x, 2), ~(x < z) & (z > 0)), (aq(x, -z), True))"],
    "sklearn": [
        STUMP | {"n_node_samples": [3, 1, 2]},
        STUMP | {"value": [[[1, 2]]] * 3, "classes": [0, 1]},
    ],
    "json": [
        tree_of(
            {"op": "protected_div", "threshold": 1, "arity": 2}, {"variable": "x"}, {"constant": 2}
        ),
        CATEGORY_TREE,
    ],
}

SEEDS["excel"] = ["=IF(x<>z; -x^2; LOG([@z]; 2)) + 0*PI()", "=1,5*x^z^2 - LN(ABS(x))/1E3"]
SEEDS["infix"] = [*SEEDS["infix"], "x' = 2 x.^2 + Sin[1d0 z] (|x|) - np.exp(X_0) 'z'² + 0 1;"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_mutated_trees_are_pruned_or_refused_and_never_crash(dialect):
    rng, trees = random.Random(0), []
    for _ in range(1500):
        tree = rng.choice(SEEDS[dialect])
        for _ in range(rng.randint(1, 2)):
            tree = mutated(rng, tree)
        trees.append(tree)
    rows = table(x=np.arange(20) - 5, z=np.arange(20) % 3, y=np.arange(20) % 2)
    results = prune(NUMPY, trees, rows, dialect, permutations=200)
    read = [result for result in results if result["status"] != "error"]
    assert 0 < len(read) < len(results)
    json.dumps(results, allow_nan=False)
    forms = ["infix", "latex", "sympy", "excel", "rules", "json"]
    again = evaluate(NUMPY, [result["tree"] for result in read], rows, dialect, outputs=forms)
    assert [(r["nodes"], r["loss"]) for r in again] == [
        (r["nodes_after"], r["loss_after"]) for r in read
    ]


def written_by(dialect, tree, rows):
    """By a scope that has never seen the tree, so that every node is spelt afresh."""
    return notation_for(dialect, rows).write(tree)


@pytest.mark.parametrize("dialect", [name for name in DIALECTS if name != "sklearn"])
@pytest.mark.parametrize("named", [True, False])
def test_any_dialect_writes_a_tree_that_it_never_read(dialect, named):
    rows = table(**{"x": [2, -3], "mean radius": [0.5, 4]})
    rows = rows if named else Table(rows.X)
    text = "sin(x0 - -1.5) * (x1 + cos(-(2))) - -x0"
    written = written_by(dialect, notation_for("infix", rows).read(text), rows)
    assert evaluate(NUMPY, [written], rows, dialect) == evaluate(NUMPY, [text], rows)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_dialect_writes_an_operator_with_its_meaning_or_says_that_it_cannot(name):
    for arity in (n for n in range(1, 5) if FUNCTIONS[name].takes(n)):
        tree, writers = notation_for("infix", ROWS).read(f"{name}({', '.join('x' * arity)})"), []
        for dialect in DIALECTS.keys() - {"sklearn"}:
            try:
                written = written_by(dialect, tree, ROWS)
            except TreeError as error:
                assert f"no name for {name} of {arity}" in error.message
                continue
            again, fields = notation_for(dialect, ROWS).read(written), ["op", "arity", "value"]
            assert again.nodes[fields].tolist() == tree.nodes[fields].tolist(), dialect
            writers.append(dialect)
        assert {"infix", "json"} <= set(writers)


def test_a_new_node_takes_the_users_name_for_its_operator():
    operators = {"pdiv": meaning_of("div", threshold=1e-6), "div": meaning_of("div", threshold=1)}
    scope = Scope(DIALECTS["gplearn"], 2, operators=operators)
    nodes = [{"op": "protected_div", "threshold": 1e-6}, {"variable": 1}, {"constant": 2}]
    tree = notation_for("json", ROWS).read(tree_of(*nodes))
    assert scope.notation().write(tree) == "pdiv(X1, 2.0)"

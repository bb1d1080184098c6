"""The `python` and `c` outputs, run by a real interpreter and a real compiler."""

import ctypes
import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import permprune
from benchmarks.corpus import library_models, rockett_models
from permprune_core.trees.operators import FUNCTIONS

CODE = {"outputs": ["python", "c"], "predictions": True, "backend": "numpy"}
STRICT = "gcc -std=c99 -pedantic -Wall -Wextra -Werror -shared -fPIC".split()
AWKWARD = [0.0, -0.0, 1, -1, 2, 0.5, -2.5, 0.001, 1e-4, 171.7, 1e200, np.inf, -np.inf, np.nan]


def in_python(source):
    module = {}
    exec(source, module)  # noqa: S102
    return module["predict"]


@pytest.fixture
def in_c(tmp_path):
    """Compiles many programs as one library, with each one's functions renamed."""

    def in_c(sources):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.c"
        with path.open("w") as file:
            for number, source in enumerate(sources):
                lines = source.splitlines()
                heads = [line for line in lines if line.startswith(("static double", "double"))]
                names = [head.partition("(")[0].split()[-1] for head in heads]
                file.writelines(f"#define {name} {name}_{number}\n" for name in names)
                file.write(source)
                file.writelines(f"#undef {name}\n" for name in names)
        subprocess.run([*STRICT, "-o", path.with_suffix(".so"), path, "-lm"], check=True)
        library = ctypes.CDLL(path.with_suffix(".so"))
        return [on_rows(library[f"predict_{number}"]) for number in range(len(sources))]

    def on_rows(function):
        function.restype, function.argtypes = ctypes.c_double, [ctypes.c_void_p]
        return lambda X: np.array(
            [function(row.ctypes.data) for row in np.array(X, float, order="C")]
        )

    return in_c


def floats(predictions):
    return np.array(predictions, dtype=float)


def test_every_operator_keeps_its_meaning_at_its_edges(in_c):
    X = np.array(list(itertools.product(AWKWARD, repeat=3)))[:, [0, 1, 2, 0]]
    trees = [f"{name}({', '.join('abcd'[: op.arity])})" for name, op in FUNCTIONS.items()]
    trees += ["max(a, b, c)", "Piecewise((a, b), (c, d))", "own(a, b)", "bump(0, a)", "(a<b)+(a<c)"]
    trees += ["a - (b - c)", "a / (b * c)", "-(-a) - -2", "1 / 0 + a", "(-8)^0.5", "2", "inv(0)"]
    own = {"own": {"op": "div", "threshold": 0.5, "fallback": -3}, "bump(x, y)": "own(1, x) / x"}
    options = {"dialect": "infix", "columns": list("abcd"), "operators": own, "backend": "numpy"}
    results = permprune.prune(trees, X[:1], [0], outputs=["python", "c"], **options)
    compiled = in_c([result.outputs["c"] for result in results])
    for tree, result, c in zip(trees, results, compiled, strict=True):
        ours = result.predict(X)
        for theirs in (in_python(result.outputs["python"])(X), c(X)):
            assert theirs.dtype == float and theirs.shape == ours.shape, tree
            np.testing.assert_allclose(theirs, ours, rtol=1e-13, err_msg=tree)


@pytest.mark.slow
@pytest.mark.parametrize("system", ["gplearn", "deap", "operon", "sklearn", "rockett"])
def test_the_whole_corpus(system, in_c):
    models = rockett_models() if system == "rockett" else library_models(system)
    results = [
        permprune.evaluate(
            m.tree, m.validation.X, dialect=m.dialect, columns=m.validation.names, **CODE
        )[0]
        for m in models
    ]
    compiled = in_c([result.outputs["c"] for result in results])
    for model, result, c in zip(models, results, compiled, strict=True):
        X, ours = model.validation.X, floats(result.predictions)
        finite = np.isfinite(ours)
        theirs = floats(in_python(result.outputs["python"])(X))
        np.testing.assert_allclose(theirs[finite], ours[finite], rtol=1e-9, err_msg=model.name)
        # The C library's sine may differ from NumPy's in its last bit, which a tree can magnify.
        assert np.isclose(c(X)[finite], ours[finite], rtol=1e-6).mean() > 0.98, model.name


NAMES = ['"""\nraise SystemExit #', "*/ this is not C /* ??/", "x\\", "größe ☃", "{0} %s", "np"]


def test_names_stay_text_and_only_numpy_is_needed(in_c, tmp_path):
    nodes = [{"op": "add", "arity": len(NAMES)}, *({"variable": at} for at in range(len(NAMES)))]
    X = np.arange(12.0).reshape(2, 6)
    [result] = permprune.evaluate(
        {"version": 1, "nodes": nodes}, X, dialect="json", columns=NAMES, **CODE
    )
    (tmp_path / "model.py").write_text(result.outputs["python"], encoding="ascii")
    script = (
        f"import sys, model; assert model.COLUMNS == {NAMES!a}; print(model.predict({X.tolist()}));"
        "assert not any(name.startswith('permprune') for name in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"[15. 51.]\n"
    assert in_c([result.outputs["c"]])[0](X).tolist() == [15, 51]
    with pytest.raises(ValueError, match="6 columns"):
        in_python(result.outputs["python"])(X[:, :5])


def test_categories_missing_values_and_text_classes(in_c):
    colours = ["red", "007", 7, NAMES[1]]
    nodes = [
        {"split": "colour", "categories": colours, "missing": 1, "value": "a"},
        {"split": "size", "cuts": [1, 2], "missing": 1, "value": "a"},
        *({"value": label} for label in ["a", NAMES[0], "c", "c", "a", NAMES[0]]),
    ]
    tree = {"version": 1, "classes": ["a", NAMES[0], "c"], "nodes": nodes}
    cells = ["red", " red ", "007", 7, "7", 7.0, "7.00", "blue", None, NAMES[1]]
    X = [list(row) for row in itertools.product(cells, [0, 1, 1.5, 2, 3, np.inf, None])]
    [result] = permprune.evaluate(tree, X, dialect="json", columns=["colour", "size"], **CODE)
    assert in_python(result.outputs["python"])(X).tolist() == result.predictions
    assert '0 for "red", 1 for "007", 2 for 7' in result.outputs["c"]
    codes = [0, 0, 1, 2, 2, 2, -1, -1, np.nan, 3]
    coded = [[codes[at // 7], size] for at, (_, size) in enumerate(X)]
    numbers = in_c([result.outputs["c"]])[0](coded).astype(int)
    assert [tree["classes"][number] for number in numbers] == result.predictions


def test_values_beside_a_threshold_go_where_scikit_learn_sends_them(in_c):
    """It rounds them to float32 first."""
    X = np.random.default_rng(0).random((40, 1))
    fitted = DecisionTreeRegressor().fit(X, np.arange(40))
    _, result = permprune.prune_model(
        fitted, X, np.arange(40), rule="identical", outputs=["python", "c"], return_report=True
    )
    cuts = fitted.tree_.threshold[fitted.tree_.feature == 0]
    near = np.concatenate([cuts - 1e-12, cuts, cuts + 1e-12])[:, None]
    for predict in (in_python(result.outputs["python"]), *in_c([result.outputs["c"]])):
        assert predict(near).tolist() == fitted.predict(near).tolist()


def test_deep_trees_load(in_c):
    depth, X = 1500, np.array([[0.5], [1234.5], [1e9]])
    formula = "sin(" * depth + "x0" + " + 1)" * depth
    splits = [[{"split": 0, "cuts": [n], "value": 0}, {"value": n}] for n in range(depth)]
    chain = {"version": 1, "nodes": [*itertools.chain(*splits), {"value": -1}]}
    for tree, dialect in ((formula, "infix"), (chain, "json")):
        [result] = permprune.evaluate(tree, X, dialect=dialect, **CODE)
        assert "t5" not in result.outputs["python"]  # or each step would hold its array
        assert in_python(result.outputs["python"])(X).tolist() == result.predictions
        assert in_c([result.outputs["c"]])[0](X) == pytest.approx(result.predictions)


def test_a_classifier_gives_its_probability_and_digits_do_not_round_code(in_c):
    X, options = np.linspace(-1, 1, 5)[:, None], {"loss": "log", "digits": 2, "dialect": "infix"}
    [result] = permprune.prune("1.2345 * x0", X, X[:, 0] > 0, outputs=["python", "c"], **options)
    for predict in (
        result.predict,
        in_python(result.outputs["python"]),
        *in_c([result.outputs["c"]]),
    ):
        assert predict(X) == pytest.approx(1 / (1 + np.exp(-1.2345 * X[:, 0])), rel=1e-14)


def test_a_pipeline_takes_the_users_own_columns(in_c):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(100, 5, (400, 3)), columns=list("abc"))
    y, options = frame["c"] - frame["a"], {"outputs": ["python", "c"], "return_report": True}
    steps = make_column_transformer((StandardScaler(), ["c"]), ("passthrough", ["a"]))
    model = make_pipeline(steps, DecisionTreeRegressor(random_state=0)).fit(frame[:200], y[:200])
    pruned, result = permprune.prune_model(model, frame[200:], y[200:], **options)
    for predict in (
        result.predict,
        in_python(result.outputs["python"]),
        *in_c([result.outputs["c"]]),
    ):
        np.testing.assert_array_equal(predict(frame), pruned.predict(frame))

    model = make_pipeline(PolynomialFeatures(), DecisionTreeRegressor()).fit(frame[:200], y[:200])
    pruned, result = permprune.prune_model(model, frame[200:], y[200:], **options)
    assert result.outputs == {"python": None, "c": None}
    np.testing.assert_array_equal(result.predict(frame), pruned.predict(frame))


def test_exported_python_matches_a_frames_columns_by_name_as_predict_does():
    frame = pd.DataFrame(np.random.default_rng(0).random((40, 3)), columns=["u", "v", "w"])
    y = frame.u - 2 * frame.w
    [formula] = permprune.prune("u - 2 * w", frame, y, dialect="infix", outputs=["python"])
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor(max_depth=3)).fit(frame, y)
    _, tree = permprune.prune_model(model, frame, y, outputs=["python"], return_report=True)
    for result in (formula, tree):
        exported, expected = in_python(result.outputs["python"]), result.predict(frame)
        others = frame.assign(note="text")[["note", "w", "v", "u"]]
        for rows in (frame, others, frame.to_numpy(), frame.set_axis(list("abc"), axis=1)):
            np.testing.assert_array_equal(exported(rows), expected)
        with pytest.raises(ValueError, match="lacks the column 'w'"):
            exported(frame.rename(columns={"w": "z"}))
    np.testing.assert_array_equal(in_python(formula.outputs["python"])(frame[["w", "u"]]), y)


def test_numbered_columns_are_matched_only_by_a_frame_that_has_them_all():
    X = np.random.default_rng(0).random((40, 2))
    [result] = permprune.prune("x1", X, X[:, 1], dialect="infix", outputs=["python"])
    for predict in (result.predict, in_python(result.outputs["python"])):
        assert (predict(pd.DataFrame(X, columns=["x1", "x0"])) == X[:, 0]).all()
        assert (predict(pd.DataFrame(X, columns=["x1", "x2"])) == X[:, 1]).all()

"""`permprune`'s functions, and the same calls through `Client`."""

import pickle
import socket

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import permprune
from benchmarks.corpus import library_models
from conftest import why_no_gpu

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": rng.uniform(1, 3, 60), "z": rng.uniform(-1, 1, 60)})
Y = 2 * FRAME["x"] + rng.normal(0, 0.2, 60)


@pytest.fixture(params=["in process", "over HTTP"])
def caller(request, url):
    with permprune.Client(url) as client:
        yield client if request.param == "over HTTP" else permprune


def test_the_public_names():
    assert set(permprune.__all__) >= {"prune", "evaluate", "compare", "prune_model", "Client"}
    assert all(hasattr(permprune, name) for name in permprune.__all__)


def test_the_client_gives_what_the_functions_give(url):
    X = FRAME.assign(z=[np.nan, np.inf, -np.inf, *FRAME["z"][3:]])
    trees = ["2 * x + 0.001 * x * x", "x + 1 / z * 1", "x +", None]
    options = {"dialect": "infix", "outputs": ["json", "latex"], "sample_weight": np.arange(60)}
    more = {"holdout": (FRAME, Y), "explain": True, "seed": 2**64 - 1}
    model = library_models("sklearn")[-1]
    arrays = {key: value and np.array(value) for key, value in model.tree.items()}
    arrays["threshold"][arrays["threshold"] > 1e300] = np.inf
    with permprune.Client(url) as client:
        for call, arguments, keywords in [
            ("prune", (trees, X, Y), options | more),
            ("evaluate", (trees, X, Y), options | {"predictions": True}),
            ("compare", (Y, [Y * 0.9, X["z"]]), {"correction": "by"}),
            ("prune", (arrays, model.validation.X, model.validation.y), {"dialect": "sklearn"}),
        ]:
            expected = getattr(permprune, call)(*arguments, backend="cpu", **keywords)
            assert getattr(client, call)(*arguments, **keywords) == expected


def test_rows_may_come_in_any_usual_form(caller):
    def pruned(X, y, **options):
        return caller.prune("2 * x + 0.001 * z", X, y, dialect="infix", **options)

    expected = pruned(FRAME, Y)
    assert expected[0].tree == "2 * x"
    assert pruned(FRAME.to_numpy().tolist(), list(Y), columns=["x", "z"]) == expected
    assert pruned(np.asfortranarray(FRAME), Y.to_frame(), columns=FRAME.columns) == expected
    assert pruned(FRAME.astype("Float64").assign(note="text"), Y.astype("Float64")) == expected
    assert pickle.loads(pickle.dumps(expected)) == expected


def test_a_holdout_frame_is_matched_by_name(caller):
    [straight], [swapped] = (
        caller.prune("2 * x + 0.001 * z", FRAME, Y, dialect="infix", holdout=(rows, Y))
        for rows in (FRAME, FRAME[["z", "x"]])
    )
    assert straight.holdout == swapped.holdout and straight.holdout.p < 0.01


def test_a_users_own_names_rules_and_terminals(caller):
    operators = {"pdiv": {"op": "div", "threshold": 0.5, "fallback": 7}, "plog": "log_abs"}
    options = {"dialect": "deap", "operators": operators, "constants": {"g": -np.e}}
    tree, X = "add(pdiv(ARG0, ARG1), mul(1, plog(g)))", [[6, 0.5], [6, -2]]
    assert caller.evaluate(tree, X, predictions=True, **options)[0].predictions == [8, -2]
    [result] = caller.prune(tree, X, [0, 0], rule="identical", **options)
    assert result.tree == "add(pdiv(ARG0, ARG1), 1)"


def test_text_in_a_column_that_a_tree_reads_fails_that_tree(caller):
    used, unused = caller.evaluate(["x + note", "x"], FRAME.assign(note="text"), dialect="infix")
    assert used.error.code == "not_a_number" and "'note'" in used.error.message
    assert unused.status == "ok"


def test_expected_predictions_catch_a_changed_operator_and_name_it(caller):
    X, tree = [[1, 0], [6, 1e-7], [6, 3]], "add(protectedDiv(ARG0, ARG1), sin(0))"
    expected = [np.array([1, 6e7, 2]), [0, 0, 2], [1, 6e7], [5, 5, 5], None]
    right, other_rule, prefix, lost, unchecked = caller.prune(
        [tree] * 5, X, [0, 0, 0], dialect="deap", expected=expected
    )
    assert right.error is prefix.error is unchecked.error is None
    assert other_rule.error.code == lost.error.code == "prediction_mismatch"
    assert (
        """'protectedDiv' is {"op": "div", "threshold": 1e-06, "fallback": 0}"""
        in other_rule.error.message
    )
    assert "likely operator is one of 'protectedDiv'" in lost.error.message


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"alpha": 2}, "alpha"),
        ({"aplha": 0.1}, "aplha"),
        ({"holdout": FRAME}, "holdout"),
        ({"columns": ["a"]}, "data.columns"),
    ],
)
def test_a_faulty_call_raises_and_names_the_field(caller, options, field):
    with pytest.raises(permprune.RequestError, match=f"^{field}: "):
        caller.prune(["x"], FRAME, Y, dialect="infix", **options)


def test_no_trees_give_no_results(caller):
    assert caller.prune([], FRAME, Y, dialect="infix", holdout=(FRAME, Y)) == []


def test_a_service_that_is_not_there(url):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        for address, mention in ((nowhere, "No answer"), (f"{url}/elsewhere", "404")):
            with (
                permprune.Client(address) as client,
                pytest.raises(permprune.ServiceError, match=mention),
            ):
                client.compare([1], [[1]])


@pytest.mark.skipif(not why_no_gpu(), reason="there is a GPU")
def test_cuda_without_a_device_gives_the_cause_and_the_install_command():
    with pytest.raises(permprune.BackendError, match=r'CuPy .* pip install "\.\[cuda\]"'):
        permprune.compare([1], [[1]], backend="cuda")


def test_evaluate_fits_constants_as_scipy_does(url):
    rng = np.random.default_rng(0)
    x, weight = rng.uniform(0, 3, 100), rng.uniform(0.5, 2, 100)
    y = 4 + 250 * np.exp(-1.3 * x) + rng.normal(0, 1, 100)
    best = curve_fit(lambda x, a, b, c: a + b * np.exp(c * x), x, y, (0, 100, -1), weight**-0.5)[0]
    options = {"dialect": "infix", "sample_weight": weight, "outputs": ["infix"], "fit_steps": 20}
    trees = ["exp(-0.5 * x0)", "log(-x0)", "x0^2"]
    scaled = permprune.evaluate(trees, x[:, None], y, linear_scaling=True, **options)
    [whole] = permprune.evaluate("1 + 99 * exp(-0.5 * x0)", x[:, None], y, **options)
    for result in (scaled[0], whole):
        assert result.constants == pytest.approx(best, rel=1e-3)
        [again] = permprune.evaluate(
            result.outputs["infix"], x[:, None], y, dialect="infix", sample_weight=weight
        )
        assert again.loss == result.loss
    assert scaled[0].nodes == 4 and scaled[1].loss is None and scaled[2].constants[2] == 2
    with permprune.Client(url) as client:
        assert client.evaluate(trees, x[:, None], y, linear_scaling=True, **options) == scaled
    with pytest.raises(permprune.RequestError, match=r"fit_steps: needs data\.y"):
        permprune.evaluate(trees, x[:, None], **options)

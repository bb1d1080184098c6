"""Trees compute what their own libraries compute."""

import itertools

import numpy as np
import pytest

from benchmarks.corpus import CORPUS, library_models, notation_for, read_lines
from permprune_core.trees.operators import FUNCTIONS
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch
from tests.engine.calls import NUMPY, evaluate, predict, table

CASES = read_lines(CORPUS.parent / "cases" / "trees.jsonl")
SPECIAL = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 0.001, -0.001, 0.0011, 5e-324, 1e308, -800, 750]
SPECIAL += [np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("system", ["gplearn", "deap"])
def test_corpus_models_give_their_librarys_predictions(backend, system):
    for model in library_models(system):
        [result] = evaluate(backend, [model.tree], model.validation, system)
        assert result["nodes"] == model.nodes, model.name
        # Nested tangents and quotients magnify the last bit of a math library.
        np.testing.assert_allclose(
            result["predictions"][:20], model.predictions, rtol=1e-6, atol=1e-9, err_msg=model.name
        )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(backend, case):
    rows = Table(np.array(case["X"], dtype=float), names=tuple(case["columns"]))
    if "error" in case:
        [result] = evaluate(backend, [case["tree"]], rows, case["dialect"])
        assert case["error"] in result["error"]["message"]
    else:
        predictions = predict(backend, case["tree"], rows, case["dialect"])
        np.testing.assert_allclose(predictions, np.array(case["predictions"], float), rtol=1e-12)


def raw_outputs(backend, batch, table):
    rows = backend.tests.load(table)
    stacked = backend.tests.predictions(rows, backend.formulas.outputs(rows, batch))
    stored = backend.formulas.evaluate(rows, batch, None).outputs
    np.testing.assert_array_equal(backend.tests.predictions(rows, stored), stacked)
    return stacked


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_operator_agrees_with_numpy_on_special_values(kernels, name):
    operator = FUNCTIONS[name]
    arities = [n for n in range(1, 5) if operator.takes(n)]
    for arity in arities[:2]:
        rows = Table(np.array(list(itertools.product(SPECIAL, repeat=arity))))
        text = f"{name}({', '.join(f'x{k}' for k in range(arity))})"
        batch = Batch.pack([notation_for("infix", rows).read(text).nodes])
        ours, expected = raw_outputs(kernels, batch, rows), raw_outputs(NUMPY, batch, rows)
        np.testing.assert_allclose(ours, expected, rtol=1e-13, atol=1e-320, equal_nan=True)
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(ours[zeros]), np.signbit(expected[zeros]))


@pytest.mark.parametrize("name", ["exp", "log", "tanh"])
def test_a_function_keeps_its_digits_up_to_where_it_overflows_or_levels_off(kernels, name):
    sizes = np.r_[np.geomspace(1e-300, 1e300, 999), np.linspace(0, 25, 999), 700:750:0.05]
    rows = Table(np.r_[sizes, -sizes][:, None])
    batch = Batch.pack([notation_for("infix", rows).read(f"{name}(x0)").nodes])
    ours, expected = raw_outputs(kernels, batch, rows), raw_outputs(NUMPY, batch, rows)
    np.testing.assert_allclose(ours, expected, rtol=2e-15, atol=1e-322, equal_nan=True)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("squared", (9 + 0 + 2 * 799**2) / 4),
        ("absolute", (3 + 0 + 2 * 799) / 4),
        ("log", (np.log(1 + np.e**2) + np.log(2)) / 4),
        ("zero-one", 1 / 4),
    ],
)
def test_losses_are_weighted_means(backend, loss, expected):
    rows = table(x=[-2, 0, 800, np.nan], y=[1, 0, 1, 1], weight=[1, 1, 2, 0])
    assert evaluate(backend, ["x"], rows, loss=loss)[0]["loss"] == pytest.approx(expected)


def test_operon_models_give_its_float32_predictions(backend):
    for model in library_models("operon"):
        ours = predict(backend, model.tree, model.validation, "operon")[:20]
        np.testing.assert_allclose(
            ours, model.predictions, rtol=1e-2, atol=1e-2, err_msg=model.name
        )


def test_decision_trees_give_scikit_learns_predictions(backend):
    for model in library_models("sklearn"):
        [result] = evaluate(backend, [model.tree], model.validation, "sklearn")
        assert (result["nodes"], result["predictions"][:20]) == (model.nodes, model.predictions)

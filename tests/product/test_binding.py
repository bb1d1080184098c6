"""Each variable gets the cells that its owner meant."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app
from permprune_jobs import run_gpdt

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 2, (60, 3))
Y = X[:, 0] ** 2 - X[:, 1] + RNG.normal(0, 0.01, 60)
JULIA = "(x1 * x1) - x2"


@pytest.mark.parametrize("call", [permprune.prune, permprune.refine])
@pytest.mark.parametrize("columns", [None, ["a", "b", "c"]])
def test_variables_that_count_from_one(call, columns):
    [misread] = call([JULIA], X, Y, dialect="pysr", columns=columns)
    assert misread.error.code == "shifted_columns" and misread.tree is None
    assert "`first_index` (--first-index) to 1" in misread.error.message

    [unscaled] = call([f"0.01 * ({JULIA})"], X, Y, dialect="pysr", columns=columns)
    assert unscaled.error.code == "shifted_columns"
    [insisted] = call([JULIA], X, Y, dialect="pysr", columns=columns, first_index=0)
    assert insisted.tree and "shifted_columns" in [each.code for each in insisted.warnings]

    [read] = call([JULIA], X, Y, dialect="pysr", columns=columns, first_index=1)
    assert read.loss_after < 2e-4 and not read.warnings


def test_the_other_way_round_and_past_the_last_column():
    [result] = permprune.prune(["x1 - x2"], X, X[:, 1] - X[:, 2], dialect="infix", first_index=1)
    assert "to 0" in result.warnings[0].message
    [result] = permprune.prune(["x1 - x3"], X, Y, dialect="pysr")
    assert "count from 1" in result.error.message


@pytest.mark.parametrize("form", [lambda cells: cells, list])
@pytest.mark.parametrize("dtype", [float, int])
def test_masked_cells_are_missing(form, dtype):
    masked = np.ma.masked_equal(np.array([[1, -999], [2, 5]], dtype=dtype), -999)
    [result] = permprune.evaluate(["x0 + x1"], form(masked), dialect="infix", predictions=True)
    assert result.predictions == [None, 7]
    with pytest.raises(permprune.RequestError, match="position 0 is missing"):
        permprune.evaluate(["x0"], masked, masked[:, 1], dialect="infix")


@pytest.mark.parametrize("given", ["array", "frame", "renamed frame"])
def test_a_holdout_frame_is_matched_by_name(given):
    frame = pd.DataFrame(X, columns=list("pqr" if given == "renamed frame" else "abc"))
    [result] = permprune.prune(
        ["a * a - b"],
        X if given == "array" else frame,
        Y,
        dialect="infix",
        columns=list("abc"),
        holdout=(frame.iloc[:, ::-1], Y),
    )
    assert result.holdout.loss_before == result.loss_before


def test_so_it_is_for_a_model_that_was_fitted_without_names():
    from sklearn.tree import DecisionTreeRegressor

    model, frame = (
        DecisionTreeRegressor(max_depth=3).fit(X, Y),
        pd.DataFrame(X, columns=list("abc")),
    )
    with pytest.warns(UserWarning, match="feature names"):
        _, result = permprune.prune_model(
            model, frame, Y, holdout=(frame.iloc[:, ::-1], Y), return_report=True
        )
    assert result.holdout.loss_before == result.loss_before


@pytest.mark.parametrize("labels", [["1.1", "1.10", "2"], ["007", "7", "07"], ["1e3", "1000", "x"]])
def test_labels_that_differ_in_spelling_stay_apart(labels, url):
    y = labels * 20
    rows = [[label, 0] for label in y]
    with permprune.Client(url) as client:
        result = run_gpdt((rows, y), categorical=[0], service=client, evaluations=300)
        [scored] = client.evaluate(result.tree, rows, y, dialect="json", predictions=True)
    assert list(map(str, scored.predictions)) == y and scored.loss == 0


def test_numbers_in_any_spelling_still_match_a_trees_numbers():
    tree = {"version": 1, "classes": [1, 2.5], "nodes": [{"value": 2.5}]}
    [result] = permprune.evaluate(tree, [[0]] * 4, ["2.50", "25e-1", "01", 2.5], dialect="json")
    assert result.loss == 0.25
    [result] = permprune.evaluate("x0", [["1.50"], ["02"]], ["1.5", "2.00"], dialect="infix")
    assert result.loss == 0


@pytest.mark.parametrize(("command", "model"), [("fit", "a * t"), ("prune", "2 * t + 0 * t")])
def test_a_word_among_numbers_matters_only_in_a_column_that_is_read(tmp_path, command, model):
    depths = ["c168" if t == 5 else t * t % 7 for t in range(24)]
    rows = [f"{depth},{t},{2 * t}" for t, depth in enumerate(depths)]
    (tmp_path / "rows.csv").write_text("\n".join(["depth,t,y", *rows]))

    def run(text):
        (tmp_path / "model.txt").write_text(text)
        files = [str(tmp_path / name) for name in ("model.txt", "rows.csv")]
        return CliRunner().invoke(app, [command, *files, "--dialect", "infix"])

    assert run(model).exit_code == 0
    assert "'c168' is not a number" in run(f"{model} + depth").output

"""A report says only what was shown, and gives the figures beside it."""

import html
import json
import pickle
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from typer.testing import CliRunner

import permprune
from benchmarks.corpus import rockett_models
from permprune_cli.main import app
from permprune_core.text.abridging import written_alike
from permprune_jobs import run_gpdt

rng = np.random.default_rng(0)
X = rng.uniform(1, 5, (400, 2))
Y = 2 * X[:, 0] + rng.normal(0, 0.3, 400)
TRAINING, VALID, HELD = ((X[rows], Y[rows]) for rows in np.split(np.arange(400), [200, 300]))
CALLS = pytest.mark.parametrize("call", [permprune.prune, permprune.refine])


def text_of(page):
    page = re.sub(r"<(style|script)>.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def answer_of(result):
    """The verdict on the result itself, and what stands beside it."""
    page = permprune.html_report(result)
    page = page.partition('class="choice">')[2] or page
    return text_of(re.search(r'<p class="verdict.*?<div class="take">', page, re.DOTALL)[0])


@CALLS
@pytest.mark.parametrize("tree", ["2 * x0", "2 * x0 + 0 * x1", "2 * x0 + 0.001 * x1"])
def test_the_losses_and_r2_stand_beside_every_verdict(call, tree):
    [result] = call(tree, *VALID, holdout=HELD, dialect="infix")
    answer = answer_of(pickle.loads(pickle.dumps(result)))
    assert answer.startswith("Unchanged" if tree == "2 * x0" else "No worse than the submitted")
    for name, (rows, y) in {"validation": VALID, "holdout": HELD}.items():
        predictions = result.predict(rows)
        figures = f"{np.mean((predictions - y) ** 2):.4g} (R² {r2_score(y, predictions):.4f})"
        assert re.search(rf"100 {name} rows \S+ \(R² \S+ {re.escape(figures)}", answer)


def test_a_classifier_has_its_accuracy_beside_its_loss():
    labels = (X[:, 0] + rng.logistic(0, 0.5, 400) > 3) * 1
    [result] = permprune.prune("2 * x0 - 6", X, labels, dialect="infix", loss="log")
    assert f"(accuracy {np.mean((X[:, 0] > 3) == labels):.1%})" in answer_of(result)


@CALLS
@pytest.mark.parametrize(
    ("tree", "valid", "held", "words"),
    [
        (
            "2 * x0 + 0 * x1",
            VALID,
            (np.where(HELD[0] > 4.9, np.nan, HELD[0]), HELD[1]),
            "holdout rows is not finite",
        ),
        ("2 * x0 + 0 * x1", VALID, (HELD[0], HELD[1] + 11), "On the holdout rows, the result's"),
        ("0.01 * x1 - 0.03", *((X[at::2], rng.normal(size=200)) for at in (0, 1)), "a constant's"),
    ],
)
def test_a_model_that_is_no_good_on_some_table_must_be_checked(call, tree, valid, held, words):
    answer = answer_of(call(tree, *valid, holdout=held, dialect="infix")[0])
    assert answer.startswith("Check the model") and words in answer


def test_the_training_rows_too_can_show_that_a_model_is_no_good():
    training = (TRAINING[0], -TRAINING[1])
    [result] = permprune.refine("2 * x0", *VALID, training=training, dialect="infix", fit="none")
    assert answer_of(result).startswith("Check the model")


@CALLS
def test_a_holdout_that_repeats_the_other_rows_gives_no_verdict(call):
    [result] = call("2 * x0 + 0.001 * x1", *VALID, holdout=VALID, dialect="infix")
    answer = answer_of(result)
    assert answer.startswith("Passed on validation") and "no independent check" in answer


@pytest.mark.slow
def test_prune_and_refine_give_one_formula_one_verdict():
    compared = 0
    for model in rockett_models()[:40]:
        rows = (model.tree, model.validation.X, model.validation.y)
        [pruned], [refined] = (
            call(*rows, dialect="infix", columns=["x"])
            for call in (permprune.prune, permprune.refine)
        )
        assert not answer_of(refined).startswith("Unproven")
        if np.allclose(pruned.predict(model.test.X), refined.predict(model.test.X)):
            compared += 1
            titles = {answer_of(each).partition(".")[0] for each in (pruned, refined)}
            assert len(titles) == 1 or titles == {"Unchanged", "Same output"}
    assert compared


def test_the_report_says_when_the_guard_stopped_a_formula():
    n = np.resize(np.arange(1.0, 9), 400)
    y = 8 / (n + 0.1) + np.random.default_rng(0).normal(size=400)
    [result] = permprune.refine("8 / (x0 + 0.1)", n[:, None], y, dialect="infix", choose=3)
    assert answer_of(result).startswith("Stopped by the guard")


def test_each_variables_range_is_in_the_result_the_report_and_the_code():
    options = {"dialect": "infix", "columns": ["u", "v"], "outputs": ["python", "c"]}
    [result] = permprune.refine("2.1 * u", *VALID, training=TRAINING, **options)
    low, high = float(X[:300, 0].min()), float(X[:300, 0].max())
    assert result.variables[0].range == (low, high)
    assert f"RANGES = {{'u': ({low}, {high})}}" in result.outputs["python"]
    assert f"x[0] from {low} to {high}" in result.outputs["c"]
    copy = pickle.loads(pickle.dumps(result))
    assert f"checked only for u from {low:.4g} to {high:.4g}" in answer_of(copy)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command):
        outcome = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.stderr
        return outcome

    return run


def test_the_report_of_gp_has_the_scores_that_the_command_prints(run, tmp_path):
    pd.DataFrame({"u": X[:, 0], "y": Y + X[:, 0] ** 2}).to_csv("rows.csv", index=False)
    printed = run("gp --data rows.csv --evaluations 300 --report report.html").stdout
    report = text_of((tmp_path / "report.html").read_text())
    formula, *rivals = printed.partition("On the test rows:\n")[2].splitlines()
    assert re.search(r"R² [\d.]+", formula)[0] in report and "80 test rows" in report
    assert [" ".join(line.split()).replace(" R²", ": R²") in report for line in rivals] == [
        True
    ] * 2


@pytest.mark.parametrize("flags", ["", "--test test.csv", "--validation-share 0.3"])
def test_the_report_of_gpdt_has_its_accuracy_and_names_its_rows_truly(run, tmp_path, flags):
    frame = pd.DataFrame({"u": X[:, 0], "kind": np.where(Y > 6, "high", "low")})
    frame[:300].to_csv("rows.csv", index=False)
    frame[300:].to_csv("test.csv", index=False)
    printed = run(f"gpdt rows.csv --evaluations 300 --report report.html {flags}").stdout
    report = text_of((tmp_path / "report.html").read_text())
    assert re.search(r"Accuracy: (\S+)", printed)[1] in report
    assert ("validation" in report.lower()) == ("share" in flags)
    assert ("Expect less on new rows" in report) == ("--test" not in flags)


def test_joined_intervals_are_among_what_was_removed():
    x = np.linspace(0, 4, 800)
    y = np.random.default_rng(0).random(800) < np.array([0, 0.3, 0.7, 1, 1])[x.astype(int)]
    result = run_gpdt((x[:, None], y), evaluations=600)
    assert result.nodes_after < result.nodes_before and not result.edits
    report = text_of(permprune.html_report(result))
    saved = result.nodes_before - result.nodes_after
    assert f"joined. That saved {saved} node" in report and "Nothing was removed" not in report


@pytest.mark.parametrize("cell", ["", "n/a", "?"])
@pytest.mark.parametrize("command", ["prune", "refine"])
def test_the_command_leaves_out_a_row_with_a_missing_cell_for_all_the_models(
    run, tmp_path, cell, command
):
    frame = pd.DataFrame({"u": X[:60, 0], "v": X[:60, 1], "unread": X[:60, 1], "y": Y[:60]})
    spoilt = frame.astype(object)
    spoilt.loc[7, "u"] = spoilt.loc[9, "unread"] = cell
    spoilt.to_csv("spoilt.csv", index=False)
    frame.drop(7).to_csv("clean.csv", index=False)
    pd.DataFrame({"a": 2 * frame.u, "b": frame.v}).to_csv("own.csv", index=False)
    (tmp_path / "models.txt").write_text("2 * u\nv\n")
    flags = "--dialect infix --json --holdout"
    outcome = run(f"{command} models.txt spoilt.csv {flags} spoilt.csv --expected own.csv")
    assert outcome.stderr.count("Left out 1 of the 60 rows") == 2
    assert "row 9, column 'u'" in outcome.stderr and "unread" not in outcome.stderr
    clean = run(f"{command} models.txt clean.csv {flags} clean.csv")
    assert json.loads(outcome.stdout) == json.loads(clean.stdout)


def test_a_constant_keeps_the_digits_that_its_formula_needs():
    t = 1.7e9 + np.linspace(4990, 5010, 80)
    y = 3.14159265 * np.exp(-((t - 1700005000.5) ** 2) / 8) + np.resize([0.01, -0.01], 80)
    tree = "3.14159265 * exp(-(x0 - 1700005000.5)^2 / 8)"
    [result] = permprune.prune(tree, t[:, None], y, dialect="infix", rule="identical")
    for each in (result, pickle.loads(pickle.dumps(result))):
        assert r"3.14159 \exp" in (report := permprune.html_report([each, each]))
        assert "x_{0} - 1700005000.5" in report and "3.142 * exp(-((x0 - 1700005000.5)" in report


@pytest.mark.parametrize(
    ("value", "error", "texts"),
    [
        (-818.4, 331, ["-820", "330"]),
        (1700005000.5123, 0.021, ["1700005000.512", "0.021"]),
        (-0.001, 0.996, ["0.0", "1.0"]),
        (6.6261e-34, 1.2e-36, ["6.626e-34", "0.012e-34"]),
        (8.99e9, 2.4e7, ["8.990e9", "0.024e9"]),
        (1700005000.5, None, ["1700005000.5"]),
    ],
)
def test_a_value_and_its_error_end_at_one_decimal_place(value, error, texts):
    assert written_alike(value, error) == texts


def test_the_latex_table_has_the_names_of_its_formula():
    x = np.linspace(0.5, 8, 60)
    noise = np.resize([0.01, -0.01], 60)
    [law] = permprune.refine(None, x[:, None], 7.3 * np.exp(-0.43 * x) + noise, columns=["t"])
    assert r"\[ A \exp\left(-k t\right) \]" in permprune.html_report(law)
    [own] = permprune.fit("2 * x^n + b", x, 2 * x**2 + 1 + noise, parameters={"b": {"max": 0.5}})
    assert r"\[ 2 x^{n} + b \]" in permprune.html_report(own)
    options = {"dialect": "infix", "columns": ["c1"], "known_laws": False}
    [plain] = permprune.refine("3.2 * c1 + 1.2", x[:, None], 3.3 * x + 1.7 + noise, **options)
    report = permprune.html_report(plain)
    assert r"\[ k_{1} c_{1} + k_{2} \]" in report and r"$k_{2}$ &amp; $1.7000 \pm 0.0029$" in report


@pytest.mark.parametrize("call", ["prune", "fit"])
def test_no_model_is_named_that_another_beats_on_the_holdout(call):
    rng = np.random.default_rng(0)
    x, far = rng.uniform(0, 0.3, (60, 1)), rng.uniform(1, 3, (60, 1))
    y, far_y = (np.sin(each[:, 0]) + rng.normal(0, 0.05, 60) for each in (x, far))
    trees, options = ["x0", "sin(x0)"], {"dialect": "infix", "rule": "identical"}
    if call == "fit":
        trees, options, y = ["a * x", "a * sin(x)"], {}, x[:, 0] + rng.normal(0, 1e-4, 60)
    run = partial(getattr(permprune, call), trees, x, y, **options)
    assert "Start with model 1" in " ".join(text_of(permprune.html_report(run())).split())
    report = " ".join(text_of(permprune.html_report(run(holdout=(far, far_y)))).split())
    assert "Start with model 2" in report

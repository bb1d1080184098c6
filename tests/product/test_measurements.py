"""Groups, error bars, many decades, one table and few rows, as a scientist gives them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from gplearn.genetic import SymbolicRegressor
from scipy.optimize import curve_fit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from typer.testing import CliRunner

import permprune
from benchmarks import measurements
from benchmarks.laws import law_models
from permprune_cli.main import app
from permprune_jobs import GPDTClassifier, GPRegressor, run_gp

rng = np.random.default_rng(0)
X, SIGMA = rng.uniform(0, 4, (120, 1)), rng.uniform(0.02, 0.2, 120)
Y = 2.37 * np.exp(-0.83 * X[:, 0]) + 0.71 + rng.normal(0, SIGMA)
DAYS = pd.Series(pd.date_range("2026-01-01", periods=40).repeat(3))
START = "2.1 * exp(-0.9 * x0) + 0.6"
# Mean distances from Jupiter in 1,000 km and periods in days, of its four large moons and Amalthea.
MOONS = pd.DataFrame(
    {"a": [181.4, 421.8, 671.1, 1070.4, 1882.7], "P": [0.498, 1.769, 3.551, 7.155, 16.689]}
)


def codes(result):
    return [each.code for each in result.warnings]


def scipys_fit():
    def curve(x, a, b, c):
        return a * np.exp(b * x) + c

    values, covariance = curve_fit(curve, X[:, 0], Y, [2, -1, 1], SIGMA, True, xtol=1e-13)
    chi_squared = np.square((curve(X[:, 0], *values) - Y) / SIGMA).sum()
    return values, np.sqrt(covariance.diagonal()), chi_squared


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, table, model=START):
        table.to_csv("table.csv", index=False)
        (tmp_path / "model.txt").write_text(model)
        return CliRunner().invoke(app, command, catch_exceptions=False)

    return run


def test_with_error_bars_a_fit_is_curve_fits():
    [fit] = permprune.evaluate(START, X, Y, dialect="infix", sigma=SIGMA, fit_steps=10)
    values, errors, chi_squared = scipys_fit()
    assert fit.constants == pytest.approx(values, rel=1e-5)
    assert fit.standard_errors == pytest.approx(errors, rel=1e-5)
    assert (fit.chi_squared, fit.degrees_of_freedom) == (pytest.approx(chi_squared), 117)


@pytest.mark.parametrize("scale", [1, 0.2])
def test_refine_gives_absolute_errors_unless_the_scatter_belies_them(scale, url):
    options = {"dialect": "infix", "sigma": scale * SIGMA, "training": "same", "vocabulary": []}
    [result] = permprune.refine(START, X, Y, **options)
    values, errors, chi_squared = scipys_fit()
    errors *= np.sqrt(chi_squared / 117) if scale < 1 else 1
    found = {each.value: each.standard_error for each in result.constants}
    for value, error in zip(values, errors, strict=True):
        near = min(found, key=lambda own: abs(own - value))
        assert found[near] == pytest.approx(np.hypot(error, near - value), rel=0.05)
    assert result.chi_squared == pytest.approx(
        np.sum(((result.predict(X) - Y) / SIGMA / scale) ** 2)
    )
    assert result.degrees_of_freedom == 117 and codes(result) == ["excess_scatter"] * (scale < 1)
    with permprune.Client(url) as client:
        assert client.refine(START, X, Y, **options) == [result]
    assert "on 117 degrees of freedom" in permprune.html_report(pickle.loads(pickle.dumps(result)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": np.where(np.arange(120) == 7, bad, SIGMA)}, "sigma: position 7")
        for bad in (0, -1, np.nan)
    ]
    + [
        ({"sigma": SIGMA, "sample_weight": SIGMA}, "sets the weights"),
        ({"groups": [1, 2]}, "groups: has 2 values"),
        ({"groups": DAYS.mask(DAYS.index == 5)}, "groups: position 5 is missing"),
        ({"holdout": {"X": X, "y": Y - 1}, "loss": "relative"}, "holdout.y: position"),
        ({"holdout": {"X": X, "y": Y, "group": DAYS}}, "holdout: expected a pair"),
        ({"training": "same", "strict": True}, "strict: needs"),
        ({"training": "all"}, "training: expected rows"),
        ({"training": (X, Y[:5])}, "training.y: has 5 values"),
    ],
)
def test_bad_input_is_refused_by_its_place(options, message):
    with pytest.raises(permprune.RequestError, match=message):
        permprune.refine(START, X, Y, dialect="infix", **options)


def test_labels_of_any_kind_make_the_same_groups(url):
    losses, numbers = rng.uniform(1, 2, (2, 120)), np.arange(120) // 3
    expected = permprune.compare(losses[0], losses[1:], groups=numbers)
    assert expected != permprune.compare(losses[0], losses[1:])
    spaced = [f"day {n}" + " " * (at % 2) for at, n in enumerate(numbers)]
    with permprune.Client(url) as client:
        for labels in (DAYS, DAYS.dt.date, DAYS.astype("category"), numbers + 2**60, spaced):
            assert client.compare(losses[0], losses[1:], groups=labels) == expected


@pytest.mark.parametrize("draw", [measurements.by_group, measurements.serial])
def test_groups_hold_alpha_and_their_errors_cover_the_truth(draw):
    source = np.random.default_rng(1)
    samples = [measurements.dependent_rows(draw, source) for _ in range(80)]

    def false_share(grouped):
        results = [
            permprune.prune(measurements.TRUTH, X, y, dialect="infix", groups=groups)[0]
            for X, y, groups in (each if grouped else (*each[:2], None) for each in samples)
        ]
        return np.mean(list(map(measurements.is_past_the_margin, results)))

    assert false_share(True) < 0.05
    assert draw is measurements.by_group or false_share(False) < 0.05  # a series needs no groups
    assert np.mean([measurements.covered(each, each.groups) for each in samples]) > 0.9


def test_tables_that_share_groups_or_lack_them_are_reported():
    options = {"dialect": "infix", "groups": DAYS[:60]}
    apart, shared, lacking = (
        permprune.prune(START, X[:60], Y[:60], holdout={"X": X[60:], "y": Y[60:]} | own, **options)
        for own in ({"groups": DAYS[60:]}, {"groups": DAYS[57:117]}, {})
    )
    assert [codes(each[0]) for each in (apart, shared, lacking)] == [
        [],
        ["shared_rows"],
        ["dependent_rows"],
    ]


def keeps_both_decays(seed):
    """Returns whether the refined formula is within 10% of the truth everywhere."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(0, 20, (200, 1))
    clean = 500 * np.exp(-2 * u[:, 0]) + 0.3 * np.exp(-0.2 * u[:, 0])
    tree, y = "498 * exp(-2.01 * u) + 0.301 * exp(-0.2 * u)", clean * rng.normal(1, 0.02, len(u))
    [result] = permprune.refine(tree, u, y, dialect="infix", columns=["u"], loss="relative")
    return np.abs(result.predict(u) / clean - 1).max() < 0.1


def test_a_slow_decay_is_kept_under_the_relative_loss_and_missed_with_a_warning_otherwise():
    assert all(keeps_both_decays(seed) for seed in range(2))
    u = np.random.default_rng(0).uniform(0, 20, (50, 1))
    y = 500 * np.exp(-2 * u[:, 0]) + 0.3 * np.exp(-0.2 * u[:, 0])
    for options, warns in (({}, True), ({"loss": "relative"}, False), ({"sigma": y}, False)):
        [result] = permprune.prune("500 * exp(-2 * x0) + 0.01", u, y, dialect="infix", **options)
        assert ("wide_range" in codes(result)) == warns


def test_a_table_of_many_decades_gives_its_law():
    x = np.random.default_rng(0).uniform(0, 15, (80, 1))
    y = -40 * np.exp(-0.9 * x[:, 0]) * np.random.default_rng(1).normal(1, 0.02, 80)
    [result] = permprune.refine(None, x, y, loss="relative")
    evolved = GPRegressor(evaluations=800, loss="relative").fit(x, y)
    for model in (result, evolved):
        assert model.predict([[20]]) == pytest.approx(-40 * np.exp(-18), rel=0.05)
    assert "mean squared log ratio" in permprune.html_report([result, evolved.result_])


def test_a_tree_whose_tail_has_the_wrong_sign_still_gets_a_suggestion():
    x = np.random.default_rng(0).uniform(0, 15, (80, 1))
    y = 40 * np.exp(-0.9 * x[:, 0])
    [result] = permprune.refine(
        "41 * exp(-0.9 * x0) - 0.01", x, y, dialect="infix", loss="relative"
    )
    assert "lacks the targets' sign" in result.warnings[0].message
    assert result.front[result.suggested].tree == "40 * exp(-0.9 * x0)"


def test_the_same_rows_twice_are_one_table():
    [said] = permprune.refine(START, X, Y, dialect="infix", training="same")
    [twice] = permprune.refine(START, X, Y, dialect="infix", training=(X[::-1], Y[::-1]))
    [pruned] = permprune.prune(START, X, Y, dialect="infix", training="same")
    assert said == twice and said.status == "refined" and not said.warnings
    for result in (twice, pruned):
        assert "No row was unseen" in permprune.html_report(pickle.loads(pickle.dumps(result)))


def test_on_few_rows_the_law_is_suggested_and_a_model_is_unchanged():
    [result] = permprune.refine("0.0003*a^1.4", MOONS[["a"]], MOONS["P"], dialect="infix")
    suggested = result.front[result.suggested]
    factor, exponent = suggested.constants
    assert exponent.value == 1.5 and factor.value == pytest.approx(2.043e-4, rel=1e-3)
    assert factor.standard_error > 0 and not suggested.accepted and suggested.nodes == 5
    assert result.status == "unchanged" and "few_rows" in codes(result)
    assert all(each.standard_error is None for each in result.constants)
    assert permprune.html_report(result).count('">chosen<') == 1


def test_the_gp_command_leads_with_the_suggestion(run):
    shown = run("gp --data table.csv --evaluations 2000", MOONS).stdout
    [line] = [each for each in shown.splitlines()[:2] if each.startswith("Suggested (unproven")]
    law = line.rpartition(": ")[2]
    [far] = permprune.evaluate(law, [[1e4]], dialect="infix", columns=["a"], predictions=True)
    assert far.predictions == [pytest.approx(204.3, rel=1e-3)] and "No row was unseen" in shown


@pytest.mark.parametrize("command", ["prune", "refine"])
@pytest.mark.parametrize("flag", ["--group day", "--blocks 3 --ignore day"])
def test_the_flags_are_the_keywords(run, command, flag):
    table = pd.DataFrame({"day": DAYS, "x0": X[:, 0], "y": Y, "error": SIGMA})
    flags = f"--dialect infix --json --training same --sigma error {flag}"
    [result] = json.loads(run(f"{command} model.txt table.csv {flags}", table).stdout)["results"]
    options = {"dialect": "infix", "training": "same", "sigma": SIGMA, "groups": DAYS}
    [expected] = getattr(permprune, command)(START, table[["x0"]], Y, **options)
    assert result == json.loads(expected.model_dump_json())


def test_the_command_names_the_row_of_a_bad_error_bar(run):
    table = pd.DataFrame({"x0": X[:, 0], "y": Y, "error": np.where(np.arange(120) == 7, 0, SIGMA)})
    for command in ("prune model.txt table.csv --dialect infix", "gp --data table.csv"):
        outcome = run(f"{command} --sigma error", table)
        assert outcome.exit_code == 2 and "row 9, column 'error'" in outcome.stderr


def test_a_model_may_read_the_column_of_its_groups(run):
    table = pd.DataFrame({"day": np.arange(120) // 3, "x0": X[:, 0], "y": Y})
    command = "prune model.txt table.csv --dialect infix --group day --json"
    [result] = json.loads(run(command, table, f"{START} + 0 * day").stdout)["results"]
    assert result["status"] == "pruned"


def test_the_gp_job_follows_the_precise_rows(run):
    is_poor = np.arange(120) % 2 == 0
    y, sigma = 3 * X[:, 0] + 5 * is_poor + rng.normal(0, 0.01, 120), np.where(is_poor, 5, 0.01)
    table = pd.DataFrame({"x": X[:, 0], "y": y, "error": sigma, "day": DAYS})
    for flag, own in (("--sigma", table), ("--weight", table.assign(error=sigma**-2))):
        command = f"gp --data table.csv {flag} error --group day --evaluations 800 --json"
        result = json.loads(run(command, own).stdout)
        assert result["tree"] == "3 * x" and ("chi_squared" in result) == (flag == "--sigma")
    pruned = run_gp({"X": X, "y": y, "sigma": sigma}, "same", evaluations=200)
    assert pruned.chi_squared == pytest.approx(np.sum(((pruned.predict(X) - y) / sigma) ** 2))


@pytest.mark.parametrize(
    "model",
    [
        permprune.PrunedRegressor(DecisionTreeRegressor()),
        permprune.PrunedRegressor(
            make_pipeline(StandardScaler(), SymbolicRegressor(population_size=100, generations=3))
        ),
        GPRegressor(evaluations=800),
    ],
)
def test_the_estimators_keep_groups_together(model):
    result = model.fit(X, Y, groups=DAYS, sigma=SIGMA).result_
    day_of = dict(zip(Y, DAYS, strict=True))
    validated = [day_of[target] for target in result._model.tables["validation"].y]
    assert pd.Series(validated).value_counts().tolist() == [3] * 8
    assert result.chi_squared > 0 and "in 8 groups" in permprune.html_report(result)


def test_gpdt_sets_whole_groups_aside():
    model = GPDTClassifier(evaluations=300, validation_share=0.25)
    rows = model.fit(X, Y > 1.5, groups=DAYS).result_._model.tables["validation"]
    assert np.bincount(rows.group_codes).tolist() == [3] * 10


def test_an_estimator_with_few_rows_still_suggests():
    inner = SymbolicRegressor(population_size=100, generations=3, parsimony_coefficient=0)
    result = permprune.PrunedRegressor(inner).fit(X[:12], 2.5 * X[:12, 0]).result_
    assert result.front[result.suggested].tree == "mul(2.5, X0)" and "few_rows" in codes(result)


@pytest.mark.slow
def test_operons_models_mostly_end_as_the_law_on_the_one_table_that_trained_them():
    found = []
    for model in law_models("operon")[::4]:
        rows = model.sample.training
        options = {"dialect": "operon", "columns": rows.names, "training": "same"}
        [result] = permprune.refine(model.tree, rows.X, rows.y, **options)
        found.append(model.is_the_law(result.tree, result.nodes_after))
    assert sum(found) >= 8

"""`fit`, against SciPy and against the truth."""

import csv
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import optimize, stats
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from typer.testing import CliRunner

import permprune
from benchmarks import own_formulas
from permprune_cli.main import app
from permprune_core.calls.bands import half_width

RNG = np.random.default_rng(0)
Z, SIGMA = np.sort(RNG.uniform(0, 2, 40)), RNG.uniform(4, 20, 40)
FORMULA = "H0*sqrt(Om*(1+z)^3+1-Om)"
ABOUT_THE_FIT = ("dependent_rows", "no_better_than_constant")


def hubble(z, H0, Om):
    return H0 * np.sqrt(Om * (1 + z) ** 3 + 1 - Om)


H = hubble(Z, 70, 0.3) + SIGMA * RNG.normal(size=40)
TIGHT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}


def fitted(formulas=FORMULA, y=H, **options):
    return permprune.fit(formulas, Z, y, columns=["z"], **options)


def values(result, field="value"):
    return [getattr(each, field) for each in result.parameters]


def codes(result):
    return [each.code for each in result.warnings]


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize("sigma", [None, SIGMA])
def test_values_errors_and_correlations_are_curve_fits(backend, sigma):
    [result] = fitted(sigma=sigma, backend=backend)
    best, covariance = optimize.curve_fit(
        hubble, Z, H, [70, 0.3], sigma, sigma is not None, **TIGHT
    )
    errors = np.sqrt(covariance.diagonal())
    assert values(result, "name") == ["H0", "Om"] and result.converged
    assert values(result) == pytest.approx(best, rel=1e-6)
    assert values(result, "standard_error") == pytest.approx(errors, rel=1e-5)
    assert result.correlations == pytest.approx(covariance / np.outer(errors, errors), rel=1e-5)
    squares = np.square((H - hubble(Z, *best)) / (1 if sigma is None else sigma)).sum()
    misfit = 40 * np.log(squares / 40) if sigma is None else squares
    assert result.bic == pytest.approx(misfit + 2 * np.log(40))
    if sigma is not None:
        assert (result.chi_squared, result.degrees_of_freedom) == (pytest.approx(squares), 38)


def test_the_other_losses_reach_their_optima():
    [relative] = fitted(loss="relative")
    best, _ = optimize.curve_fit(
        lambda *own: np.log(hubble(*own)), Z, np.log(H), [70, 0.3], **TIGHT
    )
    assert values(relative) == pytest.approx(best, rel=1e-6)
    [absolute], median = (
        fitted("a + b z", loss="absolute"),
        QuantileRegressor(alpha=0).fit(Z[:, None], H),
    )
    assert absolute.converged
    assert absolute.loss == pytest.approx(np.abs(median.predict(Z[:, None]) - H).mean(), rel=1e-4)
    labels = 1.0 * (H + 30 * np.resize([1, -1], 40) > 120)
    [logit] = fitted("(z - m) / s", labels, loss="log")
    theirs = LogisticRegression(C=1e12, tol=1e-12).fit(Z[:, None], labels).predict_proba(Z[:, None])
    prediction, lower, upper = logit.predict(Z, 0.95)
    assert prediction == pytest.approx(theirs[:, 1], abs=1e-5)
    assert ((lower > 0) & (lower < prediction) & (prediction < upper) & (upper < 1)).all()


@pytest.mark.parametrize("name", own_formulas.CURVES)
def test_no_starts_are_needed(name):
    assert own_formulas.finds_the_optimum(own_formulas.CURVES[name], seed=100)


def test_of_equal_fits_the_plainest_or_the_nearest_to_the_start_is_given():
    x = np.linspace(0, 10, 80)
    y = 2 * np.exp(-x / 0.5) + np.exp(-x / 4) + np.resize([1e-3, -1e-3], 80)
    for starts, expected in (
        ({"s": 1, "t": 2}, [2, 0.5, 1, 4]),
        ({"s": 2, "t": 1}, [1, 4, 2, 0.5]),
    ):
        [result] = permprune.fit("a exp(-x/s) + b exp(-x/t)", x, y, parameters=starts)
        assert values(result) == pytest.approx(expected, rel=0.01)
    for seed in range(5):
        [wave] = permprune.fit("a sin(w x + p)", x, 3 * np.sin(2 * x + 1), seed=seed)
        [peak] = permprune.fit("exp(-(x - x0)^2 / s^2)", x, np.exp(-((x - 3) ** 2) / 4), seed=seed)
        assert values(wave) + values(peak) == pytest.approx([3, 2, 1, 3, 2])


def test_bounds_hold_as_in_least_squares():
    [result] = fitted(parameters={"Om": {"min": 0.4, "max": 1}, "H0": 50})
    best, _ = optimize.curve_fit(hubble, Z, H, [50, 0.5], bounds=([0, 0.4], [999, 1]), **TIGHT)
    assert values(result) == pytest.approx(best) and result.converged
    assert values(result, "no_error_because") == [None, "at_bound"]
    assert result.correlations == [[1, None], [None, None]]


@pytest.mark.parametrize(
    ("formula", "names", "warnings"),
    [
        ("2 * a * z + 60", ["a"], []),
        ("68.5 + 30 * z^2 * pi", ["c1", "c2"], []),
        ("A * exp(-E / (z + 9))", ["A", "E"], []),
        ("A * E^(k z)", ["A", "k"], []),
        ("A e^(-E / (z + 9))", ["A", "E"], []),
        ("a * (1 - e^2) / (1 + e * cos(z))", ["a", "e"], []),
        ("a + Z * z", ["a", "Z"], []),
        ("a + gamma * x0", ["a", "gamma"], []),
        ("a * b * z + c", ["a", "b", "c"], ["undetermined"]),
        ("z * 9", ["c1"], []),
        ("z", [], []),
    ],
)
def test_which_names_are_parameters(formula, names, warnings):
    [result] = fitted(formula)
    assert values(result, "name") == names
    assert [code for code in codes(result) if code not in ABOUT_THE_FIT] == warnings
    [again] = permprune.evaluate(result.tree, Z[:, None], H, dialect="infix", columns=["z"])
    assert again.loss == pytest.approx(result.loss) and again.nodes == result.nodes


def test_what_went_wrong_is_said():
    [twins] = fitted("a * b * z + c")
    assert values(twins, "no_error_because") == ["undetermined", "undetermined", None]
    [exact] = permprune.fit("a + b x", [1, 2], [3, 5])
    assert values(exact, "no_error_because") == ["too_few_rows"] * 2
    with pytest.raises(permprune.PermpruneError, match="no band"):
        exact.predict([3], 0.95)
    [parted] = fitted("a + b z", 1.0 * (Z > 1), loss="log")
    assert not parted.converged and "not_converged" in codes(parted)
    [unused] = fitted(parameters={"b": 1})
    assert "No formula has the parameter 'b'" in str(unused.warnings)
    failed = fitted(["a / (z - z)", "a * expp(z)", "+".join(f"p{n}" for n in range(101)), "a"])
    assert [each.error and each.error.code for each in failed] == [
        "no_fit",
        "unknown_operator",
        "no_fit",
        None,
    ]
    assert [each.rank for each in failed] == [None, None, None, 1]
    for hints in (
        {"z": 1},
        {"Om": {"start": 2, "max": 1}},
        {"Om": {"min": 2, "max": 1}},
        {"Om": "low"},
    ):
        with pytest.raises(permprune.RequestError, match="parameters"):
            fitted(parameters=hints)


@pytest.mark.parametrize("groups", [np.arange(40), np.arange(40) % 8])
def test_the_left_out_loss_is_that_of_refitting(groups):
    line, curved, dummy = fitted(
        ["a + b z", FORMULA, f"a + b z + c * (z > {Z[-2]})"], groups=groups
    )
    errors = {"line": [], "curved": []}
    for out in (groups == each for each in set(groups)):
        errors["line"] += list(np.polyval(np.polyfit(Z[~out], H[~out], 1), Z[out]) - H[out])
        best, _ = optimize.curve_fit(hubble, Z[~out], H[~out], [70, 0.3])
        errors["curved"] += list(hubble(Z[out], *best) - H[out])
    assert line.left_out_loss == pytest.approx(np.square(errors["line"]).mean(), rel=1e-5)
    assert curved.left_out_loss == pytest.approx(np.square(errors["curved"]).mean(), rel=0.005)
    assert dummy.loss < line.loss and dummy.left_out_loss > line.left_out_loss


def test_training_rows_are_fitted_and_the_others_judge():
    tables = {"training": (Z[::2], H[::2]), "holdout": (Z + 1, H)}
    [result] = permprune.fit("a x + b", Z[1::2], H[1::2], **tables)
    assert values(result) == pytest.approx(np.polyfit(Z[::2], H[::2], 1))
    assert result.loss == pytest.approx(np.square(result.predict(Z[1::2]) - H[1::2]).mean())
    assert result.holdout_loss == pytest.approx(np.square(result.predict(Z + 1) - H).mean())


def test_the_simplest_of_those_that_are_not_ruled_out_is_recommended():
    results = fitted(
        [FORMULA, "c", "a + b z + c z^2", "H0 * (1 + Om*((1+z)^3 - 1))^0.5"], sigma=SIGMA
    )
    assert [each.ruled_out for each in results] == [False, True, False, False]
    assert results[1].rank == 4 and sum(each.recommended for each in results) == 1
    assert next(each for each in results if each.recommended).parameters[0].name == "H0"
    few = permprune.fit(["c", "a x", "a x^n", "a + b x"], [1, 2, 4, 8, 16], [1, 2.8, 8.1, 22.6, 64])
    assert [each.recommended for each in few] == [False, False, True, False]


def test_the_p_value_is_scipys_times_the_rivals():
    x, y = Z[::4], H[::4]
    best, line, constant = permprune.fit(["0 * x + 70 * sqrt(0.3*(1+x)^3 + k)", "a * x", "c"], x, y)
    options = {"permutation_type": "samples", "alternative": "greater"}
    left_out = [(y[at] - np.delete(y, at).mean()) ** 2 for at in range(10)]
    [own] = permprune.fit("70 * sqrt(0.3*(1+x)^3 + k)", x, y)
    slopes = 1 / own.predict(x)
    theirs = np.square((y - own.predict(x)) / (1 - slopes**2 / (slopes @ slopes)))
    expected = stats.permutation_test((left_out - theirs,), np.mean, **options).pvalue
    assert (best.rank, best.p) == (1, 1) and constant.p == pytest.approx(2 * expected)
    assert line.p < 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "rows"), [("Even noise", 12), ("Error bars", 30), ("Relative", 30), ("Groups", 150)]
)
def test_the_truth_is_kept_and_its_band_covers(kind, rows):
    ruled_out, rivals, covered = np.mean([own_formulas.trial(rows, kind, s) for s in range(60)], 0)
    assert ruled_out <= 0.05 < rivals and 0.93 <= covered <= 0.97


def test_a_lines_band_is_the_textbooks():
    [result], new = fitted("a + b z"), np.array([-1, 0.5, 5])
    spread = np.sqrt(np.square(H - result.predict(Z)).sum() / 38) * stats.t.ppf(0.95, 38)
    leverage = 1 / 40 + (new - Z.mean()) ** 2 / (40 * Z.var())
    for sigma, share in ((None, 1 + leverage), (0, leverage)):
        prediction, lower, upper = result.predict(new, 0.9, sigma)
        assert upper - prediction == pytest.approx(spread * np.sqrt(share))
        assert prediction - lower == pytest.approx(upper - prediction)
    for level in (0.5, 0.95, 0.999):
        for degrees in (1, 2, 7, 100, 10**6):
            assert half_width(level, degrees) == pytest.approx(
                stats.t.ppf((1 + level) / 2, degrees), rel=1e-5
            )
    with pytest.raises(permprune.RequestError, match="interval"):
        result.predict(new, 95)


def test_a_refined_formula_has_a_band_too():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 5, (2300, 2))
    y = 2.37 * X[:, 0] / X[:, 1] + rng.normal(0, 0.2, 2300)
    [result] = permprune.refine(
        "mul(2.3, div(X0, add(X1, 0.01)))", X[:300], y[:300], dialect="gplearn"
    )
    prediction, lower, upper = pickle.loads(pickle.dumps(result)).predict(X[300:], interval=0.95)
    assert prediction == pytest.approx(result.predict(X[300:]))
    assert 0.93 < np.mean((lower < y[300:]) & (y[300:] < upper)) < 0.97


def test_a_result_survives_the_service_and_pickling(url):
    table, options = pd.DataFrame({"z": Z, "H": H}), {"sigma": SIGMA, "outputs": ["python"]}
    here = permprune.fit([FORMULA, "c"], table.z, table.H, **options)
    with permprune.Client(url) as client:
        there = client.fit([FORMULA, "c"], table.z, table.H, **options)
    assert there == here
    module, expected = {}, here[0].predict(table, 0.95)
    exec(here[0].outputs["python"], module)  # noqa: S102
    assert module["predict"](table) == pytest.approx(expected.prediction)
    for result in (there[0], pickle.loads(pickle.dumps(there[0]))):
        assert np.array_equal(result.predict(table, 0.95), expected)
        assert sympy.lambdify("z", result.to_sympy())(Z) == pytest.approx(expected.prediction)
        assert 'class="band"' in result._repr_html_()


def run(*arguments):
    outcome = CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "100"})
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def test_the_commands(tmp_path):
    models, data, saved = (tmp_path / name for name in ("m.txt", "d.csv", "fit.json"))
    pd.DataFrame({"z": Z, "H": H, "dH": SIGMA}).to_csv(data, index=False)
    models.write_text(f"H = {FORMULA}\nh\na + b z + c z^2\n")
    text = run(
        "fit", models, data, "--sigma", "dH", "--parameters", "Om=0.5 in 0..1", "--out", saved
    )
    assert (
        text.endswith("The data cannot tell model 1 from 3; model 1 is simpler.\n")
        and "ruled out" in text
    )
    [result] = fitted(sigma=SIGMA)
    assert (
        "H0 = {:.1f} +/- {:.1f}".format(*result.parameters[0].model_dump(exclude={"name"}).values())
        in text
    )
    header, *rows = csv.reader(run("predict", saved, data, "--interval", 0.9).splitlines())
    assert header[:3] == ["prediction 1", "lower 1", "upper 1"]
    assert np.array(rows, dtype=float).T[:3] == pytest.approx(np.array(result.predict(Z, 0.9)))
    assert json.loads(run("fit", "a*z", data, "--target", "H", "--json"))["results"][0]["rank"] == 1

    models.write_text("55 + 63 * z\n110\n70 * sqrt(0.3 * (1 + z)^3 + 0.7)\n")
    flags = ("--dialect", "infix", "--sigma", "dH")
    assert run("prune", models, data, *flags).endswith(
        "supports model 3, and rules out the others.\n"
    )
    saved.write_text(run("refine", models, data, *flags, "--json"))
    assert run("predict", saved, data, "--interval", 0.9).startswith("prediction 1,lower 1")
    refused = CliRunner().invoke(app, ["predict", str(models), str(data), "--interval", "0.9"])
    assert refused.exit_code == 2 and "a .json file" in refused.stderr


def test_odd_formulas_and_rows_are_fitted_or_refused_and_never_crash():
    rng = np.random.default_rng(0)
    parts = (
        "a b x 0 1e300 (x-x) exp(a*x) log(b-x) x^b (a>x) max(a,x,b) sqrt(a) sin(b/x) 2^a".split()
    )
    for trial in range(24):
        rows = int(rng.choice([1, 2, 5, 30]))
        x = rng.choice([0, 1e-200, 1, 1e150], p=[0.1, 0.1, 0.7, 0.1]) * rng.normal(size=rows)
        y = rng.choice([1e-100, 1, 1e100]) * rng.choice([1, 2], rows)
        loss = ["squared", "absolute", "relative", "log"][trial % 4]
        options = [
            {},
            {"groups": rng.integers(3, size=rows)},
            {"sample_weight": np.arange(rows) + (rows < 2)},
        ][trial % 3]
        formulas = [
            f"{a} {rng.choice(list('+*/^'))} {b} - {c}" for a, b, c in rng.choice(parts, (5, 3))
        ]
        y = 1.0 * (y > y.min()) if loss == "log" else y
        results = permprune.fit(formulas, x, y, loss=loss, effort=0.1, **options)
        json.dumps([each.model_dump() for each in results], allow_nan=False)
        assert (
            permprune.html_report(pickle.loads(pickle.dumps(results))).count(
                '<details class="model'
            )
            == 5
        )


def nested_trial(rows, effect, seed):
    """Returns whether the true formula is ruled out, and whether that without its last term is."""
    rng = np.random.default_rng(seed)
    x, u, noise = rng.normal(size=(3, rows))
    formulas, y = ["a + b * x + c * u", "a + b * x"], 1 + 2 * x + effect * u + noise
    truth, smaller = permprune.fit(formulas, np.column_stack([x, u]), y, columns=["x", "u"])
    return bool(truth.ruled_out), bool(smaller.ruled_out)


@pytest.mark.parametrize("effect", [0, 0.15])
def test_the_truth_is_seldom_ruled_out_for_a_term_that_the_rows_hardly_show(effect):
    assert np.mean([nested_trial(100, effect, seed)[0] for seed in range(80)]) <= 0.05


def test_a_term_that_the_rows_show_rules_out_the_formula_without_it():
    assert nested_trial(100, 1, 0) == (False, True)


@pytest.mark.parametrize("loss", ["squared", "absolute", "relative"])
def test_a_formula_that_is_worse_than_a_constant_is_not_recommended(loss):
    x = np.linspace(1, 5, 40)
    y = 10 + np.random.default_rng(0).normal(0, 0.1, 40)
    for result in permprune.fit(["a * x", "a * x^2"], x, y, loss=loss):
        assert not result.recommended
        assert "no_better_than_constant" in [each.code for each in result.warnings]
        assert "Recommended" not in permprune.html_report(result)
    [constant] = permprune.fit("a", x, y, loss=loss)
    assert constant.recommended and "no_better" not in str(constant.warnings)

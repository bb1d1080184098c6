"""`refine` without trees: in Python, over HTTP and from the command."""

import json
import pickle
import re

import httpx
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.uniform(1, 5, (200, 3)), columns=["mass", "noise", "r"])
Y = 6.5 * FRAME["mass"] / FRAME["r"] ** 2 * rng.normal(1, 0.01, 200)
LAW = "6.5 * mass / r^2"


@pytest.fixture(scope="module")
def result():
    return permprune.refine(None, FRAME, Y, outputs=["latex"])[0]


def suggestion(X, y, **options):
    [result] = permprune.refine(None, X, y, **options)
    return result.front[result.suggested]


def test_the_law_is_found_and_a_column_without_effect_goes(result):
    assert result.tree == LAW and result.loss_after < result.loss_before / 100
    assert {each.name for each in result.variables if each.kept} == {"mass", "r"}


def test_the_result_predicts_pickles_and_reports(result):
    copy = pickle.loads(pickle.dumps(result))
    assert copy.predict(FRAME) == pytest.approx(6.5 * FRAME["mass"] / FRAME["r"] ** 2)
    for own in (result, copy):
        text = re.sub(
            r"<(style|script).*?</\1>|<[^>]*>", "", permprune.html_report(own), flags=re.S
        )
        assert "mass" in text and "On new rows, expect" in text and "ubmitted" not in text


def test_the_service_gives_the_same_result(url, result):
    with permprune.Client(url) as client:
        [served] = client.refine(None, FRAME, Y, outputs=["latex"])
    assert served.model_dump() == result.model_dump()
    assert served.predict(FRAME) == pytest.approx(result.predict(FRAME))
    data = {"columns": list(FRAME), "X": FRAME.to_numpy().tolist(), "y": Y.tolist()}
    for fields, trees in (({}, [LAW]), ({"trees": [], "dialect": "infix"}, [])):
        answer = httpx.post(f"{url}/refine", json={"data": data} | fields, timeout=60).json()
        assert [each["tree"] for each in answer["results"]] == trees


def test_the_command_saves_a_formula_that_it_reads_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = FRAME.rename(columns={"mass": "mass (kg)"}).assign(site="north", force=Y)
    table.to_csv("table.csv", index=False)
    found = CliRunner().invoke(app, "refine --data table.csv --out law.txt --report law.html")
    assert found.exit_code == 0 and "Inputs: mass (kg), noise, r\nUnused: site" in found.stdout
    again = CliRunner().invoke(app, "prune law.txt table.csv --dialect infix --json")
    [scored] = json.loads(again.stdout)["results"]
    assert scored["nodes_before"] == 7 and scored["loss_before"] < 0.02


def test_many_columns_are_screened():
    X = np.random.default_rng(1).uniform(1, 5, (200, 300))
    assert suggestion(X, 3 * X[:, 17] / X[:, 250]).tree == "3 * x17 / x250"


def test_classes_get_a_logit():
    [result] = permprune.refine(None, FRAME, Y > 2, loss="log")
    assert np.mean((result.predict(FRAME) > 0.5) == (Y > 2)) > 0.97


@pytest.mark.parametrize("rows", [10, 25, 300])
def test_noise_gives_the_constant_and_a_line_the_line(rows):
    draw = np.random.default_rng(rows)
    X, noise = draw.uniform(1, 5, (rows, 2)), draw.normal(0, 0.3, rows)
    assert suggestion(X, 4 + noise).nodes == 1
    line = suggestion(X, 2.5 * X[:, 1] + 7 + noise)
    assert line.nodes == 5 and "x0" not in line.tree


def test_a_fraction_of_pi_is_typeset_as_one():
    [result] = permprune.refine(None, FRAME, FRAME["r"] / (2 * np.pi), outputs=["latex"])
    assert result.outputs["latex"] == r"\frac{r}{2 \pi}"


@pytest.mark.parametrize(
    ("trees", "options", "message"),
    [
        (["mass"], {}, "dialect: is needed"),
        (None, {"dialect": "gplearn"}, "written in infix"),
        (None, {"fit": "model"}, "only the data"),
        (None, {"inputs": ["mas"]}, "inputs: there is no column 'mas'"),
        (None, {"strict": True}, "needs `training`"),
        (["mass"], {"dialect": "infix", "categorical": ["r"]}, "only for a table alone"),
    ],
)
def test_what_cannot_work_is_refused(trees, options, message):
    with pytest.raises(permprune.RequestError, match=message):
        permprune.refine(trees, FRAME, Y, **options)


# Jupiter's moons: thousands of kilometres, and days.
MOONS = pd.DataFrame(
    {"a": [181.4, 421.8, 671.1, 1070.4, 1882.7], "P": [0.498, 1.769, 3.551, 7.155, 16.689]}
)


def test_on_few_rows_the_result_is_the_law_and_not_the_line():
    [result] = permprune.refine(None, MOONS[["a"]], MOONS["P"])
    assert result.tree.endswith("* a^1.5") and result.tree == result.front[result.suggested].tree
    assert result.predict(MOONS) == pytest.approx(MOONS["P"], rel=0.01)
    assert "not_accepted" not in [each.code for each in result.warnings]
    [line] = permprune.refine(None, MOONS[["a"]], MOONS["P"], choose="accepted")
    assert line.status == "unchanged"


def test_on_few_rows_the_command_saves_the_law(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MOONS.to_csv("moons.csv", index=False)
    assert CliRunner().invoke(app, "refine --data moons.csv --out law.txt").exit_code == 0
    printed = CliRunner().invoke(app, "predict law.txt moons.csv --dialect infix").stdout
    assert list(map(float, printed.split()[1:])) == pytest.approx(MOONS["P"], rel=0.01)


def test_twelve_rows_show_a_saturation():
    conc = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)
    truth = 212 * conc / (0.064 + conc)
    [result] = permprune.refine(None, conc[:, None], np.random.default_rng(0).normal(truth, 6))
    assert result.predict(conc) == pytest.approx(truth, abs=9)
    assert result.law == "Michaelis-Menten"


def test_the_answer_is_fitted_to_all_the_rows_and_the_noise_is_learnt():
    x = np.geomspace(0.1, 100, 80)
    y = (3 + 0.5 * x**2) * np.random.default_rng(2).normal(1, 0.02, 80)
    y[70] *= 10
    [result] = permprune.refine(None, x[:60, None], y[:60], training=(x[60:, None], y[60:]))
    assert (result.noise.kind, result.noise.wild_rows) == ("proportional", [70])
    [fit] = permprune.fit("a * x^2 + b", x, y)
    assert result.predict(x) == pytest.approx(fit.predict(x), rel=0.01)
    low, high = result.predict([0.1, 100], interval=0.95)[1:]
    assert high / low == pytest.approx([1.083] * 2, abs=0.03)


def test_a_clean_table_whose_law_is_not_found_loses_no_rows():
    X = np.random.default_rng(0).uniform(1, 3, (300, 4))
    y = 1 / (np.square(X[:, :2] - X[:, 2:]).sum(axis=1) + 0.003)
    [result] = permprune.refine(None, X, y, effort=0.1, vocabulary=["+", "*"])
    assert result.noise.wild_rows == []


@pytest.mark.parametrize(("rows", "columns"), [(300, 16), (30, 20)])
def test_the_answer_is_never_clearly_worse_than_least_squares(rows, columns):
    draw = np.random.default_rng(rows)
    X, slopes = draw.normal(size=(rows + 500, columns)), draw.uniform(1, 2, columns)
    y = X @ slopes + draw.normal(0, 0.1, len(X))
    [result] = permprune.refine(None, X[:rows], y[:rows], effort=0.1)
    theirs = LinearRegression().fit(X[:rows], y[:rows]).predict(X[rows:])
    errors = np.square([result.predict(X[rows:]) - y[rows:], theirs - y[rows:]]).mean(axis=1)
    assert errors[0] < 1.3 * errors[1]
    assert (
        errors[0] / 2 < result.expected_loss < 2 * errors[0]
        and result.expected_loss > result.loss_after
    )


def test_an_exponent_is_rounded_only_as_far_as_its_error_allows():
    x = np.random.default_rng(0).uniform(1, 12, (3000, 1))
    y = 3 * x[:, 0] ** 2.012 * np.random.default_rng(1).normal(1, 0.01, 3000)
    assert permprune.refine(None, x, y)[0].tree == "3 * x0^2.012"


def test_a_gap_costs_only_its_row_and_only_if_the_formula_needs_it():
    X, y = FRAME.assign(seldom=np.nan), Y.copy()
    X.loc[:11, "seldom"] = rng.uniform(1, 2, 12)
    X.loc[20:59, "noise"] = X.loc[3, "r"] = y[5] = np.nan
    y[100] *= 10
    [result] = permprune.refine(None, X, y)
    assert result.tree == LAW and result.noise.wild_rows == [100]
    [note] = [each.message for each in result.warnings if each.code == "rows_left_out"]
    assert "200 rows, 2 had no part" in note and "'r' in 1, the target in 1" in note
    assert "On the 198 rows" in permprune.html_report(result)


def test_a_gappy_column_that_matters_is_read():
    X = FRAME.assign(r=FRAME["r"].where(FRAME.index < 40))
    assert permprune.refine(None, X, Y)[0].tree.endswith("* mass / r^2")


def test_columns_that_only_count_are_labels_unless_they_are_stated():
    count, draw = np.arange(1, 25), np.random.default_rng(0)
    counters = {"rownames": count, "Run": 300 + 7 * (count % 4), "cage": (count + 5) // 6}
    X = pd.DataFrame(counters | {"day": count, "level": draw.integers(1, 5, 24)})
    y = draw.normal(size=24) + count
    roles = permprune.refine(None, X, y, effort=0.1)[0].roles
    assert list(roles.values()) == ["label", "category", "category", "input", "input"]
    [stated] = permprune.refine(None, X, y, inputs=["rownames"], categorical=["level"], effort=0.1)
    assert list(stated.roles.values()) == ["input", "unused", "unused", "unused", "category"]
    assert "rownames" in stated.tree
    assert permprune.refine(None, X[["cage"]], y, effort=0.1)[0].roles == {"cage": "input"}


def test_only_the_constant_that_differs_goes_by_category():
    draw = np.random.default_rng(0)
    X = pd.DataFrame({"dose": draw.uniform(1, 9, 80), "weight": draw.uniform(50, 90, 80)})
    X["drug"], X["sex"] = draw.choice(["yes", "no"], 80), draw.choice(["f", "m"], 80)
    y = 40 * X.dose / X.weight * np.where(X.drug == "yes", 2, 1) + draw.normal(0, 0.05, 80)
    [result] = permprune.refine(None, X, y)
    values = {each.category: each.value for each in result.constants}
    assert values == pytest.approx({"yes": 80, "no": 40}, rel=0.01) and "sex" not in result.tree
    assert result.predict(X) == pytest.approx(y, abs=0.2)


def test_groups_that_hide_the_form_still_share_it():
    draw = np.random.default_rng(1)
    X = pd.DataFrame({"batch": np.repeat(list("abcd"), 20), "t": np.tile(np.linspace(0, 9, 20), 4)})
    truth = np.repeat([3, 50, 11, 140], 20) * np.exp(-X.t / 3)
    [result] = permprune.refine(None, X, truth + draw.normal(0, 0.3, 80))
    assert [each.category for each in result.constants if each.category] == list("abcd")
    assert len(result.constants) == 5 and result.predict(X) == pytest.approx(truth, abs=0.6)


def test_holdout_and_strict_rows_play_no_part_in_the_fit():
    fitted, kept = (FRAME[:100], Y[:100]), (FRAME[100:], 1.1 * Y[100:])
    [held] = permprune.refine(None, *fitted, holdout=kept)
    [strict] = permprune.refine(None, *kept, training=fitted, strict=True)
    assert held.tree == strict.tree == LAW and strict.front[strict.suggested].accepted
    assert held.holdout.loss_after == pytest.approx(strict.loss_after)


def test_targets_whose_squares_overflow_are_refused():
    with pytest.raises(permprune.RequestError, match="Rescale"):
        permprune.refine(None, FRAME, 1e300 * Y)

"""`refine` without trees: in Python, over HTTP and from the command."""

import json
import pickle

import httpx
import numpy as np
import pandas as pd
import pytest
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
    assert "mass" in permprune.html_report([copy])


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
    assert found.exit_code == 0 and "From a straight line" in found.stdout
    again = CliRunner().invoke(app, "prune law.txt table.csv --dialect infix --json")
    [scored] = json.loads(again.stdout)["results"]
    assert scored["nodes_before"] == 7 and scored["loss_before"] < 0.02


def test_many_columns_are_screened():
    X = np.random.default_rng(1).uniform(1, 5, (200, 300))
    assert suggestion(X, 3 * X[:, 17] / X[:, 250]).tree == "3 * x17 / x250"


def test_classes_get_a_logit():
    [result] = permprune.refine(None, FRAME, Y > 2, loss="log")
    assert np.mean((result.predict(FRAME) > 0.5) == (Y > 2)) > 0.97


@pytest.mark.parametrize("rows", [20, 300])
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
        (None, {"training": (FRAME.mask(FRAME > 4.9), Y)}, "missing or infinite"),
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

"""`result.plot` and `--plot`, read back from Matplotlib's own objects and from the files."""

import pickle
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from pypdf import PdfReader
from sklearn.compose import TransformedTargetRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app

TABLES = Path(__file__).parents[2] / "examples" / "measured"
ENZYME, MERCURY = (pd.read_csv(TABLES / f"{name}.csv") for name in ("puromycin", "pressure"))
RNG = np.random.default_rng(0)
T = np.linspace(0, 8, 200)
DECAY = 50 * np.exp(-T / 3) + RNG.normal(0, 0.3, 200)


@pytest.fixture(autouse=True)
def closed_afterwards():
    yield
    pyplot.close("all")


def marks(axes, kind):
    return [each for each in (*axes.lines, *axes.patches) if f"-{kind}-" in each.get_gid()]


def test_each_category_has_its_colour_rows_curve_and_band():
    X, y = ENZYME[["conc", "state"]], ENZYME.rate
    [result] = permprune.fit("Michaelis-Menten(conc, Vmax[state])", X, y)
    top, bottom = result.plot(X, y).axes
    assert (bottom.get_xlabel(), top.get_ylabel(), top.get_yscale()) == ("conc", "rate", "linear")
    parts = zip(*(marks(top, kind) for kind in ("rows", "curve", "band")), strict=True)
    for state, (rows, curve, band), gaps in zip(
        X.state.unique(), parts, marks(bottom, "rows"), strict=True
    ):
        own = ENZYME[X.state == state]
        assert rows.get_label() == f"state = {state}" and rows.get_color() == curve.get_color()
        assert rows.get_xydata().tolist() == own[["conc", "rate"]].to_numpy().tolist()
        grid = pd.DataFrame({"conc": curve.get_xdata(), "state": state})
        middle, lower, upper = result.predict(grid, interval=0.95)
        assert curve.get_ydata() == pytest.approx(middle)
        assert band.get_xy()[:-1, 1] == pytest.approx(np.append(lower, upper[::-1]))
        assert gaps.get_ydata() == pytest.approx((own.rate - result.predict(own)).to_numpy())
    assert len({each.get_color() for each in marks(top, "rows")}) == 2


@pytest.mark.parametrize(
    ("formula", "x", "y", "scales"),
    [
        ("Antoine", MERCURY.temperature, MERCURY.pressure, ("linear", "log")),
        ("a * x^n", np.geomspace(1, 1e4, 30), np.geomspace(1, 1e6, 30), ("log", "log")),
        ("a * x", np.linspace(1e-4, 1, 50), np.linspace(1e-4, 1, 50), ("linear", "linear")),
    ],
)
def test_an_axis_is_logarithmic_where_the_data_spans_decades(formula, x, y, scales):
    top, _ = permprune.fit(formula, x, y)[0].plot().axes
    assert (top.get_xscale(), top.get_yscale()) == scales


def test_several_inputs_give_the_prediction_against_the_target_and_the_old_model_on_request():
    X = RNG.uniform(1, 5, (50, 2))
    y = X[:, 0] * X[:, 1] + RNG.normal(0, 0.5, 50)
    [result] = permprune.prune("x0 * x1 + 0.001 * x0", X, y, dialect="infix")
    top, bottom = result.plot(X, y).axes
    assert marks(top, "rows")[0].get_xydata() == pytest.approx(np.c_[y, result.predict(X)])
    assert bottom.get_xlabel() == "predicted target" and not marks(top, "submitted")
    [old] = marks(result.plot(X, y, submitted=True).axes[0], "submitted")
    assert old.get_ydata() == pytest.approx(X[:, 0] * (X[:, 1] + 0.001))


def test_a_figure_says_which_rows_it_lacks_and_rings_the_wild_ones():
    y = DECAY.copy()
    y[[3, 5]], y[40] = np.nan, 10 * y[40]
    [result] = permprune.fit("A * exp(-x / tau)", T, y)
    for figure in (result.plot(), result.plot(T, y)):
        assert marks(figure.axes[0], "wild")[0].get_xydata().tolist() == [[T[40], y[40]]]
        assert "empty cell: 2 rows" in figure.get_supxlabel()
        assert "Off the chart of residuals" in figure.get_supxlabel()
    many = np.linspace(0, 8, 30_000)
    assert "20,000 of 30,000 rows" in result.plot(many, result.predict(many)).get_supxlabel()
    assert not result.plot(T, DECAY).get_supxlabel()


def test_a_pickle_plots_the_rows_that_it_is_given():
    [result] = pickle.loads(pickle.dumps(permprune.fit("A * exp(-x / tau)", T, DECAY)))
    top, _ = result.plot(T, DECAY, sigma=np.full(200, 0.3)).axes
    assert np.diff(marks(top, "bars")[0].get_ydata()[:2]) == pytest.approx(0.6)
    with pytest.raises(permprune.PermpruneError, match="Give X and y"):
        result.plot()


def test_a_transformed_target_is_plotted_in_the_users_units():
    X, y, tree = T[:, None], DECAY + 9, DecisionTreeRegressor(max_depth=3)
    model = TransformedTargetRegressor(tree, func=np.log, inverse_func=np.exp).fit(X, y)
    copy, result = permprune.prune_model(model, X, y, return_report=True)
    for figure in (result.plot(), result.plot(X, y)):
        assert marks(figure.axes[0], "rows")[0].get_xydata() == pytest.approx(
            np.c_[y, copy.predict(X)]
        )
    classifier = DecisionTreeClassifier().fit(X, T > 4)
    with pytest.raises(permprune.PermpruneError, match="classes"):
        permprune.prune_model(classifier, X, T > 4, return_report=True)[1].plot()


def test_the_command_saves_each_format_with_names_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["$t^$ & <b>", "cost ($)"]
    table = pd.DataFrame(np.c_[T, DECAY], columns=names)
    table.iloc[7, 1] = None
    table.to_csv("t.csv", index=False)
    command = ["fit", "a + b * x\nA * exp(-x / tau)", "t.csv", "--plot"]
    for kind in ("svg", "PDF", "png"):
        assert "figure shows model 2" in CliRunner().invoke(app, [*command, f"f.{kind}"]).stderr
    texts = {each.text for each in ElementTree.parse("f.svg").iterfind(".//{*}text")}
    assert {*names, "Left out for an empty cell: 1 row."} <= texts
    assert names[1] in PdfReader("f.PDF").pages[0].extract_text()
    assert pyplot.imread("f.png").shape[1] == 1800
    refused = CliRunner().invoke(app, [*command, "f.doc"])
    assert refused.exit_code == 2 and ".pdf, .svg or .png" in refused.stderr


@pytest.mark.parametrize("flags", [[], ["--linear-scaling"]])
def test_a_saved_refinement_predicts_with_its_band(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"t": T, "y": DECAY}).to_csv("t.csv", index=False)
    Path("m.txt").write_text(tree := "49 * fade(t / 3) + 0 * t")
    command = "refine m.txt t.csv --dialect infix --out m.json --operators fade(x)=exp(-x)"
    CliRunner().invoke(app, [*command.split(), *flags])
    run = CliRunner().invoke(app, "predict m.json - --interval 0.9".split(), input="t\n1\n7\n")
    options = {"operators": {"fade(x)": "exp(-x)"}, "linear_scaling": bool(flags)}
    [result] = permprune.refine(tree, T[:, None], DECAY, dialect="infix", columns=["t"], **options)
    printed = np.loadtxt(run.stdout.splitlines()[1:], delimiter=",")
    assert printed == pytest.approx(np.transpose(result.predict([[1], [7]], interval=0.9)))

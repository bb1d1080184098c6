"""Constants for each group, dates and gaps in `fit`, and what the user takes away of them."""

import ctypes
import pickle
import runpy
import subprocess

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import optimize
from scipy.signal import lfilter
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app
from tests.product.browsing import needs
from tests.product.spreadsheets import in_gnumeric

rng = np.random.default_rng(0)
STATES = ["treated", 'un"treated", (B)', "Treated"]  # a spreadsheet's = ignores the letter case
FRAME = pd.DataFrame(
    {"conc": np.tile(np.geomspace(0.02, 1, 12), 3), "state": np.repeat(STATES, 12)}
)
FRAME["day"] = pd.Timestamp("2024-02-05") + pd.to_timedelta(rng.permutation(36) * 7, "D")
DAYS, CODES = (FRAME.day - FRAME.day.min()).dt.days.to_numpy(), np.repeat([0, 1, 2], 12)


def curve(_, first, second, third, K, drift):
    return np.array([first, second, third])[CODES] * FRAME.conc / (K + FRAME.conc) + drift * DAYS


RATE = curve(None, 210, 160, 90, 0.06, 0.1) + rng.normal(0, 3, 36)
FORMULA, FORMS = "Vm[state] * conc / (K + conc) + drift * day", "infix json python c excel latex"


@pytest.fixture(scope="module")
def result():
    return permprune.fit(FORMULA, FRAME, RATE, outputs=FORMS.split())[0]


@pytest.mark.parametrize("name", ["cpu", "numpy"])
def test_the_values_and_errors_are_curve_fits(name):
    [own] = permprune.fit(FORMULA, FRAME, RATE, backend=name)
    values, covariance = optimize.curve_fit(curve, None, RATE, [200, 200, 200, 0.1, 0])
    assert [p.name for p in own.parameters] == [*(f"Vm[{s}]" for s in STATES), "K", "drift"]
    assert [p.value for p in own.parameters] == pytest.approx(values, rel=1e-5)
    errors = [p.standard_error for p in own.parameters]
    assert errors == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-4)
    assert [each.message for each in own.warnings] == ["'day' is counted in days since 2024-02-05."]


def test_the_formula_reads_back_in_every_call(result, url):
    expected, rows = result.predict(FRAME), FRAME[::-1]
    for tree, dialect in ((result.tree, "infix"), (result.outputs["json"], "json")):
        [again] = permprune.evaluate(tree, rows, dialect=dialect, predictions=True)
        assert again.predictions[::-1] == pytest.approx(expected)
    with permprune.Client(url) as client:
        [served] = client.fit(FORMULA, FRAME, RATE)
    for copy in (served, pickle.loads(pickle.dumps(result))):
        assert np.allclose(copy.predict(rows, interval=0.9), result.predict(rows, interval=0.9))
        assert "treated" in permprune.html_report(copy)
    bloated = f"{result.tree} + 1e-4 * sin(conc)"
    for call in (permprune.prune, permprune.refine, permprune.fit):
        [small] = call(bloated, FRAME, RATE, dialect="infix")
        [again] = permprune.evaluate(small.tree, FRAME, dialect="infix", predictions=True)
        assert again.predictions == pytest.approx(expected, abs=3) and "treated" in small.tree


def test_the_exported_code_predicts_alike(result, tmp_path):
    (tmp_path / "model.py").write_text(result.outputs["python"])
    module = runpy.run_path(tmp_path / "model.py")
    as_text = FRAME.assign(day=FRAME.day.dt.strftime("%Y-%m-%d"))
    for rows in (FRAME, as_text.to_numpy()):
        assert module["predict"](rows) == pytest.approx(result.predict(FRAME))
    with pytest.raises(ValueError, match="never saw the category 'new' of 'state'"):
        module["predict"](FRAME.assign(state="new"))

    assert '2 for "Treated"' in result.outputs["c"] and "since 1970" in result.outputs["c"]
    (tmp_path / "m.c").write_text(result.outputs["c"])
    subprocess.run(["cc", "-shared", "-fPIC", "m.c", "-o", "m.so", "-lm"], cwd=tmp_path, check=True)
    predict = ctypes.CDLL(str(tmp_path / "m.so")).predict
    predict.restype, last = ctypes.c_double, FRAME.iloc[-1]
    row = (ctypes.c_double * 3)(last.conc, 2, last.day.timestamp())
    assert predict(row) == pytest.approx(result.predict(FRAME)[-1])
    given = {"conc": last.conc, "state": 2, "day": last.day.timestamp()}
    given |= {state: code for code, state in enumerate(STATES)}
    value = result.to_sympy().subs({sympy.Symbol(name): own for name, own in given.items()})
    assert float(value) == pytest.approx(result.predict(FRAME)[-1])
    assert r"\text{day} - \text{2024-02-05}" in result.outputs["latex"]


@needs("ssconvert")
def test_a_spreadsheet_predicts_alike(result):
    rows = [[row.conc, row.state, row.day.to_pydatetime()] for row in FRAME.itertuples()]
    formula = result.outputs["excel"]
    [cells] = in_gnumeric([f"=1 * ({formula[1:]})"], ["conc", "state", "day"], rows)
    assert list(map(float, cells)) == pytest.approx(result.predict(FRAME))


def test_a_category_that_was_never_seen_is_an_error(result):
    with pytest.raises(permprune.RequestError, match=r"where state is 'new'.* knows 'treated'"):
        result.predict(FRAME.assign(state="new"))
    [misspelt] = permprune.fit('a + b * (state == "traeted")', FRAME, RATE)
    assert (
        misspelt.error.code == "unknown_category" and "It has 'treated'" in misspelt.error.message
    )
    assert np.isnan(result.predict(FRAME.assign(state=["treated", None] * 18))[1])
    with pytest.raises(permprune.RequestError, match="'day' must hold dates"):
        result.predict(FRAME.assign(day=45000))


def test_pairs_numbers_and_indicators_are_categories():
    X = FRAME.assign(k=np.arange(36) % 2 * 10)
    y = X.conc * (1 + CODES + X.k) + 5 * (X.state == "Treated")
    formula = 'A[state, k] * conc + b * ("Treated" == state) + c[k] * 0'
    [own] = permprune.fit(formula, X, y, parameters={"c": {"min": 0, "max": 0}})
    values = {each.name: each.value for each in own.parameters}
    assert len(values) == 9 and not any(each.code == "parameter_name" for each in own.warnings)
    assert [values[n] for n in ("A[Treated, 10]", "b", "c[0]")] == pytest.approx([13, 5, 0])


def test_each_subject_has_its_own_peak_with_no_starts():
    draw, x = np.random.default_rng(1), np.tile(np.linspace(0, 20, 25), 12)
    subject, truth = np.arange(12).repeat(25), draw.uniform([5, 4, 1], [9, 16, 2], (12, 3))
    height, place, width = truth[subject].T
    y = height * np.exp(-(((x - place) / width) ** 2)) + draw.normal(0, 0.05, 300)
    formula = "A[s] * exp(-((x - m[s]) / w[s])^2)"
    [own] = permprune.fit(formula, pd.DataFrame({"x": x, "s": subject}), y)
    assert [p.value for p in own.parameters] == pytest.approx(truth.T.ravel(), rel=0.05)


def test_constants_for_each_group_are_judged_fairly_under_groups():
    formulas = ["Vm * conc / (K + conc)", "Vm[state] * conc / (K + conc)"]
    shared, own = permprune.fit(formulas, FRAME, RATE, groups=FRAME.state)
    assert own.rank == 1 and own.recommended and own.left_out_loss < shared.left_out_loss / 5


def test_the_score_recommends_a_better_law_that_has_a_parameter_more():
    x = np.linspace(0, 240, 52)
    y = 81 + 103 * 2 ** (-x / 142) + np.random.default_rng(1).normal(0, 0.7, 52)
    hyperbola, law = permprune.fit(["a / (b + x)", "b0 + b1 * 2^(-x / th)"], x, y, alpha=1e-6)
    assert not hyperbola.ruled_out and law.bic < hyperbola.bic - 12 and law.recommended


def test_a_gap_costs_only_its_row(result):
    X, y = pd.concat([FRAME.assign(spare=np.nan), FRAME[:3]]), [*RATE, None, 1, 1]
    X.iloc[-2, 0], X.iloc[-1, 1] = np.nan, None
    [own] = permprune.fit(FORMULA, X, y)
    assert own.tree == result.tree and "39 data rows, 3 had no part" in str(own.warnings)
    assert "36 fitted rows" in permprune.html_report(own)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(command, cells):
        lines = (f'"{cell}",{40 + 2 * at}\n' for at, cell in enumerate(cells))
        (tmp_path / "t.csv").write_text("date,height\n" + "".join(lines))
        return CliRunner().invoke(app, command)

    return invoke


WEEKS = pd.date_range("2024-02-05", periods=8, freq="7D")
DATE_FORMS = "%Y-%m-%d|%d/%m/%Y|%m/%d/%y|%d.%m.%Y|%d %b %Y|%B %d, %Y|%d-%b-%y|%Y/%m/%d|%Y%m%d"
QUARTER_HOURS = pd.date_range("2024-02-25 11:00", periods=8, freq="15min")


@pytest.mark.parametrize(
    ("cells", "term"),
    [
        *((WEEKS.strftime(f), 'days_since(date, "2024-02-05")') for f in DATE_FORMS.split("|")),
        (QUARTER_HOURS.strftime("%H:%M"), 'minutes_since(date, "11:00")'),
        (QUARTER_HOURS.strftime("%I:%M %p"), 'minutes_since(date, "11:00")'),
        (QUARTER_HOURS.strftime("%d/%m/%Y %H:%M"), 'minutes_since(date, "2024-02-25 11:00")'),
        (QUARTER_HOURS.strftime("%Y-%m-%dT%H:%M+01:00"), 'minutes_since(date, "2024-02-25 10:00")'),
    ],
    ids=lambda value: value[0][:22],
)
def test_dates_and_clock_times_are_inputs_that_the_saved_model_keeps(run, tmp_path, cells, term):
    for command in ("fit a+b*x t.csv --out m.txt", "refine --data t.csv --out m.txt"):
        outcome = run(command, cells)
        assert "is counted in" in outcome.output and term in (tmp_path / "m.txt").read_text()
        printed = run("predict m.txt t.csv --dialect infix", cells[1:]).stdout
        assert list(map(float, printed.split()[1:])) == pytest.approx(range(42, 56, 2))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (
            [f"0{day}/02/2024" for day in range(1, 9)],
            "'01/02/2024' could have the day or the month",
        ),
        ([f"24/02/{day:02}" for day in range(1, 9)], "could have the day or the year"),
        (["22:00", "23:00", "00:00", "01:00"], "pass midnight"),
    ],
)
def test_a_time_with_two_readings_is_refused(run, cells, cause):
    for command in ("fit a+b*date t.csv", "refine --data t.csv"):
        outcome = run(command, cells)
        assert outcome.exit_code and cause in " ".join(outcome.output.split())


def test_the_flags_settle_the_roles_and_an_empty_target_costs_its_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"no": range(1, 37), "the conc": FRAME.conc, "dose": CODES * 5, "r": RATE})
    table.loc[4, "r"] = np.nan
    table.to_csv("t.csv", index=False)
    flags = ["--inputs", "the conc,no", "--categorical", "dose", "--effort", "0.1"]
    shown = CliRunner().invoke(app, ["refine", "--data", "t.csv", *flags]).output
    assert "Inputs: no, the conc\nCategories: dose" in shown and "row 6, column 'r'" in shown
    grouped = CliRunner().invoke(app, "refine --data t.csv --group dose --effort 0.1").output
    assert "Categories: dose\nLabels, which no formula reads: no" in grouped


def growth_curves():
    """Each subject has its own slope, and neighbouring rows of the long table err alike."""
    rng = np.random.default_rng(0)
    subject, day = np.divmod(np.arange(120), 12)
    noise = lfilter([1], [1, -0.8], rng.normal(0, 0.5, 120))
    X = pd.DataFrame({"animal": [f"a{each}" for each in subject], "day": day})
    return X, 40 + rng.uniform(1, 5, 10)[subject] * day + noise


def test_constants_for_each_subject_are_judged_fairly_in_a_series():
    X, y = growth_curves()
    own, shared = permprune.fit(["a + b[animal] * day", "a + b * day"], X, y)
    assert "dependent_rows" in [each.code for each in own.warnings]
    assert own.recommended and shared.ruled_out and own.left_out_loss < 1.5 * own.loss
    [found] = permprune.refine(None, X, y)
    assert found.loss_after < 1 and found.expected_loss < 1.5 * found.loss_after

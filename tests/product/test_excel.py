"""Excel's formulas are read as Excel reads them, and written so that a cell can hold them."""

import re
from functools import reduce

import numpy as np
import pytest
from scipy.special import erf
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import permprune
from tests.product.browsing import needs
from tests.product.spreadsheets import in_gnumeric

X = np.array([[0.7, 2.5], [1.9, 0.3], [0.2, 1.4], [1.2, 3.0]])
u, w = X.T


def evaluated(tree, dialect="excel", columns=("u", "w"), rows=X, **options):
    options |= {"dialect": dialect, "columns": columns, "predictions": True}
    return permprune.evaluate([tree], rows, **options)[0]


def pruned(text):
    """Have the formula written again, which takes an edit."""
    options = {"dialect": "excel", "columns": ["u", "w"], "rule": "identical"}
    [result] = permprune.prune(f"{text} + 0*u", np.tile(X, (3, 1)), np.tile(u, 3), **options)
    assert result.status == "pruned"
    return result


def is_within_limits(formula):
    """Take the innermost calls away, one level at a time."""
    text = re.sub(r'"[^"]*"', "", formula)
    for _ in range(64):
        while (bare := re.sub(r"(?<!\w)\(([^()]*)\)", r" \1 ", text)) != text:
            text = bare
        if any(each.count(",") >= 255 for each in re.findall(r"\(([^()]*)\)", text)):
            return False
        text = re.sub(r"\w+\([^()]*\)", " 0 ", text)
    return len(formula) <= 8192 and not re.search(r"\w\(", text)


def in_a_sheet(formula, names=("u", "w"), rows=X):
    assert is_within_limits(formula)
    return in_gnumeric([formula], names, np.asarray(rows).tolist())[0]


def numbers(cells):
    return [float({"TRUE": 1, "FALSE": 0}.get(cell, cell)) for cell in cells]


CALLS = [
    ("=ERF(1, 2) * u", (erf(2) - erf(1)) * u),
    ("=2 * ERF(u,w)^2", 2 * (erf(w) - erf(u)) ** 2),
    ("=ERF(1,2) + 0.5*u", erf(2) - erf(1) + u / 2),
    ("=ERF(1,2) + MAX(0,1*u)", erf(2) - erf(1) + u),
    ("=IF(AND(u>0.5, w>1, u<1), 2, 3)", [2, 3, 3, 3]),
    ("=1*OR(u>1.5, w>2.9, u<0.3, FALSE)", [0, 1, 1, 1]),
    ("=1*XOR(u>0.5, w>1, u>1)", [0, 0, 1, 1]),
    ("=IF(u>1, w) + 1", [1, 1.3, 1, 4]),
    ("=IF(u>1,2)", [0, 2, 0, 2]),
    ("=IF(u>1, w,) + IF(u>1,,5)", [5, 0.3, 5, 3]),
    ("=2 * IFS(u>1.5, 1, w>2, 2, TRUE, u + 1)", [4, 2, 2.4, 4]),
    ("=IFS(u>1, 1, w>1, 2)", [2, 1, 2, 1]),
]
COMMAS = [
    ("=ERF(1;2) + 0,5", erf(2) - erf(1) + 0.5 + 0 * u),
    ("=1,5 * ERF(0,5*u)", 1.5 * erf(u / 2)),
    ("=1,5E-1 * LOG(2,5*u)", 0.15 * np.log10(2.5 * u)),
    ("=LOG(1,5*u + 2,5)", np.log10(1.5 * u + 2.5)),
    ("=EXP(0,5*u)", np.exp(u / 2)),
    ("=MAX(1,2*u)", np.maximum(1, 2 * u)),
    ("=SUM(1,2,3,4.5) * u", 10.5 * u),
]


@pytest.mark.parametrize(("text", "expected"), CALLS + COMMAS)
def test_arguments_and_commas_are_read_and_written_back(text, expected):
    assert evaluated(text).predictions == pytest.approx(expected)
    assert evaluated(pruned(text).tree).predictions == pytest.approx(expected)


@needs("ssconvert")
def test_a_spreadsheet_reads_those_calls_alike():
    texts = [text for text, _ in CALLS]
    cells = in_gnumeric(texts + [pruned(text).tree for text in texts], ["u", "w"], X.tolist())
    for (text, expected), own in zip(CALLS * 2, cells, strict=True):
        assert numbers(own) == pytest.approx(expected), text


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("=ERF(1,2)", "character 6: '1,2' could be one number or two arguments"),
        ("=ERF(0,5*u)", "one number or two arguments"),
        ("=LOG(u+1,2)", "one number or two arguments"),
        ("=1,000*u + 0.5", "found ','"),
        ("=1,5*v", "no column 'v'"),
        ("=MAX(1,2) + v", "no column 'v'"),
        ("=ERF(u, 1, 2)", "takes 1 or 2 arguments, not 3"),
        ("=IF(u)", "takes 2 or 3 arguments, not 1"),
        ("=IFS(u, 1, 2)", "an even number"),
        ("=u / MAX(u)", "2 or more"),  # in a sheet, that is the whole column's
        ("=AND(u, w, u", "never closed"),
        ("=SUM(Table1[u], 1)", "not one cell of the formula's own row"),
        ("=SUM([@[u]:[w]], 1)", "not one cell of the formula's own row"),
        ("=Table1[[#Totals],[u]]", "not one cell of the formula's own row"),
        ("=Before[@u] - After[@u]", "only one table"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_by_name(text, mention):
    assert mention in evaluated(text).error.message


@pytest.mark.parametrize(
    ("column", "reference"),
    [
        ("x", "Table1[@x]"),
        ("x", "My.Table[@[x]]"),
        ("x", "Table1[[#This Row],[x]]"),
        ("my col", "Table1[@[my col]]"),
        ("my col", "[@my col]"),
        ("450", "[@450]"),
        ("1,5; m", "[@[1,5; m]]"),
        ("#n [kg]", "T[@['#n '[kg']]]"),
        ("it's", "[@[it''s]]"),
    ],
)
def test_a_tables_column_is_read_in_each_spelling(column, reference):
    text, options = f"=MAX(1,2*{reference})", {"dialect": "excel", "columns": [column, "w"]}
    assert evaluated(text, **options).predictions == np.maximum(1, 2 * u).tolist()
    [result] = permprune.prune(f"{text}*1", np.tile(X, (3, 1)), np.tile(u, 3), **options)
    assert result.tree == f"=MAX(1, 2 * {reference})"


def test_a_call_comes_back_as_it_was_given():
    assert pruned("=1*AND(u>0.5,w>1,u<1.5)*3").tree.count("AND(u > 0.5, w > 1, u < 1.5)") == 1
    assert pruned("=IF(u>-9,2*w)").tree == "=2 * w"


def test_a_value_that_is_left_out_is_no_parameter():
    x = np.linspace(0, 2, 40)
    [result] = permprune.fit("=IF(x0>x1, 2*x0)", np.c_[x, 2 - x], 3 * x * (x > 1), dialect="excel")
    assert [each.value for each in result.parameters] == pytest.approx([3])


def test_a_users_own_function_keeps_its_meaning():
    result = evaluated("=ERF(u, w)", operators={"ERF(a, b)": "a * b"})
    assert result.predictions == pytest.approx(u * w)


STEPS = [f"{k / 100:g}" for k in range(1, 301)]
PAST_THE_LIMITS = {
    "many arguments": f"max({', '.join(f'u * {k} - {k}^2' for k in STEPS)})",
    "nested extremes": reduce(lambda inner, k: f"min(abs(u - {k}), {inner})", STEPS, "w"),
    "nested logic": " | ".join(f"(u == {k})" for k in STEPS[:150]),
    "many cases": f"Piecewise({', '.join(f'({k}, u < {k})' for k in STEPS)})",
    "cases on either side": reduce(
        lambda inner, k: (
            f"if(u > 3 - {k}, {inner}, {k})"
            if k[-1] in "13579"
            else f"if(w > 4 - {k}, {k}, {inner})"
        ),
        STEPS[:200],
        "u",
    ),
    "too long with spaces": " + ".join(["u * w"] * 1500),
}


@needs("ssconvert")
@pytest.mark.parametrize("kind", PAST_THE_LIMITS)
def test_an_equal_formula_within_the_limits_is_written(kind):
    result = evaluated(PAST_THE_LIMITS[kind], "infix", outputs=["excel"])
    assert not result.warnings
    assert numbers(in_a_sheet(result.outputs["excel"])) == pytest.approx(result.predictions)
    assert evaluated(result.outputs["excel"]).predictions == pytest.approx(result.predictions)


@needs("ssconvert")
@pytest.mark.parametrize(
    "text",
    [
        f"=SUM({', '.join(f'u * {k}' for k in STEPS)})",
        f"=IFS({', '.join(f'u < {k}, {k}' for k in STEPS[:100])}, TRUE, w)",
        "=" + "+".join(f"u*{k}" for k in range(2, 1200)),
    ],
    ids=["arguments", "levels", "characters"],
)
def test_a_pruned_formula_stays_within_the_limits(text):
    expected = evaluated(text).predictions
    assert numbers(in_a_sheet(pruned(text).tree)) == pytest.approx(expected)


def test_plain_ifs_serve_up_to_the_limit():
    def written(cases):
        text = reduce(lambda inner, k: f"if(u < {k}, {k}, {inner})", range(cases), "w")
        return evaluated(text, "infix", outputs=["excel"]).outputs["excel"]

    assert written(64).count("IF(") == 64 and written(65).startswith("=IFS(")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("sin(" * 65 + "u" + ")" * 65, "64 levels"),
        (" + ".join(["u * w"] * 2100), "8,192 characters"),
        ("gplearn_log(" * 30 + "u" + ")" * 30, "8,192 characters"),
        ("min(u, oo)", "no infinity"),
    ],
    ids=["levels", "characters", "repeats", "infinity"],
)
def test_a_missing_form_is_explained(text, reason):
    result = evaluated(text, "infix", outputs=["excel"])
    assert result.outputs == {"excel": None}
    assert [each.code for each in result.warnings if reason in each.message] == ["no_cell"]


def test_a_tree_past_the_limits_is_explained():
    result = pruned("=" + "SIN(" * 65 + "u" + ")" * 65)
    assert [each.code for each in result.warnings if "64 levels" in each.message] == ["no_cell"]


def unpruned(model, rows, y):
    options = {"columns": ["u", "w"], "outputs": ["excel"], "rule": "identical"}
    return permprune.prune_model(model.fit(rows, y), rows, y, return_report=True, **options)[1]


def with_empty_cells(rows):
    return np.where(np.isnan(rows), None, rows)


@needs("ssconvert")
def test_a_decision_tree_routes_ties_and_empty_cells_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.integers(-20, 20, 90) / 10, 2**24 + rng.integers(0, 60, 90)]
    rows[rng.random(rows.shape) < 0.1] = np.nan
    labels = rng.choice(["plain", 'a "quoted", (odd) one'], 90)
    model = DecisionTreeClassifier(random_state=0)
    formula = unpruned(model, rows, labels).outputs["excel"]
    rows = np.vstack([(rows + step * np.array([0.05, 1])).round(2) for step in range(3)])
    assert in_a_sheet(formula, rows=with_empty_cells(rows)) == model.predict(rows).tolist()


@needs("ssconvert")
def test_a_deep_decision_tree_is_written_in_its_users_units():
    rows = np.c_[1.7e9 + np.arange(100), np.ones(100)]
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor(random_state=0))
    formula = unpruned(model, rows, np.arange(100) % 2).outputs["excel"]
    assert model[-1].get_depth() > 64
    assert numbers(in_a_sheet(formula, rows=rows)) == model.predict(rows).tolist()


@needs("ssconvert")
def test_categories_and_intervals_are_told_apart():
    nodes = [{"split": "u", "categories": ["red", "Red", 0, "true", "x"], "missing": 4, "value": 0}]
    nodes += [{"split": "w", "cuts": [0, 2], "missing": 1, "value": 0}]
    nodes += [{"value": value} for value in range(1, 8)]
    rows = [["red", w] for w in (0, 2, 3, None)] + [[u, 1] for u in ("Red", 0, True, None, "RED")]
    result = evaluated({"version": 1, "nodes": nodes}, "json", rows=rows, outputs=["excel"])
    cells = in_a_sheet(result.outputs["excel"], rows=np.array(rows, dtype=object))
    assert numbers(cells) == result.predictions == [1, 2, 3, 2, 4, 5, 6, 7, 7]


def test_only_a_decision_tree_that_ends_too_large_gets_the_warning():
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(600, 2)), rng.normal(size=600)
    assert "no_cell" in [each.code for each in unpruned(DecisionTreeRegressor(), rows, y).warnings]
    result = permprune.PrunedRegressor(options={"outputs": ["excel"]}).fit(rows, y).result_
    assert result.outputs["excel"] and "no_cell" not in [each.code for each in result.warnings]

"""The report, in a real browser."""

import io
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from gplearn.genetic import SymbolicRegressor
from pypdf import PdfReader
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import permprune
from benchmarks.corpus import library_models, rockett_models
from permprune._plots import Scale
from permprune._report.axes import Axis
from permprune._report.drawing import changes_of
from permprune._report.typesetting import typeset
from permprune_core.text.abridging import abridged
from permprune_core.trees.operators import FUNCTIONS
from tests.product.browsing import (
    DESK,
    MARKUP,
    PHONE,
    boxes_of,
    fits_the_screen,
    needs,
    needs_chromium,
)

pytestmark = [needs_chromium, pytest.mark.slow]
COULOMB = Path(__file__).parents[2] / "examples" / "coulomb"


@pytest.fixture
def show(browser, tmp_path):
    page = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"])
    fetched, complaints = set(), []
    page.on("request", lambda request: fetched.add(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)

    def show(results, screen=DESK):
        html = results if isinstance(results, str) else permprune.html_report(results)
        (tmp_path / "report.html").write_text(html, encoding="utf-8")
        page.set_viewport_size(screen)
        page.goto((tmp_path / "report.html").as_uri())
        assert fits_the_screen(page)
        return page

    yield show
    assert len(fetched) == 1 and not complaints
    page.close()


def pruned(model, trees=None, **options):
    rows = model.validation
    return permprune.prune(
        trees or [model.tree], rows.X, rows.y, dialect=model.dialect, columns=rows.names, **options
    )


def named(name):
    return next(m for m in library_models(name.partition("-")[0]) if m.name.startswith(name))


def copied(page, label):
    page.get_by_role("button", name=label, exact=True).first.click()
    page.locator("[role=status]:visible", has_text="Copied.").first.wait_for()
    return page.evaluate("navigator.clipboard.readText()")


def test_the_page_shows_the_tree_the_changes_and_the_evidence(show):
    model = rockett_models()[0]
    holdout = (model.test.X, model.test.y)
    [result] = pruned(
        model,
        ["x * 1 + x^2 + x^3 + x * 1e-5 + cos(-0.735) - 0.74"],
        holdout=holdout,
        rule="identical",
    )
    page = show(result)
    fates = [page.locator(f".tree g.{fate}").count() for fate in ("kept", "constant", "removed")]
    assert fates[0] + fates[1] == result.nodes_after and sum(fates) == result.nodes_before
    assert sorted(page.locator(".edits code").all_inner_texts()) == [
        "cos(-0.735) → 0.7418",
        "x * 1 → x",
    ]
    assert page.locator(".chart g.rows circle").count() == 2 * 20
    assert page.is_hidden(".chart g.submitted")
    page.check("text=Show the submitted model")
    assert page.locator(".chart g.submitted circle:visible").count() == 20
    text = page.inner_text("main")
    assert "No worse than the submitted model" in text and "Mean squared error" in text
    assert not re.search(r"\b[pq]\b|p-value|permutations|noninferior|`", text)


def test_the_standing_changes_add_up_and_rest_on_their_weakest_step():
    erased = 0
    for model in [*library_models("gplearn")[::9], *library_models("sklearn")[::3]]:
        [result] = pruned(model)
        trees = result._model.trees
        changes = changes_of(trees.before, result.edits, result._model.scope)
        assert sum(change.saved for change in changes) == result.nodes_before - result.nodes_after
        for change in changes:
            assert change.edit.source is not None or change.edit.node in trees.after.nodes["origin"]
            tested = [step.edit.q for step in (change, *change.erased) if step.edit.q is not None]
            assert model.dialect == "sklearn" or change.weakest.q == max(tested, default=None)
            erased += len(change.erased)
    assert erased > 10


def test_a_model_that_fails_on_the_holdout_says_so_in_its_row_and_at_the_top(show):
    harmed = named("deap-056")
    models = [m for m in library_models("deap") if m.validation is harmed.validation]
    results = pruned(harmed, [m.tree for m in models], holdout=(harmed.test.X, harmed.test.y))
    page, number = show(results), [m.name for m in models].index(harmed.name) + 1
    assert f"Worse on holdout: 1 of 10 (model {number})" in page.inner_text(".alerts")
    row = page.inner_text(f"#tree-{number} > summary")
    assert "+23%" in row and "Worse on holdout" in row and "★" not in row

    def order():
        return [int(name.split()[1]) - 1 for name in page.locator(".list .name").all_inner_texts()]

    others = [r for r in results if r is not results[number - 1]]
    best = [
        at
        for at, r in enumerate(results)
        if r in others
        and not any(o.nodes_after <= r.nodes_after and o.loss_after < r.loss_after for o in others)
    ]
    assert set(order()[: len(best)]) == set(best) and page.locator(".star").count() == len(best)
    assert len({len(text.split()[0]) for text in page.locator(".loss").all_inner_texts()}) == 1
    page.click("[data-sort=cut]")
    cuts = [1 - results[at].nodes_after / results[at].nodes_before for at in order()]
    bars = [right - left for left, _, right, _ in boxes_of(page, "summary .bar > span")]
    assert cuts == sorted(cuts, reverse=True) and bars == sorted(bars, reverse=True)
    page.click("[data-sort=nodes]", click_count=2)
    assert results[order()[0]].nodes_after == max(r.nodes_after for r in results)


def with_a_small_term(holdout_x1, trees="x0 + 0.01 * x1"):
    """The term does no good on the validation rows. On the holdout rows, it is the truth."""
    rng = np.random.default_rng(0)
    X, held = rng.normal(size=(200, 2)), rng.normal(size=(len(holdout_x1), 2))
    held[:, 1] = holdout_x1
    y, held_y = X[:, 0] + rng.normal(0, 0.3, 200), held @ [1, 0.01] + rng.normal(0, 0.3, len(held))
    return permprune.prune(trees, X, y, dialect="infix", holdout=(held, held_y), first_index=0)


@pytest.mark.parametrize(
    ("holdout_x1", "verdict"),
    [
        ([1, -1] * 200, "No worse than the submitted model"),
        ([0.1, -0.1], "Not confirmed"),
        ([99] * 50, "Worse on holdout"),
    ],
)
def test_only_a_passed_holdout_test_makes_a_model_safe(show, holdout_x1, verdict):
    [result] = with_a_small_term(holdout_x1)
    assert result.tree == "x0" and verdict in show([result]).inner_text(".verdict")


def test_a_model_that_fails_on_the_holdout_is_no_best_trade_off(show):
    failed, other = with_a_small_term([99] * 50, ["x0 + 0.01 * x1", "x1"])
    assert failed.nodes_after == other.nodes_after and failed.loss_after < other.loss_after
    page = show([failed, other])
    assert ["★" in page.inner_text(f"#tree-{n} > summary") for n in (1, 2)] == [False, True]


def test_one_click_copies_each_form(show):
    model = next(m for m in library_models("gplearn") if "div(" in pruned(m)[0].tree)
    [result] = pruned(model, outputs=["latex", "python", "c"])
    page = show(result)
    assert "gplearn_div" not in page.inner_text("main")
    assert copied(page, "gplearn") == result.tree
    assert "guard" in result.outputs["latex"] and "guard" not in copied(page, "LaTeX")
    for label in ("Python", "C"):
        assert copied(page, label) == result.outputs[label.lower()]
    page.locator(".forms").evaluate("forms => forms.open = true")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download model.c").click()
    assert download.value.path().read_text() == result.outputs["c"]


def test_any_point_of_a_front_can_be_picked(show):
    validation, training = (pd.read_csv(COULOMB / f"{n}.csv") for n in ("validation", "training"))
    rows = [(table.iloc[:, :-1], table.iloc[:, -1]) for table in (validation, training)]
    tree = (COULOMB / "operon.txt").read_text().splitlines()[0]
    [result] = permprune.refine(tree, *rows[0], training=rows[1], dialect="operon")
    page = show(result, PHONE)
    assert page.locator(".choice:visible mfrac").text_content() == "8.99q1q2r2"
    assert page.locator(".variables:visible tr").all_inner_texts()[1].startswith("r\t")
    for at, point in enumerate(result.front):
        page.locator(".point" if at % 2 else ".front button").nth(at).press("Enter")
        assert not page.locator("text=Copied.").count() and copied(page, "Operon") == point.tree
        errors = [float(f"{c.standard_error:.2g}") for c in point.constants if c.standard_error]
        shown = "".join(page.locator(".constants:visible").all_inner_texts())
        assert list(map(float, re.findall(r"± (\S+)", shown))) == errors
        dropped = page.locator(".variables:visible tr:has-text('dropped') td:first-child")
        assert {*dropped.all_inner_texts()} == {n for n in rows[0][0] if n not in point.tree}
        options = {"dialect": "operon", "predictions": True}
        [own] = permprune.evaluate(point.tree, rows[0][0], **options)
        heights = page.locator("[aria-label='The residuals']:visible .rows circle").evaluate_all(
            "all => all.map(circle => parseFloat(circle.getAttribute('cy')))"
        )
        with np.errstate(invalid="ignore"):
            gaps = own.predictions - rows[0][1], np.log(own.predictions / rows[0][1]).dropna()
        gaps = gaps[page.locator(".axis-title:visible", has_text="ln(").count()]
        assert np.corrcoef(heights, gaps)[0, 1] > 0.999
        assert ("Passed" in page.inner_text(".choice:visible .verdict")) == point.accepted


def test_every_operator_is_typeset(show):
    trees = [f"{name}({', '.join('abcd'[: op.arity])})" for name, op in FUNCTIONS.items()]
    X = np.random.default_rng(0).integers(-1, 2, (5, 4))
    page = show(permprune.prune(trees, X, X[:, 0], dialect="infix", columns=list("abcd")))
    texts = page.locator(".list .answer .typeset").all_text_contents()
    assert len(texts) == len(trees) and not [text for text in texts if re.search(r"\\|&#", text)]


def test_users_text_stays_text(show):
    trees = [{"version": 1, "nodes": [{"variable": MARKUP}]}, "<script>alert(1)</script>"]
    for call in (permprune.prune, permprune.refine):
        page = show(
            call(trees, np.arange(12)[:, None], np.arange(12), dialect="json", columns=[MARKUP])
        )
        assert page.locator("img, main script").count() == 0
        assert page.locator(".lead mtext").text_content() == MARKUP
        assert page.locator("#tree-2 pre").text_content() == trees[1]
        assert MARKUP in page.locator(".axis-title").all_text_contents()


def test_long_results_are_whole_on_a_phone_and_in_print(show):
    [formula] = pruned(named("gplearn-131"))
    assert "`" in formula.warnings[0].message
    page = show(formula, PHONE)
    assert page.inner_text(".warning code") == "permutations"
    is_whole = "e => e.scrollHeight <= e.clientHeight && e.scrollWidth <= e.clientWidth"
    assert page.eval_on_selector(".formula", is_whole)

    page = show(
        pruned(named("gplearn-131"), ["add(sin(X0), " * 460 + "X0" + ")" * 460], rule="identical"),
        PHONE,
    )
    assert boxes_of(page, ".verdict")[0][3] < PHONE["height"] / 2
    height = page.evaluate("document.body.scrollHeight")
    assert len(copied(page, "Python")) > 3000
    assert page.evaluate("document.body.scrollHeight") < height + 50
    page.click("text=Show all of it")
    assert (
        page.eval_on_selector(".formula", is_whole)
        and page.inner_text(".formula").count("sin") == 460
    )

    [tree] = pruned(
        max(library_models("sklearn"), key=lambda m: m.nodes), rule="identical", outputs=["rules"]
    )
    page, lines = show(tree, PHONE), tree.outputs["rules"].splitlines()
    assert page.locator(".rule:visible").count() == 30 and page.is_visible("text=Show the other")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    conditions = [
        text.partition(":")[0] for text in page.locator(".rule:visible").all_inner_texts()
    ]
    assert conditions == [line.strip().partition(":")[0] for line in lines]
    assert fits_the_screen(page) and page.eval_on_selector(".rules", is_whole)
    assert "e+308" not in tree.outputs["rules"] and "is unknown" in tree.outputs["rules"]


@pytest.mark.parametrize(("x", "y"), [(20000, 101325), (1.7e12, -3e-7), (-1e-9, 1e15)])
def test_ticks_can_be_read_on_a_phone(show, x, y):
    steps = np.linspace(0, 4, 50)
    X, target = x + min(abs(x), 1) * steps[:, None], y * (1 + 1e-7 * steps)
    page = show(permprune.prune(f"{y} + 0 * x0", X, target, dialect="infix"), PHONE)
    for side in ("across", "up"):
        labels = page.locator(f".chart:has(g.submitted) text.{side}").all_text_contents()
        assert len(set(labels)) == len(labels) >= 2
    boxes = np.array(boxes_of(page, ".chart:has(g.submitted) text"))
    overlaps = (boxes[:, None, :2] < boxes[None, :, 2:]).all(axis=2)
    assert (overlaps & overlaps.T).sum() == len(boxes) and (boxes[:, 3] - boxes[:, 1]).min() >= 12
    assert boxes[:, 0].min() >= 0 and boxes[:, 2].max() <= PHONE["width"]


def test_a_tick_stands_where_its_value_does():
    rng = np.random.default_rng(0)
    for _ in range(500):
        low = rng.normal() * 10.0 ** rng.integers(-200, 200)
        values = np.array([low, low + abs(low) * 10.0 ** rng.uniform(-11, 3)])
        axis = Axis(Scale.around(values, "x"), is_across=rng.random() < 0.5)
        offset = float(axis.title.split()[2]) if "add" in axis.title else 0
        places, labels = zip(*axis.ticks, strict=True)
        assert axis.places(offset + np.array(labels, float)) == pytest.approx(places, abs=0.2)


def test_long_names_that_differ_at_the_end_can_be_told_apart(show):
    names = [
        f"the temperature of the cooling water in the second circuit at its {end}"
        for end in ("inlet", "outlet")
    ]
    X = np.random.default_rng(0).random((30, 2))
    page = show(
        permprune.prune(
            f"sub({names[0]}, {names[1]})",
            X,
            X[:, 0],
            dialect="gplearn",
            columns=names,
            rule="identical",
        ),
        PHONE,
    )
    assert page.locator(".tree text").all_text_contents()[1:] == names


def test_headings_and_warnings_are_true(show):
    X = np.arange(400.0)[:, None]
    model = DecisionTreeRegressor().fit(X, X[:, 0])
    _, tree = permprune.prune_model(model, X[:50], X[:50, 0], return_report=True)
    [formula] = permprune.prune("x0 + 0", X, X[:, 0], dialect="infix")
    page = show([tree, formula])
    assert page.inner_text("h1").startswith("1 decision tree and 1 formula, pruned from 802 to")
    assert "400 leaves, and there are only 50 validation rows" in tree.warnings[0].message
    assert show([]).inner_text("h1") == "No models"


def test_a_thousand_nodes_keep_full_size_labels_that_do_not_overlap(show):
    page = show(
        pruned(max(library_models("gplearn"), key=lambda model: model.nodes), rule="identical")
    )
    page.click(".original summary")
    boxes = np.array(boxes_of(page, ".tree text"))
    assert len(boxes) > 100 and (boxes[:, 3] - boxes[:, 1]).min() >= 12
    overlaps = (boxes[:, None, :2] < boxes[None, :, 2:]).all(axis=2)
    assert (overlaps & overlaps.T).sum() == len(boxes)


def test_a_batch_is_a_row_each_until_opened(show):
    models = rockett_models()
    page = show(pruned(models[0], [m.tree for m in models[:60]]))
    assert page.locator(".list > details").count() == 60
    assert page.evaluate("document.body.scrollHeight") < 60 * 120
    assert not page.locator("#tree-50 .chart").first.is_visible()
    page.click("#tree-50 > summary")
    assert page.locator("#tree-50 .chart").first.is_visible()


def test_two_results_draw_themselves_in_one_notebook(show):
    model = library_models("sklearn")[0]
    [result], [other] = pruned(model, outputs=["rules"]), pruned(rockett_models()[0])
    page = show(f"<meta charset=utf-8>{other._repr_html_()}{result._repr_html_()}")
    assert "worst perimeter <= 105.95" in page.inner_text(".rules")
    assert copied(page, "Rules") == result.outputs["rules"]
    rows = [line.split("\t") for line in page.locator(".classes tr").all_inner_texts()[1:]]
    right = sum(int(row[3]) for row in rows) / len(model.validation)
    assert right == pytest.approx(1 - result.loss_after)


def test_the_model_to_start_with_is_a_link_and_follows_its_pick(show):
    x = np.linspace(1, 5, 60)[:, None]
    y = 3 * x[:, 0] ** 2 + np.resize([0.1, -0.1], 60)
    results = permprune.refine(
        ["20 + 0 * x0", "3 * x0^2 + 0.001 * x0"], x, y, dialect="infix", fit="none"
    )
    page = show(results)
    assert "The data supports model 2" in page.inner_text(".lead")
    page.click(".lead a")
    assert page.locator("#tree-2").get_attribute("open") is not None
    assert abs(boxes_of(page, "#tree-2")[0][1]) < 5

    page = show(
        permprune.refine(["20 + 0 * x0", "3 * x0^2 + 0.001 * x0"], x, y, dialect="infix")[::-1]
    )
    page.click(".lead a")
    page.locator(".model[open] .front button").first.click()
    assert "1 node" in page.inner_text(".lead") and "Clearly worse" in page.inner_text(".lead")


def fitted_decay():
    t = pd.Series(np.linspace(0, 4, 25), name="t")
    y = (5e-9 * np.exp(-t / 2) + np.resize([1e-10, -1e-10], 25)).rename("I & <U>")
    return permprune.fit(["I_0 * exp(-t / tau)", "c"], t, y, sigma=np.full(25, 1e-10))


def test_a_fit_shows_its_error_bars_curve_and_band_and_saves_them(show):
    result, _ = fitted_decay()
    page = show(result, PHONE)
    assert "tau" in page.inner_text(".constants") and "chi-squared" in page.inner_text(".answer")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as SVG").first.click()
    text = download.value.path().read_text()
    assert not re.search(r"var\(|class=|href|\d%\"", text)
    svg = ElementTree.fromstring(text)
    assert {"t", "I & <U>"} <= {each.text for each in svg.iterfind(".//{*}text")}
    band, curve, bars = (
        np.array(re.findall(r"([-\d.]+) ([-\d.]+)", path.get("d")), dtype=float)
        for path in svg.iterfind(".//{*}path")
    )
    expected = result.predict(np.union1d(np.linspace(0, 4, 240), np.linspace(0, 4, 25)), 0.95)
    slope, offset = np.polyfit(expected.prediction, curve[:, 1], 1)
    edges = slope * np.append(expected.lower, expected.upper[::-1]) + offset
    assert band[:, 1] == pytest.approx(edges, abs=0.3) and len(bars) == 50
    assert bars[1::2, 1] - bars[::2, 1] == pytest.approx(slope * 2e-10, abs=0.4)


@needs("pdflatex")
def test_copied_latex_is_what_is_typeset_and_compiles(show, tmp_path):
    guarded = next(m for m in library_models("gplearn") if "div(" in pruned(m)[0].tree)
    X = np.random.default_rng(0).integers(-1, 2, (30, 2))
    odd = {"dialect": "gplearn", "columns": ["50% of $x_1", "omega_0"], "rule": "identical"}
    parts = []
    for results in (
        pruned(guarded),
        permprune.prune("div(X0, log(X1))", X, X[:, 0], **odd),
        fitted_decay()[0],
    ):
        page = show(results)
        parts.append(copied(page, "LaTeX"))
        pieces = ["".join(line) for line in typeset(parts[-1]).lines]
        assert page.locator(".answer .typeset > div").all_text_contents() == [
            "".join(ElementTree.fromstring(f"<p>{each}</p>").itertext()) for each in pieces
        ]
    table = copied(page, "Copy the table as LaTeX")
    assert re.search(r"\$I_\{0\}\$ & \$\(5\.0\d+ \\pm 0\.0\d+\) \\times 10\^\{-9\}\$", table)
    assert (
        table.startswith(r"\[ I_{0} \exp\left(-\frac{t}{\tau}\right) \]") and r"$\tau$ &" in table
    )
    body = "".join(f"\\[{each}\\]\n" for each in parts) + table
    source = (
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}"
    )
    (tmp_path / "paper.tex").write_text(source)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_a_pipelines_first_copy_is_in_the_users_units(show):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"u": rng.normal(500, 30, 80), "w": rng.normal(size=80)})
    model = make_pipeline(
        StandardScaler(), SymbolicRegressor(population_size=50, generations=2, random_state=0)
    )
    model.fit(X, (X.u - 500) / 30 + X.w)
    copy, result = permprune.prune_model(model, X, (X.u - 500) / 30 + X.w, return_report=True)
    page = show(result)
    text = copied(page, page.locator("[data-copy]").first.inner_text())
    [again] = permprune.evaluate(text, X, dialect="infix", predictions=True)
    assert again.predictions == pytest.approx(copy.predict(X))
    assert copied(page, "gplearn, in scaled units") == result.tree


def test_rules_and_formulas_are_shortened_where_nothing_is_lost():
    X = 1e7 + 2 * np.arange(100.0)[:, None]
    y = np.where(X[:, 0] > 10_000_100, 110.43859649122807, 3.0)
    model = DecisionTreeRegressor().fit(X, y)
    _, result = permprune.prune_model(model, X, y, return_report=True, outputs=["rules"])
    assert "x0 <= 10000101" in result.outputs["rules"]
    assert ": 110.439<" in result._repr_html_() and "110.4385" in result.outputs["rules"]
    text = " + ".join(f"1.25e-07 * sin(inlet temperature {n})" for n in range(9))
    for longest in range(10, len(text)):
        assert re.search(r"([()+*] …|8\))$", abridged(text, longest))


def test_a_pick_has_its_own_warnings_and_chi_squared_and_is_not_called_the_best(show):
    x = np.linspace(1, 5, 60)[:, None]
    y, sigma = 3 * x[:, 0] ** 2 + np.resize([0.1, -0.1], 60), np.full(60, 0.1)
    trees, held = ["3 * x0^2 + 0.001 * x0", "3.1 * x0 * x0 + 0 * x0"], (x[:30], y[:30])
    results = permprune.refine(trees, x, y, dialect="infix", sigma=sigma, holdout=held)
    page = show(results)
    assert "Weighted mean squared error" in page.inner_text(".lead .scores:visible")
    assert "scatter" not in page.inner_text(".lead") and "fits best" in page.inner_text(".lead")
    page.click(".lead a")
    page.locator(".model[open] .front button").first.click()
    constant, text = float(results[0].front[0].tree), page.inner_text(".lead")
    assert f"chi-squared is {np.square((y - constant) / sigma).sum():,.0f}" in text
    assert "The scatter is" in text and "holdout rows are also validation" in text
    assert not re.search("fits best|Start with|★", page.inner_text("main"))
    assert "→ 1" in page.inner_text(".model[open] > summary")


def test_a_saved_chart_says_which_rows_it_lacks(show):
    x = np.linspace(1, 5, 900)
    page = show(permprune.fit("a * x", x, 2 * x + np.resize([0.1, -0.1], 900)))
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as SVG").first.click()
    assert "This shows 500 of 900 rows" in download.value.path().read_text()


@pytest.mark.parametrize("terms", [5, 18])
def test_in_print_nothing_is_cut_off_or_folded(show, terms):
    X = np.random.default_rng(0).uniform(1, 2, (40, 2))
    above = " + ".join(f"{n + 1.37} * inlet" for n in range(terms))
    trees = [f"({above}) / outlet", "sin(" * 26 + "inlet" + ")" * 26]
    options = {"dialect": "infix", "columns": ["inlet", "outlet"], "rule": "identical"}
    page = show(permprune.prune(trees, X, X[:, 0], **options), {"width": 700, "height": 900})
    text = " ".join(each.extract_text() for each in PdfReader(io.BytesIO(page.pdf())).pages)
    assert "Show all" not in text and text.count("The submitted formula, of") == 2
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    boxes = np.array(boxes_of(page, "math:visible, .tree:visible, pre:visible, .rule:visible"))
    assert boxes[:, 2].max() <= 700 and page.locator(".tree:visible").count() == 2
    assert f"{terms + 0.37}" in page.inner_text("#tree-1 .answer")

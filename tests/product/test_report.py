"""The report, in a real browser."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import permprune
from benchmarks.corpus import library_models, rockett_models

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


@pytest.fixture
def show(browser, tmp_path):
    page = browser.new_page(offline=True, viewport={"width": 1200, "height": 900})
    fetched, complaints = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    def show(html):
        (tmp_path / "report.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    yield show
    assert len(fetched) == 1 and not complaints
    page.close()


def pruned(model, trees=None, **options):
    rows = model.validation
    return permprune.prune(
        trees or [model.tree], rows.X, rows.y, dialect=model.dialect, columns=rows.names, **options
    )


def test_the_page_shows_the_tree_the_edits_and_the_evidence(show):
    model = rockett_models()[0]
    holdout = (model.test.X, model.test.y)
    [result] = pruned(model, ["x * 1 + x^2 + x^3 + x * 1e-5 + (0.5 - 0.25)"], holdout=holdout)
    page = show(permprune.html_report(result))
    fates = [page.locator(f".tree g.{fate}").count() for fate in ("kept", "constant", "removed")]
    assert fates[0] + fates[1] == result.nodes_after and sum(fates) == result.nodes_before
    assert page.locator("pre").all_inner_texts()[1] == result.tree
    assert page.locator(".edits tr").count() == 1 + len(result.edits)
    assert page.locator(".chart g.after circle").count() == 20
    assert f"{result.holdout.loss_after:.4g}" in page.inner_text(".holdout")


def test_users_text_stays_text(show):
    name = "<img src=x onerror=alert(1)></svg></pre>&amp;"
    trees = [f"mul({name}, 1.000)", "<script>alert(1)</script>"]
    results = permprune.prune(
        trees, np.arange(12)[:, None], np.arange(12), dialect="gplearn", columns=[name]
    )
    page = show(permprune.html_report(results))
    assert page.locator("img, script").count() == 0
    assert page.locator("pre").all_inner_texts()[1:] == [name, trees[1]]
    assert name in page.locator(".chart text").all_text_contents()
    assert "Fewer than 20 validation rows" in page.inner_text(".warning")


def test_a_thousand_nodes_keep_full_size_labels_that_do_not_overlap(show):
    model = max(library_models("gplearn"), key=lambda model: model.nodes)
    assert model.nodes > 1000
    page = show(permprune.html_report(pruned(model, rule="identical")))
    boxes = np.array(
        page.eval_on_selector_all(
            ".tree text",
            "all => all.map(t => t.getBoundingClientRect())"
            ".map(r => [r.left, r.top, r.right, r.bottom])",
        )
    )
    assert (boxes[:, 3] - boxes[:, 1]).min() >= 12
    overlaps = (boxes[:, None, :2] < boxes[None, :, 2:]).all(axis=2)
    assert (overlaps & overlaps.T).sum() == len(boxes)
    assert page.evaluate("document.body.scrollHeight") < 2000


def test_a_batch_of_200_is_a_line_each_until_opened(show):
    models = rockett_models()
    page = show(permprune.html_report(pruned(models[0], [m.tree for m in (models * 2)[:200]])))
    assert page.locator("summary").count() == 200
    assert page.evaluate("document.body.scrollHeight") < 200 * 50
    assert not page.locator("#tree-150 .tree").is_visible()
    page.click("#tree-150 summary")
    assert page.locator("#tree-150 .tree").is_visible()


def test_a_result_draws_itself_in_a_notebook(show):
    model = library_models("sklearn")[0]
    [result] = pruned(model)
    page = show(f"<meta charset=utf-8>{result._repr_html_()}")
    assert "worst perimeter <= 105.95" in page.inner_text("pre")
    rows = [line.split("\t") for line in page.locator(".classes tr").all_inner_texts()[1:]]
    right = sum(int(row[3]) for row in rows) / len(model.validation)
    assert right == pytest.approx(1 - result.loss_after)

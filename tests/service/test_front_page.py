"""The front page and /docs, in a real browser, on a real server that has a key."""

import base64
import gzip
import io
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import expect

import permprune
from benchmarks.corpus import rockett_models
from benchmarks.servers import service, wait_until
from tests.product.browsing import (
    DESK,
    MARKUP,
    PHONE,
    boxes_of,
    fits_the_screen,
    needs_chromium,
)

pytestmark = [needs_chromium, pytest.mark.slow]
expect.set_options(timeout=60_000)
ROOT, KEY, MOST_BYTES = Path(__file__).parents[2], "s3cret-cl\u00e9", 2**20
TABLE = "x\ty\tnote\n" + "".join(f"{n}\t{n * n + (-1) ** n / 10}\tseen\n" for n in range(30))


@pytest.fixture(scope="module")
def server():
    with service(api_key=KEY, max_file_bytes=MOST_BYTES) as server:
        yield server


@pytest.fixture
def visit(browser, server):
    """Nothing but the server can be reached."""
    context, strays = browser.new_context(), []
    context.route(
        lambda url: not url.startswith(server.url),
        lambda route: (strays.append(route.request.url), route.abort()),
    )

    def visit(path="/", screen=DESK, scheme="light", key=KEY):
        page = context.new_page()
        page.set_viewport_size(screen)
        page.emulate_media(color_scheme=scheme)
        page.on("pageerror", strays.append)
        page.on("dialog", strays.append)
        page.on(
            "console",
            lambda message: "Content Security" in message.text and strays.append(message.text),
        )
        page.goto(server.url + path)
        page.get_by_label("API key").fill(key)
        return page

    yield visit
    context.close()
    assert not strays


def saved(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label, exact=True).click()
    return download.value.path().read_bytes()


def fault_at(page, field):
    return page.locator(f".field:has(#{field}) .fault")


def prune(page):
    page.select_option("#call", "prune")
    page.click("#run")


def role(page, column):
    return page.get_by_label(f"Role: {column}", exact=True)


def roles(page):
    return page.eval_on_selector_all("#columns select", "all => all.map(each => each.value)")


def test_the_example_by_keyboard_on_a_phone_in_the_dark(visit, server, tmp_path):
    assert f"the front page is at {server.url}/" in server.log()
    page = visit(screen=PHONE, scheme="dark")
    for keys in ("Shift+Tab", "Shift+Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(keys)
    expect(page.locator("#run")).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator("#result")).to_be_focused()
    assert page.locator(".lead mfrac:visible").text_content() == "8.99q1q2r2" and fits_the_screen(
        page
    )
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 31)"

    models = saved(page, "Models as text").decode()
    assert models.startswith("((8.99 * q1) * q2) / (r ^ 2)\n")
    assert b"2 formulas, refined from" in saved(page, "Report")
    module, code = {}, zipfile.ZipFile(io.BytesIO(saved(page, "Python and C code")))
    exec(code.read("model_1.py"), module)  # noqa: S102
    assert (
        module["predict"]([[2, 3, 1]]) == pytest.approx(6 * 8.99) and "model_2.c" in code.namelist()
    )

    page.click("#calls summary")
    (tmp_path / "request.json").write_bytes(saved(page, "Download request.json"))
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"PERMPRUNE_API_KEY": KEY, "no_proxy": "*"},
        "text": True,
    }
    assert (
        subprocess.check_output([sys.executable, "-c", page.inner_text("#python")], **options)
        == models
    )
    answer = json.loads(subprocess.check_output(["sh", "-c", page.inner_text("#curl")], **options))
    assert [result["tree"] for result in answer["results"]] == models.splitlines()


def test_every_download_and_copy_is_of_the_formula_on_screen(visit, tmp_path):
    page = visit()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click("#example")
    expect(page.locator("#run")).to_be_focused()
    page.click("#run")
    page.click("#tree-2 > summary")
    page.locator("#tree-2 .front button").nth(2).click()
    picked = page.inner_text("#tree-2 .choice:visible .form:visible pre")
    models = saved(page, "Models as text").decode()
    assert models.splitlines() == ["((8.99 * q1) * q2) / (r ^ 2)", picked] and "q1" not in picked

    module, code = {}, zipfile.ZipFile(io.BytesIO(saved(page, "Python and C code")))
    exec(code.read("model_2.py"), module)  # noqa: S102
    options = {"dialect": "operon", "columns": ["q1", "q2", "r"], "predictions": True}
    [result] = permprune.evaluate(picked, [[2, 3, 4]], **options)
    assert module["predict"]([[2, 3, 4]]) == pytest.approx(result.predictions)
    report = page.context.new_page()
    report.set_content(saved(page, "Report").decode())
    assert report.text_content("#tree-2 .choice:not([hidden]) .form pre") == picked

    page.bring_to_front()
    page.click("#calls summary")
    (tmp_path / "request.json").write_bytes(saved(page, "Download request.json"))
    page.get_by_label("Copy the Python script").click()
    expect(page.locator("#calls")).to_contain_text("Copied.")
    command = [sys.executable, "-c", page.evaluate("navigator.clipboard.readText()")]
    environment = os.environ | {"PERMPRUNE_API_KEY": KEY, "no_proxy": "*"}
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) == models


def test_a_table_alone_takes_the_examples_place_and_a_change_marks_the_result(visit):
    page = visit()
    assert boxes_of(page, "#run")[0][3] < DESK["height"] and page.is_hidden("#dialect")
    page.click("#example")
    page.get_by_label("Remove the file: Your table").click()
    page.fill("#data", TABLE)
    page.get_by_role("button", name="Find a formula").click()
    expect(page.locator("#report .choice:visible .form:visible pre")).to_have_text(
        re.compile(r"^x( \* x|\^2)$")
    )
    assert page.locator(".axis-title.up:visible").all_inner_texts()[1:] == [
        "y",
        "ln(y / prediction)",
    ]
    with page.context.expect_page() as manual:
        page.click("text=The HTTP API")
    manual.value.close()
    assert page.is_hidden("#earlier") and saved(page, "Models as text").startswith(b"x")
    page.select_option("#loss", "absolute")
    assert page.is_visible("#earlier")
    page.click("#clear")
    assert (
        page.is_hidden("#result") and page.input_value("#data") == page.input_value("#loss") == ""
    )
    assert page.input_value("#key") == KEY


def test_fitting_with_error_bars_groups_and_bounds(visit):
    t = np.linspace(0, 8, 60)
    y = 50 * np.exp(-t) * np.resize([1.02, 0.98, 1.0], 60)
    table = pd.DataFrame({"t": t, "day": np.arange(60) // 2, "N": y, "dN": 0.02 * y})
    page = visit()
    page.fill("#data", table.to_csv(index=False))
    page.fill("#models", "N = A e^(-k t)\nA / (1 + t)^k")
    role(page, "dN").select_option("sigma")
    role(page, "day").select_option("group")
    page.select_option("#loss", "relative")
    expect(page.locator("#run")).to_have_text("Fit")
    page.click("text=More options")
    page.fill("#parameters", "k = 1 in 0..2")
    page.click("#run")
    expect(page.locator(".lead")).to_contain_text(
        "The data supports model 1, and rules out the other."
    )
    assert "at its bound" in page.inner_text("#tree-2 .constants")
    assert page.locator("#tree-1 :is(.band, .curve, .bars)").count() >= 4
    options = {"sigma": table.dN, "groups": table.day, "loss": "relative"}
    [result] = permprune.fit("A e^(-k t)", table.t, table.N, **options)
    assert f"± {result.parameters[0].standard_error:#.2g}" in page.inner_text("#tree-1 .constants")
    assert not re.search(r"`|--\w|\bsigma\b", page.inner_text("#report"))


def test_messages_speak_of_the_pages_own_controls(visit):
    page = visit()
    page.fill("#data", TABLE[: TABLE.index("\n6\t") + 1])
    page.fill("#models", "x * x + 0")
    page.select_option("#dialect", "infix")
    page.select_option("#is_trained_on", "true")
    prune(page)
    expect(page.locator("#report .warning")).to_contain_text(
        "Send at least 10, or set “Rule” under Advanced options to identical"
    )
    assert "No row was unseen" in page.inner_text("#report .verdict")
    page.fill("#models", json.dumps({"version": 1, "nodes": [{"value": 3}]}))
    page.select_option("#dialect", "json")
    page.select_option("#call", "")
    expect(page.locator("#run")).to_have_text("Prune")
    page.select_option("#call", "refine")
    page.click("#run")
    expect(fault_at(page, "models")).to_contain_text("Set “What to do” to Prune")
    assert page.inner_text("#report h1").startswith("A decision tree can be pruned")


def test_each_table_has_its_own_sheet_of_one_workbook(visit):
    content, sizes = io.BytesIO(), {"training": 50, "data": 30, "holdout": 40}
    with pd.ExcelWriter(content) as book:
        pd.DataFrame({"Read me": []}).to_excel(book, sheet_name="notes", index=False)
        for name, rows in sizes.items():
            x = np.arange(rows) + rows / 100
            table = pd.DataFrame({"x": x, "y": x * x + np.resize([0.1, -0.1], rows)})
            table.to_excel(book, sheet_name=name, index=False)
    page = visit()
    page.click("text=Training and holdout")
    for name, rows in sizes.items():
        file = {"name": "all.xlsx", "mimeType": "application/zip", "buffer": content.getvalue()}
        page.set_input_files(f"#{name}-file", file)
        page.select_option(f"#{name}-sheet", name)
        expect(page.locator(f".field:has(#{name})")).to_contain_text(str(1 + rows / 100))
    page.click("#run")
    for title in ("50 training rows", "30 fitted rows", "40 holdout rows"):
        expect(page.locator(".scores:visible")).to_contain_text(title)
    assert not page.locator("#report .warning:visible").count()


def test_the_example_is_the_readmes():
    for path in (ROOT / "examples" / "coulomb").iterdir():
        assert (
            path.read_bytes()
            == (ROOT / "service/permprune_service/page/static" / path.name).read_bytes()
        )


def test_a_row_with_a_missing_cell_is_named_and_left_out_for_all_the_models(visit):
    page = visit()
    page.fill("#models", "200\nx * x")
    page.fill("#data", TABLE + "n/a\t7\tseen\n")
    page.select_option("#dialect", "infix")
    prune(page)
    expect(page.locator("#report .lead h2")).to_have_text("Start with model 2")
    assert re.search("Left out 1 of the 31 rows.*row 32, column 'x'", page.inner_text("#notes"))


def test_each_fault_is_beside_its_field_and_nothing_typed_is_lost(visit):
    page = visit(key="wrong")
    page.click("#run")
    expect(fault_at(page, "data")).to_have_text("Paste a table, or choose a file.")
    typed = {"models": "x * x + 0 * bump(x)", "data": TABLE}
    for field, text in typed.items():
        page.fill(f"#{field}", text)
    page.select_option("#dialect", "infix")
    page.click("text=Training and holdout")
    page.click("text=More options")
    for field, bad, message, good in [
        ("key", "wrong", "not this service's key", KEY),
        ("operators", "", None, "bump(x) = 1 / (1 + x^4)"),
        ("operators", "bump(x) = 1 / (", "in the formula of 'bump'", "bump(x) = 1 / (1 + x^4)"),
        ("constants", "g", "NAME=VALUE", ""),
        ("constants", "g = nine", "g: Enter a number", ""),
        ("blocks", "2.5", "whole number", ""),
        ("margin", "five", "percentage", "2,5 %"),
        ("data", TABLE + "7\t#DIV/0!\tseen", "row 32", TABLE),
        ("holdout", "z,y\n1,2\n", "no column 'x'", TABLE.replace("\tseen", "1\tseen")),
    ]:
        page.fill(f"#{field}", bad)
        prune(page)
        expect(fault_at(page, field if message else "models")).to_contain_text(
            message or "no operator 'bump'"
        )
        assert page.locator(".fault").count() == 1 and page.input_value(f"#{field}") == bad
        page.fill(f"#{field}", good)
    prune(page)
    expect(page.locator("#report .verdict")).to_contain_text("On 30 holdout rows")
    assert {field: page.input_value(f"#{field}") for field in typed} == typed
    assert "Left out, as text or empty: 'note'" in page.inner_text("#notes")
    page.click("#example")
    page.get_by_label("Remove the file: Models").click()
    expect(page.locator("#models")).to_have_value(typed["models"])


def test_a_dropped_workbook_whose_names_are_markup(visit):
    x, workbook = np.arange(30.0), io.BytesIO()
    pd.DataFrame({MARKUP: x**2, "<b>": x, "z": x % 7}).to_excel(workbook, index=False)
    page = visit()
    make = """([bytes, name]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([new Uint8Array(bytes)], name));
        return transfer;
    }"""
    dropped = page.evaluate_handle(make, [list(workbook.getvalue()), f"{MARKUP}.xlsx"])
    page.dispatch_event("#data", "drop", {"dataTransfer": dropped})
    role(page, MARKUP).select_option("target")
    models = {
        "name": "m.txt.gz",
        "mimeType": "application/gzip",
        "buffer": gzip.compress(b"mul(<b>, add(X0, sub(z, z)))"),
    }
    page.set_input_files("#models-file", models)
    page.select_option("#dialect", "gplearn")
    page.click("#run")
    expect(page.locator("#report .choice:visible .form:visible pre")).to_have_text("mul(<b>, X0)")
    assert page.locator("img").count() == 0 and "onerror" in page.inner_text("#notes")


def test_the_guessed_roles_show_before_the_run_and_are_those_that_it_uses(visit):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(40), "dose": rng.uniform(1, 9, 40).round(2)})
    table["run"], table["drug"] = rng.integers(1, 30, 40), rng.choice(["yes", "no"], 40)
    table["y"], table["y_err"] = table.dose * table.run + rng.normal(0, 0.1, 40), 0.1
    page = visit()
    page.fill("#data", table.to_csv(index=False))
    expect(role(page, "y")).to_have_value("target")
    assert roles(page) == ["unused", "input", "category", "category", "target", "sigma"]
    role(page, "run").select_option("input")
    role(page, "y_err").select_option("unused")
    page.click("#run")
    expect(page.locator("#report .choice:visible .form:visible pre")).to_have_text("dose * run")
    assert roles(page) == ["unused", "input", "input", "category", "target", "unused"]
    assert "chi-squared" not in page.inner_text("#report")
    role(page, "dose").select_option("target")
    expect(role(page, "y")).to_have_value("input")


def test_one_button_asks_for_the_tool_only_where_that_matters(visit):
    page = visit()
    page.fill("#data", TABLE)
    page.fill("#models", "div(mul(X0, X0), 1)")
    page.click("#run")
    expect(fault_at(page, "dialect")).to_contain_text("Pick the tool")
    page.select_option("#dialect", "gplearn")
    expect(page.locator("#run")).to_have_text("Refine")
    assert not page.locator(".fault").count()
    page.fill("#models", "")
    page.select_option("#law", "Power law")
    assert page.input_value("#models") == "Power law(x)"
    page.click("#run")
    expect(page.locator("#report .constants")).to_contain_text(re.compile(r"n\s*(2\.00|1\.99)"))


def test_faults_come_together_lead_to_their_control_and_go_once_mended(visit):
    page = visit()
    page.fill(
        "#data", TABLE.replace("\n3\t", "\n3x\t").replace("\t49.9", "\t?").replace("\t4.1", "\t4,1")
    )
    expect(fault_at(page, "data")).to_contain_text(
        re.compile(r"row 4, column 'y'.*row 5, col", re.S)
    )
    fault_at(page, "data").get_by_role("button", name="Decimal mark").click()
    expect(page.locator("#decimal")).to_be_focused()
    page.fill("#data", TABLE)
    page.select_option("#loss", "log")
    page.click("#run")
    expect(fault_at(page, "loss")).to_contain_text("A target is")
    assert page.locator(".fault").count() == 1
    page.select_option("#loss", "")
    assert not page.locator(".fault").count()


def workbook(name, factor):
    content, x = io.BytesIO(), np.arange(1.0, 31)
    with pd.ExcelWriter(content) as book:
        pd.DataFrame({"a": x, "b": x}).to_excel(book, sheet_name="old", index=False)
        pd.DataFrame({"y": factor * x, "x": x}).to_excel(book, sheet_name="new", index=False)
    return {"name": name, "mimeType": "application/zip", "buffer": content.getvalue()}


def test_a_mended_workbook_keeps_its_choices_and_another_table_does_not(visit):
    page = visit()
    page.set_input_files("#data-file", workbook("runs.xlsx", 3))
    page.select_option("#data-sheet", "new")
    role(page, "y").select_option("target")
    page.click("text=Training and holdout")
    page.fill("#training", "x,y\n1,7\n2,14")
    page.set_input_files("#data-file", workbook("runs.xlsx", 7))
    expect(page.locator("#columns")).to_contain_text("35")
    page.reload()
    expect(page.locator("#data-sheet")).to_have_value("new")
    assert roles(page) == ["target", "input"] and page.input_value("#training")

    page.set_input_files("#data-file", workbook("other.xlsx", 2))
    expect(role(page, "x")).to_have_value("target")
    assert "does not use the training table or the roles" in page.inner_text("#set-aside")
    assert not page.input_value("#training")
    page.click("text=Use them with this table")
    expect(role(page, "y")).to_have_value("target")
    assert page.input_value("#training")

    page.click("#clear")
    page.reload()
    expect(page.locator("#key")).to_be_visible()
    assert page.is_hidden("#columns") and not page.input_value("#training")


def test_a_picked_formula_outlives_a_reload_and_has_its_own_band(visit, tmp_path):
    page = visit()
    page.fill("#data", (ROOT / "examples/measured/pressure.csv").read_text())
    page.click("#run")
    page.locator(".front tr:not(:has(.badge)) button").last.click()
    picked = page.inner_text(".choice:visible .form:visible pre")
    page.reload()
    expect(page.locator(".choice:visible .form:visible pre")).to_have_text(picked)
    page.fill("#new", "temperature\n150")
    page.click("#predict")
    [row] = pd.read_csv(io.BytesIO(saved(page, "Download the predictions"))).itertuples()
    [own] = permprune.evaluate(
        picked, [[150]], dialect="infix", columns=["temperature"], predictions=True
    )
    assert row.lower < row.prediction == own.predictions[0] < row.upper
    assert json.loads(saved(page, "Saved model"))["results"][0]["tree"] == picked
    page.locator(".front button").first.click()
    assert page.is_hidden("#predictions")


def test_progress_shows_and_cancelling_stops_the_work(visit, server):
    models, page = rockett_models(), visit()
    rows = models[0].validation
    page.fill("#models", "\n".join(model.tree for model in models * 2))
    page.fill("#data", pd.DataFrame({"x": rows.X[:, 0], "y": rows.y}).to_csv(index=False))
    page.select_option("#dialect", "infix")
    page.click("#run")
    expect(page.locator("#status")).to_have_text(re.compile(r"\d+ of 300 models are done"))
    assert 0 < page.evaluate("document.querySelector('progress').value") < 1
    page.click("#cancel")
    expect(page.locator("#status")).to_have_text("Cancelled.")
    wait_until(lambda: "route=/page/run status=499" in server.log())
    wait_until(lambda: server.worker().cpu_percent(0.2) < 20, seconds=10)
    assert (
        page.is_enabled("#run") and page.is_hidden("#result") and not page.locator(".fault").count()
    )


def test_docs_take_the_key_and_can_try_a_route(visit):
    page = visit("/redoc", PHONE, "dark", key="wrong")
    page.keyboard.press("Enter")
    expect(page.locator(".fault")).to_contain_text("not this service's key")
    page.get_by_label("API key").fill(KEY)
    page.keyboard.press("Enter")
    page.click("text=/prune")
    page.click("text=Try it out")
    page.click("text=Execute")
    expect(page.locator(".live-responses-table")).to_contain_text('"status": "pruned"')
    assert page.locator("html.dark-mode").count() and fits_the_screen(page)


def sparse_workbook():
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD5000"] = "x", 1
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"1,2\n" * MOST_BYTES, "PERMPRUNE_MAX_FILE_BYTES"),
        (lambda: gzip.compress(b"1,2\n" * MOST_BYTES), "unpacks to more than 1,048,576"),
        (
            lambda: pd.DataFrame(np.zeros((MOST_BYTES, 2)), columns=["x", "y"]).to_parquet(),
            "unpacks to more",
        ),
        (sparse_workbook, "unpacks to more"),
        (
            lambda: (
                "@relation r\n"
                + "".join(f"@attribute a{n} real\n" for n in range(999))
                + "@data\n"
                + "{0 1}\n" * 999
            ).encode(),
            "unpacks to more",
        ),
    ],
)
def test_a_file_that_unpacks_to_too_much_is_refused(server, make, message):
    form = {
        "action": "columns",
        "data": {"name": "t", "content": base64.b64encode(make()).decode()},
    }
    headers = {"Authorization": f"Bearer {KEY}".encode()}
    [fault] = server.http.post("/page/run", json=form, headers=headers).json()["detail"]
    assert fault["loc"] == ["body", "data"] and message in fault["msg"]

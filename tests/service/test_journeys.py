"""Three real tables, from a drop on the front page to a figure, a print and predictions."""

import base64
import io
import shutil
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app
from tests.product.browsing import CHROMIUM, PHONE, needs, needs_chromium

pytestmark = [needs_chromium, needs("geckodriver"), needs("chromedriver"), pytest.mark.slow]
TABLES = Path(__file__).parents[2] / "examples" / "measured"
DROP = """
const transfer = new DataTransfer();
transfer.items.add(new File([arguments[1]], arguments[0]));
const drop = Object.assign(new Event("drop", { bubbles: true }), { dataTransfer: transfer });
document.getElementById("data").dispatchEvent(drop);
"""


@contextmanager
def started(name, downloads):
    """Playwright drives only its own build of Firefox, so Selenium drives both."""
    if name == "firefox":
        options = webdriver.FirefoxOptions()
        options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox")
        options.add_argument("--headless")
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(downloads))
        options.set_preference("pdfjs.disabled", True)
        driver = webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver")))
    else:
        options = webdriver.ChromeOptions()
        options.binary_location = CHROMIUM
        for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server"):
            options.add_argument(flag)
        preferences = {"download.default_directory": str(downloads)}
        preferences["profile.default_content_setting_values.automatic_downloads"] = 1
        options.add_experimental_option("prefs", preferences)
        driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    with driver:
        yield driver


class Visitor:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def until(self, condition):
        stale = [Exception]
        return WebDriverWait(self.driver, 60, 0.05, stale).until(lambda _: condition())

    def find(self, selector):
        def shown():
            found = self.driver.find_elements("css selector", selector)
            return next(each for each in found if each.is_displayed())

        return self.until(shown)

    def pick(self, selector, value):
        self.until(lambda: Select(self.find(selector)).select_by_value(value) or True)

    def roles(self):
        script = "return [...document.querySelectorAll('#columns select')].map(e => e.value)"
        return self.driver.execute_script(script)

    def download(self, selector, name):
        path = self.downloads / name
        path.unlink(missing_ok=True)
        self.find(selector).click()
        self.until(lambda: path.stat().st_size and not any(self.downloads.glob("*.part")))
        return path

    def fits_a_phone(self):
        """No window is so narrow in Firefox, so the page's own box is."""
        script = """
        document.body.style.width = `${arguments[0]}px`;
        const isWhole = document.body.scrollWidth <= arguments[0];
        document.body.style.width = "";
        return isWhole"""
        return self.driver.execute_script(script, PHONE["width"])


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def visitor(request, tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    with started(request.param, downloads) as driver:
        driver.set_window_size(PHONE["width"], 1400)
        yield Visitor(driver, downloads)


def with_a_category(visitor):
    assert visitor.roles() == ["unused", "input", "target", "category"]
    visitor.pick("#law", "Michaelis-Menten")
    table = pd.read_csv(TABLES / "puromycin.csv")
    formulas = ["Michaelis-Menten(conc)", "Michaelis-Menten(conc, Vmax[state])"]
    assert visitor.find("#models").get_attribute("value").splitlines() == formulas
    return permprune.fit(formulas, table[["conc", "state"]], table.rate)[1], "state = untreated"


def of_counts(visitor):
    visitor.pick("[aria-label='Role: y']", "target")
    visitor.pick("[aria-label='Role: ns']", "unused")
    visitor.pick("#loss", "poisson")
    visitor.find("#models").send_keys(formula := "n * exp(a + b * age + c * smoke)")
    table = pd.read_csv(TABLES / "breslow.csv")
    [result] = permprune.fit(formula, table[["age", "smoke", "n"]], table.y, loss="poisson")
    return result, "predicted y"


def over_decades(visitor):
    assert visitor.roles() == ["unused", "input", "target"]
    table = pd.read_csv(TABLES / "pressure.csv")
    [result] = permprune.refine(None, table[["temperature"]], table.pressure)
    return result, "ln(pressure /"


@pytest.mark.parametrize(
    ("name", "prepare", "new_rows", "printed"),
    [
        ("puromycin", with_a_category, "0.3,treated\n0.9,untreated", "166.6"),
        ("breslow", of_counts, "55,1,10000", "0.0836"),
        ("pressure", over_decades, "150\n310", "Antoine"),
    ],
)
def test_from_a_drop_to_a_paper(visitor, url, name, prepare, new_rows, printed):
    driver = visitor.driver
    driver.get(url)
    visitor.find("#clear").click()
    driver.execute_script(DROP, f"{name}.csv", (TABLES / f"{name}.csv").read_text())
    visitor.until(lambda: "target" in visitor.roles())
    expected, in_the_figure = prepare(visitor)
    driver.refresh()
    title = "Find a formula" if name == "pressure" else "Fit"
    visitor.until(lambda: "target" in visitor.roles() and visitor.find("#run").text == title)
    visitor.find("#run").click()
    visitor.find("#new").send_keys(new_rows)
    visitor.find("#predict").click()
    shown = visitor.find("#predictions table").text
    driver.refresh()
    assert visitor.find("#predictions table").text == shown and visitor.fits_a_phone()
    assert visitor.find(".choice math").size["width"] > 10

    ours = pd.read_csv(visitor.download("#save-predictions", "predictions.csv"))
    inputs, bands = ours.iloc[:, :-3], ours.iloc[:, -3:].to_numpy()
    assert bands == pytest.approx(np.transpose(expected.predict(inputs, interval=0.95)), rel=1e-6)
    model = visitor.download("#save-result", "result.json")
    command = ["predict", str(model), "-", "--interval", "0.95"]
    run = CliRunner().invoke(app, command, input=inputs.to_csv(index=False))
    assert pd.read_csv(io.StringIO(run.stdout)).iloc[:, -3:].to_numpy() == pytest.approx(bands)

    figure = ElementTree.parse(visitor.download("#save-svg", "figure.svg"))
    assert in_the_figure in [each.text for each in figure.iterfind(".//{*}text")]
    assert len(PdfReader(visitor.download("#save-pdf", "figure.pdf")).pages) == 1
    pages = PdfReader(io.BytesIO(base64.b64decode(driver.print_page()))).pages
    text = " ".join(page.extract_text() for page in pages)
    assert printed in text and "upper" in text and "Advanced options" not in text

"""A result's view in a real JupyterLab."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect

import permprune
from benchmarks.servers import wait_until
from tests.product.browsing import needs_chromium

pytestmark = [needs_chromium, pytest.mark.slow]
X = np.linspace(1, 5, 60)[:, None]
TOKEN = "for-this-test"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A client of its API. It has two notebooks, of which one is signed."""
    home = tmp_path_factory.mktemp("lab")
    y = 3 * X[:, 0] ** 2 + np.resize([0.1, -0.1], 60)
    [result] = permprune.refine("3.01 * x0^2 + 0.001 * x0", X, y, dialect="infix")
    view = nbformat.v4.new_output("display_data", {"text/html": result._repr_html_()})
    for name in ("trusted", "untrusted"):
        cells = [
            nbformat.v4.new_markdown_cell(f"# {name}"),
            nbformat.v4.new_code_cell("result", outputs=[view]),
        ]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), home / f"{name}.ipynb")
    environment = {k: v for k, v in os.environ.items() if not k.startswith("XDG_")} | {
        "HOME": str(home)
    }
    own = {
        "cwd": home,
        "env": environment,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.STDOUT,
    }
    programs = Path(sys.executable).parent
    subprocess.run([programs / "jupyter-trust", "trusted.ipynb"], check=True, **own)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"),
        *(f"--IdentityProvider.token={TOKEN}", "--ServerApp.port_retries=0"),
        # So that it asks no other host for news or extensions.
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with (
        subprocess.Popen([programs / "jupyter-lab", *flags], **own) as server,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", params={"token": TOKEN}, trust_env=False
        ) as api,
    ):
        try:
            wait_until(lambda: answers(api), seconds=120)
            # Or a dialog that asks for a kernel would cover the page.
            setting = {"raw": json.dumps({"autoStartDefaultKernel": True})}
            api.put("/lab/api/settings/@jupyterlab/notebook-extension:tracker", json=setting)
            yield api
        finally:
            server.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(20)
            server.kill()  # its own shutdown may never end


def answers(api):
    try:
        return api.get("/api/status").is_success
    except httpx.TransportError:
        return False


def opened(browser, lab, name, theme, computers):
    setting = {"raw": json.dumps({"theme": f"JupyterLab {theme}"})}
    lab.put(
        "/lab/api/settings/@jupyterlab/apputils-extension:themes", json=setting
    ).raise_for_status()
    page = browser.new_page(color_scheme=computers, viewport={"width": 1300, "height": 1600})
    page.goto(f"{lab.base_url}/lab/tree/{name}.ipynb?reset&token={TOKEN}")
    page.locator(".jp-RenderedHTML").wait_for(timeout=120_000)
    page.locator("#jupyterlab-splash").wait_for(state="detached")
    return page


def brightness(element, side):
    colour = element.evaluate("(e, side) => getComputedStyle(e)[side]", side)
    return np.mean(list(map(float, re.findall(r"[\d.]+", colour)[:3])))


@pytest.mark.parametrize(("theme", "computers"), [("Dark", "light"), ("Light", "dark")])
def test_the_view_follows_the_notebooks_theme(browser, lab, theme, computers):
    page = opened(browser, lab, "trusted", theme, computers)
    paper = brightness(page.locator(".permprune"), "backgroundColor")
    assert (paper < 128) == (theme == "Dark") and page.is_hidden(".permprune-plain")
    for cell in page.locator(".permprune :is(td, th):visible").all():
        assert abs(brightness(cell, "color") - paper) > 120
    backgrounds = "all => all.map(row => getComputedStyle(row).backgroundColor)"
    assert set(page.locator(".permprune tr").evaluate_all(backgrounds)) == {"rgba(0, 0, 0, 0)"}
    page.locator(".front button").first.click()
    expect(page.locator(".choice:visible")).to_contain_text("Clearly worse")
    page.click(".lm-TabBar-tab[data-id=table-of-contents]")
    expect(page.locator(".jp-tocItem")).to_have_text(["trusted"])
    page.close()


def test_an_untrusted_notebook_shows_the_chosen_formula_alone(browser, lab):
    page = opened(browser, lab, "untrusted", "Light", "light")
    text = page.inner_text(".jp-RenderedHTML")
    assert "3 * x0^2" in text and "Passed on validation" in text and "Clearly worse" not in text
    assert len(text) < 600
    page.close()

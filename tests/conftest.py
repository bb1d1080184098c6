import pytest

from tests.product.browsing import CHROMIUM


@pytest.fixture(scope="session")
def url():
    """The address of a real server, which the tests of one process share."""
    from examples.demo import local_server  # a bare GPU host has no web packages

    with local_server("--backend", "cpu") as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # a bare GPU host has none

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()

"""What the tests in a real browser share."""

import os
import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="no Chromium")
PHONE, DESK = {"width": 390, "height": 844}, {"width": 1200, "height": 900}
MARKUP = "<img src=x onerror=alert(1)></svg></pre></math>&amp;`{}\\"


def needs(program):
    """CI installs it, and so fails without it."""
    is_absent = not shutil.which(program) and not os.environ.get("CI")
    return pytest.mark.skipif(is_absent, reason=f"no {program}")


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def boxes_of(page, selector):
    """Left, top, right and bottom of each."""
    edges = "[r.left, r.top, r.right, r.bottom]"
    return page.eval_on_selector_all(
        selector, f"all => all.map(e => e.getBoundingClientRect()).map(r => {edges})"
    )

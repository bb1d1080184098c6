"""The examples in the README and the docs run as written."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from typer.testing import CliRunner

import permprune
import permprune_jobs
from permprune_cli.main import app
from permprune_core.trees.errors import ErrorCode, WarningCode
from permprune_core.trees.operators import FUNCTIONS
from permprune_service.settings import Settings

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


PAGES = [path.relative_to(ROOT).as_posix() for path in sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("name", [name for name in ["README.md", *PAGES] if blocks(name, "python")])
@pytest.mark.slow
def test_python_examples(name, tmp_path):
    runnable = [
        code for code in blocks(name, "python") if "pyoperon" not in code or find_spec("pyoperon")
    ]
    run = subprocess.run(
        [sys.executable, "-c", "\n".join(runnable)], capture_output=True, text=True, cwd=tmp_path
    )
    assert run.returncode == 0 and run.stdout, run.stderr


@pytest.mark.skipif(not shutil.which("curl") and not os.environ.get("CI"), reason="needs curl")
def test_the_curl_example(url):
    [command] = [code for code in blocks("README.md", "sh") if code.startswith("curl")]
    answer = subprocess.check_output(
        ["sh", "-c", command.replace("http://127.0.0.1:8000", url)], text=True
    )
    assert '"tree":"mul(X0, X0)"' in answer


@pytest.fixture
def beside_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")


def test_the_first_screen(beside_the_examples, url):
    commands, [printed] = blocks("README.md", "sh")[0], blocks("README.md", "text")
    _, serve, *commands = commands.replace("http://127.0.0.1:8000", url).splitlines()
    for command, line in zip(commands, printed.splitlines(), strict=True):
        assert line in CliRunner().invoke(app, shlex.split(command)[1:]).stdout
    assert serve == "permprune serve &" and Path("mercury.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in PAGES
        if "\npermprune " in "".join(f"\n{each}" for each in blocks(name, "sh"))
    ],
)
@pytest.mark.slow
def test_command_examples(name, beside_the_examples):
    """A server does not end and a whole study takes hours, so only their flags are checked."""
    for line in re.findall(r"(?m)^permprune (.*)", "".join(blocks(name, "sh"))):
        is_long = line.startswith(("serve", "study")) and "trial" not in line
        run = CliRunner().invoke(app, shlex.split(line, comments=True) + ["--help"] * is_long)
        assert run.exit_code == 0, (line, run.output)


def test_every_link_leads_somewhere():
    for name in ["README.md", *PAGES]:
        prose = re.sub(r"(?s)```.*?```", "", page(name))
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = (ROOT / name).parent / path if path else ROOT / name
            headings = re.findall(r"(?m)^#+ (.*)", page(target)) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert target.exists() and anchor in ["", *anchors], (name, path, anchor)


def test_the_json_trees():
    trees = [
        tree for tree in map(json.loads, blocks("docs/dialects.md", "json")) if "nodes" in tree
    ]
    results = permprune.evaluate(trees, [[2]], dialect="json", columns=["x"], predictions=True)
    assert [result.predictions for result in results] == [[5], ["no"]]


def test_the_packed_tree():
    [request] = [
        each for each in map(json.loads, blocks("docs/dialects.md", "json")) if "symbols" in each
    ]
    [result] = permprune.evaluate(X=[[2]], columns=["x"], predictions=True, **request)
    assert result.predictions == [5]


def test_every_setting_of_the_service_is_listed():
    for name in Settings.model_fields:
        assert f"`{name.upper()}`" in page("docs/service.md")


def test_every_permanent_name_is_listed():
    for name in (
        *permprune.__all__,
        *permprune_jobs.__all__,
        *WarningCode.__args__,
        *ErrorCode.__args__,
    ):
        assert f"`{name}" in page("docs/api.md")
    assert all(f"`{name}`" in page("docs/dialects.md") for name in FUNCTIONS)

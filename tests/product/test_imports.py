import ast
import subprocess
import sys
import tempfile
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[2]


def imports_by_module():
    """Those inside functions too."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for package in ROOT.glob("*/permprune*/")
        for path in package.rglob("*.py")
    }
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                source = getattr(node, "module", alias.name)
                graph[module].add(
                    f"{source}.{alias.name}" if f"{source}.{alias.name}" in paths else source
                )
    return graph


def test_no_modules_import_each_other_in_a_circle():
    graph = imports_by_module()
    assert "permprune_core.pruning.engine" in graph["permprune_core.calls.pruning"]
    TopologicalSorter(graph).prepare()  # raises CycleError, with the circle


def test_the_client_and_the_report_are_loaded_on_first_use():
    script = """
import sys, permprune
assert "numpy" not in sys.modules and set(permprune.__all__) <= set(dir(permprune))
permprune.prune_model, permprune.refine("x0", [[1], [2]], [1, 2], dialect="infix")
assert not {"httpx", "jinja2", "sklearn"} & set(sys.modules)
from permprune import *
assert Client and html_report([]) and RefineResult
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_without_what_only_unix_has_the_commands_work_and_serve_says_what_to_do():
    script = """
import os, signal, sys
from typer.testing import CliRunner
for name in ("fork", "sched_getaffinity", "killpg", "geteuid", "fchmod"):
    delattr(os, name)
for name in ("SIGALRM", "SIGKILL", "alarm", "pthread_sigmask"):
    delattr(signal, name)
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
from permprune_cli.main import app
files = "examples/gplearn.txt examples/validation.csv --dialect gplearn"
for command in (f"prune {files} --report {sys.argv[1]}/report.html", f"refine {files}"):
    assert CliRunner().invoke(app, command.split(), catch_exceptions=False).exit_code == 0
served = CliRunner().invoke(app, ["serve"], catch_exceptions=False)
assert served.exit_code == 2 and "Docker or WSL" in served.stderr, served.stderr
"""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", script, folder], check=True, cwd=ROOT)


def test_no_chain_of_imports_in_the_api_package_has_over_8_modules():
    """The package's own list of names, which imports each on first use, is not counted."""
    graph, chains = imports_by_module(), {}
    for module in TopologicalSorter(graph).static_order():
        if module.startswith("permprune."):
            below = [chains[each] for each in graph.get(module, ()) if each in chains]
            chains[module] = [module, *max(below, key=len, default=[])]
    longest = max(chains.values(), key=len)
    assert len(longest) <= 8, longest

import ast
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

"""Holds a request to the limits from its bare JSON, before any array or tree is built.

A field of the wrong type counts as empty here. Validation names it afterwards.
"""

from typing import Any

import numpy as np

from permprune._internal import MOST_EFFORT, MOST_FIT_STEPS, PruneRequest
from permprune_service.refusals import check_limit

WORK_PER_SECOND = 2e11  # roughly, on two cores

_PROBE_ROWS = 256
_LEAST_PERMUTATIONS = 1000  # with fewer, evaluating the proposals is the cost
_WORK_PER_EVALUATION, _WORK_PER_FIT_STEP = 100, 500
_SCALING_STEPS = 3
_WORK_PER_PATH_STEP = 200
_WORK_PER_SEARCH, _WORK_PER_FITTED_ROW, _FITTED_ROWS = 4 * 10**8, 10**5, 2**15
_WORK_PER_RACED_ROW, _RACED_ROWS, _WORK_PER_POLISHED_ROW = 10**7, 512, 10**5
_FLIPS_PER_RIVAL = 80
_LEAST_SEARCHED, _MOST_SEARCHED = 20, 1000  # nodes
_LINE_NODES = 41  # of the straight line that a table alone is given
_LONGEST_NODE = 100  # characters; a longer name counts as several nodes
_ALGEBRA = ("infix", "excel", "operon", "pysr")


def _classes(signs: bytes) -> bytes:
    """Maps each byte to a space if it parts words, `o` if it is an operator, and else `a`."""
    kinds = dict.fromkeys(signs, b"o") | dict.fromkeys(b"(), \t\r\n", b" ")
    return b"".join(kinds.get(byte, b"a") for byte in range(256))


_IN_LISP, _IN_ALGEBRA = _classes(b""), _classes(b"+-*/^<>&|~")


def _nodes(tree: Any, dialect: Any) -> int:
    """In text, every name, number and operator sign counts."""
    if isinstance(tree, dict):
        return max(_length(tree.get(name)) for name in ("nodes", "codes", "children_left"))
    if not isinstance(tree, str):
        return 0
    if dialect in ("gplearn", "deap"):  # their names may hold spaces
        tokens = 1 + tree.count("(") + tree.count(",")
    else:
        kinds = (
            (" " + tree)
            .encode()
            .translate(_IN_ALGEBRA if dialect in (*_ALGEBRA, None) else _IN_LISP)
        )
        tokens = kinds.count(b" a") + kinds.count(b"o") + kinds.count(b"oa")
    return max(tokens, tree.count("("), len(tree) // _LONGEST_NODE)


def _is_decision_tree(tree: Any, symbols: Any) -> bool:
    match tree, symbols:
        case {"codes": _}, [{"value": _}, *_]:
            return True
        case {"codes": _}, _:
            return False
        case {"children_left": _} | {"nodes": [{"value": _}, *_]}, _:
            return True
    return False


def _length(value: Any) -> int:
    return len(value) if isinstance(value, list | dict) else 0


def _shape(array: Any) -> tuple[int, int]:
    match array:
        case {"shape": [int(rows), int(columns)]} | {"shape": [int(rows) as columns]}:
            return min(max(rows, 0), 2**63), min(max(columns, 0), 2**63)
        case [first, *_]:
            return len(array), _length(first)
        case np.ndarray():  # as read from a file
            return len(array), array[:1].size
    return 0, 0


def _rows(limits: dict[str, int], fields: dict[str, Any], name: str) -> int:
    if not isinstance(data := fields.get(name), dict):
        return 0
    for part in ("X", "y", "sample_weight", "groups", "sigma"):
        check_limit(limits, "rows", _shape(data.get(part))[0], name, part)
    rows, columns = _shape(data.get("X"))
    check_limit(limits, "columns", max(columns, _length(data.get("columns"))), name, "X")
    return rows


def _permutations(limits: dict[str, int], fields: dict[str, Any]) -> int:
    try:
        asked = int(
            float(fields.get("permutations", PruneRequest.model_fields["permutations"].default))
        )
    except (TypeError, ValueError, OverflowError):
        return 0
    check_limit(limits, "permutations", asked, "permutations")
    return asked


def estimated_work(route: str, fields: dict[str, Any], limits: dict[str, int]) -> int:
    """Raises the refusal for the first limit that is passed."""
    work = (
        _compare_work(fields, limits) if route == "compare" else _tree_work(route, fields, limits)
    )
    check_limit(limits, "work", work)
    return work


def path_work(steps: int, rows: int) -> int:
    """What walking from each node to its root adds. The engine counts the steps."""
    return steps * (rows + _PROBE_ROWS) * _WORK_PER_PATH_STEP


def _compare_work(fields: dict[str, Any], limits: dict[str, int]) -> int:
    (rows, _), (candidates, _) = _shape(fields.get("reference")), _shape(fields.get("candidates"))
    permutations = _permutations(limits, fields)
    check_limit(limits, "rows", rows, "reference")
    check_limit(limits, "rows", _shape(fields.get("groups"))[0], "groups")
    check_limit(limits, "trees", candidates, "candidates")
    return candidates * rows * permutations


def _tree_work(route: str, fields: dict[str, Any], limits: dict[str, int]) -> int:
    rows = _rows(limits, fields, "data")
    if route != "evaluate":
        rows += _rows(limits, fields, "holdout") + _rows(limits, fields, "training") + _PROBE_ROWS
        factor = max(_permutations(limits, fields), _LEAST_PERMUTATIONS)
    else:
        factor = _WORK_PER_EVALUATION + _WORK_PER_FIT_STEP * _fit_steps(fields)
    for name in ("operators", "constants", "classes", "vocabulary", "parameters"):
        check_limit(limits, "columns", _length(fields.get(name)), name)
    check_limit(limits, "tree_nodes", _length(fields.get("symbols")), "symbols")

    trees = fields["trees"] if isinstance(fields.get("trees"), list) else []
    check_limit(limits, "trees", len(trees), "trees")
    is_table = route == "refine" and fields.get("trees") is None
    total, searched = (_LINE_NODES, _LINE_NODES) if is_table else (0, 0)
    classes = _length(fields.get("classes"))
    labels = len(trees) * classes
    check_limit(limits, "predictions", labels, "classes")
    for number, tree in enumerate(trees):
        nodes = _nodes(tree, fields.get("dialect"))
        check_limit(limits, "tree_nodes", nodes, "trees", number)
        if not _is_decision_tree(tree, fields.get("symbols")):  # whose nodes keep no values
            check_limit(limits, "tree_cells", nodes * rows, "trees", number)
        check_limit(limits, "nodes", total := total + nodes, "trees")
        searched += min(max(nodes, _LEAST_SEARCHED), _MOST_SEARCHED)
        if fields.get("leaf_counts") and isinstance(tree, dict):
            labels += nodes * max(classes, _length(tree.get("classes")))
            check_limit(limits, "predictions", labels, "leaf_counts")
    if fields.get("predictions"):
        check_limit(limits, "predictions", len(trees) * rows, "predictions")
    search = _search_work(fields, rows) * searched if route == "refine" else 0
    if route == "fit":
        return _fit_work(fields, len(trees), total, rows, factor)
    return total * rows * factor + search


def _fit_work(fields: dict[str, Any], trees: int, nodes: int, rows: int, flips: int) -> int:
    """The starts race on some of the rows, the best are polished on all, and each gets a test."""
    racing = _effort(fields) * min(rows, _RACED_ROWS) * _WORK_PER_RACED_ROW
    testing = trees * rows * max(flips, _FLIPS_PER_RIVAL * trees)
    return int(nodes * (racing + rows * _WORK_PER_POLISHED_ROW)) + testing


def _effort(fields: dict[str, Any]) -> float:
    try:
        effort = float(fields.get("effort", 1))
    except (TypeError, ValueError, OverflowError):
        return 0
    return min(effort, MOST_EFFORT) if effort > 1 else 1


def _fit_steps(fields: dict[str, Any]) -> int:
    try:
        steps = min(max(int(float(fields.get("fit_steps", 0))), 0), MOST_FIT_STEPS)
    except (TypeError, ValueError, OverflowError):
        return 0
    return steps + _SCALING_STEPS * bool(fields.get("linear_scaling"))


def _search_work(fields: dict[str, Any], rows: int) -> int:
    """For each node that a search of /refine starts from."""
    if fields.get("fit") == "none":
        return 0
    return int(_effort(fields) * _WORK_PER_SEARCH + min(rows, _FITTED_ROWS) * _WORK_PER_FITTED_ROW)
